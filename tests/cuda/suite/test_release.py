"""When memory is given back, and on which threads and in which processes."""

import threading

import cupy
import driver
import pytest
import torch
from libraries import CUPY, TORCH, OnlyDLPack, OnlyInterface, filled, read

import ndbridge


def pass_the_threshold():
    for _ in range(300):
        ndbridge.empty(1, "int8", "cuda").__dlpack__(stream=-1)


@pytest.mark.parametrize("reclaim", [lambda: None, ndbridge.cuda.trim, pass_the_threshold])
@pytest.mark.parametrize(
    "consume", [TORCH.convert, CUPY.from_dlpack, lambda a: cupy.asarray(OnlyInterface(a))]
)
def test_our_memory_outlives_a_consumers_work(consume, reclaim):
    array, stream = filled(1), driver.new_stream()
    tensor = consume(array)
    driver.delay(stream)
    values = driver.queue_read(stream, array.data_ptr())
    del array, tensor
    assert ndbridge.stats().pending_bytes == driver.SIZE
    reclaim()
    others = [filled(-1) for _ in range(4)]
    assert values() == {1}, others


@pytest.mark.parametrize("kind", ["cuda_host", "cuda_managed"])
def test_our_memory_outlives_a_transfer_from_its_buffer(kind):
    array, target, stream = filled(1, kind), filled(0), driver.new_stream()
    copy = "cuMemcpyHtoDAsync_v2" if kind == "cuda_host" else "cuMemcpyDtoDAsync_v2"
    with memoryview(array):  # As NumPy takes it, and passes it to CuPy or torch.
        driver.delay(stream)
        driver.call(copy, target.data_ptr(), array.data_ptr(), driver.SIZE, stream)
    del array
    others = [filled(-1, kind) for _ in range(4)]
    assert driver.read(stream, target.data_ptr()) == {1}, others


def test_the_stream_of_an_export_may_be_destroyed():
    stream = driver.new_stream()
    filled(1).__dlpack__(stream=stream)
    driver.call("cuStreamDestroy_v2", stream)
    ndbridge.cuda.trim()
    assert ndbridge.stats().pending_bytes == 0


def test_torch_cannot_free_what_we_have_imported():
    for replace in lambda t: setattr(t, "data", TORCH.empty()), lambda t: t.set_(TORCH.empty()):
        array = ndbridge.from_dlpack(tensor := TORCH.filled(5))
        replace(tensor)
        others = [TORCH.filled(-1) for _ in range(4)]
        assert read(array) == {5}, others
    with ndbridge.from_dlpack(tensor), pytest.raises(RuntimeError, match="resiz"):
        tensor.resize_(1000)
    assert tensor.resize_(1000).shape == (1000,)


def test_our_memory_outlives_a_use_that_closes_it():
    array, stream = filled(1), ndbridge.cuda.Stream()
    with stream.use(array):
        driver.delay(stream.handle)
        values = driver.queue_read(stream.handle, array.data_ptr())
        array.close()
    others = [filled(-1) for _ in range(4)]
    assert values() == {1}, others


def test_trim_frees_what_an_import_was_holding(library):
    source = ndbridge.from_dlpack(library.convert(filled(1)))
    driver.delay(ndbridge.cuda.default_stream().handle)
    ndbridge.copy(ndbridge.empty(driver.LENGTH, "int32", "cuda"), source)
    del source
    ndbridge.cuda.trim()
    assert ndbridge.stats().pending_bytes == 0


def test_a_pool_waits_for_consumers():
    ndbridge.set_allocator("pool", "cuda")
    try:
        array, stream = filled(1), driver.new_stream()
        array.__dlpack__(stream=stream)
        driver.delay(stream)
        values = driver.queue_read(stream, array.data_ptr())
        del array
        other = filled(-1)
        assert (values(), ndbridge.pool_stats("cuda").hits) == ({1}, 0)
        ndbridge.cuda.trim()
        assert filled(2).data_ptr() != other.data_ptr()
        assert ndbridge.pool_stats("cuda").hits == 1
    finally:
        ndbridge.set_allocator("plain", "cuda")


def test_a_limit_counts_only_what_cannot_be_reclaimed():
    ndbridge.set_memory_limit(2 * driver.SIZE, "cuda")
    try:
        for value in range(5):
            filled(value).__dlpack__()
        held = [filled(0), filled(0)]
        with pytest.raises(MemoryError, match="limit"):
            held.append(filled(0))
    finally:
        ndbridge.set_memory_limit(None, "cuda")


