"""The frameworks' CUDA streams: which is current, and which ndbridge may go on using."""

import sys
from contextlib import suppress

from . import torch
from ._cuda import LEGACY_STREAM

_MAX_KEPT = 64
_kept: dict[int, object] = {}  # CuPy's streams, which it destroys with their objects.


def is_named_for(tensor: object) -> bool:
    """Return whether a tensor is surely ready on its framework's current stream."""
    kinds = ("torch", "Tensor"), ("torch.nn", "Parameter"), ("cupy", "ndarray")
    return any(
        type(tensor) is getattr(sys.modules.get(module), name, None) for module, name in kinds
    )


def are_of_this_thread(value: object) -> bool:
    """Return whether a value holds a tensor whose stream another thread would get wrong."""
    if isinstance(value, list | tuple | dict):
        return any(map(are_of_this_thread, value.values() if isinstance(value, dict) else value))
    is_cupys = isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))
    return is_cupys or getattr(value, "is_cuda", False) is True


def current() -> tuple[int, int]:
    """Return the GPU and the stream for a call that has no tensor on one. 0 is ndbridge's own."""
    if (cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized():
        ordinal = cuda.current_device()
        return ordinal, torch.stream_to_share(ordinal)[0]
    if cuda := sys.modules.get("cupy.cuda"):
        with suppress(RuntimeError):  # There is no driver, as Go will say.
            return cuda.get_device_id(), cuda.get_current_stream().ptr or LEGACY_STREAM
    return 0, 0


def keep_alive(stream: tuple[int, int]) -> bool:
    """Return whether a GPU's stream will last as long as the process, and see to it if need be.

    A handle says nothing of its stream's life, and using one that has been destroyed may crash.
    """
    ordinal, handle = stream
    if handle in _kept or torch.stream_to_share(ordinal) == (handle, True):
        return True
    if len(_kept) < _MAX_KEPT and (cuda := sys.modules.get("cupy.cuda")):
        current = cuda.get_current_stream(ordinal)
        if current.ptr == handle and type(current) is cuda.Stream:
            _kept[handle] = current
    return handle in _kept
