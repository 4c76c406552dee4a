"""Scopes, which close their members on exit.

What an interrupt must not cut in half is in the extension, in array/scope.c.
"""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, Protocol, TypeVar

from .. import _core
from .._core import Array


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


def running_task() -> object:
    """The extension asks this, to give each asyncio task its own scopes."""
    asyncio = sys.modules.get("asyncio")
    try:
        return asyncio.current_task() if asyncio else None
    except RuntimeError:
        return None


def _parts_of(member: Member) -> tuple[object, ...]:
    """Each part once, without those that are None or closed."""
    parts = getattr(member, "parts", None)
    listed = {id(part): part for part in parts() if part is not None} if callable(parts) else {}
    return tuple(part for part in listed.values() if not (isinstance(part, Array) and part.closed))


class Scope(_core._Scope):
    """Closes its members on exit, last in first out. Make one with :func:`scope`.

    A member has one scope at a time. Wherever one is wanted, a part of a composite
    stands for the whole. Each method returns the member that it was given, and raises
    ValueError if the array or a scope is closed, or the member is not where it is said
    to be. Any thread may call them.
    """

    if not TYPE_CHECKING:  # Listed here, as part of this class's own interface.
        __enter__, __exit__ = _core._Scope.__enter__, _core._Scope.__exit__
        __len__, close, closed = _core._Scope.__len__, _core._Scope.close, _core._Scope.closed

    def __bool__(self) -> bool:
        return True

    def attach(self, member: M) -> M:
        """Make `member` the newest in this scope, taking it from any other.

        It is an array, or anything with ``close()``. If that also has ``parts()``,
        which lists arrays, they count as one member and move and close together.
        """
        if isinstance(member, Scope) or not callable(getattr(member, "close", None)):
            kind = type(member).__name__
            raise TypeError(f"want an array or another object with close(), got {kind}")
        return self._attach(member, _parts_of(member))

    def detach(self, member: M) -> M:
        """Take `member` out of this scope, so that it outlives it."""
        return self._move(member)

    def move_to_outer(self, member: M) -> M:
        """Move `member` to the scope around this one, or detach it if there is none."""
        return self.detach(member) if self._outer is None else self.move_to(member, self._outer)

    def move_to(self, member: M, scope: Scope) -> M:
        """Move `member` from this scope to another."""
        if not isinstance(scope, Scope):
            raise TypeError(f"want a scope, got {type(scope).__name__}")
        return self._move(member, scope)


def scope() -> Scope:
    """Return a scope that collects the arrays made inside its ``with`` block.

    It sees only its own thread and asyncio task. Tensors exported to other
    libraries hold their own references, and outlive it.
    """
    return Scope()


def scope_stats() -> ScopeStats:
    """Count the work of all Python scopes. An array that is collected counts as closed."""
    made, inside, attached, detached, closed = Scope._counts()
    return ScopeStats(
        created_inside=inside,
        created_outside=made - inside,
        attached=attached,
        detached=detached,
        closed=closed,
        members=inside + attached - detached - closed,
    )
