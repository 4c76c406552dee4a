"""Has the receiver of a `Queue` raise what kept a message from being pickled.

A queue pickles on a thread of its own, after `put` has returned. That thread prints a failure and
drops the message, so the receiver would wait for ever. Every other sender of multiprocessing
reports a failure to its caller.
"""

import functools
import inspect
import threading
import weakref
from collections.abc import Callable
from typing import NoReturn, ParamSpec

from .._pickle import Reduction

P = ParamSpec("P")

# `failure` refers weakly to what a message will raise. The pickler holds it until the message ends.
_message = threading.local()


def _drops_failures() -> bool:
    """Whether this is a queue's thread. That of an executor has a method to call, and tells it."""
    thread = threading.current_thread()
    return thread.name == "QueueFeederThread" and not any(
        inspect.ismethod(argument) and argument.__name__ == "_on_queue_feeder_error"
        for argument in getattr(thread, "_args", ())
    )


def _raise(kind: type[Exception], text: str) -> NoReturn:
    raise kind(text)


def failing_at_receiver(reduce: Callable[P, Reduction]) -> Callable[P, Reduction]:
    """Decorate a function that reduces an object for pickle."""

    @functools.wraps(reduce)
    def reduce_or_fail(*args: P.args, **keywords: P.kwargs) -> Reduction:
        # The receiver will not read further, so it would never fetch a later shared array.
        if (known := getattr(_message, "failure", None)) and (failure := known()):
            return failure, ()
        try:
            return reduce(*args, **keywords)
        except Exception as error:
            if not _drops_failures():
                raise
            text = f"cannot send what was put on the queue: {error}"
            if "closed" in text:
                text += ". A queue sends it later, so leave it open, and detach it from any scope"
            failure = functools.partial(_raise, type(error), text)
            _message.failure = weakref.ref(failure)
            return failure, ()

    return reduce_or_fail
