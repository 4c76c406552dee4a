"""CuPy."""

import sys
from importlib import import_module
from typing import Any

from .._core import Array
from . import _cuda
from ._dlpack import is_all_of

TENSOR_TYPE = "ndarray"

# CuPy 14.2 refuses pinned memory, and would give us GPU 0's stream for any managed memory.
_DEVICE_ALIASES = {_cuda.PINNED: _cuda.CUDA, _cuda.MANAGED: _cuda.CUDA}


def from_array(array: Array) -> Any:
    """Serve Array.cupy."""
    source = array.astype(array.dtype) if array.readonly else array  # CuPy 14.2 ignores the flag.
    return import_module("cupy").from_dlpack(_cuda.rename_device(source, _DEVICE_ALIASES))


def view_of(tensor: Any, array: Array) -> Any:
    """Return a view of the tensor if the array is all of it."""
    return tensor.view() if not array.readonly and is_all_of(array, tensor) else None


def new_result(shape: tuple[int, ...], dtype: str, beside: Any) -> Any:
    """Return an array from CuPy's pool, on a GPU."""
    if beside is None:
        return None
    with beside.device:
        return sys.modules["cupy"].empty(shape, dtype)


def current_stream(ordinal: int) -> int:
    """Return CuPy's current stream on a GPU."""
    return sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr or _cuda.LEGACY_STREAM


def storable(tensor: Any) -> Any:
    """Return the tensor: DLPack describes all that it holds."""
    return tensor
