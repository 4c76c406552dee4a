"""The base class of Go objects, and how another process makes one again.

A Go type may have a method or a field of any name, and a user may subclass its class. So all
that is added here starts with _go_.
"""

from __future__ import annotations

import os
import pickle
import threading
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

from .. import _core
from .._arguments import Arguments, Parameters
from .._memory.queues import failing_at_receiver

PICKLE_VERSION = 1

_OWN_ATTRIBUTES = {"_handle", "_go_origin", "_go_locks"}


class Handle(_core._Closing):
    """Something in Go that is closed with this object, or when this object is collected.

    The reference owns it from the moment that Go returns it, so no interrupt can lose it.
    """

    _handle: _core._Reference | None = None

    @failing_at_receiver
    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(
            f"this {type(self).__name__} lives in Go, and cannot be pickled or copied: "
            "make one in the process that needs it"
        )


class Recipe(NamedTuple):
    """The frozen arguments of the constructor, and the fields assigned since, oldest first."""

    arguments: Arguments
    assignments: dict[str, Arguments]


# What another process makes an object from: a recipe, or the result of MarshalBinary. A string is
# the reason why there is neither.
Origin: TypeAlias = Recipe | bytes | memoryview | str


class Maker(NamedTuple):
    """A Go constructor, or the setter of a field."""

    call: Callable[..., Any]
    parameters: Parameters


class Object(Handle):
    """A Go value with methods. Only the subclasses Immutable and Marshaled travel."""

    _go_constructor: ClassVar[Maker]
    _go_origin: Origin = (
        "what its methods have changed would be lost. Give its Go type the methods MarshalBinary "
        "and UnmarshalBinary or, if no method changes it, write //ndbridge:export immutable "
        "above the type"
    )

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if constructor := getattr(vars(cls).get("__init__"), "_go_constructor", None):
            cls._go_constructor = constructor

    def __init__(self, *args: object, **kwargs: object) -> None:
        name = type(self).__name__
        raise TypeError(f"{name} has no constructor: call a function that returns a {name}")

    @classmethod
    def _adopt(cls, handle: _core._Reference, framework: str | None) -> Self:
        """The extension calls this on whatever makes a handle in a result."""
        made = cls.__new__(cls)
        made._handle = handle
        return made

    def _go_become(self, made: Object) -> None:
        """Takes over a new object. If this had one, that is dropped."""
        vars(self).pop("_go_origin", None)
        vars(self).update((name, vars(made)[name]) for name in _OWN_ATTRIBUTES & vars(made).keys())

    def _go_is_here(self) -> bool:
        """Whether this process has the Go value."""
        return self._handle is not None and not (self._handle.closed or self._handle.inherited)

    def _go_lock(self) -> threading.RLock:
        """Each process has its own, since one from before a fork may be held for ever."""
        locks: dict[int, threading.RLock] = vars(self).setdefault("_go_locks", {})
        return locks.setdefault(os.getpid(), threading.RLock())

    def _go_revive(self) -> None:
        """The extension calls this before it passes an object of another process to Go."""
        with self._go_lock():
            if self._handle is None or not self._handle.inherited:
                return
            name, origin = type(self).__name__, self._go_origin
            if self._handle.closed:
                raise ValueError("the Go object is closed")
            if isinstance(origin, str):
                raise RuntimeError(f"this {name} does not survive a fork: {origin}")
            try:
                made = self._go_make(origin)
            except Exception as error:
                error.add_note(f"This process was making its own {name}, as another one had.")
                raise
            if self._handle.closed:  # By another thread, meanwhile.
                made.close()
            self._handle = made._handle
            self._go_forget_origin()

    def _go_forget_origin(self) -> None:
        """It is out of date as soon as the object changes."""
        del self._go_origin

    def _go_assign(self, name: str, setter: Maker, value: object) -> None:
        setter.call(self, value)

    def _go_lend(self, field: _core.Array) -> _core.Array:
        return field

    def _go_make(self, origin: Recipe | bytes | memoryview) -> Object:
        if not isinstance(origin, Recipe):
            raise pickle.UnpicklingError(f"{type(self).__name__} has no UnmarshalBinary any more")
        call, parameters = self._go_constructor
        made: Object | None = call(**parameters.thaw(origin.arguments))
        if made is None:
            raise RuntimeError(f"the Go constructor of {type(self).__name__} returned nil")
        for name, assignment in origin.assignments.items():
            call, parameters = getattr(type(made), name).assignment
            call(made, **parameters.thaw(assignment))
        return made

    def _go_describe(self) -> Origin:
        return self._go_origin

    @failing_at_receiver
    def __reduce__(self) -> tuple[Any, ...]:
        name = type(self).__name__
        if self._handle is not None and self._handle.closed:
            raise ValueError(f"this {name} is closed, and cannot be pickled or copied")
        origin = self._go_describe()
        if isinstance(origin, str):
            raise TypeError(f"this {name} cannot be pickled or copied: {origin}")
        stored = tuple(origin) if isinstance(origin, Recipe) else origin
        return rebuild, (PICKLE_VERSION, type(self), stored), _without_own(self.__getstate__())


def _without_own(state: Any) -> Any:
    """Leaves what a subclass or its user has stored: a dict, or that and the slots."""
    if type(state) is tuple and len(state) == 2:
        return _without_own(state[0]), state[1]
    if type(state) is dict:
        return {name: value for name, value in state.items() if name not in _OWN_ATTRIBUTES}
    return state


def rebuild(version: int, kind: type[Object], origin: Any) -> Object:
    """Unpickle an object. Stored pickles name this function, so it must stay here."""
    if version != PICKLE_VERSION:
        raise pickle.UnpicklingError(
            f"the object was pickled in format {version}; this ndbridge reads {PICKLE_VERSION}"
        )
    instance = kind._adopt(_core._absent_reference(), None)
    if isinstance(origin, bytes):
        instance._handle = instance._go_make(origin)._handle
    else:
        vars(instance)["_go_origin"] = Recipe(*origin)
    return instance
