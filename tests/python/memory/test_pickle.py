import copy
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import ndbridge
from ndbridge import _pickle

SAMPLE = Path(__file__).parents[1] / "array_v1.pickle"
CUBE = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
DENSE = [CUBE, CUBE.transpose(2, 0, 1), CUBE[::-1], CUBE[1], np.array(2.5)]
GAPPED = [CUBE[:, ::2], CUBE[:0], np.broadcast_to(CUBE[0], (5, 3, 4))]


def out_of_band(a):
    buffers = []
    return pickle.dumps(a, 5, buffer_callback=buffers.append), buffers


def assert_holds(a, want):
    np.testing.assert_array_equal(a.numpy(), want, strict=True)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("source", DENSE + GAPPED)
def test_round_trip(source, protocol):
    a = ndbridge.asarray(source)
    back = pickle.loads(pickle.dumps(a, protocol))
    assert_holds(back, source)
    assert not np.shares_memory(back.numpy(), source)
    assert back.readonly <= a.readonly


@pytest.mark.parametrize("dtype", ["bool", "bfloat16", "float8_e4m3fn", "int4", "float32x4"])
def test_dtypes_without_a_buffer_format(dtype):
    a = ndbridge.asarray(np.arange(96, dtype=np.uint8) % 2).view((2, 3), dtype)
    back = pickle.loads(pickle.dumps(a))
    assert (back.dtype, back.shape) == (dtype, (2, 3))
    assert bytes(back.view(a.nbytes, "uint8")) == bytes(a.view(a.nbytes, "uint8"))


@pytest.mark.parametrize("source", DENSE)
def test_out_of_band_makes_no_copy(source):
    with ndbridge.scope():
        data, buffers = out_of_band(ndbridge.asarray(source))
    back = pickle.loads(data, buffers=buffers)
    assert back.data_ptr() == source.ctypes.data and not back.readonly
    assert_holds(back, source)


def test_a_read_only_transport_gives_a_read_only_array():
    data, buffers = out_of_band(ndbridge.full((1 << 20,), 3))
    assert len(data) < 200
    received = bytes(buffers[0])
    back = pickle.loads(data, buffers=[received])
    assert back.readonly and back.data_ptr() == ndbridge.asarray(received).data_ptr()


@pytest.mark.parametrize("kind", [bytes, bytearray])
@pytest.mark.parametrize("source", DENSE)
def test_elements_that_a_transport_misaligned_are_aligned_again(source, kind):
    data, buffers = out_of_band(ndbridge.asarray(source))
    back = pickle.loads(data, buffers=[memoryview(kind(1) + buffers[0].raw())[1:]])
    assert back.data_ptr() % source.itemsize == 0 and back.readonly == (kind is bytes)
    assert_holds(back, source)


def test_getsizeof_counts_the_elements_of_an_open_array():
    with ndbridge.empty(1000, "float64") as a:
        size = sys.getsizeof(a)
    assert size - sys.getsizeof(a) == 8000


def test_the_stored_sample_still_loads():
    for a in pickle.loads(SAMPLE.read_bytes()):
        assert_holds(a, CUBE.transpose(2, 0, 1)[::-1])


def test_bad_pickles_are_refused():
    data, buffers = out_of_band(ndbridge.zeros((4,)))
    with pytest.raises(ValueError, match="16 bytes from offset 0 do not fit in 15"):
        pickle.loads(data, buffers=[buffers[0].raw()[:-1]])
    with pytest.raises(pickle.UnpicklingError, match="format 2"):
        _pickle.rebuild(2)
    for shape, strides, offset in [
        ((4,), (-1,), 0),
        ((4,), (), 0),
        ((-1,), (1,), 0),
        ((4,), (1 << 62,), 0),
        ((4,), (1,), (1 << 63) - 1),
    ]:
        with pytest.raises(ValueError):
            _pickle.rebuild(1, bytes(16), ("float32", shape, strides, offset, False, False), "cpu")


def test_a_closed_array_is_refused():
    with ndbridge.zeros((1,)) as a:
        pass
    for operation in pickle.dumps, copy.copy:
        with pytest.raises(ValueError, match="closed"):
            operation(a)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_are_writable_and_independent(duplicate):
    twin = duplicate(ndbridge.asarray(GAPPED[-1]))
    assert_holds(twin, GAPPED[-1])
    assert not twin.readonly and not np.shares_memory(twin.numpy(), CUBE)
