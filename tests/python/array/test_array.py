"""The Array type by itself."""

import ctypes
import inspect
import io
import random
import weakref

import jax
import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest
import torch

import ndbridge
from ndbridge._array import names
from support import ROOT

pytestmark = pytest.mark.usefixtures("no_leaks")


def test_attributes():
    a = ndbridge.zeros((2, 3), "int16")
    assert (a.shape, a.ndim, len(a), a.stride(), a.stride(-2)) == ((2, 3), 2, 2, (3, 1), 3)
    assert (a.dtype, a.device, a.nbytes, a.readonly) == ("int16", "cpu", 12, False)
    assert a.data_ptr() % 64 == 0
    assert repr(a) == "<ndbridge.Array int16[2,3] on cpu [[0 0 0] [0 0 0]]>"
    assert weakref.ref(a)() is a
    assert ndbridge.empty(5, "int4").nbytes == 3
    assert ndbridge.empty([np.int8(2)]).shape == (2,)


@pytest.mark.parametrize(
    ("dtype", "name"),
    [
        (np.float16, "float16"),
        (np.dtype("u2"), "uint16"),
        (np.bool_, "bool"),
        (torch.bfloat16, "bfloat16"),
        (torch.float4_e2m1fn_x2, "float4_e2m1fnx2"),
        (ml_dtypes.float8_e5m2, "float8_e5m2"),
        (np.longlong, "int64"),
        (jax.numpy.bfloat16, "bfloat16"),
        (pa.float16(), "float16"),
        (pa.float32(), "float32"),
        (pa.float64(), "float64"),
        (pa.uint8(), "uint8"),
        (complex, "complex128"),
        ("float32x4", "float32x4"),
    ],
)
def test_dtypes_of_any_framework(dtype, name):
    assert ndbridge.empty((), dtype, torch.device("cpu")).dtype == name


def test_devices_of_any_framework():
    devices = [torch.device("cpu"), jax.devices("cpu")[0], np.ones(1).device, (1, 0), "cpu:0"]
    assert {ndbridge.empty(1, device=device).device for device in devices} == {"cpu"}


def test_dtype_objects_need_no_hash_and_are_not_hoarded():
    class Int8:
        def __str__(self):
            return "int8"

    class Unhashable(Int8):
        __hash__ = None

    assert ndbridge.empty(1, Unhashable()).dtype == "int8"
    first = Int8()
    assert ndbridge.empty(1, first).dtype == "int8"
    alive = weakref.ref(first)
    del first
    for _ in range(1000):
        ndbridge.empty(1, Int8())
    assert alive() is None


