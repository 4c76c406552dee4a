import importlib

import operator_library
import pytest


@pytest.fixture(scope="module")
def ops():
    return operator_library.load()


@pytest.fixture(params=["function", "torch.ops"])
def either(request, ops):
    """The two ways to call an operator with torch's tensors."""
    return ops if request.param == "function" else importlib.import_module("torch").ops.ops
