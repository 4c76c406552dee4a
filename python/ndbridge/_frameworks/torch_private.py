"""Every private Python name of torch's that ndbridge uses. Those of C++ are in torch_private.h."""

import sys
from typing import Any

from . import releases
from .torch import undisturbed

# Ours for each, and torch's as "module:attribute".
_NAMES = {
    "dispatch_key": "torch._C:_parse_dispatch_key",
    "python_kernels": "torch.library:_impls",
    "transforms_are_active": "torch._C:_are_functorch_transforms_active",
    "one_level_function": "torch.autograd.function:_SingleLevelFunction",
    "allow_one_level": "torch._functorch.utils:enable_single_level_autograd_function",
    "set_forward_mode": "torch.autograd.forward_ad:_set_fwd_grad_enabled",
    "vmap_level": "torch._C:_functorch.current_level",
    "unwrap_batched": "torch._C:_functorch._unwrap_batched",
    "wrap_batched": "torch._C:_functorch._add_batch_dim",
}


def find(name: str) -> Any:
    """Return what one of our names stands for, or None, as releases.find_private does."""
    return releases.find_private("torch", _NAMES[name])


def facts() -> tuple[Any, ...] | None:
    """Return what exchange/torch_private.c checks its offsets against, if it may use them."""
    torch = sys.modules["torch"]
    forward_ad = torch.autograd.forward_ad
    if not releases.is_tested("torch"):
        return None
    # frombuffer bypasses the dispatcher, so it gives a plain tensor under any mode or transform.
    with torch.inference_mode(False):
        sample = torch.frombuffer(bytearray(1), dtype=torch.uint8)
    own = torch.UntypedStorage(1, device="cpu")
    exports = [getattr(torch._C, name, None) for name in ("_to_dlpack", "_to_dlpack_versioned")]
    return (
        (sample, sample._cdata, sample.untyped_storage()._cdata),
        (own, own._cdata, own.data_ptr()),
        tuple(undisturbed(export, sample) for export in exports if export),
        vars(forward_ad),
    )
