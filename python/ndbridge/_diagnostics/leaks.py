"""Finding leaks: where each live buffer was made."""

import contextlib
import os
import sys
import weakref
from types import FrameType

from .. import _core
from .._core import Array

_MAX_FRAMES = 6
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

# The libraries record their own buffers; imports never reach them. This is no
# WeakKeyDictionary, whose callback is written in Python and so could swallow Ctrl-C.
_imports: dict[weakref.ref[Array], str] = {}


def _caller() -> str:
    """The innermost calls from outside this package, one on each line."""
    calls: list[str] = []
    frame: FrameType | None = sys._getframe()
    while frame is not None and len(calls) < _MAX_FRAMES:
        if not frame.f_code.co_filename.startswith(_PACKAGE):
            calls.append(f"{frame.f_code.co_filename}:{frame.f_lineno} in {frame.f_code.co_name}")
        frame = frame.f_back
    return "\n".join(calls)


def _record(array: Array) -> None:
    place = _caller()
    if _core._set_origin(array, os.fsencode(place)):
        _imports[weakref.ref(array, _imports.pop)] = place


def track_leaks(on: bool = True) -> None:
    """Start or stop recording where each new buffer is made, for :func:`leak_report`.

    NDBRIDGE_LEAKS=1 in the environment starts it, and prints what Go still holds
    once the interpreter has shut down.
    """
    _core._track_leaks(bool(on))
    _core._set_observer(_record if on else None)


def leak_report() -> str:
    """Describe the recorded buffers that are still live, by place; "" if there are none."""
    sizes: dict[str, list[int]] = {}
    for reference, place in _imports.copy().items():
        if (array := reference()) is not None:
            with contextlib.suppress(ValueError):  # It is closed.
                size = array.nbytes
                sizes.setdefault(place, []).append(size)
    report = os.fsdecode(_core._leak_report())
    for place, group in sorted(sizes.items(), key=lambda item: -sum(item[1])):
        noun = "import" if len(group) == 1 else "imports"
        report += f"{len(group)} live {noun} of {sum(group)} bytes, made at:\n"
        report += "".join(f"    {line}\n" for line in place.splitlines())
    return report


if os.environ.get("NDBRIDGE_LEAKS", "") not in ("", "0"):
    track_leaks()
