"""Which releases of the frameworks work, and with which we may use private names.

Private names only add speed. They are gathered in torch_private.py and exchange/torch_private.h,
and any release that is not listed here takes a road of public calls.
"""

import os
import re
import sys
from pkgutil import resolve_name
from typing import Any

# Forces that road, so that it can be tested.
PUBLIC_ONLY = os.environ.get("NDBRIDGE_PUBLIC_ONLY", "") not in ("", "0")

_MINIMUMS = {"torch": (2, 6), "jax": (0, 6, 2), "numpy": (1, 26)}
# The first and the last minor release on which the tests have passed with private names.
_TESTED = {"torch": ((2, 6), (2, 16)), "jax": ((0, 6), (0, 12))}


def _text(framework: str) -> str:
    return str(getattr(sys.modules.get(framework), "__version__", ""))


def version(framework: str) -> tuple[int, ...]:
    """Return the leading numbers of a framework's version, or () if it has not been imported."""
    numbers = re.match(r"\d+(\.\d+)*", _text(framework))
    return tuple(map(int, numbers[0].split("."))) if numbers else ()


def is_tested(framework: str) -> bool:
    """Return whether a framework's private names may be used. A nightly build is not a release."""
    if PUBLIC_ONLY or not re.fullmatch(r"[\d.]+(\.post\d+)?(\+.*)?", _text(framework)):
        return False
    first, last = _TESTED[framework]
    return first <= version(framework)[:2] <= last


def find_private(framework: str, path: str) -> Any:
    """Return the object at "module:attribute", or None if this release is untested or lacks it.

    The caller must give the same answers with None. The framework has been imported.
    """
    if not is_tested(framework):
        return None
    try:
        return resolve_name(path)
    except (ImportError, AttributeError):
        return None


def shortfall(framework: str) -> str | None:
    """Name the version that is needed, if the one that has been imported is older."""
    if not () < version(framework) < _MINIMUMS[framework]:
        return None
    minimum = ".".join(map(str, _MINIMUMS[framework]))
    return f"ndbridge needs {framework} {minimum} or later, and this is {_text(framework)}"


def require(framework: str) -> None:
    """Raise ImportError if the framework that has been imported is too old."""
    if reason := shortfall(framework):
        raise ImportError(reason)
