"""Objects that carry their state to another process, and the saving of it before a fork."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, Self

from .._core import Array
from . import Object, Origin, Recipe

# How long a fork waits for one MarshalBinary, which may want a lock that the forking code holds.
SAVING_SECONDS = 10
# Less than this is not worth a run of Go's collector.
_COLLECTED_BYTES = 1 << 20

# By id, since a subclass may not be hashable.
_watched: dict[int, weakref.ref[Marshaled]] = {}
_forking = threading.local()


class Marshaled(Object):
    """An object whose Go type has MarshalBinary and UnmarshalBinary."""

    _go_origin: Origin = "its state was not saved"
    # The generated class has these.
    _go_save: Callable[..., Array]
    _go_restore: ClassVar[Any]
    _go_collect: ClassVar[Any]

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        """Watches every instance, however it gets its Go value."""
        following = super().__new__
        instance = (
            following(cls) if following is object.__new__ else following(cls, *args, **kwargs)
        )
        # A callback written in Python could swallow Ctrl-C.
        forget = functools.partial(_watched.pop, id(instance))
        _watched[id(instance)] = weakref.ref(instance, forget)
        return instance

    def _go_make(self, origin: Recipe | bytes | memoryview) -> Object:
        if isinstance(origin, Recipe):  # It was pickled before the type had MarshalBinary.
            return super()._go_make(origin)
        made: Object = type(self)._go_restore(origin)
        return made

    def _go_describe(self) -> Origin:
        if self._go_is_here():
            with self._go_save() as state:
                return bytes(memoryview(state))
        origin = self._go_origin
        return bytes(origin) if isinstance(origin, memoryview) else origin


def _save_each(instances: list[Marshaled], states: list[Array | str]) -> None:
    for instance in instances:
        try:
            states.append(instance._go_save())
        except Exception as error:
            states.append(f"its MarshalBinary failed when the process forked: {error}")


def _before_fork() -> None:
    """Saves every object's state, since the child cannot run the parent's Go."""
    alive = (reference() for reference in _watched.copy().values())
    instances = [instance for instance in alive if instance is not None and instance._go_is_here()]
    states: list[Array | str] = []
    _forking.saved = instances, states
    if instances:
        thread = threading.Thread(target=_save_each, args=_forking.saved, daemon=True)
        thread.start()
        count = -1
        while thread.is_alive() and count < (count := len(states)):
            thread.join(SAVING_SECONDS)


def _after_fork_in_parent() -> None:
    instances, states = vars(_forking).pop("saved", ((), ()))
    garbage: dict[Callable[[], None], int] = {}
    for instance, state in zip(instances, states, strict=False):
        if isinstance(state, Array):
            collect = type(instance)._go_collect
            garbage[collect] = garbage.get(collect, 0) + state.nbytes
            state.close()
    for collect, size in garbage.items():
        if size >= _COLLECTED_BYTES:
            collect()


def _after_fork_in_child() -> None:
    instances, states = vars(_forking).pop("saved", ((), ()))
    late = f"a MarshalBinary took more than {SAVING_SECONDS} s when the process forked"
    for i, instance in enumerate(instances):
        state = states[i] if i < len(states) else late
        vars(instance)["_go_origin"] = state if isinstance(state, str) else memoryview(state)


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
