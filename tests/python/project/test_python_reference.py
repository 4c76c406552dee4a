"""docs/python-reference.md has every public name, with its parameters."""

import inspect
import re

import pytest

import ndbridge
from support import ROOT

CODE = re.findall(r"`([^`]+)`", (ROOT / "docs/python-reference.md").read_text())


@pytest.mark.parametrize("owner", [ndbridge, ndbridge.cuda, ndbridge.Array, ndbridge.Scope])
def test_each_name_is_there(owner):
    names = getattr(owner, "__all__", [name for name in dir(owner) if not name.startswith("_")])
    assert {*names} <= {*re.findall(r"\w+", " ".join(CODE))}


@pytest.mark.parametrize("module", [ndbridge, ndbridge.cuda])
def test_each_function_has_its_parameters(module):
    for name in module.__all__:
        if inspect.isroutine(function := getattr(module, name)):
            (written,) = {code for code in CODE if code.startswith(f"{name}(")}
            parameters = re.findall(r"[(,] ?\**(\w+)", written)
            assert parameters == list(inspect.signature(function).parameters), name
