"""Moving between devices, and the labels of pinned and managed memory."""

import ctypes
import pickle

import cupy
import driver
import numpy as np
import pytest
import torch
from libraries import CUPY, TORCH, OnlyDLPack, filled, filled_late, read

import ndbridge

HOST_KINDS = ["cuda_host", "cuda_managed"]


def at_address(address):
    return set((ctypes.c_int * driver.LENGTH).from_address(address))


def test_device_info():
    info = ndbridge.cuda.device_info("cuda:0")
    assert ndbridge.cuda.device_count() >= 1
    assert info.name
    assert 0 < info.free_bytes <= info.total_bytes


@pytest.mark.parametrize(("source", "target"), [("cuda", (1, 0)), ("cpu", (2, 0))])
def test_dl_device_copies(source, target):
    array = filled_late(1)[0].to(source)
    moved = ndbridge.from_dlpack(array.__dlpack__(dl_device=target, max_version=(1, 0)))
    assert (moved.__dlpack_device__(), read(moved)) == (target, {1})
    with pytest.raises(BufferError, match="another device"):
        array.__dlpack__(dl_device=target, copy=False)


def test_a_copy_is_ordered_for_the_consumer():
    stream = driver.new_stream()
    with driver.holding():
        array, _ = filled_late(2)
        capsule = array.__dlpack__(stream=stream, copy=True)
        assert not driver.is_done(stream)
    copy = ndbridge.from_dlpack(capsule)
    assert copy.data_ptr() != array.data_ptr()
    assert driver.read(stream, copy.data_ptr()) == {2}


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, OnlyDLPack], ids=["itself", "wrapped"])
def test_an_import_that_copies(library, wrap):
    with library.side_stream():
        tensor = library.filled(0)
        library.write_late(tensor, 3)
        array = ndbridge.from_dlpack(wrap(tensor), copy=True)
        assert array.data_ptr() != library.address(tensor)
        driver.write(library.stream(), library.address(tensor), -1)
        assert (read(array), library.read(tensor)) == ({3}, {-1})


@pytest.mark.parametrize("request_", [{"device": "cpu"}, {"copy": True}], ids=["move", "copy"])
def test_an_import_from_off_torchs_current_gpu(request_, two_gpus):
    tensor = TORCH.filled(0)
    TORCH.write_late(tensor, 3)
    with torch.cuda.device(1):
        assert read(ndbridge.from_dlpack(tensor, **request_)) == {3}


def test_a_read_only_array_is_copied_for_a_library_that_would_write(library):
    array, _ = filled_late(3)
    tensor = library.convert(ndbridge.from_dlpack(array, writable=False))
    assert library.address(tensor) != array.data_ptr()
    assert library.read(tensor) == {3}


def test_an_import_to_another_gpu(library, two_gpus):
    tensor = library.filled(0)
    library.write_late(tensor, 3)
    array = ndbridge.from_dlpack(tensor, device="cuda:1")
    driver.write(library.stream(), library.address(tensor), -1)
    assert library.read(tensor) == {-1}
    assert (array.device, read(array)) == ("cuda:1", {3})


@pytest.mark.parametrize("kind", HOST_KINDS)
@pytest.mark.parametrize(
    "share",
    [
        memoryview,
        lambda a: a.__dlpack__(),
        lambda a: a.__dlpack__(dl_device=(1, 0), copy=False),
        lambda a: a.__dlpack__(dl_device=(1, 0), stream=1),
    ],
    ids=["buffer", "no stream", "as cpu", "as cpu, with a stream"],
)
def test_the_host_waits_before_it_shares(kind, share):
    with driver.holding():
        array, stream = filled_late(4, kind)
        assert not stream.is_done()
    share(array)
    assert at_address(array.data_ptr()) == {4}


def test_the_host_waits_for_a_user_of_the_interface():
    array = filled(0, "cuda_managed")
    driver.write_late(array.__cuda_array_interface__["stream"], array.data_ptr(), 1)
    assert set(memoryview(array).tolist()) == {1}


