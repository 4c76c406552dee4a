"""The exported fields of a Go struct, as properties.

A field is read as a copy. A change to that copy would be lost, so its lists and dicts refuse one.
They remain a list and a dict, for all that compares, joins or serialises them.
"""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn, SupportsIndex

from .._signature import Value
from . import Maker, Object


def _refuse(*args: object, **kwargs: object) -> NoReturn:
    raise TypeError(
        "this is a copy of a Go field, so a change to it would be lost: assign to the field "
        "instead, as in t.tags = [*t.tags, 'new']"
    )


class FieldList(list[Any]):
    """A copy of a slice in a field."""

    __slots__ = ()
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse
    __setitem__ = __delitem__ = _refuse

    # Python assigns the result of += and *=, so these reach Go.
    def __iadd__(self, other: Iterable[Any]) -> Any:  # type: ignore[misc]
        return [*self, *other]

    def __imul__(self, times: SupportsIndex) -> Any:
        return self * times

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class FieldDict(dict[Any, Any]):
    """A copy of a map in a field."""

    __slots__ = ()
    clear = pop = popitem = setdefault = update = __setitem__ = __delitem__ = _refuse

    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        return self | dict(other)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


_CONTAINERS = "list", "map", "struct", "pointer"


def _frozen(value: Any, described: Value) -> Any:
    kind = described["kind"]
    if value is None or kind not in _CONTAINERS:
        return value
    if kind == "struct":
        return value._make(map(_frozen, value, described["fields"]))
    element = described["element"]
    if kind == "pointer":
        return _frozen(value, element)
    if element["kind"] not in _CONTAINERS:
        return FieldList(value) if kind == "list" else FieldDict(value)
    if kind == "list":
        return FieldList(_frozen(item, element) for item in value)
    return FieldDict((key, _frozen(item, element)) for key, item in value.items())


class Field(property):
    """An exported field of a Go struct."""

    def __init__(self, get: Callable[..., Any], value: Value, assignment: Maker | None) -> None:
        def get_frozen(instance: Object) -> Any:
            return _frozen(get(instance), value)

        def get_array(instance: Object) -> Any:
            array = get(instance)
            return None if array is None else instance._go_lend(array)

        kind = value["kind"]
        read = get_frozen if kind in _CONTAINERS else get_array if kind == "array" else get
        super().__init__(read, None if assignment is None else self._assign)
        self.__doc__ = get.__doc__
        self.assignment = assignment

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        super().__set_name__(owner, name)  # type: ignore[misc]

    def _assign(self, instance: Object, value: object) -> None:
        assert self.assignment
        instance._go_assign(self._name, self.assignment, value)
