"""What consumers get from an Array."""

import contextlib
import ctypes
import hashlib
import inspect
import sys
import types

import jax
import numpy as np
import pytest
import torch
import tvm_ffi.testing
from peers import NEW_NUMPY, NEW_TORCH

import ndbridge
import raw

pytestmark = pytest.mark.usefixtures("no_leaks")

V1 = {"max_version": (1, 0)}


def counting(*shape):
    return ndbridge.from_dlpack(np.arange(np.prod(shape)).reshape(shape)).astype("float32")


def misaligned_complex():
    a = ndbridge.empty(5, "complex128").view(4, byte_offset=8)
    ndbridge.copy(a, np.arange(4) * 1j)
    return a


@pytest.mark.parametrize(
    ("max_version", "name"),
    [(None, raw.LEGACY_NAME), ((0, 8), raw.LEGACY_NAME)]
    + [(version, raw.VERSIONED_NAME) for version in ((1, 0), (1, 99), (2, 0))],
)
def test_capsule_kind_follows_max_version(max_version, name):
    a = counting(4, 3)[1:]
    for _ in range(2):  # The second call is answered from memory.
        capsule = a.__dlpack__(max_version=max_version)
        managed = raw.peek(capsule)
        assert raw.capsule_name(capsule) == name and managed.deleter
        assert (managed.tensor.data, managed.tensor.byte_offset) == (a.data_ptr(), 0)
        assert managed.tensor.strides[:2] == [3, 1]


def test_dlpack_reads_its_keywords_and_keeps_no_reference():
    a = counting(3)
    references = sys.getrefcount(a)
    assert raw.capsule_name(a.__dlpack__(**V1)) == raw.VERSIONED_NAME
    for keywords in ({}, {"max_version": None}, {"max_version": (0, 8)}, {"stream": None}):
        assert raw.capsule_name(a.__dlpack__(**keywords)) == raw.LEGACY_NAME
    assert raw.peek(a.__dlpack__(**V1, copy=True)).flags == raw.IS_COPIED
    for keywords in ({"max_version": 1}, {"version": (1, 0)}):
        with pytest.raises(TypeError, match="version"):
            a.__dlpack__(**keywords)
    with pytest.raises(TypeError, match="positional"):
        a.__dlpack__(None, **V1)
    assert sys.getrefcount(a) == references
    assert "max_version" in inspect.signature(a.__dlpack__).parameters


@pytest.mark.parametrize("versioned", sorted({False, NEW_TORCH}))
def test_raw_capsules_reach_torch(versioned):
    a = counting(2, 3)
    assert torch.utils.dlpack.from_dlpack(a.to_dlpack(versioned)).data_ptr() == a.data_ptr()


@pytest.mark.parametrize(
    ("make", "cause"),
    [(lambda: counting(2, 3)[:, ::-1], "negative stride"), (misaligned_complex, "aligned")],
)
def test_layouts_that_would_kill_torch_are_copied_or_refused(make, cause):
    a = make()
    assert raw.peek(a.__dlpack__(**V1)).flags == raw.IS_COPIED
    for tensor in (torch.from_dlpack(a), a.torch(), torch.from_dlpack(a.to_dlpack())):
        np.testing.assert_array_equal((tensor + 1).numpy(), a.numpy() + 1)
    with pytest.raises(BufferError, match=cause):
        a.__dlpack__(copy=False, **V1)
    assert a.numpy().ctypes.data == a.data_ptr()


def test_a_negative_stride_that_is_never_taken_is_shared():
    for source in (np.ones((1, 3))[::-1], np.ones((0, 3))[:, ::-1]):
        a = ndbridge.asarray(memoryview(source))
        assert torch.from_dlpack(a.__dlpack__(copy=False)).shape == source.shape


