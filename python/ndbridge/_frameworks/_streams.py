"""Which of the frameworks' streams ndbridge may use after an exchange has ended.

A stream's handle says nothing of its life, and using one that has been destroyed may crash.
"""

import sys

from . import torch

_MAX_KEPT = 64
_kept: dict[int, object] = {}  # CuPy's streams, which it destroys with their objects.


def keep_alive(stream: tuple[int, int]) -> bool:
    """Return whether a GPU's stream will last as long as the process, and see to it if need be."""
    ordinal, handle = stream
    if handle in _kept or torch.stream_to_share(ordinal) == (handle, True):
        return True
    if len(_kept) < _MAX_KEPT and (cuda := sys.modules.get("cupy.cuda")):
        current = cuda.get_current_stream(ordinal)
        if current.ptr == handle and type(current) is cuda.Stream:
            _kept[handle] = current
    return handle in _kept
