"""The parts of the CUDA protocols that are plain Python."""

import functools
import operator
import weakref
from collections.abc import Mapping
from typing import Any

from .. import _core
from .._core import Array

CPU, CUDA, PINNED, MANAGED = 1, 2, 3, 13
LEGACY_STREAM = 1

_TYPESTRS = {
    "bool": "|b1",
    "int8": "|i1",
    "uint8": "|u1",
    **{
        f"{name}{8 * size}": f"<{name[0]}{size}"
        for name in ("int", "uint", "float")
        for size in (2, 4, 8)
    },
    "complex64": "<c8",
    "complex128": "<c16",
}
_DTYPES = {order + text[1:]: name for name, text in _TYPESTRS.items() for order in "<=|"}


def rename_device(array: Array, aliases: Mapping[int, int]) -> Array:
    """Return array or, if its device type has an alias, the same memory under that type."""
    alias = aliases.get(array.__dlpack_device__()[0])
    if alias is None:
        return array
    ordinal = int(array.device.partition(":")[2])  # DLPack says 0 for pinned and managed memory.
    return _core._cuda_relabel(array, (alias, 0 if alias == CPU else ordinal))


def stream_of(tensor: Any) -> int:
    """Return the stream in a tensor's __cuda_array_interface__, or 0 if there is none."""
    try:
        return max(operator.index(tensor.__cuda_array_interface__["stream"]), 0)
    except MemoryError:
        raise
    except Exception:  # Each library has its own way to refuse a dtype.
        return 0


def adopt(tensor: Any) -> Array | None:
    """Share a tensor through __cuda_array_interface__; None if it has none."""
    interface = getattr(tensor, "__cuda_array_interface__", None)
    if interface is None:
        return None
    try:
        return _adopt(tensor, interface)
    except KeyError as field:
        raise BufferError(f"__cuda_array_interface__ has no {field}") from None
    except (TypeError, ValueError, OverflowError) as fault:
        raise BufferError(f"malformed __cuda_array_interface__: {fault}") from None


def _adopt(owner: Any, interface: Mapping[str, Any]) -> Array:
    typestr, shape, (address, readonly) = (interface[key] for key in ("typestr", "shape", "data"))
    if interface.get("mask") is not None:
        raise BufferError("a masked __cuda_array_interface__ cannot be shared")
    if typestr not in _DTYPES:
        raise BufferError(f"typestr {typestr!r} has no DLPack dtype")
    stream, strides, size = interface.get("stream"), interface.get("strides"), int(typestr[2:])
    if stream is not None and not 0 < operator.index(stream) < 1 << 64:
        raise ValueError(f"stream must be None, 1, 2 or a handle, got {stream}")
    if strides is not None:
        if len(strides) != len(shape) or any(stride % size for stride in strides):
            raise ValueError(f"strides {strides} do not step by {typestr} over shape {shape}")
        strides = [stride // size for stride in strides]
    dtype = _DTYPES[typestr]
    return _core._cuda_adopt(owner, address or 0, readonly, dtype, shape, strides, stream or 0)


# By the id of each Array that has given out its address: a weak reference to it, and an export.
_lent: dict[int, tuple[object, object]] = {}


def _outlast_close(array: Array) -> None:
    """Keep the memory for as long as the object, which is all that a consumer holds."""
    if (key := id(array)) in _lent:
        return
    try:
        export = array.__dlpack__(stream=-1, max_version=(1, 0), copy=False)
    except BufferError as reason:
        raise AttributeError(f"no __cuda_array_interface__: {reason}") from None
    _lent[key] = weakref.ref(array, functools.partial(_lent.pop, key)), export


def interface_of(array: Array) -> dict[str, Any]:
    """Serve Array.__cuda_array_interface__."""
    if array.closed or array.__dlpack_device__()[0] not in (CUDA, MANAGED):
        raise AttributeError("only an open array on a GPU has __cuda_array_interface__")
    if array.dtype not in _TYPESTRS:
        raise AttributeError(f"__cuda_array_interface__ cannot name {array.dtype}: use DLPack")
    if not array.is_contiguous() and min(array.stride()) < 0:
        raise AttributeError("a negative stride would abort torch: use DLPack, or .contiguous()")
    _outlast_close(array)
    typestr = _TYPESTRS[array.dtype]
    strides = tuple(stride * int(typestr[2:]) for stride in array.stride())
    return {
        "version": 3,
        "shape": array.shape,
        "typestr": typestr,
        "data": (array.data_ptr() if array.nbytes else 0, array.readonly),
        "strides": None if array.is_contiguous() else strides,
        "stream": _core._cuda_lend(array),
    }
