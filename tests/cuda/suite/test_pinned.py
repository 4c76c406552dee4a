"""Pinned memory from torch's allocator, which spares a loader the wait for the whole GPU."""

import concurrent.futures
import contextlib

import driver
import numpy as np
import pytest
import torch
from libraries import CUPY, TORCH, filled, filled_late, read
from torch._subclasses import FakeTensorMode

import ndbridge
from ndbridge._frameworks import releases

has_views = pytest.mark.skipif(
    releases.version("torch") < ((2, 9) if releases.is_tested("torch") else (2, 14)),
    reason="this torch gets pinned memory through a capsule",
)


def batch(value, size):
    array = ndbridge.empty(size // 4, "int32", "cuda_host")
    ndbridge.copy(array[-driver.LENGTH :], np.full(driver.LENGTH, value, np.int32))
    return array


@has_views
def test_a_loader_makes_no_wait_for_the_whole_gpu():
    size, bystander, addresses = (17 if driver.SIMULATED else 70) << 20, driver.new_stream(), set()
    targets, events = [TORCH.empty() for _ in range(32)], []
    with concurrent.futures.ThreadPoolExecutor(1) as loader, TORCH.side_stream():
        warm = [batch(0, size) for _ in range(4)]  # A new pinned block may wait for the GPU.
        del warm
        with driver.holding():
            driver.delay(bystander)
            for step, target in enumerate(targets):
                tensor = loader.submit(batch, step, size).result().torch()
                addresses.add(tensor.data_ptr())
                target.copy_(tensor[-driver.LENGTH :], non_blocking=True)
                del tensor
                events.append(torch.cuda.current_stream().record_event())
                events[max(step - 2, 0)].synchronize()
            assert not driver.is_done(bystander)
        assert ndbridge.stats().pending_bytes == 0
        assert [TORCH.read(target) for target in targets] == [{step} for step in range(32)]
    assert len(addresses) <= 4


ROUTES = {
    "view": lambda a: a.torch()[1:],
    "view of a part": lambda a: a[1:].torch(),
    "capsule with an offset": lambda a: torch.from_dlpack(a[1:].__dlpack__(dl_device=(1, 0))),
    "numpy": lambda a: torch.from_numpy(a.numpy()[1:]),
    "view, then numpy": lambda a: (a.torch(), torch.from_numpy(a.numpy()[1:]))[1],
}


@pytest.fixture(params=["plain", "pool"])
def allocator(request):
    ndbridge.set_allocator(request.param, "cuda_host")
    yield
    ndbridge.set_allocator("plain", "cuda_host")


@pytest.mark.parametrize("route", ROUTES)
def test_the_memory_outlives_torchs_copy(route, side, allocator):
    with TORCH.on(side):
        target, tensor = TORCH.filled(1), ROUTES[route](filled(1, "cuda_host"))
        driver.delay(TORCH.stream())
        target[1:].copy_(tensor, non_blocking=True)
        del tensor
        others = [filled(-1, "cuda_host") for _ in range(8)]
        assert TORCH.read(target) == {1}, others


def test_the_memory_outlives_cupys_copy():
    with CUPY.side_stream():
        target, tensor = CUPY.filled(0), filled(1, "cuda_host").cupy()
        driver.delay(CUPY.stream())
        CUPY.copy(target, tensor)
        del tensor
        others = [filled(-1, "cuda_host") for _ in range(8)]
        assert CUPY.read(target) == {1}, others


def test_a_view_waits_for_our_work_and_outlives_its_array(allocator):
    array, _ = filled_late(2, "cuda_host")
    tensor = array.torch()
    assert (set(tensor.tolist()), tensor.is_pinned()) == ({2}, True)
    array.close()
    ndbridge.cuda.trim()
    others = [filled(-1, "cuda_host") for _ in range(8)]
    assert set(tensor.tolist()) == {2}, others


@pytest.mark.parametrize("dtype", ["bool", "uint8", "bfloat16", "float32", "complex128"])
@pytest.mark.parametrize("index", [np.s_[:], np.s_[1:, ::2], np.s_[1, 2], np.s_[::-1], np.s_[:0]])
def test_a_view_has_the_arrays_layout(dtype, index):
    values = torch.arange(15).reshape(3, 5).to(getattr(torch, dtype))
    array = ndbridge.from_dlpack(values).to("cuda_host")
    want = ndbridge.from_dlpack(values)[index].transpose().torch()
    tensor = array[index].transpose().torch()
    assert (tensor.dtype, tensor.shape, tensor.tolist()) == (want.dtype, want.shape, want.tolist())


def test_torch_cannot_take_the_memory_from_under_the_array():
    array = filled(3, "cuda_host")
    for move in torch.Tensor.share_memory_, lambda t: t.resize_(1000), torch.Tensor.set_:
        with contextlib.suppress(RuntimeError):
            move(array.torch())
    others = [filled(-1, "cuda_host") for _ in range(8)]
    assert read(array) == {3}, others


def test_autograd_sees_our_write():
    array = ndbridge.zeros(4, "float32", "cuda_host")
    loss = (torch.ones(4, requires_grad=True) * array.torch()).sum()
    ndbridge.copy(array[1:], np.ones(3, np.float32))
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


@pytest.mark.parametrize(
    "mode", [torch.inference_mode, FakeTensorMode, lambda: torch.device("meta")]
)
def test_torchs_modes_change_nothing(mode):
    with mode():
        array = filled(4, "cuda_host")
    array.torch().add_(1)
    assert read(array) == {5}
