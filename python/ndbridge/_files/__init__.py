"""Loading and saving files of tensors."""

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Protocol, TypeAlias, TypeGuard

from .. import _frameworks
from .._array.names import dtype_code
from .._core import Array, asarray
from .._go import files as go
from . import streams

_Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
_Format: TypeAlias = Literal["npy", "safetensors", "npz", "npz-compressed"]


class _Readable(Protocol):
    def read(self, size: int, /) -> bytes | None: ...


class _Writable(Protocol):
    def write(self, data: Any, /) -> object: ...


class Tensors(dict[str, Array]):
    """The arrays of a file by name, and its metadata."""

    metadata: Mapping[str, str] = {}

    # dict's own versions of these would return a plain dict, and so lose the metadata.
    def copy(self) -> "Tensors":
        return _merged(self)

    def __or__(self, other: Any) -> Any:
        return _merged(self, other) if isinstance(other, dict) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        return _merged(other, self) if isinstance(other, dict) else NotImplemented


def _merged(*parts: dict[str, Array]) -> Tensors:
    result = Tensors()
    result.metadata = {}
    for part in parts:
        result.update(part)
        result.metadata.update(part.metadata if isinstance(part, Tensors) else {})
    return result


def _is_path(value: object) -> TypeGuard[_Path]:
    return isinstance(value, (str, bytes)) or hasattr(value, "__fspath__")


def _encode(path: object, method: str) -> bytes | None:
    """Return None for a file object, which must have this method."""
    if not _is_path(path):
        if hasattr(path, method):
            return None
        raise TypeError(f"want a path or a binary file with {method}(), got {type(path).__name__}")
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError(f"embedded null byte in the path {path!r}")
    return encoded


def _request(only: str | Iterable[str] | None, mmap: bool, dtype: object) -> go.Request:
    prefix, names = "", None
    if isinstance(only, str):
        prefix = only
    elif only is not None:
        names = list(only) if isinstance(only, Iterable) else [only]
        if not all(isinstance(name, str) for name in names):
            raise TypeError(f"only must be a prefix or a list of names, got {only!r}")
    code = 0 if dtype is None else dtype_code(dtype)
    return go.Request(names or [], names is not None, prefix, bool(mmap), code)


def load(
    path: _Path | _Readable,
    *,
    only: str | Iterable[str] | None = None,
    mmap: bool = False,
    dtype: object = None,
) -> Any:
    """Read .npy, .npz, safetensors, a torch.save checkpoint, or a model's index or folder.

    The result is an Array if the file is one tensor. Otherwise it is a dict of them, whose
    `.metadata` has the file's other values. The content tells the format, and nothing in
    it is executed. A bad file raises ValueError. A file object is read from its position on.

    `only` is a prefix or a list of names. No other tensor is read.

    `mmap=True` maps a path in place of reading it. Its data is then neither verified nor
    aligned, and while the arrays live the file must not be rewritten, except by `save`.

    `dtype` names the dtype of data that NumPy saved as void, such as JAX's bfloat16.
    """
    request = _request(only, mmap, dtype)
    encoded = _encode(path, "read")
    if encoded is None:
        loaded = streams.load(path, request)
    elif streams.can_block(encoded):
        with streams.open_unbuffered(encoded, "r") as file:
            loaded = streams.load(file, request)
    else:
        sys.audit("open", encoded, "r", os.O_RDONLY)  # As Python would, had it opened the file.
        loaded = go.load(encoded, request)
    array, names, arrays, keys, values = loaded
    if array is not None:
        return array
    tensors = Tensors(zip(names, arrays, strict=True))
    tensors.metadata = dict(zip(keys, values, strict=True))
    return tensors


def _share(tensor: object, label: str) -> Array:
    try:
        return asarray(_frameworks.storable(tensor))
    except (TypeError, BufferError) as refusal:
        raise type(refusal)(f"cannot save {label}: {refusal}") from None


def _gather(array_or_dict: object, metadata: Mapping[str, str] | None) -> streams.Saved:
    if not isinstance(array_or_dict, Mapping):
        if metadata:
            raise ValueError("a .npy file has no metadata: save a dict of tensors")
        return [], [_share(array_or_dict, "the array")], [], []
    if metadata is None:
        metadata = array_or_dict.metadata if isinstance(array_or_dict, Tensors) else {}
    elif not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict of str, got {type(metadata).__name__}")
    names, keys, values = list(array_or_dict), list(metadata), list(metadata.values())
    for text in names + keys + values:
        if not isinstance(text, str):
            raise TypeError(f"tensor names and metadata must be str, got {text!r}")
    return names, [_share(array_or_dict[name], repr(name)) for name in names], keys, values


def save(
    path: _Path | _Writable,
    array_or_dict: object,
    *,
    metadata: Mapping[str, str] | None = None,
    format: _Format | None = None,
) -> None:
    """Write one tensor as .npy, or a dict of them as safetensors or .npz.

    A dict becomes .npz if the name ends in ".npz", and a suffix such as ".pt" is refused,
    unless `format` is given. A dict from `load` keeps its metadata, unless other metadata
    is given. The tensors may be of any library, strides and device.

    The file at exactly this path is replaced atomically. A file object, a pipe, or a
    descriptor such as /dev/stdout is written at its position.
    """
    encoded, content = _encode(path, "write"), _gather(array_or_dict, metadata)
    if encoded is None:
        name = getattr(path, "name", None)
        encoded = os.fsencode(name) if _is_path(name) else b""
        streams.save(path, encoded, format or "", content)
    elif streams.can_block(encoded):
        with streams.open_unbuffered(encoded, "w") as file:
            streams.save(file, encoded, format or "", content)
    else:
        go.save(encoded, format or "", *content)
