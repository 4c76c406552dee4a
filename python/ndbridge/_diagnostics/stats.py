"""Statistics of live memory."""

from types import SimpleNamespace

from .. import _core


class Stats(SimpleNamespace):
    """Counts of memory on all devices, summed over every loaded Go library."""

    live_bytes: int
    """Bytes in live buffers. Imports are their producer's, and not counted."""
    peak_bytes: int
    """The sum of each library's largest live_bytes so far."""
    live_buffers: int
    """Buffers not yet freed, imports included."""
    live_imports: int
    """Imported tensors whose deleter has not run."""
    live_exports: int
    """Exported tensors whose deleter has not run."""
    pending_bytes: int
    """Bytes released, but waiting for work on a device to end."""


def stats() -> Stats:
    """Return the current statistics. In a forked child, Go's counts start at zero."""
    return Stats(**_core._stats())
