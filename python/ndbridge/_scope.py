"""Scopes, which close their members on exit."""

from __future__ import annotations

import sys
import threading
import weakref
from collections import Counter
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Protocol, Self, TypeVar

from . import _core, _observer
from ._core import Array


class Member(Protocol):
    """What a scope can close."""

    def close(self) -> object: ...


M = TypeVar("M", bound=Member)


class ScopeStats(SimpleNamespace):
    """The work of all scopes. ``members == created_inside + attached - detached - closed``."""

    created_inside: int
    """Arrays made inside a scope's ``with`` block."""
    created_outside: int
    """All other arrays."""
    attached: int
    """Members that came from outside any scope."""
    detached: int
    """Members that left open, or were absorbed by a composite."""
    closed: int
    """Members closed or collected."""
    members: int
    """Members now in a scope."""


class _Entry:
    """A member's place in a scope. Arrays are held weakly, so a scope never delays a free."""

    __slots__ = ("held", "key", "parts", "scope", "weak")
    scope: Scope

    def __init__(self, member: Member, parts: tuple[Array, ...] = ()) -> None:
        self.key = id(member)
        self.parts = parts
        is_array = isinstance(member, Array)
        self.held = None if is_array else member
        self.weak = weakref.ref(member, self._collected) if is_array else None

    def _collected(self, _: object) -> None:
        with _lock:
            if _entries.get(self.key) is self:
                self.leave("closed")

    def join(self, scope: Scope, event: str) -> None:
        self.scope = scope
        scope._members[self.key] = _entries[self.key] = self
        for part in self.parts:
            _entries[id(part)] = self
        _counts[event] += 1

    def move(self, scope: Scope) -> None:
        scope._check_open()
        if scope is not self.scope:
            del self.scope._members[self.key]
            self.scope, scope._members[self.key] = scope, self

    def leave(self, event: str) -> None:
        self.scope._members.pop(self.key, None)
        del _entries[self.key]
        for part in self.parts:
            del _entries[id(part)]
        self.weak = None  # Its callback makes a cycle.
        _counts[event] += 1
        if not _entries and not _entered:
            _listen()


_lock = _observer.lock
_entries: dict[int, _Entry] = {}  # By the id of each member and part.
_counts: Counter[str] = Counter()
_entered: set[Scope] = set()
_current: ContextVar[Scope | None] = ContextVar("ndbridge.scope", default=None)


def _running_task() -> object:
    asyncio = sys.modules.get("asyncio")
    try:
        return asyncio.current_task() if asyncio else None
    except RuntimeError:
        return None


def _innermost() -> Scope | None:
    """The open scope of this thread and task. A copied context does not pass one on."""
    scope = _current.get()
    while scope is not None and not scope._collects():
        scope = scope._outer
    return scope


def _observe(array: Array, made: bool) -> None:
    with _lock:
        if made:
            if (scope := _innermost()) is not None:
                _Entry(array).join(scope, "created_inside")
        elif (entry := _entries.get(id(array))) is not None and entry.held is None:
            entry.leave("closed")


def _listen() -> None:
    """Observe arrays only while one could join or leave a scope."""
    _observer.listen(_observe, bool(_entered or _entries))


def _check_open(member: Member) -> None:
    if isinstance(member, Array) and member.closed:
        raise ValueError("the array is closed")


def _parts_of(member: Member) -> tuple[Array, ...]:
    parts = getattr(member, "parts", None)
    listed = [part for part in parts() if part is not None] if callable(parts) else []
    for part in listed:
        if not isinstance(part, Array):
            raise TypeError(f"parts() must list ndbridge arrays, got {type(part).__name__}")
    return tuple({id(part): part for part in listed if not part.closed}.values())


