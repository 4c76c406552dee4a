"""The build backend for projects that hold Go packages. See docs/functions.md.

Hatchling writes the archives and their metadata. The hooks ask the installer for it, so that
ndbridge itself depends on nothing.
"""

import contextlib
import importlib.util
import shutil
from collections.abc import Iterator
from typing import Any

from ._go import BuildError

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]

_HATCHLING = "hatchling>=1.27,<2"
_Settings = dict[str, Any] | None


@contextlib.contextmanager
def _reporting_errors() -> Iterator[None]:
    """Ends the build with a message and no traceback, if the fault is the project's."""
    if importlib.util.find_spec("hatchling") is None:
        raise SystemExit(f"error: without build isolation, first run pip install '{_HATCHLING}'")
    try:
        yield
    except BuildError as error:
        raise SystemExit(f"error: {error}") from None


def _platform(config_settings: _Settings) -> str | None:
    return (config_settings or {}).get("platform")


def get_requires_for_build_wheel(config_settings: _Settings = None) -> list[str]:
    """Returns the packages that build_wheel needs."""
    needs_zig = _platform(config_settings) and not shutil.which("zig")
    return [_HATCHLING, "ziglang"] if needs_zig else [_HATCHLING]


def get_requires_for_build_editable(config_settings: _Settings = None) -> list[str]:
    """Returns the packages that build_editable needs."""
    return [_HATCHLING]


def get_requires_for_build_sdist(config_settings: _Settings = None) -> list[str]:
    """Returns the packages that build_sdist needs."""
    return [_HATCHLING]


def build_wheel(
    wheel_directory: str, config_settings: _Settings = None, metadata_directory: str | None = None
) -> str:
    """Builds the project in the current folder, and returns the wheel's file name."""
    with _reporting_errors():
        from . import _archives

        return _archives.wheel(wheel_directory, _platform(config_settings))


def build_editable(
    wheel_directory: str, config_settings: _Settings = None, metadata_directory: str | None = None
) -> str:
    """Builds a wheel whose modules stay in the project, and are rebuilt when imported."""
    with _reporting_errors():
        from . import _archives

        return _archives.editable(wheel_directory)


def build_sdist(sdist_directory: str, config_settings: _Settings = None) -> str:
    """Builds the source distribution, and returns its file name."""
    with _reporting_errors():
        from . import _archives

        return _archives.sdist(sdist_directory)
