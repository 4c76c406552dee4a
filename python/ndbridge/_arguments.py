"""Remembering the arguments of a constructor as they were, so that it can be called again."""

from __future__ import annotations

import contextlib
import operator
import os
import pickle
import zlib
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from . import _core
from ._array.byte_strings import bytes_of
from ._memory.scope import scope
from ._signature import Description, Value

# A larger tensor, or one on a device, is remembered by reference.
MAX_COPIED_BYTES = 16 << 20

Arguments: TypeAlias = dict[str, Any]
_Change: TypeAlias = Callable[[Any, Value], Any]

_PLAIN = {type(None), bool, int, float, complex, str, bytes}
_NUMBERS = {"bool", "int", "float", "complex"}
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "bool": bool,
    "int": operator.index,
    "float": float,
    "complex": complex,
    "str": os.fspath,
    "bytes": lambda value: bytes(bytes_of(value)),
}


class Copy:
    """A tensor's values, which no scope closes and no statistic counts.

    Stored pickles name this class and its attribute.
    """

    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled


class Kept:
    """A tensor that is too large to copy, and a checksum that shows whether it has changed."""

    def __init__(self, array: _core.Array, tensor: object) -> None:
        if tensor is array:  # Its owner, or a scope, may close that one.
            with scope() as own:
                tensor = own.detach(_core.from_dlpack(array))
        self._tensor, self._checksum = tensor, _checksum(array)

    def unchanged(self) -> object:
        """Returns the tensor."""
        if _checksum(_core.asarray(self._tensor)) != self._checksum:
            raise ValueError(
                "a large tensor has changed since a Go object was made from it, so the object "
                "cannot be made again: give its Go type MarshalBinary and UnmarshalBinary"
            )
        return self._tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return Copy, (pickle.dumps(_core.asarray(self.unchanged())),)


def _checksum(array: _core.Array) -> int:
    with array.to("cpu") as host, host.contiguous() as packed:
        return zlib.crc32(memoryview(packed.view(packed.nbytes, "uint8")))


def _is_tensor(value: object) -> bool:
    if hasattr(value, "__dlpack__"):
        return True
    try:
        memoryview(value).release()  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
    return True


def _rebuild(value: Any, wanted: Value, change: _Change) -> Any:
    """Copies the containers in a value, and changes the rest. Go may yet refuse it."""
    kind = wanted.get("kind")
    if type(value) in _PLAIN:
        return value
    if kind == "pointer":
        return _rebuild(value, wanted["element"], change)
    if kind == "list" and isinstance(value, Iterable) and not isinstance(value, str):
        if wanted["element"]["kind"] in _NUMBERS and _is_tensor(value):
            return change(value, wanted)
        items = list(value)
        if _PLAIN.issuperset(map(type, items)):
            return items
        return [_rebuild(item, wanted["element"], change) for item in items]
    if kind == "map" and hasattr(value, "keys"):
        return {key: _rebuild(item, wanted["element"], change) for key, item in dict(value).items()}
    if kind == "struct" and (hasattr(value, "_asdict") or hasattr(value, "keys")):
        fields = value._asdict() if hasattr(value, "_asdict") else dict(value)
        return _rebuild_each(fields, wanted["fields"], change)
    return change(value, wanted)


def _rebuild_each(values: Arguments, wanted: Iterable[Value], change: _Change) -> Arguments:
    by_name = {value["name"]: value for value in wanted}
    return {name: _rebuild(value, by_name.get(name, {}), change) for name, value in values.items()}


def _freeze(value: Any, wanted: Value) -> Any:
    kind = wanted.get("kind", "")
    with contextlib.suppress(Exception):  # If it matters, the call says what is wrong.
        if kind in _CONVERSIONS:
            return _CONVERSIONS[kind](value)
        if kind in ("in", "out", "array", "list"):
            array = _core.asarray(value)
            if array.device == "cpu" and array.nbytes <= MAX_COPIED_BYTES:
                return Copy(pickle.dumps(array))
            return Kept(array, value)
    return value


def _thaw(value: Any, wanted: Value) -> Any:
    if isinstance(value, Kept):
        return value.unchanged()
    value = pickle.loads(value.pickled) if isinstance(value, Copy) else value
    # A stored pickle may hold bytes as a tensor of any dtype.
    return memoryview(value) if wanted.get("kind") == "bytes" and _is_tensor(value) else value


class Parameters:
    """The named values that a constructor, or an assignment to a field, takes."""

    def __init__(self, description: Description) -> None:
        self._names = [parameter["name"] for parameter in description["parameters"]]
        self._wanted = [
            value
            for parameter in description["parameters"]
            for value in (parameter, *parameter.get("keywords", ()))
        ]

    def name(self, args: tuple[Any, ...], kwargs: Arguments) -> Arguments | None:
        """Returns the arguments by name, or None if they do not fit."""
        named = dict(zip(self._names, args, strict=False), **kwargs)
        return named if len(named) == len(args) + len(kwargs) else None

    def settle(self, arguments: Arguments) -> Arguments:
        """Returns equal arguments that can be read twice, as a generator cannot."""
        return _rebuild_each(arguments, self._wanted, lambda value, _: value)

    def freeze(self, settled: Arguments) -> Arguments:
        """Returns the arguments in a form that later changes to them do not reach."""
        return _rebuild_each(settled, self._wanted, _freeze)

    def thaw(self, frozen: Arguments) -> Arguments:
        """Returns what can be passed to Go."""
        return _rebuild_each(frozen, self._wanted, _thaw)
