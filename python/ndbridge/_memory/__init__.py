"""Where memory comes from and when it goes: allocators, scopes and shared memory."""

from .allocators import PoolStats

__all__ = ["PoolStats"]  # Stored pickles look for it here.
