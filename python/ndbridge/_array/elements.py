"""Iterating over an Array, and what may pass for a Python number or for bytes."""

import functools
import itertools
import operator
from collections.abc import Hashable, Iterator
from typing import Any

from .. import _frameworks
from .._core import Array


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
    if not isinstance(value, int | float):
        _check_meaning(value)
    number = value.item() if hasattr(value, "item") else value
    if not isinstance(number, int | float | complex):
        raise TypeError(f"want a number, got {type(value).__qualname__}")
    return number


def check_tensor_index(index: Any) -> None:
    """Refuse a tensor that NumPy would read as a mask or a gather, which need a copy."""
    if getattr(index, "ndim", None) != 0 or "int" not in str(index.dtype):
        raise TypeError(
            f"a {type(index).__qualname__} as an index must be a 0-d integer: "
            "for masks and gathers, use .numpy() or .torch()"
        )