def test_read_only_memory_is_never_offered_as_writable():
    a = ndbridge.from_dlpack(counting(16), writable=False)
    assert not np.from_dlpack(a).flags.writeable and not a.numpy().flags.writeable
    assert raw.peek(a.to_dlpack(versioned=True)).flags == raw.READ_ONLY
    assert raw.peek(a.to_dlpack()).tensor.data != a.data_ptr()
    with pytest.raises(BufferError, match="read-only"):
        a.__dlpack__(copy=False)
    a.torch().zero_()
    torch.from_dlpack(a).zero_()
    assert a.numpy()[1] == 1


@pytest.mark.oldest
@pytest.mark.parametrize("dtype", ["float32", "int64", "uint8"])
def test_torch_asarray_is_right_or_raises(dtype):
    a = counting(2, 4).astype(dtype)
    for convert in torch.asarray, torch.as_tensor, torch.tensor:
        with contextlib.suppress(RuntimeError, ValueError, TypeError, BufferError):
            tensor = convert(a)
            assert tensor.tolist() == a.numpy().tolist() and str(tensor.dtype) == f"torch.{dtype}"
    with pytest.raises(BufferError, match=r"memoryview\(a\).*a\.torch\(\)"):
        hashlib.sha256(a)
    assert hashlib.sha256(memoryview(a).cast("B")).digest() == hashlib.sha256(bytes(a)).digest()


def test_a_raw_capsule_is_aligned_once_tensorflow_is_there(monkeypatch):
    a = counting(32)
    assert raw.peek(a[1:].to_dlpack()).tensor.data == a[1:].data_ptr()
    monkeypatch.setitem(sys.modules, "tensorflow", types.ModuleType("tensorflow"))
    assert raw.peek(a[1:].to_dlpack()).tensor.data % 64 == 0
    assert raw.peek(a[16:].to_dlpack()).tensor.data == a[16:].data_ptr()
    assert torch.from_dlpack(a[1:]).data_ptr() == a[1:].data_ptr()


@pytest.mark.parametrize(
    ("dtype", "fits", "too_large"),
    [
        ("int64", [-(2**31), 2**31 - 1], 2**31),
        ("int64", [], -(2**31) - 1),
        ("uint64", [2**32 - 1], 2**32),
        ("float64", [0.5, np.inf], 1e39),
        ("complex128", [1j], 1e39j),
    ],
)
def test_jax_narrows_only_what_fits(dtype, fits, too_large):
    jax.config.update("jax_enable_x64", False)
    try:
        assert ndbridge.asarray(np.array(fits, dtype)).jax().tolist() == fits
        with pytest.raises(OverflowError, match="jax_enable_x64"):
            ndbridge.asarray(np.array([*fits, too_large], dtype)).jax()
    finally:
        jax.config.update("jax_enable_x64", True)


def test_padded_elements_are_packed_for_a_legacy_capsule():
    producer = raw.Producer(dtype=[1, 4, 1], flags=raw.PADDED, shape=[4], strides=None)
    ctypes.memmove(producer.memory, b"\1\2\3\4", 4)
    with ndbridge.from_dlpack(producer) as a:
        assert raw.peek(a.__dlpack__(**V1)).flags == raw.PADDED
        legacy = raw.peek(a.to_dlpack())
        assert ctypes.string_at(legacy.tensor.data, 2) == b"\x21\x43"


def test_copy_and_device_arguments():
    a = ndbridge.from_dlpack(counting(3), writable=False)
    copy = raw.peek(a.__dlpack__(copy=True, dl_device=(1, 0), **V1))
    assert copy.flags == raw.IS_COPIED and copy.tensor.data != a.data_ptr()
    if NEW_NUMPY:
        assert np.from_dlpack(a, device="cpu", copy=False).ctypes.data == a.data_ptr()
    for refused in ({"dl_device": (8, 0)}, {"dl_device": (2, 0), "copy": False}, {"stream": 1}):
        with pytest.raises(BufferError):
            a.__dlpack__(**refused)


def test_only_an_unconsumed_capsule_frees_its_tensor():
    before = ndbridge.stats().live_bytes
    unconsumed, consumed = ndbridge.empty(1).to_dlpack(), ndbridge.empty(2).to_dlpack(True)
    delete = raw.take(consumed)
    del unconsumed, consumed
    assert ndbridge.stats().live_bytes == before + 8
    delete()
    assert ndbridge.stats().live_bytes == before