def test_a_producers_memory_outlives_our_work(library):
    tensor, array, stream = library.filled(2), filled(0), ndbridge.cuda.Stream()
    address, source = library.address(tensor), ndbridge.from_dlpack(tensor)
    others = [library.filled(-1) for _ in range(4)]
    others.clear()  # So that no allocation below waits for the GPU.
    with driver.holding():
        driver.delay(stream.handle)
        for _ in range(3):
            stream.copy(array, source)
        del tensor, source
        assert ndbridge.stats().pending_bytes == driver.SIZE
        assert address not in {library.address(t) for t in [library.filled(-1) for _ in range(4)]}
    stream.synchronize()
    assert (ndbridge.stats().live_imports, read(array)) == (0, {2})


def test_an_untouched_import_goes_back_at_once(library):
    tensor = library.empty()
    library.write_late(tensor, 3)
    CUPY.from_dlpack(ndbridge.from_dlpack(tensor).reshape(-1))
    assert ndbridge.stats().live_imports == 0


def test_an_exchange_copies_nothing():
    size = 64 << 20 if driver.SIMULATED else 4 << 30
    cupy.from_dlpack(ndbridge.from_dlpack(TORCH.empty()))  # The first exchange makes a stream.
    tensor = torch.empty(size, dtype=torch.uint8, device="cuda")
    free = driver.free_bytes()
    array = ndbridge.from_dlpack(tensor)
    shared = array.cupy()
    back = ndbridge.from_dlpack(shared).torch()
    assert array.nbytes == size
    assert tensor.data_ptr() == array.data_ptr() == shared.data.ptr == back.data_ptr()
    assert driver.free_bytes() == free


def test_a_fresh_thread_keeps_its_lack_of_a_context():
    held, seen = [TORCH.convert(filled(4)), ndbridge.from_dlpack(CUPY.filled(4))], []

    def work():
        seen.append(read(held[1]))
        held[1].__dlpack__(stream=2)
        seen.append(driver.current_context())
        held.clear()

    context, thread = driver.current_context(), threading.Thread(target=work)
    thread.start()
    thread.join()
    assert (seen, driver.current_context()) == ([{4}, None], context)


def test_exhausted_memory_comes_back():
    size, held = ndbridge.cuda.device_info().total_bytes // 16, []
    with pytest.raises(MemoryError, match="cuda:0"):
        while True:
            held.append(ndbridge.empty(size, "uint8", "cuda").__dlpack__())
    held.clear()
    assert ndbridge.stats().pending_bytes >= size
    assert ndbridge.empty(2 * size, "uint8", "cuda").nbytes == 2 * size


@pytest.mark.skipif(not driver.SIMULATED, reason="needs the simulated driver")
def test_a_failed_barrier_fails_the_allocation():
    held = [ndbridge.empty(2, "int64", "cuda").__dlpack__(stream=-1) for _ in range(256)]
    ndbridge.empty(1, "int8", "cuda").close()  # The pool can serve the next one by itself.
    held.clear()
    for call in 1, 2, 5:
        driver.fail(call, 719)
        with pytest.raises(BufferError, match=r"exported memory.*\(719\)"):
            ndbridge.empty(1, "int8", "cuda")
        assert ndbridge.stats().pending_bytes == 256 * 16
    ndbridge.empty(1, "int8", "cuda")
    assert ndbridge.stats().pending_bytes == 0


def tour(tensor):
    array = ndbridge.from_dlpack(tensor)
    ndbridge.copy(tensor, ndbridge.full(driver.LENGTH, 9, "int32", "cuda"))
    array.__dlpack__(stream=2)
    pinned = ndbridge.empty(driver.LENGTH, "int32", "cuda_host")
    backwards = OnlyInterface(array, data=(array[::-1].data_ptr(), False), strides=(-4,))
    ndbridge.cuda.default_stream().copy(pinned, ndbridge.asarray(backwards))
    assert set(memoryview(pinned).tolist()) == {9}
    ndbridge.from_dlpack(OnlyDLPack(array)).torch()
    ndbridge.cuda.trim()


@pytest.mark.skipif(not driver.SIMULATED, reason="needs the simulated driver")
def test_a_fault_at_every_driver_call():
    tensor = TORCH.empty()
    tour(tensor)
    ndbridge.cuda.trim()
    allocations, failures = driver.count("allocations"), 0
    for call in range(1, 10_000):
        before = driver.count("calls")
        driver.fail(call, 719)
        try:
            tour(tensor)
        except (BufferError, RuntimeError, ValueError) as error:
            assert "(719)" in str(error)
            failures += 1
        reached = driver.count("calls") - before >= call
        driver.fail(0, 0)
        ndbridge.cuda.trim()
        assert driver.violations() == "", call
        assert (driver.count("allocations"), ndbridge.stats().live_buffers) == (allocations, 0), (
            call
        )
        if not reached:
            break
    assert failures > 80
