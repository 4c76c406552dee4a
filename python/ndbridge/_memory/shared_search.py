"""Searches /proc for the shared memory of a library that does not list its own.

Only those built with ndbridge 0.1.0 need this. It takes time for each open descriptor.
"""

import contextlib
import errno
import functools
import os
import resource
import threading
from collections.abc import Iterable
from typing import BinaryIO

from .. import _core

_MEMFD = "/memfd:ndbridge (deleted)"


def _open_descriptors() -> Iterable[int]:
    try:
        return map(int, os.listdir("/proc/self/fd"))
    except OSError as error:
        all_are_open = error.errno == errno.EMFILE
        return range(resource.getrlimit(resource.RLIMIT_NOFILE)[0] if all_are_open else 0)


def _memfds() -> list[int]:
    found = []
    for descriptor in _open_descriptors():
        with contextlib.suppress(FileNotFoundError):  # Closed meanwhile.
            if os.readlink(f"/proc/self/fd/{descriptor}") == _MEMFD:
                found.append(descriptor)
    return found


@functools.lru_cache(maxsize=1)
def _maps_of(process: int) -> tuple[BinaryIO, threading.Lock]:
    """The file stays open, since such a library may take the last descriptor."""
    return open("/proc/self/maps", "rb", buffering=0), threading.Lock()


def _mapping_at(address: int) -> tuple[int, int] | None:
    """The inode of the memfd mapped at an address, and the offset in it."""
    maps, lock = _maps_of(os.getpid())
    with lock:
        maps.seek(0)
        lines = maps.read().splitlines()
    suffix = f" {_MEMFD}".encode()
    for line in lines:
        if line.endswith(suffix):
            bounds, _, offset, _, inode = line.split()[:5]
            start, end = (int(bound, 16) for bound in bounds.split(b"-"))
            if start <= address < end:
                return int(inode), int(offset, 16) + address - start
    return None


def _has_inode(descriptor: int, inode: int) -> bool:
    try:
        return os.fstat(descriptor).st_ino == inode
    except OSError:
        return False


def find(address: int) -> tuple[int, int, object] | None:
    """The descriptor and offset of an address, and what else must live to keep the first open."""
    candidates = _memfds()
    if not candidates or (mapping := _mapping_at(address)) is None:
        return None
    inode, offset = mapping
    matches = [descriptor for descriptor in candidates if _has_inode(descriptor, inode)]
    if len(matches) == 1:
        return matches[0], offset, None
    for descriptor in matches:  # All but the library's own may close at any time, so take a copy.
        with contextlib.suppress(OSError):
            segment = _core._Segment(descriptor)
            own = _core._find_shared(_core.asarray(segment).data_ptr())
            if own is not None and _has_inode(own[0], inode):
                return own[0], offset, segment
    return -1, offset, None
