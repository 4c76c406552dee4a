"""Go's iterators."""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from .. import _core, _objects

_Item = TypeVar("_Item", covariant=True)


class Iterator(_objects.Handle, Generic[_Item]):
    """A Go iterator. It stops when it ends, fails, is closed or is collected."""

    _next: Callable[..., tuple[int, _Item]]
    _framework: str | None
    _callbacks: object  # Those of the call that made it, which the extension sets.

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _Item:
        if self._handle is None or self._handle.closed:
            raise StopIteration
        try:
            more, item = self._next(self, framework=self._framework)
        except BaseException as error:
            if not self._handle.inherited:
                self.close()
            if isinstance(error, StopIteration):  # It would pass for the end.
                raise RuntimeError("a callback raised StopIteration") from error
            raise
        if not more:
            self.close()
            raise StopIteration
        return item


class IteratorKind:
    """Makes the iterators of one function."""

    def __init__(self, next_item: Callable[..., Any]) -> None:
        self._next = next_item

    def _adopt(self, handle: _core._Reference, framework: str | None) -> Iterator[Any]:
        iterator: Iterator[Any] = Iterator()
        iterator._next, iterator._framework = self._next, framework
        iterator._handle = handle
        return iterator