def test_names_agree_with_go():
    for name in [*names._SCALARS, "int8x16"]:
        assert repr(ndbridge.empty(0, name)) == f"<ndbridge.Array {name}[0] on cpu>"
    for name in set(names._DEVICES) - {"cpu", "cuda", "cuda_host", "cuda_managed"}:
        with pytest.raises(BufferError, match=f"registered for {name}$"):
            ndbridge.empty(1, device=name)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(True, "bool"), (2**64 - 1, "uint64"), (-(2**63), "int64"), (1 - 2j, "complex64")],
)
def test_full_keeps_its_value(value, dtype):
    assert ndbridge.full(2, value, dtype).numpy().tolist() == [value, value]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ndbridge.empty((2, -1)), ValueError, r"shape\[1\] is negative"),
        (lambda: ndbridge.empty((2**40, 2**40)), ValueError, "overflows"),
        (lambda: ndbridge.empty(2**70), ValueError, "overflows"),
        (lambda: ndbridge.empty((1,) * 65), ValueError, "ndim is 65"),
        (lambda: ndbridge.empty(2**50), MemoryError, "cannot allocate"),
        (lambda: ndbridge.empty((2.0,)), TypeError, "float"),
        (lambda: ndbridge.empty(), TypeError, "shape"),
        (lambda: ndbridge.empty(1, shape=1), TypeError, "multiple values"),
        (lambda: ndbridge.empty(1, size=1), TypeError, "size"),
        (lambda: ndbridge.empty(1, "float33"), TypeError, "float33"),
        (lambda: ndbridge.empty(1, np.dtype(">f4")), TypeError, "unknown dtype"),
        (lambda: ndbridge.empty(1, []), TypeError, "unknown dtype"),
        (lambda: ndbridge.empty(1, device="gpu"), ValueError, "gpu"),
        (lambda: ndbridge.full(1, "1"), TypeError, "want a number"),
        (lambda: ndbridge.full(1, 256, "uint8"), TypeError, "out of range"),
        (lambda: ndbridge.empty(6).reshape(4), ValueError, "6 elements"),
        (lambda: ndbridge.empty((2, 3)).transpose().reshape(6), ValueError, "contiguous"),
        (lambda: ndbridge.empty(6).view(6, byte_offset=4), ValueError, "do not fit"),
        (lambda: ndbridge.empty(6).transpose(1), ValueError, "permutation"),
        (lambda: ndbridge.empty(6)[6], IndexError, "out of range"),
        (lambda: ndbridge.empty(6)[0, 0], IndexError, "too many"),
        (lambda: ndbridge.empty(6)[[0]], TypeError, "list"),
        (lambda: ndbridge.empty(6)[True], TypeError, "bool"),
        (lambda: ndbridge.empty(6)[torch.tensor(True)], TypeError, "0-d integer"),
        (lambda: ndbridge.empty(6)[torch.tensor([1])], TypeError, "0-d integer"),
        (lambda: ndbridge.empty(6)[np.array([1])], TypeError, "0-d integer"),
        (lambda: ndbridge.empty(6)[..., ...], IndexError, "only one"),
        (lambda: ndbridge.empty(6).stride(1), IndexError, "dim 1 is out of range"),
        (lambda: ndbridge.empty(6).to(torch.float16), TypeError, "astype"),
        (lambda: ndbridge.empty(6).view("int32"), TypeError, "want a shape"),
        (lambda: ndbridge.empty(2, 3), TypeError, "one tuple"),
        (lambda: ndbridge.empty(1, "float"), TypeError, "unknown dtype"),
        (lambda: ndbridge.empty(6)[0] == 0, TypeError, "does not compare"),
        (lambda: 0.5 in ndbridge.empty(6), TypeError, "does not compare"),
        (lambda: int(ndbridge.asarray(b"12")), TypeError, r"0-d.*\(2,\)"),
        (lambda: float(ndbridge.asarray(b"12")), TypeError, "0-d"),
        (lambda: bool(ndbridge.empty(1)), TypeError, "0-d"),
        (lambda: float(ndbridge.full((), 1j, complex)), TypeError, "complex"),
        (lambda: iter(ndbridge.empty(())), TypeError, "0-d"),
        (lambda: ndbridge.from_dlpack(b"ab"), AttributeError, "asarray"),
        (lambda: ndbridge.from_dlpack([1]), AttributeError, "list"),
        (lambda: ndbridge.asarray(None), TypeError, "NoneType"),
        (lambda: ndbridge.Array(), TypeError, "Array"),
    ],
)
def test_bad_input_names_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (ord("1"), "uint8"),
        (2**64 - 1, "uint64"),
        (1 - 2**63, "int64"),
        (-3, "int4"),
        (0.1, "float64"),
        (-1.5, "bfloat16"),
        (1 - 2j, "complex64"),
        (True, "bool"),
        (False, "bool"),
    ],
)
def test_a_0d_array_converts_to_its_number(value, dtype):
    element = ndbridge.full(2, value, dtype)[0]
    assert type(value)(element) == value and bool(element) is bool(value)
    assert complex(element) == complex(value)
    assert type(value)(ndbridge.full((), element, dtype)) == value


def test_iteration_gives_views():
    source = np.arange(6).reshape(2, 3)
    rows = list(ndbridge.from_dlpack(source))
    assert [row.data_ptr() for row in rows] == [row.ctypes.data for row in source]
    assert [[int(x) for x in row] for row in rows] == source.tolist()


def test_arrays_compare_and_hash_by_identity():
    a, b = ndbridge.zeros(1), ndbridge.zeros(1)
    assert a != b and a in [None, b, a] and len({a, b, a}) == 2


def test_integers_of_any_framework_index():
    a = ndbridge.from_dlpack(np.arange(4))
    for index in (np.int8(2), np.array(2), torch.tensor(-2), jax.numpy.array(2)):
        assert int(a[index]) == 2


def random_index(rng, length):
    if length and rng.random() < 0.3:
        return rng.randrange(-length, length)
    bounds = [rng.choice([None, rng.randint(-7, 7)]) for _ in range(2)]
    return slice(*bounds, rng.choice([None, 1, 2, -1, -3, 2**70]))


