"""Every private name of JAX's that ndbridge uses."""

from typing import Any

from . import releases

# Ours for each, and JAX's as "module:attribute".
_NAMES = {"put_batched": "jax._src.lib:xla_client.batched_device_put"}


def find(name: str) -> Any:
    """Return what one of our names stands for, or None, as releases.find_private does."""
    return releases.find_private("jax", _NAMES[name])
