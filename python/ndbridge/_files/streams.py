"""Loading and saving through a file object. Go decides what to move, and Python moves it."""

import io
import os
import select
import stat
from typing import Any, TypeAlias

from .._core import Array
from .._go import files as go

# Names and tensors, of which a lone array has only the second, then the metadata.
Saved: TypeAlias = tuple[list[str], list[Array], list[str], list[str]]

_SMALL = 1 << 20  # Up to so many bytes, one more copy costs less than taking turns with Go.
_PIECE = 1 << 20  # The most that is read at once, since the file may make a copy of that size.


def can_block(path: bytes) -> bool:
    """Tell a pipe, socket or device. Python waits for those, since it heeds Ctrl-C meanwhile."""
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return False  # Go will report it, or create the file.
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def open_unbuffered(path: bytes, mode: str) -> io.FileIO:
    """Open a path, or borrow the descriptor that it names."""
    descriptor = go.descriptor(path)
    if descriptor >= 0:
        return io.FileIO(descriptor, mode, closefd=False)
    return io.FileIO(os.fsdecode(path), mode)


def _require_binary(file: object) -> None:
    if isinstance(file, io.TextIOBase) or getattr(file, "encoding", None):
        raise TypeError(f"want a binary file, got {file!r}: open it with 'b', or pass its .buffer")


def _wait(file: Any, event: int) -> None:
    """Wait for a descriptor that is set not to block."""
    poll = select.poll()
    poll.register(file, event)
    poll.poll()


def _has_own_readinto(file: object) -> bool:
    """Tell whether readinto surely gives what read would, which may count or decrypt."""
    if not isinstance(file, (io.RawIOBase, io.BufferedIOBase)):
        return False
    for owner in (file, *type(file).__mro__):
        names = getattr(owner, "__dict__", ())
        if "readinto" in names or "read" in names:
            return "readinto" in names
    return False


def _read_once(file: Any, room: memoryview, in_place: bool) -> int:
    # readinto would wait to fill the room, and a zip archive may have less left.
    if type(file) in (io.BufferedReader, io.BufferedRWPair) and (count := file.readinto1(room)):
        return int(count)
    while (result := file.readinto(room) if in_place else file.read(len(room))) is None:
        _wait(file, select.POLLIN)
    count = result if in_place else len(result)
    if not 0 <= count <= len(room):
        raise OSError(f"reading {len(room)} bytes of {file!r} returned {count} bytes")
    if not in_place:
        room[:count] = memoryview(result).cast("B")
    return int(count)


def _read(file: Any, room: memoryview, least: int, in_place: bool) -> int:
    """Fill at least so many bytes, unless the file ends first."""
    filled = 0
    while filled < least and (count := _read_once(file, room[filled : filled + _PIECE], in_place)):
        filled += count
    return filled


def _write(file: Any, data: bytes | bytearray) -> None:
    if not isinstance(file, io.RawIOBase):  # Only those may write a part.
        file.write(data)
        return
    rest = memoryview(data)
    while rest:
        count = file.write(rest)
        if count is None:
            _wait(file, select.POLLOUT)
        rest = rest[count:]


def _is_seekable(file: Any) -> bool:
    try:
        return bool(file.seekable())
    except AttributeError:  # Python 3.11 raises it too for a member of a tar stream.
        return False


def _load_in_memory(file: io.BytesIO, request: go.Request) -> go.Loaded:
    """Let Go read the bytes where they are, which saves a copy."""
    start = file.tell()
    if (
        start
    ):  # getbuffer copies borrowed bytes, though only once. getvalue may copy for every file.
        with file.getbuffer() as whole, whole[start:] as rest:
            loaded, size = go.load_bytes(rest, request)
    else:
        loaded, size = go.load_bytes(file.getvalue(), request)
    file.seek(start + size)
    return loaded


def _size_on_disk(file: Any) -> int:
    """Return 0 unless this is a regular file as open() gives it, whose bytes nothing changes."""
    raw = file.raw if type(file) in (io.BufferedReader, io.BufferedRandom) else file
    if type(raw) is not io.FileIO or not raw.readable():
        return 0
    if file.writable():
        file.flush()
    status = os.fstat(raw.fileno())
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


def load(file: Any, request: go.Request) -> go.Loaded:
    """Read one file from the current position on."""
    if type(file) is io.BytesIO:
        return _load_in_memory(file, request)
    if end := _size_on_disk(file):
        start = file.tell()
        loaded, size = go.load_descriptor(file.fileno(), start, end, request)
        file.seek(start + size)
        return loaded
    _require_binary(file)
    in_place = _has_own_readinto(file)
    with go.Stream() as stream, stream.load(_is_seekable(file), request) as steps:
        for room, count, whence in steps:
            if room is None:
                file.seek(count, whence)
                stream.answer(file.tell())
            else:
                with room:
                    stream.answer(_read(file, memoryview(room), count, in_place))
        return stream.result()


def save(file: Any, name: bytes, format: str, content: Saved) -> None:
    """Write one file at the current position, and flush it."""
    _require_binary(file)
    if sum([tensor.nbytes for tensor in content[1]]) <= _SMALL:
        _write(file, go.encode(name, format, *content))
    else:
        with go.Stream() as stream, stream.save(name, format, *content) as steps:
            for _, size, _ in steps:
                piece = bytearray(size)  # A new one each time, since the file may keep it.
                stream.take(piece)
                _write(file, piece)
    if hasattr(file, "flush"):
        file.flush()