def test_destructors_keep_a_pending_exception():
    producer = raw.Producer()
    for hold in (lambda a: a, ndbridge.Array.to_dlpack):
        with pytest.raises(ZeroDivisionError):
            print(hold(ndbridge.from_dlpack(producer)), 1 / 0)
    assert producer.deletions == 2


@pytest.mark.oldest
def test_jax_shares_aligned_memory_and_takes_any_layout():
    a = counting(4, 16)
    assert a.jax().unsafe_buffer_pointer() == a.data_ptr()
    assert jax.dlpack.from_dlpack(a).unsafe_buffer_pointer() == a.data_ptr()
    for view in (a.transpose(), a[::2, 1::3], a[::-1], a[1, 2]):
        np.testing.assert_array_equal(view.jax(), view.numpy())


def test_jax_numpy_takes_an_array():
    assert jax.numpy.asarray(counting(2, 3)[:, ::2]).tolist() == [[0, 2], [3, 5]]


@pytest.mark.parametrize(
    ("convert", "dtype"), [(ndbridge.Array.torch, "float6_e2m3fn"), (ndbridge.Array.jax, "int3")]
)
def test_a_dtype_that_a_framework_lacks_is_refused(convert, dtype):
    with pytest.raises(BufferError, match=f"refuses {dtype} on cpu"):
        convert(ndbridge.empty(4, dtype))


class Table(ctypes.Structure):
    c, out = ctypes, ctypes.c_void_p
    SetError = c.CFUNCTYPE(None, c.c_void_p, c.c_char_p, c.c_char_p)
    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("previous", c.c_void_p),
        ("allocate", c.CFUNCTYPE(c.c_int, c.c_void_p, out, c.c_void_p, SetError)),
        ("managed_from_object", c.PYFUNCTYPE(c.c_int, c.py_object, out)),
        ("managed_to_object", c.PYFUNCTYPE(c.c_int, c.c_void_p, out)),
        ("tensor_from_object", c.PYFUNCTYPE(c.c_int, c.py_object, out)),
        ("current_work_stream", c.CFUNCTYPE(c.c_int, c.c_int32, c.c_int32, out)),
    )


def test_the_offered_exchange_table():
    capsule, byref = ndbridge.Array.__dlpack_c_exchange_api__, ctypes.byref
    table = Table.from_address(raw.capsule_pointer(capsule, b"dlpack_exchange_api"))
    a, tensor, managed, errors = counting(2, 3), raw.Tensor(), ctypes.c_void_p(), []
    set_error = Table.SetError(lambda _, *error: errors.append(error))

    def to_object():
        result = ctypes.py_object()
        assert table.managed_to_object(managed, byref(result)) == 0
        array = result.value
        ctypes.pythonapi.Py_DecRef(result)
        held_once = object()
        assert sys.getrefcount(array) == sys.getrefcount(held_once)
        return array

    assert table.tensor_from_object(a, byref(tensor)) == 0 and tensor.data == a.data_ptr()
    assert table.managed_from_object(a, byref(managed)) == 0
    assert to_object().data_ptr() == a.data_ptr()
    assert table.allocate(byref(tensor), byref(managed), None, set_error) == 0
    assert to_object().shape == (2, 3)
    tensor.bits = 0
    assert table.allocate(byref(tensor), byref(managed), None, set_error) == -1
    assert [kind for kind, _ in errors] == [b"TypeError"]
    assert table.current_work_stream(1, 0, byref(managed)) == 0 and not managed
    with pytest.raises(TypeError):
        table.managed_from_object("text", byref(managed))


def test_tvm_ffi_calls_with_an_array_and_returns_one():
    a = counting(2, 3)
    echoed = tvm_ffi.get_global_func("testing.echo")(a)
    assert ndbridge.from_dlpack(echoed).data_ptr() == a.data_ptr()
