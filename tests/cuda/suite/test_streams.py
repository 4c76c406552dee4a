"""DLPack's stream contract, as producer and as consumer."""

import ctypes
import itertools

import cupy
import driver
import pytest
import torch
from libraries import CUPY, TORCH, OnlyDLPack, OnlyInterface, filled, filled_late, read

import ndbridge


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, OnlyDLPack], ids=["itself", "wrapped"])
def test_import_follows_the_producer(library, side, wrap):
    with library.on(side):
        tensor = library.filled(0)
        with driver.holding():
            library.write_late(tensor, 1)
            array = ndbridge.from_dlpack(wrap(tensor))
            assert not driver.is_done(library.stream()), "an import does not block"
        assert (array.data_ptr(), array.device) == (library.address(tensor), "cuda:0")
        assert read(array) == {1}


@pytest.mark.parametrize("route", ["from_dlpack", "convert"])
def test_the_consumer_follows_our_work(library, side, route):
    with library.on(side):
        with driver.holding():
            array, stream = filled_late(2)
            tensor = getattr(library, route)(array)
            assert not stream.is_done(), "an export does not block"
        assert library.address(tensor) == array.data_ptr()
        assert library.read(tensor) == {2}


@pytest.mark.parametrize(("producer", "consumer"), [(TORCH, CUPY), (CUPY, TORCH)])
@pytest.mark.parametrize("through", [lambda a: a, lambda a: a.reshape(8, 8).reshape(-1)])
def test_order_survives_a_re_export(producer, consumer, side, through):
    with producer.side_stream(), consumer.on(side):
        tensor = producer.filled(0)
        producer.write_late(tensor, 3)
        assert consumer.read(consumer.from_dlpack(through(ndbridge.from_dlpack(tensor)))) == {3}


@pytest.mark.parametrize("number", [None, 1, 2, "a handle"])
def test_each_stream_number_waits(number):
    array, _ = filled_late(4)
    number = driver.new_stream() if number == "a handle" else number
    array.__dlpack__(stream=number)
    assert driver.read(number or driver.LEGACY, array.data_ptr()) == {4}


def test_without_the_wait_the_value_is_stale():
    """-1 waits for nothing, which also shows that the tests above can fail."""
    with driver.holding():
        array, stream = filled_late(5)
        array.__dlpack__(stream=-1)
        assert driver.read(driver.new_stream(), array.data_ptr()) == {0}
    stream.synchronize()
    if driver.SIMULATED:
        assert "in no order" in driver.violations()


@pytest.mark.parametrize("number", [0, -2, 1 << 70, 1.0, "1"])
def test_other_streams_are_refused(number):
    with pytest.raises(BufferError, match="stream must be"):
        filled(0).__dlpack__(stream=number)


def test_a_copy_bumps_the_version_of_its_destination_alone():
    dst, src = TORCH.filled(0), TORCH.filled(7)
    before = dst._version, src._version
    with ndbridge.cuda.Stream() as stream:
        stream.copy(dst, src)
        stream.copy(ndbridge.from_dlpack(dst), src)
    ndbridge.copy(dst, src)
    assert (dst._version, src._version) == (before[0] + 3, before[1])
    assert TORCH.read(dst) == {7}


def test_a_raw_capsule_follows_the_legacy_stream():
    tensor = TORCH.filled(0)
    TORCH.write_late(tensor, 6)
    assert read(ndbridge.from_dlpack(tensor.__dlpack__(stream=-1), writable=True)) == {6}


def copy_by_a_go_function(dst, src):
    ndbridge.cuda.Stream().copy(dst, src)


@pytest.mark.parametrize("copy", [ndbridge.copy, copy_by_a_go_function])
def test_a_borrowed_tensor_is_handed_back(library, side, copy):
    with library.on(side):
        tensor = library.filled(0)
        with driver.holding():
            copy(tensor, filled_late(7)[0])
            assert not driver.is_done(library.stream()), "the stream waits, and not the host"
        assert library.read(tensor) == {7}


@pytest.mark.skipif(not driver.SIMULATED, reason="needs the simulated driver")
def test_a_tensor_is_handed_back_by_a_call_that_fails():
    # This copy takes two steps, so it can fail with its read of the tensor already queued.
    dst, stream = ndbridge.zeros(2 * driver.LENGTH, "int32", "cuda:1")[::2], ndbridge.cuda.Stream(1)
    failures = 0
    for call in itertools.count(1):
        tensor, before = TORCH.filled(1), driver.count("calls")
        driver.library.cudasim_fail(ctypes.c_long(call), 719)
        try:
            stream.copy(dst, tensor)
            failed_in_go = False
        except BufferError as error:
            failed_in_go = str(error).startswith("cuda: copy")
        reached = driver.count("calls") - before >= call
        driver.library.cudasim_fail(ctypes.c_long(0), 0)
        if failed_in_go:
            failures += 1
            driver.write(TORCH.stream(), TORCH.address(tensor), 2)
        assert driver.violations() == "", call
        ndbridge.cuda.trim()
        if not reached:
            break
    assert failures > 10


