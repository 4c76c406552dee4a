"""Iterating over an Array, and what may pass for a Python number or for bytes."""

import functools
import itertools
import operator
import struct
from collections.abc import Hashable, Iterator
from typing import Any

from .. import _frameworks
from .._core import Array

# The dtypes whose elements a memoryview can read.
_IN_MEMORYVIEW = {"bool", "float32", "float64"} | {
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}


def element(array: Array) -> Any:
    """Return the Python number in a 0-d array, from any device."""
    if array.ndim:
        raise TypeError(
            f"only a 0-d array is a number or a truth value, and this has shape {array.shape}"
        )
    if array.dtype in _IN_MEMORYVIEW and array.device == "cpu":
        return memoryview(array)[()]
    family = array.dtype.replace("bcomplex", "complex")
    kind = next((k for k in ("int", "uint", "complex") if family.startswith(k)), "float")
    widest = "complex128" if kind == "complex" else f"{kind}64"
    with array.astype(widest) as wide, wide.to("cpu") as host, memoryview(host) as data:
        return complex(*struct.unpack("dd", data)) if kind == "complex" else data[()]


def to_int(array: Array) -> int:
    """Serve int(array)."""
    return int(element(array))


def to_float(array: Array) -> float:
    """Serve float(array)."""
    return float(element(array))


def to_complex(array: Array) -> complex:
    """Serve complex(array)."""
    return complex(element(array))


def iterate(array: Array) -> Iterator[Array]:
    """Iterate over views along the first axis."""
    return map(operator.getitem, itertools.repeat(array), range(len(array)))


def _check_meaning(value: Any) -> None:
    if reason := _frameworks.refusal(value):
        raise TypeError(reason)


@functools.lru_cache(maxsize=64)
def _is_complex(dtype: Hashable) -> bool:
    return "complex" in str(dtype)


def check_number(value: Any, may_be_complex: bool) -> None:
    """Refuse a scalar of any framework that would lose something as a number in Go."""
    _check_meaning(value)
    dtype = getattr(value, "dtype", None)
    if not may_be_complex and isinstance(dtype, Hashable) and _is_complex(dtype):
        raise TypeError(f"want a real number, got {dtype}: its imaginary part would be lost")


def plain_number(value: Any) -> complex:
    """Return the Python number for a scalar of any framework."""
    if isinstance(value, Array):
        value = element(value)
    if not isinstance(value, int | float):
        _check_meaning(value)
    number = value.item() if hasattr(value, "item") else value
    if not isinstance(number, int | float | complex):
        raise TypeError(f"want a number, got {type(value).__qualname__}")
    if isinstance(number, int) and not -(1 << 63) <= number < 1 << 64:
        raise ValueError("an integer value must fit 64 bits")
    return number


def check_tensor_index(index: Any) -> None:
    """Refuse a tensor that NumPy would read as a mask or a gather, which need a copy."""
    if getattr(index, "ndim", None) != 0 or "int" not in str(index.dtype):
        raise TypeError(
            f"a {type(index).__qualname__} as an index must be a 0-d integer: "
            "for masks and gathers, use .numpy() or .torch()"
        )
