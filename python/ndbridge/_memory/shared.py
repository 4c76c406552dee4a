"""Arrays in shared memory, which multiprocessing sends without a copy.

An array is shared if its address lies in one of our memfds, whichever library mapped that,
in this process or before a fork.
"""

from __future__ import annotations

import functools
import os
import warnings
import weakref
from multiprocessing.reduction import ForkingPickler
from typing import TYPE_CHECKING

from .. import _core, _pickle
from .._core import Array
from . import descriptors, queues

if TYPE_CHECKING:
    from .._core import _Shape

# By inode and size, so that many views of one buffer take one mapping and one descriptor.
_received: dict[tuple[int, int], weakref.ref[_core._Segment]] = {}


def _locate(array: Array) -> tuple[int, int] | None:
    """The descriptor behind a shared array or -1, and the offset of its first element."""
    return _core._find_shared(array.data_ptr()) if array.device == "cpu" else None


def empty_shared(shape: _Shape, dtype: object = "float32") -> Array:
    """Return a zeroed CPU array that multiprocessing sends without a copy.

    It holds one file descriptor, and the kernel frees it when the last process
    that uses it lets go, exits or is killed.
    """
    return _core._empty_shared(shape, dtype)


def to_shared(x: object) -> Array:
    """Return a tensor of any library in shared memory: a view if it is there, else a copy."""
    array = _core.asarray(x)
    if is_shared(array):
        return _core.from_dlpack(array)
    shared = empty_shared(array.shape, array.dtype)
    _core.copy(shared, array)
    return shared


def is_shared(x: object) -> bool:
    """Whether a tensor of any library lies in ndbridge's shared memory."""
    return _locate(_core.asarray(x)) is not None


@queues.failing_at_receiver
def _send(array: Array) -> _pickle.Reduction:
    if (location := _locate(array)) is not None:
        descriptor, offset = location
        span, layout = _pickle.split(array)
        if descriptor >= 0:
            start = offset - (array.data_ptr() - span.data_ptr())
            # A memoryview keeps the memory, and so the descriptor, even if the array is closed.
            with span:
                offer = descriptors.offer(descriptor, memoryview(span))
            return _receive, (offer, start, layout)
        warnings.warn(
            "this shared array is sent as a copy, because the process closed its file descriptor "
            "or had none to spare for it: raise `ulimit -n`",
            RuntimeWarning,
            stacklevel=1,
        )
    return _pickle.reduce(array, 4)  # The pickler does not say which protocol it speaks.


def _map(descriptor: int) -> _core._Segment:
    file = os.fstat(descriptor)
    key = file.st_ino, file.st_size
    segment = known() if (known := _received.get(key)) else None
    if segment is None:
        segment = _core._Segment(descriptor)
        # A callback that is written in Python could swallow Ctrl-C.
        _received[key] = weakref.ref(segment, functools.partial(_received.pop, key))
    return segment


def _receive(offer: descriptors.Offer, start: int, layout: _pickle.Layout) -> Array:
    descriptor = offer.fetch()
    try:
        segment = _map(descriptor)
    finally:
        os.close(descriptor)
    return _pickle.join(memoryview(segment)[start:], layout)


ForkingPickler.register(Array, _send)