class Scope:
    """Closes its members on exit, last in first out. Make one with :func:`scope`.

    A member has one scope at a time. Wherever one is wanted, a part of a composite
    stands for the whole. Each method returns the member that it was given, and raises
    ValueError if the array or a scope is closed, or the member is not where it is said
    to be. Any thread may call them.
    """

    def __init__(self) -> None:
        self._members: dict[int, _Entry] = {}
        self._outer: Scope | None = None
        self._thread: int | None = None
        self._task: object = None
        self._closed = False

    @property
    def closed(self) -> bool:
        """Whether the scope has ended."""
        return self._closed

    def __len__(self) -> int:
        return len(self._members)

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> Self:
        with _lock:
            if self._thread is not None:
                raise ValueError("a scope can be entered only once")
            self._check_open()
            _entered.add(self)
            _listen()
            self._outer = _innermost()
            self._thread, self._task = threading.get_ident(), _running_task()
        _current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        if _current.get() is self:
            _current.set(self._outer)
        self.close()

    def _collects(self) -> bool:
        if self._closed or self._thread != threading.get_ident():
            return False
        return self._task is None or self._task is _running_task()

    def _check_open(self) -> None:
        if self._closed:
            raise ValueError("the scope is closed")

    def close(self) -> None:
        """Close every member, even if some raise. Later calls do nothing.

        One error is raised as it is, and several as an exception group.
        """
        self._closed, self._task = True, None
        errors = []
        while (closers := self._pop()) is not None:
            for closer in closers:
                try:
                    closer.close()
                except BaseException as error:
                    errors.append(error)
        if len(errors) > 1:
            raise BaseExceptionGroup("errors while closing a scope", errors)
        if errors:
            raise errors.pop()

    def _pop(self) -> list[Member] | None:
        """Take out the newest member and return what to close, or None at the end."""
        with _lock:
            try:
                _, entry = self._members.popitem()
            except KeyError:
                _entered.discard(self)
                _listen()
                return None
            member = entry.weak() if entry.weak else entry.held
            if _entries.get(entry.key) is entry:
                entry.leave("closed")
            return [] if member is None else [member, *reversed(entry.parts)]

    def attach(self, member: M) -> M:
        """Make `member` the newest in this scope, taking it from any other.

        It is an array, or anything with ``close()``. If that also has ``parts()``,
        which lists arrays, they count as one member and move and close together.
        """
        if isinstance(member, Scope) or not callable(getattr(member, "close", None)):
            kind = type(member).__name__
            raise TypeError(f"want an array or another object with close(), got {kind}")
        parts = _parts_of(member)
        with _lock:
            _check_open(member)
            self._check_open()
            if (entry := _entries.get(id(member))) is not None:
                entry.move(self)
                return member
            absorbed = [_entries[id(part)] for part in parts if id(part) in _entries]
            if any(entry.held is not None for entry in absorbed):
                raise ValueError("a part already belongs to another composite")
            for entry in absorbed:
                entry.leave("detached")
            _Entry(member, parts).join(self, "attached")
            _listen()
        return member

    def detach(self, member: M) -> M:
        """Take `member` out of this scope, so that it outlives it."""
        with _lock:
            self._entry(member).leave("detached")
        return member

    def move_to_outer(self, member: M) -> M:
        """Move `member` to the scope around this one, or detach it if there is none."""
        return self.detach(member) if self._outer is None else self.move_to(member, self._outer)

    def move_to(self, member: M, scope: Scope) -> M:
        """Move `member` from this scope to another."""
        if not isinstance(scope, Scope):
            raise TypeError(f"want a scope, got {type(scope).__name__}")
        with _lock:
            self._entry(member).move(scope)
        return member

    def _entry(self, member: Member) -> _Entry:
        _check_open(member)
        entry = _entries.get(id(member))
        if entry is None or entry.scope is not self:
            raise ValueError(f"the {type(member).__name__} is not in this scope")
        return entry


def scope() -> Scope:
    """Return a scope that collects the arrays made inside its ``with`` block.

    It sees only its own thread and asyncio task. Tensors exported to other
    libraries hold their own references, and outlive it.
    """
    return Scope()


def scope_stats() -> ScopeStats:
    """Count the work of all Python scopes. An array that is collected counts as closed."""
    with _lock:
        inside, attached = _counts["created_inside"], _counts["attached"]
        detached, closed = _counts["detached"], _counts["closed"]
        return ScopeStats(
            created_inside=inside,
            created_outside=_core._arrays_made() - inside,
            attached=attached,
            detached=detached,
            closed=closed,
            members=inside + attached - detached - closed,
        )
