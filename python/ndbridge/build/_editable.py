"""Rebuilds an editable install when it is imported.

A library is loaded by its first call, which may come long after the import. So each process
imports a copy of the build that never changes, and locks it so that no other removes it.
"""

import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ._go import Build, BuildError
from ._project import Project

WORK = "build/ndbridge"  # Where it builds, in the project.


@contextlib.contextmanager
def locked(root: Path) -> Iterator[Path]:
    """Keeps other threads and processes from building, and yields the folder of the copies."""
    home = root / WORK
    home.mkdir(parents=True, exist_ok=True)
    with open(home / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield home
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # A child forked meanwhile keeps the file open.


def _settings(pyproject: bytes, build: Build) -> str:
    return ascii((pyproject, build.variables()))


def _go_command() -> bytes:
    """Returns the path of the go command, or nothing if there is none to prefer to the last."""
    return os.fsencode(os.path.realpath(path)) if (path := shutil.which("go")) else b""


def rebuild(project: Project) -> Build:
    """Builds the Go, and notes what decides the result besides its record. Hold the lock."""
    home, pyproject = project.root / WORK, (project.root / "pyproject.toml").read_bytes()
    (home / ".gitignore").write_text("*\n")
    build = project.build(home / "latest")
    (home / "go").write_bytes(_go_command())
    (home / "settings").write_text(_settings(pyproject, build))
    return build


def _is_up_to_date(root: Path, build: Build) -> bool:
    try:
        settings = _settings((root / "pyproject.toml").read_bytes(), build)
        return (
            (root / WORK / "settings").read_text() == settings
            and _go_command() in (b"", (root / WORK / "go").read_bytes())
            and build.is_up_to_date()
        )
    except (OSError, ValueError, KeyError):  # The notes are missing or damaged.
        return False


def _remove_if_unused(copy: Path) -> None:
    descriptor = os.open(copy, os.O_RDONLY)
    with contextlib.suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(copy.rename(copy.with_name(f"copy-removed-{os.getpid()}")))
    os.close(descriptor)


@functools.cache
def _site(root: Path) -> Path:
    with locked(root) as home:
        build = Build(home / "latest")
        if not _is_up_to_date(root, build):
            rebuild(Project(root))
        copy = home / f"copy-{hashlib.sha256(repr(build.files()).encode()).hexdigest()[:16]}"
        if not copy.exists():
            for other in list(home.glob("copy-*")):
                _remove_if_unused(other)
            shutil.copytree(build.output / "site", home / "copy-partial").rename(copy)
        fcntl.flock(os.open(copy, os.O_RDONLY), fcntl.LOCK_SH)  # Until the process ends.
    return copy


def locate(name: str, root: str) -> str:
    """Returns the folder of a generated module, up to date at this process's first import."""
    try:
        folder = _site(Path(root)).joinpath(*name.split("."))
    except (BuildError, OSError) as error:
        raise ImportError(f"cannot rebuild {name}:\n{error}", name=name) from None
    if not (folder / "__init__.py").exists():
        raise ImportError(f"{root} no longer has the module {name}: install it again", name=name)
    return str(folder)
