"""Views of the torch tensor that holds an array's pinned memory. See exchange/pinned.c."""

import sys
from typing import Any

from .._core import Array
from .torch import view_of


def view_of_bytes(whole: Any, array: Array) -> Any:
    """Return a view of a tensor of bytes that is laid out as the array, or None."""
    dtype = getattr(sys.modules["torch"], array.dtype, None)
    size = getattr(dtype, "itemsize", 0)
    try:
        return view_of(whole[: len(whole) // size * size].view(dtype), array) if size else None
    except (RuntimeError, AssertionError):  # A mode objects.
        return None
