"""Go's iterators, for `for` and for `async for`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, TypeVar

from .. import _core, _objects
from . import goroutines

if TYPE_CHECKING:
    from asyncio import Future

_Item = TypeVar("_Item", covariant=True)


class Iterator(_objects.Handle, Generic[_Item]):
    """A Go iterator. It stops when it ends, fails, is closed or is collected."""

    _kind: IteratorKind
    _framework: str | None
    _callbacks: object  # Those of the call that made it, which the extension sets.
    _closing: tuple[_core._Started, Future[None]] | None = None
    _closer: _CloserOnLoop | None = None

    def _is_open(self) -> bool:
        return not (self._handle is None or self._handle.closed or self._closing)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _Item:
        if not self._is_open():
            raise StopIteration
        assert self._handle is not None
        try:
            more, item = self._kind.next(self, framework=self._framework)
        except BaseException as error:
            if not self._handle.inherited:
                self.close()
            if isinstance(error, StopIteration):  # It would pass for the end.
                raise RuntimeError("a callback raised StopIteration") from error
            raise
        if not more:
            self.close()
            raise StopIteration
        return item  # type: ignore[no-any-return]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> _Item:
        if not self._is_open():
            raise StopAsyncIteration
        self._closer = self._closer or _CloserOnLoop(self)
        try:
            more, item = await goroutines.run(self._kind.next, self, framework=self._framework)
        except GeneratorExit:  # The task is being collected, so there is no loop.
            raise
        except BaseException as error:
            self._start_closing()  # After a cancellation, an item may be lost.
            if isinstance(error, StopAsyncIteration):
                raise RuntimeError("a callback raised StopAsyncIteration") from error
            raise
        if not more:
            await self.aclose()
            raise StopAsyncIteration
        return item  # type: ignore[no-any-return]

    def _start_closing(self) -> None:
        if self._is_open() and self._handle is not None and not self._handle.inherited:
            call = _core._prepare(self._kind.close, self)
            self._closing = call, goroutines.start(call, self)

    async def aclose(self) -> None:
        """Stop the iterator and wait for Go, as `close` does, without holding up the event loop."""
        import asyncio

        self._start_closing()
        if closing := self._closing:
            await asyncio.shield(closing[1])
        self.close()  # Go has nothing left to wait for.
        if closing and self._closing:
            self._closing = None
            closing[0].result()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


class _CloserOnLoop:
    """Goes with an iterator that was awaited, so that dropping it does not hold up the loop."""

    def __init__(self, iterator: Iterator[Any]) -> None:
        self._twin: Iterator[Any] = Iterator()
        vars(self._twin).update(vars(iterator))

    def __del__(self) -> None:
        # With no loop, the iterator is closed as any other is.
        with contextlib.suppress(RuntimeError, ImportError):
            self._twin._start_closing()


class IteratorKind(NamedTuple):
    """The Go functions behind the iterators of one function, which it makes."""

    next: Callable[..., tuple[int, Any]]
    close: Callable[..., None]

    def _adopt(self, handle: _core._Reference, framework: str | None) -> Iterator[Any]:
        iterator: Iterator[Any] = Iterator()
        iterator._kind, iterator._framework = self, framework
        iterator._handle = handle
        return iterator
