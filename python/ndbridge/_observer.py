"""Shares the extension's one observer hook, which is unset while nobody listens."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable

from . import _core
from ._core import Array

# Gets an array and True when it is made, or False when its close() is called.
Listener = Callable[[Array, bool], None]

_listeners: dict[Listener, None] = {}

# Guards the listeners, and the books of scopes, which start and stop listening under it.
# Reentrant, because the collector can take a member out of its scope at any point.
lock = threading.RLock()
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def _notify_all(array: Array, made: bool) -> None:
    for listener in tuple(_listeners):
        listener(array, made)


def listen(listener: Listener, on: bool) -> None:
    """Add or remove a listener."""
    with lock:
        if on:
            _listeners[listener] = None
        else:
            _listeners.pop(listener, None)
        now = tuple(_listeners)
        _core._set_observer(_notify_all if len(now) > 1 else next(iter(now), None))
