"""Every private name of JAX's that ndbridge uses."""

from pkgutil import resolve_name
from typing import Any

from . import releases

# Ours for each, and JAX's as "module:attribute".
_NAMES = {"put_batched": "jax._src.lib:xla_client.batched_device_put"}


def find(name: str) -> Any:
    """Return what a name stands for, or None if this release is untested or lacks it.

    The caller must give the same answers with None. JAX has been imported.
    """
    if not releases.is_tested("jax"):
        return None
    try:
        return resolve_name(_NAMES[name])
    except (ImportError, AttributeError):
        return None
