"""Stored pickles look for ScopeStats here."""

from ._memory.scope import ScopeStats

__all__ = ["ScopeStats"]
