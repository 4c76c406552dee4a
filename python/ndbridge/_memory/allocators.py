"""Allocators and limits, for every Go library in the process and in its forks."""

import operator
from types import SimpleNamespace
from typing import Literal

from .. import _core

_ALLOCATORS = ("plain", "pool", "shared")  # In the order of ndb_allocator.


class PoolStats(SimpleNamespace):
    """A device's pools, summed over every loaded Go library."""

    used_bytes: int
    """In blocks that arrays hold."""
    cached_bytes: int
    """In blocks that wait for reuse."""
    hits: int
    """Allocations served from the cache."""
    misses: int
    """Allocations that went to the device."""


def _byte_count(name: str, value: int, least: int) -> int:
    if not least <= (count := operator.index(value)) < 1 << 63:
        raise ValueError(f"{name} must be from {least} to 2**63 - 1, got {count}")
    return count


def set_allocator(
    kind: Literal["plain", "pool", "shared"],
    device: object = "cpu",
    *,
    max_cached_bytes: int = 1 << 30,
) -> None:
    """Choose where new arrays and copies get their memory. Existing ones are unaffected.

    "plain" asks the device each time. "pool" keeps up to `max_cached_bytes` of freed
    memory in each Go library for reuse. "shared" is that of :func:`empty_shared`.
    The choice covers every Go library, those loaded later, and forked children.
    """
    if kind not in _ALLOCATORS:
        raise ValueError(f"unknown allocator {kind!r}: want one of {_ALLOCATORS}")
    cap = _byte_count("max_cached_bytes", max_cached_bytes, 0)
    _core._set_allocator(device, _ALLOCATORS.index(kind), cap)


def set_memory_limit(max_bytes: int | None, device: object = "cpu") -> None:
    """Raise MemoryError where live arrays on a device would pass `max_bytes`.

    None removes the limit. Only what is allocated under a limit counts, so set it
    early. Imports, mapped files and a pool's cache do not count. A forked child gets
    the same limit, and starts from zero.
    """
    limit = 0 if max_bytes is None else _byte_count("max_bytes", max_bytes, 1)
    _core._set_memory_limit(device, limit)


def pool_stats(device: object = "cpu") -> PoolStats:
    """Describe the pool that :func:`set_allocator` gave a device; all zero without one."""
    return PoolStats(**_core._pool_stats(device))


def clear_pool(device: object = "cpu") -> None:
    """Give the cached memory of that pool back to the device."""
    _core._clear_pool(device)
