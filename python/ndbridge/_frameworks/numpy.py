"""NumPy, with the dtypes that ml_dtypes adds. Its C structs are read in exchange/numpy.c."""

import sys
from importlib import import_module
from typing import Any

from .. import _core
from .._core import Array

TENSOR_TYPE = "ndarray"


def _ml_dtype(name: str) -> Any:
    """Return the NumPy dtype that ml_dtypes adds under this name."""
    try:
        return import_module("numpy").dtype(getattr(import_module("ml_dtypes"), name))
    except ImportError:
        raise BufferError(f"NumPy has no {name}: install ml_dtypes, or use .astype()") from None
    except AttributeError:
        raise BufferError(f"NumPy has no {name}: use .view() or .astype()") from None


def from_array(array: Array) -> Any:
    """Serve Array.numpy, where the extension cannot."""
    np = import_module("numpy")
    try:
        return np.asarray(memoryview(array))
    except BufferError as refusal:
        if "dtype" not in str(refusal):
            raise
    dtype = _ml_dtype(array.dtype)
    try:
        return _core._retype(array, f"uint{8 * dtype.itemsize}").numpy().view(dtype)
    except TypeError:
        unpacked = np.empty(array.shape, dtype)
        _core.copy(unpacked, array)
        return unpacked


def convert(array: Array, dtype: Any, copy: bool | None) -> Any:
    """Serve Array.__array__."""
    result = from_array(array)
    if copy is False and result.size and result.ctypes.data != array.data_ptr():
        raise ValueError(f"packed {array.dtype} cannot become a NumPy array without a copy")
    return result.astype(result.dtype if dtype is None else dtype, copy=bool(copy))


def c_api() -> Any:
    """Return the capsule with NumPy's C functions, from where its own header takes it, or None."""
    import_module("numpy")
    for package in "numpy._core", "numpy.core":
        if capsule := getattr(sys.modules.get(f"{package}._multiarray_umath"), "_ARRAY_API", None):
            return capsule
    return None


def overrides_export(kind: Any) -> bool:
    """Return whether a subclass has its own __dlpack__, which then has the last word."""
    return kind.__dlpack__ is not sys.modules["numpy"].ndarray.__dlpack__


def view_of(tensor: Any, array: Array) -> Any:
    """Return None: an import of a NumPy array holds no earlier array as it is."""
    return None


def _has_masked_elements(value: Any) -> bool:
    ma = sys.modules.get("numpy.ma")
    if not ma or not isinstance(value, ma.MaskedArray):
        return False
    return bool(sys.modules["numpy"].count_nonzero(value.mask))  # Unlike any(), it takes records.


def refusal(value: Any) -> str | None:
    """Refuse masked elements, and dates and durations. Anything that is not NumPy's passes."""
    np = sys.modules.get("numpy")
    if not np or not isinstance(value, np.ndarray | np.generic):
        return None
    if _has_masked_elements(value):
        return "the mask of a masked array would be lost: pass .filled() and .mask"
    if value.dtype.kind in "mM":
        return f"{value.dtype} would lose its unit of time: pass .astype('int64')"
    return None


def adopt(tensor: Any) -> Array | None:
    """Share an array or a scalar of an ml_dtypes type; None for anything else."""
    np, ml_dtypes = sys.modules.get("numpy"), sys.modules.get("ml_dtypes")
    if np and ml_dtypes and isinstance(tensor, np.ndarray | np.generic):
        dtype = tensor.dtype
        if dtype.isnative and getattr(ml_dtypes, dtype.name, None) is dtype.type:
            bits = np.asanyarray(tensor).view(f"u{dtype.itemsize}")
            return _core._retype(_core.from_dlpack(bits), dtype.name)
    return None


def new_result(shape: tuple[int, ...], dtype: str, beside: Any) -> Any:
    """Return an array in host memory."""
    return import_module("numpy").empty(shape, _ml_dtype(dtype) if dtype == "bfloat16" else dtype)


def current_stream(ordinal: int) -> int:
    """Return 0: NumPy has no streams."""
    return 0


def storable(tensor: Any) -> Any:
    """Copy a field of a record array, or an array in the other byte order."""
    if _has_masked_elements(tensor):
        raise TypeError("its mask would be lost: save .filled() and .mask")
    is_field = any(stride % (tensor.itemsize or 1) for stride in tensor.strides)
    if is_field or not tensor.dtype.isnative:
        return tensor.astype(tensor.dtype.newbyteorder("="))
    return tensor
