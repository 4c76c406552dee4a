"""Conversions to and from particular frameworks, each imported only when asked for."""

import sys
from importlib import import_module
from typing import Any

from . import _core, _cuda
from ._core import Array
from ._extend import array_method


def _ml_dtype(name: str) -> Any:
    """Return the NumPy dtype that ml_dtypes adds under this name."""
    try:
        return import_module("numpy").dtype(getattr(import_module("ml_dtypes"), name))
    except ImportError:
        raise BufferError(f"NumPy has no {name}: install ml_dtypes, or use .astype()") from None
    except AttributeError:
        raise BufferError(f"NumPy has no {name}: use .view() or .astype()") from None


def _hand_over(module: str, array: Array) -> Any:
    """Call a module's from_dlpack, and raise its refusal as a BufferError."""
    from_dlpack, dtype, device = import_module(module).from_dlpack, array.dtype, array.device
    try:
        return from_dlpack(array)
    except (BufferError, RuntimeError, ValueError) as refusal:
        framework, reason = module.partition(".")[0], str(refusal).partition("\n")[0]
        raise BufferError(f"{framework} refuses {dtype} on {device}: {reason}") from None


@array_method
def numpy(self: Array) -> Any:
    """Return a NumPy array over the same memory, read-only if this one is.

    Types such as bfloat16 need ml_dtypes. It stores one sub-byte element per byte,
    so packed elements are copied.
    """
    np = import_module("numpy")
    try:
        return np.asarray(memoryview(self))
    except BufferError as refusal:
        if "dtype" not in str(refusal):
            raise
    dtype = _ml_dtype(self.dtype)
    try:
        return _core._retype(self, f"uint{8 * dtype.itemsize}").numpy().view(dtype)
    except TypeError:
        unpacked = np.empty(self.shape, dtype)
        _core.copy(unpacked, self)
        return unpacked


@array_method
def __array__(self: Array, dtype: Any = None, copy: bool | None = None) -> Any:
    """Serve numpy.asarray where the buffer protocol cannot, or say why not."""
    array = self.numpy()
    if copy is False and array.size and array.ctypes.data != self.data_ptr():
        raise ValueError(f"packed {self.dtype} cannot become a NumPy array without a copy")
    return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))


@array_method
def jax(self: Array) -> Any:
    """Return a JAX array, over the same memory if it is writable and 64-byte aligned.

    JAX takes arrays to be immutable: do not write to this one afterwards. Unless
    jax_enable_x64 is set, it narrows 64-bit types, in a copy.
    """
    order = sorted(range(self.ndim), key=self.stride, reverse=True)
    with self.transpose(order) as sorted_view:
        dense = sorted_view.is_contiguous()  # JAX takes any permutation, but no gaps.
    source = _cuda.label_for("jax", self if dense else self.contiguous())
    return _hand_over("jax.dlpack", source)


@array_method
def __jax_array__(self: Array) -> Any:
    """Serve jax.numpy, which cannot read a dtype that is a string."""
    return jax(self)


@array_method
def cupy(self: Array) -> Any:
    """Return a CuPy array over the same memory, or a copy if this one is read-only."""
    source = self.astype(self.dtype) if self.readonly else self  # CuPy ignores the flag.
    return import_module("cupy").from_dlpack(_cuda.label_for("cupy", source))


def to_torch(array: Array) -> Any:
    """Array.torch, where torch's C exchange table is missing or has refused."""
    source = array.astype(array.dtype) if array.readonly else array
    return _hand_over("torch", _cuda.label_for("torch", source))


def adopt(tensor: Any) -> Array | None:
    """Share a tensor that DLPack and the buffer protocol cannot carry, if there is a way."""
    np, ml_dtypes = sys.modules.get("numpy"), sys.modules.get("ml_dtypes")
    if np and ml_dtypes and isinstance(tensor, np.ndarray):
        dtype = tensor.dtype
        if dtype.isnative and getattr(ml_dtypes, dtype.name, None) is dtype.type:
            return _core._retype(_core.from_dlpack(tensor.view(f"u{dtype.itemsize}")), dtype.name)
    return _cuda.adopt(tensor)
