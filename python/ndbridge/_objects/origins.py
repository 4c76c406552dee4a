"""What a Go object is made from in another process: its saved state, or its arguments."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from .._arguments import Arguments
    from . import Marshaled

# How long a fork waits for one MarshalBinary, which may want a lock that the forking code holds.
SAVING_SECONDS = 10


class Recipe(NamedTuple):
    """The frozen arguments of the constructor, and the fields assigned since, oldest first."""

    arguments: Arguments
    assignments: dict[str, Arguments]


# A recipe, the result of MarshalBinary, or the reason why there is neither.
Origin: TypeAlias = Recipe | bytes | str

# By id, since a subclass may not be hashable.
_watched: dict[int, weakref.ref[Marshaled]] = {}
_forking = threading.local()


def save_at_fork(instance: Marshaled) -> None:
    """Has an object's state saved before each fork: the child cannot run the parent's Go."""
    # A callback written in Python could swallow Ctrl-C.
    _watched[id(instance)] = weakref.ref(instance, functools.partial(_watched.pop, id(instance)))


def _save_each(instances: list[Marshaled], states: list[bytes | str]) -> None:
    for instance in instances:
        try:
            states.append(instance._go_save())
        except Exception as error:
            states.append(f"its MarshalBinary failed when the process forked: {error}")


def _before_fork() -> None:
    alive = (reference() for reference in _watched.copy().values())
    instances = [instance for instance in alive if instance is not None and instance._go_is_here()]
    states: list[bytes | str] = []
    _forking.saved = instances, states
    if instances:
        thread = threading.Thread(target=_save_each, args=_forking.saved, daemon=True)
        thread.start()
        count = -1
        while thread.is_alive() and count < (count := len(states)):
            thread.join(SAVING_SECONDS)


def _after_fork_in_parent() -> None:
    vars(_forking).clear()


def _after_fork_in_child() -> None:
    instances, states = vars(_forking).pop("saved", ((), ()))
    late = f"a MarshalBinary took more than {SAVING_SECONDS} s when the process forked"
    for i, instance in enumerate(instances):
        vars(instance)["_go_origin"] = states[i] if i < len(states) else late


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