def test_torch_takes_pinned_memory_as_cpu():
    array, _ = filled_late(5, "cuda_host")
    tensor = array.torch()
    assert (tensor.is_cuda, tensor.data_ptr()) == (False, array.data_ptr())
    assert at_address(tensor.data_ptr()) == {5}


@pytest.mark.parametrize(
    ("consumer", "kind"), [(TORCH, "cuda_managed"), (CUPY, "cuda_managed"), (CUPY, "cuda_host")]
)
def test_a_gpu_library_takes_host_memory(consumer, kind):
    array, _ = filled_late(6, kind)
    with consumer.side_stream():
        tensor = consumer.convert(array)
        assert consumer.address(tensor) == array.data_ptr()
        driver.write(consumer.stream(), consumer.address(tensor), 7)
        driver.call("cuStreamSynchronize", consumer.stream())
    assert read(array) == {7}


def test_pinned_and_managed_imports():
    pinned = torch.empty(driver.LENGTH, dtype=torch.int32, pin_memory=True)
    assert ndbridge.from_dlpack(pinned, copy=False, device="cpu").data_ptr() == pinned.data_ptr()
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        managed = CUPY.empty()
    CUPY.write_late(managed, 8)
    array = ndbridge.from_dlpack(managed)
    assert (array.device, set(memoryview(array).tolist())) == ("cuda_managed:0", {8})


@pytest.mark.parametrize("kind", HOST_KINDS)
def test_numpy_shares_and_copies_host_memory(kind):
    array, _ = filled_late(11, kind)
    assert set(np.from_dlpack(array, copy=True)) == {11}
    shared = np.from_dlpack(array)
    assert shared.ctypes.data == array.data_ptr()
    for request in {"copy": True}, {"device": "cuda"}:
        for source in shared, OnlyDLPack(shared):
            copy = ndbridge.from_dlpack(source, **request)
            assert (copy.data_ptr() != array.data_ptr(), read(copy)) == (True, {11})


def test_a_copy_of_cupys_managed_memory(side):
    with CUPY.on(side), cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        managed = CUPY.empty()
        CUPY.write_late(managed, 12)
        copy = ndbridge.from_dlpack(managed, copy=True)
        assert (copy.data_ptr() != managed.data.ptr, read(copy)) == (True, {12})


@pytest.mark.parametrize(("kind", "code"), [("cuda_host", 3), ("cuda_managed", 13)])
def test_dlpack_gives_host_memory_id_0(kind, code, two_gpus):
    array = filled(1, f"{kind}:1")
    assert (array.device, array.__dlpack_device__()) == (f"{kind}:1", (code, 0))
    assert np.from_dlpack(array).__dlpack_device__() == (code, 0)
    for device in None, (code, 0), (code, 1):
        capsule = array.__dlpack__(max_version=(1, 0), dl_device=device, copy=False)
        assert ndbridge.from_dlpack(capsule).device == f"{kind}:1", "it is our own again"


@pytest.mark.parametrize("consume", [CUPY.from_dlpack, CUPY.convert])
def test_cupy_follows_managed_memory_of_another_gpu(consume, two_gpus):
    array, _ = filled_late(13, "cuda_managed:1")
    with CUPY.side_stream():
        tensor = consume(array)
    with CUPY.on_gpu(1):
        assert (tensor.device.id, CUPY.read(tensor)) == (1, {13})


@pytest.mark.parametrize("protocol", [4, 5])
@pytest.mark.parametrize("kind", ["cuda", *HOST_KINDS])
def test_a_pickle_has_the_queued_values(kind, protocol):
    array, _ = filled_late(10, kind)
    twin = pickle.loads(pickle.dumps(array[::2], protocol))
    assert (twin.device, twin.shape, read(twin)) == (array.device, (driver.LENGTH // 2,), {10})


def test_the_host_cannot_read_device_memory():
    array = filled(1)
    with pytest.raises(BufferError, match=r"host|cpu"):
        memoryview(array)
    assert "cuda:0" in repr(array)
    with pytest.raises(Exception, match="there is no cuda:99"):
        ndbridge.empty(1, device="cuda:99")
