"""Runs the DLPack tests that NumPy ships, with ndbridge inside every np.from_dlpack."""

import sys

import numpy as np
import pytest

import ndbridge

# These call ndarray.__dlpack__ on a NumPy array. There is no consumer to stand in front
# of, and a built-in method cannot be replaced. test_producer.py has Array's equivalents.
EXCLUDED = {
    "test_dunder_dlpack_refcount": "counts the references that NumPy's own capsule holds",
    "test_dunder_dlpack_stream": "tests NumPy's parsing of `stream`",
    "test_dunder_dlpack_copy": "tests NumPy's parsing of `copy`",
    "test_dlpack_destructor_exception": "tests the destructor of NumPy's own capsule",
}


class Route:
    """A pytest plugin that fails a test unless a tensor of its went by way of ndbridge."""

    def __init__(self):
        self.hops, self.excluded = 0, set()
        self.numpy_from_dlpack = np.from_dlpack

    def from_dlpack(self, x, /, **keywords):
        self.hops += 1
        return self.numpy_from_dlpack(ndbridge.from_dlpack(x), **keywords)

    def pytest_collection_modifyitems(self, items):
        self.excluded = {item.originalname for item in items} & EXCLUDED.keys()
        items[:] = [item for item in items if item.originalname not in EXCLUDED]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        before = self.hops
        yield
        assert self.hops > before, "the test bypassed ndbridge"


def main():
    route = Route()
    np.from_dlpack = route.from_dlpack
    options = ["-q", "--noconftest", "-c", "/dev/null", "-p", "no:cacheprovider"]
    status = pytest.main(
        [*options, "--pyargs", "numpy._core.tests.test_dlpack::TestDLPack"], plugins=[route]
    )
    assert route.excluded == EXCLUDED.keys(), "an exclusion is out of date"
    print(f"{route.hops} hops")
    sys.exit(status)
