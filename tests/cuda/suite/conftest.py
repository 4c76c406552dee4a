import gc

import driver
import pytest
import torch
from libraries import CUPY, TORCH

import ndbridge
from support import eventually


@pytest.fixture(scope="session", autouse=True)
def warm_up():
    """A first call may wait for all queued work, which would hide a missing wait."""
    torch.cuda.set_device(0)  # JAX 0.11 leaves the last GPU that it has used current.
    for device in range(min(ndbridge.cuda.device_count(), 2)):
        driver.prepare(device)
    for library in TORCH, CUPY:
        with library.side_stream():
            library.convert(ndbridge.from_dlpack(library.filled(0)))
    gc.freeze()  # So that a collection looks at the tests' objects only.
    yield
    gc.unfreeze()  # Or Triton reports leaks at exit.


def what_is_left(has_collected=False):
    ndbridge.cuda.trim()
    stats = ndbridge.stats()
    left = stats.live_buffers, stats.live_exports, stats.live_imports, stats.pending_bytes
    if has_collected or not any(left):
        return left
    gc.collect()  # It takes longer than most tests.
    return what_is_left(has_collected=True)


@pytest.fixture(autouse=True)
def leaves_nothing_behind(request):
    torch.cuda.set_device(0)
    yield
    if not driver.SIMULATED:
        driver.call("cuCtxSynchronize")
    if request.module.__name__ == "test_jax":
        eventually(lambda: not any(what_is_left()), 10)  # JAX lets go on a thread of its own.
    assert what_is_left() == (0, 0, 0, 0)
    if driver.SIMULATED:
        assert driver.violations() == ""
        assert driver.count("contexts") == 0


@pytest.fixture
def two_gpus():
    if ndbridge.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")


@pytest.fixture(params=[TORCH, CUPY], ids=["torch", "cupy"])
def library(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["default stream", "side stream"])
def side(request):
    return request.param
