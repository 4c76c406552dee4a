"""Stored pickles look for Stats here."""

from ._diagnostics.stats import Stats

__all__ = ["Stats"]
