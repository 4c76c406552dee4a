"""Python's special methods, for the Go types that have their counterparts."""

from collections.abc import Callable

from . import Object


class Sized(Object):
    """An object with a Go method Len."""

    len: Callable[..., int]

    def __len__(self) -> int:
        return self.len()

    def __bool__(self) -> bool:
        """Is true even at length 0, unless a subclass has a length of its own."""
        return type(self).__len__ is Sized.__len__ or len(self) > 0


class Printable(Object):
    """An object with a Go method String."""

    string: Callable[..., str]

    def __repr__(self) -> str:
        try:
            return self.string()
        except Exception:  # It is closed, for instance. A debugger or a log must still show it.
            return object.__repr__(self)
