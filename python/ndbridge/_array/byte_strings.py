"""What a Go []byte takes."""

import re
from typing import Any

from .. import _frameworks
from .._core import asarray

# A tensor of any other numbers could mean its raw bytes, or its values.
_BYTE_DTYPES = {"uint8", "int8", "bool"}


def _holds_numbers(value: Any) -> bool:
    """Whether this is a tensor or a scalar of some framework, other than text or records."""
    dtype = getattr(value, "dtype", None)
    return (dtype is not None or hasattr(value, "__dlpack__")) and (
        getattr(dtype, "kind", "") not in ("S", "U", "V", "O")
    )


def _on_host(tensor: Any) -> Any:
    array = asarray(tensor)
    if array.dtype not in _BYTE_DTYPES:
        raise TypeError(
            f"want bytes, got {array.dtype} elements: for their values convert them to uint8, "
            "and for their raw bytes pass memoryview(ndbridge.asarray(x))"
        )
    return array if array.device == "cpu" else array.to("cpu")


def bytes_of(value: Any) -> bytes | memoryview:
    """Return the bytes of a buffer, or of any library's tensor of bytes, without gaps."""
    if reason := _frameworks.refusal(value):
        raise TypeError(reason)
    source = _on_host(value) if _holds_numbers(value) else value
    try:
        view = memoryview(source)
    except TypeError:
        raise TypeError(f"want bytes, got {type(value).__qualname__}") from None
    if "O" in re.sub(":[^:]*:", "", view.format):  # Without the names of fields.
        raise TypeError("want bytes, got the addresses of Python objects: convert the elements")
    return view if view.c_contiguous else view.tobytes()
