"""Pickling an array."""

import math
import pickle
from collections.abc import Callable
from typing import Any

from . import _core
from ._core import Array

VERSION = 1

Reduction = tuple[Callable[..., object], tuple[Any, ...]]
# The dtype, shape, strides, byte offset of the first element, read-only and padded.
Layout = tuple[str, tuple[int, ...], tuple[int, ...], int, bool, bool]


def split(array: Array) -> tuple[Array, Layout]:
    """Return the bytes that a CPU array spans, and its layout over them."""
    span, offset = _core._split(array)
    return span, (array.dtype, array.shape, array.stride(), offset, array.readonly, array._padded)


def join(data: memoryview, layout: Layout) -> Array:
    """Undo :func:`split`, without a copy. A layout that does not fit raises ValueError."""
    with _core.asarray(data) as span:
        return _core._join(span, *layout)


def reduce(array: Array, protocol: int) -> Reduction:
    """Pickle the elements; under protocol 5 out of band, with no copy unless they have gaps."""
    span, layout = split(array if array.device == "cpu" else array.to("cpu"))
    if span.nbytes != array.nbytes:
        span, layout = split(array.contiguous())
    # A memoryview, unlike an Array, outlives the scope that it is made in.
    data = pickle.PickleBuffer(memoryview(span)) if protocol >= 5 else bytearray(span)
    return rebuild, (VERSION, data, layout, array.device)


def _is_aligned(array: Array) -> bool:
    element_bytes = array.nbytes // max(math.prod(array.shape), 1)
    return array.data_ptr() % math.gcd(max(element_bytes, 1), 8) == 0


def rebuild(version: int, *state: Any) -> Array:
    """Unpickle an array. Stored pickles name this function, so it must stay here."""
    if version != VERSION:
        raise pickle.UnpicklingError(
            f"the array was pickled in format {version}; this ndbridge reads format {VERSION}"
        )
    data, layout, device = state
    data = pickle.PickleBuffer(data).raw()
    array = join(data, layout)
    if not _is_aligned(array):  # A transport, such as Dask, may put a buffer at any address.
        array.close()
        array = join(memoryview(bytes(data) if data.readonly else bytearray(data)), layout)
    return array if device == "cpu" else array.to(device)