def test_indexing_matches_numpy():
    rng = random.Random(0)
    for _ in range(2000):
        shape = [rng.randint(0, 5) for _ in range(rng.randint(0, 4))]
        source = np.arange(np.prod(shape), dtype="i4").reshape(shape).T
        key = [random_index(rng, length) for length in source.shape]
        start = rng.randint(0, len(key))
        key[start : rng.randint(start, len(key))] = [...]
        for _ in range(rng.randint(0, 2)):
            key.insert(rng.randint(0, len(key)), None)
        want, got = source[tuple(key)], ndbridge.from_dlpack(source)[tuple(key)]
        np.testing.assert_array_equal(got.numpy(), want, strict=True)
        assert not want.size or got.data_ptr() == want.ctypes.data


def test_views_share_and_copies_do_not():
    a = ndbridge.from_dlpack(np.arange(6, dtype="i4"))
    t = a.reshape(2, -1).transpose(1, 0)
    for view in (t, a.reshape((3, 2)), a.view(24, "uint8"), a.contiguous(), a.to("cpu")):
        assert view.data_ptr() == a.data_ptr()
    for copy in (t.contiguous(), t.astype("int32"), t.astype(dtype="float16")):
        assert copy.data_ptr() != a.data_ptr() and copy.is_contiguous()
        assert copy.numpy().tolist() == [[0, 3], [1, 4], [2, 5]]


def test_close_leaves_views_buffers_and_exports_valid():
    before = ndbridge.stats().live_bytes
    with ndbridge.full(1000, 7, "uint8") as a:
        holders = [a[1:], memoryview(a), np.from_dlpack(a), a.torch()]
    a.close()
    assert a.closed and repr(a) == "<ndbridge.Array (closed)>"
    uses = [len, memoryview, np.asarray, np.from_dlpack, ndbridge.from_dlpack, ndbridge.asarray]
    for use in [*uses, iter, int, bool, lambda a: a.shape, lambda a: a[0], lambda a: a.torch()]:
        with pytest.raises(ValueError, match="closed"):
            use(a)
    while holders:
        assert ndbridge.stats().live_bytes == before + 1000
        assert np.asarray(holders.pop())[-1] == 7
    assert ndbridge.stats().live_bytes == before


def test_an_argument_may_close_the_array():
    class Closes:
        def __index__(self):
            a.close()
            return 1

    a = ndbridge.full(3, 5)
    assert a[Closes() :].numpy().tolist() == [5, 5]


def test_buffers_come_in_without_a_copy():
    data = bytearray(b"abcdef")
    a = ndbridge.asarray(memoryview(data)[::-2])
    a.numpy()[:] = 42
    assert data == b"a*c*e*" and a.stride() == (-2,)
    with pytest.raises(BufferError):
        data.clear()
    a.close()
    data.clear()
    assert ndbridge.asarray(b"abc").readonly
    grid = ndbridge.asarray((ctypes.c_double * 3 * 2)())
    assert (grid.shape, grid.dtype) == ((2, 3), "float64")
    for dtype, cause in ((">i4", "byte order"), ("i4,i2", "no DLPack dtype")):
        with pytest.raises(BufferError, match=cause):
            ndbridge.asarray(memoryview(np.zeros(2, dtype)))


def test_buffers_go_out_without_a_copy():
    a = ndbridge.from_dlpack(np.arange(6, dtype="i2").reshape(2, 3))
    assert memoryview(a[::-1, 1:]).tolist() == [[4, 5], [1, 2]]
    assert io.BytesIO(b"\x09\x00").readinto(memoryview(a)) == 2 and a.numpy()[0, 0] == 9
    with pytest.raises(BufferError, match="contiguous"):
        io.BytesIO().write(memoryview(a.transpose()))
    with pytest.raises(TypeError, match="read-write"):
        io.BytesIO().readinto(memoryview(ndbridge.from_dlpack(a, writable=False)))
    with pytest.raises(BufferError, match="dtype"):
        memoryview(a.astype("bfloat16"))


def test_ml_dtypes_arrays_are_shared_unless_packed():
    for dtype in (ml_dtypes.bfloat16, ml_dtypes.int4):
        source = np.array([1, -2, 3], dtype)
        assert np.shares_memory(np.asarray(ndbridge.asarray(source)), source)
        np.testing.assert_array_equal(ndbridge.asarray(source).astype(dtype).numpy(), source)


def test_public_names_have_docstrings_and_stubs():
    stubs = (ROOT / "python/ndbridge/_core.pyi").read_text()
    assert all(inspect.getdoc(getattr(ndbridge, name)) for name in ndbridge.__all__)
    for name, member in vars(ndbridge.Array).items():
        assert name.startswith("_") or (member.__doc__ and f"def {name}(" in stubs), name
