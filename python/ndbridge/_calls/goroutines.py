"""Awaiting Go from asyncio. The extension's half is call/started.c."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar

from .. import _core
from .._frameworks import _streams

if TYPE_CHECKING:
    from asyncio import Future

P = ParamSpec("P")
R = TypeVar("R")

# Takes the arguments of an exported function or method, and gives its result when awaited.
Twin: TypeAlias = Callable[..., Awaitable[Any]]

twins: dict[Callable[..., Any], Twin] = {}


def start(call: _core._Started, arguments: object) -> Future[None]:
    """Starts a call, and returns a future for its end. The arguments live until then."""
    import asyncio  # It takes longer to import than all of ndbridge.

    loop = asyncio.get_running_loop()
    finished: Future[None] = loop.create_future()

    def finish() -> None:
        if not finished.done():
            finished.set_result(None)

    def wake(_arguments: object = arguments) -> None:
        try:
            loop.call_soon_threadsafe(finish)
        except RuntimeError:  # The loop is closed.
            call.abandon()

    call.start(wake)
    return finished


async def run(built_in: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls what `_core._go_function` has made."""
    call = _core._prepare(built_in, *args, **kwargs)
    if not isinstance(call, _core._Started):
        return call
    try:
        await start(call, (args, kwargs))
    except BaseException:
        call.abandon()
        raise
    return call.result()


def on_goroutine(built_in: Callable[..., Any]) -> Twin:
    """Returns the twin of a plain function."""
    return functools.partial(run, built_in)


def on_thread(operator: Callable[..., Any]) -> Twin:
    """Returns the twin of an operator, whose framework runs before and after Go on one thread."""

    async def twin(*args: Any, **kwargs: Any) -> Any:
        import asyncio

        if _streams.are_of_this_thread([*args, *kwargs.values()]):
            return operator(*args, **kwargs)
        return await asyncio.to_thread(operator, *args, **kwargs)

    return twin


def _twin_of(function: Any) -> Twin:
    if isinstance(function, functools.partial):
        return functools.partial(_twin_of(function.func), *function.args, **function.keywords)
    if inspect.ismethod(function):
        return functools.partial(_twin_of(function.__func__), function.__self__)
    with contextlib.suppress(KeyError, TypeError):
        return twins[function]
    raise TypeError(
        f"want an exported Go function or method, got {function!r}: use asyncio.to_thread"
    )


async def to_goroutine(func: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Run an exported Go function or method on a goroutine, and return its result.

    No Python thread waits for it. Cancelling the task cancels the function's context, and does not
    wait for Go: the arguments stay alive until Go has returned, and its result is then freed.
    A call on a GPU is made at once, on this thread, since it belongs on the current stream.
    """
    result: R = await _twin_of(func)(*args, **kwargs)
    return result
