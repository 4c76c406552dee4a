"""The named tuples that stand for Go's structs."""

from typing import Any, TypeVar, cast

_Record = TypeVar("_Record", bound=type)


def record(cls: _Record) -> _Record:
    """Lets `**` take a named tuple, unless a field of its own is named keys."""
    fields: tuple[str, ...] = cast(Any, cls)._fields
    positions = {name: position for position, name in enumerate(fields)}

    def keys(self: object) -> tuple[str, ...]:
        """Returns the names of the fields."""
        return fields

    def getitem(self: tuple[object, ...], key: Any) -> object:
        return tuple.__getitem__(self, positions[key] if isinstance(key, str) else key)

    if "keys" not in fields:
        cast(Any, cls).keys, cast(Any, cls).__getitem__ = keys, getitem
    return cls