def test_a_producer_with_no_known_stream_is_waited_for():
    (source, _), tensor = filled_late(8), CUPY.filled(0)
    ndbridge.copy(OnlyDLPack(tensor), source)
    assert CUPY.read(tensor) == {8}


def test_a_source_is_not_overwritten_while_we_read_it(library):
    tensor, array = library.filled(9), filled(0)
    driver.delay(ndbridge.cuda.default_stream().handle)
    ndbridge.copy(array, tensor)
    driver.write(library.stream(), library.address(tensor), -1)
    assert library.read(tensor) == {-1}
    assert read(array) == {9}


def test_the_interface_as_consumer(side):
    with CUPY.on(side):
        tensor = CUPY.filled(0)
        CUPY.write_late(tensor, 12)
        array = ndbridge.asarray(OnlyInterface(tensor))
        assert (array.data_ptr(), array.device) == (CUPY.address(tensor), "cuda:0")
        assert read(array) == {12}
        data = CUPY.address(tensor), True
        view = ndbridge.asarray(OnlyInterface(tensor, shape=(4, 2), strides=(4, 64), data=data))
        assert (view.stride(), view.readonly) == ((1, 16), True)


def test_the_interface_as_producer():
    array, _ = filled_late(13)
    assert CUPY.read(cupy.asarray(OnlyInterface(array))) == {13}
    assert array[::2].__cuda_array_interface__["strides"] == (8,)
    for other in filled(0, "cpu"), ndbridge.empty(1, "bfloat16", "cuda"), array[::-1]:
        assert not hasattr(other, "__cuda_array_interface__")


def test_torch_waits_although_it_ignores_the_stream_of_the_interface(side):
    array, _ = filled_late(19)
    with TORCH.on(side):
        tensor = torch.as_tensor(array, device="cuda")
        assert (tensor.data_ptr(), TORCH.read(tensor)) == (array.data_ptr(), {19})


def test_the_address_in_the_interface_outlives_a_close():
    with ndbridge.scope():
        tensors = cupy.asarray(filled(20)), torch.as_tensor(filled(20), device="cuda")
    ndbridge.cuda.trim()
    others = [filled(-1) for _ in range(4)]
    assert (CUPY.read(tensors[0]), TORCH.read(tensors[1])) == ({20}, {20}), others


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"stream": 0}, "stream"),
        ({"typestr": ">i4"}, "typestr"),
        ({"strides": (3,)}, "strides"),
        ({"strides": (4, 4)}, "strides"),
        ({"mask": 1}, "mask"),
        ({"shape": (-1,)}, "shape"),
        ({"data": (0, False)}, "NULL"),
        ({"data": (4096, False)}, "not CUDA memory"),
        ({"data": None}, "malformed"),
    ],
)
def test_a_bad_interface_is_refused(change, says):
    with pytest.raises(BufferError, match=says):
        ndbridge.asarray(OnlyInterface(CUPY.empty(), **change))


def test_streams_and_events():
    with driver.holding():
        array, first = filled_late(14)
        event = first.record()
        assert not event.is_done()
    with ndbridge.cuda.Stream("cuda:0") as second, event:
        with pytest.raises(TypeError):
            second.wait(None)
        second.wait(event)
        assert driver.read(second.handle, array.data_ptr()) == {14}
        event.synchronize()
        assert second.__cuda_stream__() == (0, second.handle)
    with pytest.raises(ValueError, match="closed"):
        second.synchronize()
    with pytest.raises(ValueError, match="cpu"):
        ndbridge.cuda.Stream("cpu")


def test_use_orders_work_on_an_address():
    array, _ = filled_late(15)
    stream = ndbridge.cuda.external_stream(0, driver.new_stream())
    with stream.use(array):
        assert driver.read(stream.handle, array.data_ptr()) == {15}
        driver.write_late(stream.handle, array.data_ptr(), 16)
    assert read(array) == {16}


def test_use_takes_another_librarys_tensor(library, side):
    with library.on(side), ndbridge.cuda.Stream() as stream:
        tensor = library.filled(0)
        library.write_late(tensor, 17)
        with stream.use(tensor):
            assert driver.read(stream.handle, library.address(tensor)) == {17}
            driver.write_late(stream.handle, library.address(tensor), 18)
        assert library.read(tensor) == {18}
