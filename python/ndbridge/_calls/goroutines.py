"""Awaiting Go from asyncio. The extension's half is call/started.c."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar

from .. import _core
from .._frameworks import _modes, _streams
from .._objects import Handle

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

    def wake() -> None:
        try:
            loop.call_soon_threadsafe(finish)
        except RuntimeError:  # The loop is closed.
            call.abandon()

    call.start(wake, arguments)
    return finished


async def _outcome(call: Any, arguments: object) -> Any:
    """Takes a prepared call, or else the result of one on a GPU."""
    if not isinstance(call, _core._Started):
        return call
    try:
        await start(call, arguments)
    except BaseException:
        call.abandon()
        raise
    return call.result()


async def run(built_in: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls what `_core._go_function` has made."""
    return await _outcome(_core._prepare(built_in, *args, **kwargs), (args, kwargs))


async def run_operator(entry: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls an operator. A framework that has to see the call needs a thread to wait on."""
    call = _core._prepare_operator(entry, *args, **kwargs)
    if call is not NotImplemented:
        return await _outcome(call, (args, kwargs))
    if _streams.are_of_this_thread([*args, *kwargs.values()]):
        return entry(*args, **kwargs)
    return await _on_thread(_modes.carried(entry), *args, **kwargs)


async def _on_thread(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    import asyncio

    return await asyncio.to_thread(function, *args, **kwargs)


async def _construct(kind: Any, init: Twin, /, *args: Any, **kwargs: Any) -> object:
    made: object = kind.__new__(kind)
    await init(made, *args, **kwargs)
    return made


def _twin_of(function: Any) -> Twin:
    if isinstance(function, functools.partial):
        return functools.partial(_twin_of(function.func), *function.args, **function.keywords)
    if inspect.ismethod(function):
        return functools.partial(_twin_of(function.__func__), function.__self__)
    if isinstance(function, type) and (init := twins.get(function.__init__)):  # type: ignore[misc]
        return functools.partial(_construct, function, init)
    if isinstance(owner := getattr(function, "__self__", None), Handle) and function == owner.close:
        return functools.partial(_on_thread, function)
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
