"""CPU profiles of the Go code in this process."""

import contextlib
import os
from collections.abc import Iterator

from .. import _core
from .._go import profiles as go


@contextlib.contextmanager
def cpu_profile(path: str | os.PathLike[str]) -> Iterator[None]:
    """Write a profile of the time that Go spends during the block, for `go tool pprof`.

    It covers every Go library and thread of this process, and is written even if the block
    raises. Only one can run at a time.
    """
    import shutil
    import tempfile
    from pathlib import Path

    owner, target = os.getpid(), Path(path).absolute()
    target.open("ab").close()  # A bad path is refused before the work, not after it.
    folder = tempfile.mkdtemp(prefix="ndbridge-profile-")
    name = os.fsencode(folder)
    try:
        _core._start_profile(name)
        yield
    finally:
        if os.getpid() == owner:
            try:
                _core._stop_profile(name)
                if parts := [part.read_bytes() for part in Path(folder).iterdir()]:
                    target.write_bytes(go.merge(parts))
            finally:
                shutil.rmtree(folder)
