"""Start-up, forks and exit. Each test has an interpreter of its own."""

import importlib.util
import sys

import driver
import pytest

import ndbridge
from support import in_fork, own_process

in_new_interpreter = own_process(path=sys.path)


@in_new_interpreter
def test_a_first_tensor_starts_torch_and_all_can_outlive_python():
    import torch
    from libraries import CUPY, TORCH, filled_late

    array, stream = filled_late(1)
    assert not torch.cuda.is_initialized()
    tensor = array.torch()
    assert torch.cuda.is_initialized()
    assert set(TORCH.values(tensor.clone())) == {1}
    ndbridge.copy(array, CUPY.empty())
    return stream, tensor, array.cupy(), ndbridge.from_dlpack(TORCH.empty())


@in_new_interpreter
def test_a_forked_child_is_told_to_spawn():
    import cupy

    ours, theirs = ndbridge.full(1, 6, "int32", "cuda"), ndbridge.from_dlpack(cupy.zeros(1))

    def child():
        for use in (
            ours.__dlpack__,
            lambda: theirs.to("cpu"),
            lambda: ndbridge.zeros(1, "int8", "cuda"),
        ):
            with pytest.raises(Exception, match="spawn"):
                use()
        ours.close()
        assert memoryview(ndbridge.full(1, 8, "int32"))[0] == 8

    in_fork(child)
    assert memoryview(ours.to("cpu"))[0] == 6


@own_process(path=sys.path, CUDASIM_CONCURRENT_MANAGED="0")
def test_the_host_reads_managed_memory_beside_other_work():
    """On WSL 2 and Jetson, all managed memory faults on the host while the GPU has any work."""
    import numpy as np

    driver.prepare()
    array, stream = ndbridge.full(4, 7, "int32", "cuda_managed"), driver.new_stream()
    for read in memoryview, np.from_dlpack, ndbridge.Array.numpy, lambda a: a.to("cpu").numpy():
        driver.delay(stream)
        assert list(read(array)) == [7] * 4
    driver.delay(stream)
    assert list(ndbridge.zeros(4, "int32", "cuda_managed").numpy()) == [0] * 4


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="needs JAX")
@own_process(path=sys.path, JAX_PLATFORMS="cpu")
def test_a_jax_with_no_gpu_takes_host_memory():
    for kind in "cuda_host", "cuda_managed":
        array = ndbridge.zeros(64, "int32", kind)
        ndbridge.cuda.Stream().copy(array, ndbridge.full(64, 9, "int32", "cuda"))
        shared = array.jax()
        assert (shared.unsafe_buffer_pointer(), shared.tolist()) == (array.data_ptr(), [9] * 64)


@in_new_interpreter
def test_pinned_memory_starts_no_other_gpu():
    if ndbridge.cuda.device_count() < 2:
        return
    on_gpu, host = ndbridge.full(4, 7, "int32", "cuda:1"), ndbridge.zeros(4, "int32", "cuda_host")
    ndbridge.cuda.default_stream(1).copy(host, on_gpu)
    assert host.numpy().tolist() == [7] * 4
    host.close()
    ndbridge.cuda.trim()
    assert not driver.is_active(0)


@own_process(path=sys.path, CUDASIM_FREE_WAITS="0", CUDASIM_SLOW_FREES="3")
def test_the_stream_of_an_export_is_waited_for_even_if_frees_stop_waiting():
    import gc

    import torch
    from libraries import CUPY, TORCH, filled

    filled(0).__dlpack__()
    ndbridge.cuda.trim()  # The three frees that are watched all wait.
    routes = [(TORCH, TORCH.convert), (TORCH, torch.from_dlpack), (CUPY, CUPY.from_dlpack)]
    for library, consume in [*routes, (TORCH, lambda a: torch.as_tensor(a, device="cuda"))]:
        with library.side_stream():
            tensor = consume(filled(1))
            driver.delay(library.stream())
            values = driver.queue_read(library.stream(), library.address(tensor))
        del tensor
        gc.collect()  # CuPy would destroy its stream.
        ndbridge.cuda.trim()
        others = [filled(-1) for _ in range(4)]
        assert values() == {1}, others
