"""PyTorch. Its C interfaces are used in exchange/torch_*.c."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from .._core import Array
from . import _cuda, releases
from ._dlpack import hand_over

TENSOR_TYPE = "Tensor"

# Subclasses that wrap other tensors, by module and name, and what to pass in their place.
_WRAPPERS = [
    (
        "torch.distributed.tensor",
        "DTensor",
        "is spread over a mesh of devices: "
        "pass tensor.to_local() for this rank's part, or tensor.full_tensor() for all of it",
    ),
    (
        "torch.distributed._functional_collectives",
        "AsyncCollectiveTensor",
        "stands for the result of a collective: pass tensor.wait()",
    ),
    ("torch.masked", "MaskedTensor", "would lose its mask: pass tensor.to_tensor(fill_value)"),
]


def from_array(array: Array) -> Any:
    """Serve Array.torch, where torch's C exchange table cannot."""
    return hand_over("torch", array)


def without_overrides(function: Callable[[Any], Any], tensor: Any) -> Any:
    """Call a function of a tensor, and bypass a subclass's __torch_function__ meanwhile.

    ReadOnlyTensorWrapper's answers no question.
    """
    base = sys.modules["torch"].Tensor
    if type(tensor) is base:
        return function(tensor)
    return base.__torch_function__(function, (), (tensor,))


def undisturbed(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function. If a mode or a transform makes it fail, use a thread, which has none."""
    try:
        return function(*arguments)
    except (RuntimeError, AssertionError):
        with import_module("concurrent.futures").ThreadPoolExecutor(1) as thread:
            return thread.submit(function, *arguments).result()


def view_of(tensor: Any, array: Array) -> Any:
    """Return a tensor that shares the storage and the version counter of the first."""
    torch, strides = sys.modules["torch"], array.stride()
    if (
        type(tensor) not in (torch.Tensor, torch.nn.Parameter)
        or array.readonly
        or str(tensor.dtype) != f"torch.{array.dtype}"
        or min(strides, default=0) < 0
        or (tensor.is_inference() and not torch.is_inference_mode_enabled())
    ):
        return None
    distance = array.data_ptr() - tensor.data_ptr() if array.nbytes else 0
    offset, odd_bytes = divmod(distance, tensor.element_size())
    if odd_bytes or tensor.is_conj() or tensor.is_neg():
        return None
    try:
        return tensor.as_strided(array.shape, strides, tensor.storage_offset() + offset).detach()
    except (RuntimeError, AssertionError):  # It has other memory by now, or a mode objects.
        return None


def _transform_refusal(tensor: Any) -> str | None:
    """Find the words for a transform's wrapper, which has no memory.

    Asking also ends a copy-on-write, after which the tensor's next write would move it.
    """
    try:
        tensor.untyped_storage().data_ptr()
    except RuntimeError as error:
        is_plain = type(tensor) is sys.modules["torch"].Tensor
        if "BatchedTensor" in str(error):
            return (
                "a tensor under torch.vmap, which stands for a whole batch and has no memory of "
                "its own: pass the whole batch, outside vmap"
            )
        if "TensorWrapper" in str(error) or (is_plain and "FunctionalTensor(" in repr(tensor)):
            return (
                "a tensor under a torch.func transform (grad, jvp, functionalize or vmap), which "
                "cannot see into Go: call outside the transform, or in a torch.autograd.Function"
            )
    return None


def _wrapper_refusal(tensor: Any) -> str | None:
    kind = type(tensor)
    if kind.__dlpack__ is not sys.modules["torch"].Tensor.__dlpack__:
        return None  # It has its own idea of what to share.
    for module, name, reason in _WRAPPERS:
        if isinstance(tensor, getattr(sys.modules.get(module), name, ())):
            return f"this {name}, which {reason}"
    if getattr(tensor, "is_nested", False):
        return "a nested tensor, whose layout has no one shape: pass each of tensor.unbind()"
    return None


def _tangent_refusal(tensor: Any) -> str | None:
    forward_ad = sys.modules.get("torch.autograd.forward_ad")
    if not forward_ad or forward_ad.unpack_dual(tensor).tangent is None:
        return None
    return "a dual tensor, whose forward-mode tangent would be lost: pass tensor.detach()"


def refusal(tensor: Any) -> str | None:
    """Refuse a tensor whose memory, if it has any, is only part of what it stands for."""
    for check in _transform_refusal, _wrapper_refusal, _tangent_refusal:
        if what := without_overrides(check, tensor):
            return f"cannot share {what}"
    return None


def cause_of(tensor: Any, symptom: Exception) -> str | None:
    """Say why torch could not export a tensor, where its own error does not."""
    if reason := refusal(tensor):
        return reason
    is_own = type(tensor).__dlpack__ is sys.modules["torch"].Tensor.__dlpack__
    # Before 2.9, torch refuses a layout, a device or a dtype with these.
    return str(symptom) if is_own and isinstance(symptom, RuntimeError | ValueError) else None


def _detached(tensor: Any) -> Any:
    """Detach a tensor, and keep its class, which may have its own __dlpack__."""
    kind, twin = type(tensor), tensor.detach()
    if type(twin) is not kind and kind.__dlpack__ is not type(twin).__dlpack__:
        twin = twin.as_subclass(kind)
        vars(twin).update(vars(tensor))
    return twin


def _requires_grad(tensor: Any) -> bool:
    return bool(tensor.requires_grad)


def _lazy_refusal(tensor: Any) -> str | None:
    if tensor.is_conj():
        return "cannot share a lazily conjugated tensor: pass tensor.resolve_conj()"
    if tensor.is_neg():
        return "cannot share a lazily negated tensor: pass tensor.resolve_neg()"
    return None


def prepare(tensor: Any, is_input: bool) -> Any:
    """Return a tensor with no `refusal`, its detached twin if it may only be read, or a reason."""
    requires_grad = without_overrides(_requires_grad, tensor)
    if requires_grad and (not is_input or sys.modules["torch"].is_grad_enabled()):
        other_way = ", or call under torch.no_grad()" if is_input else ""
        return f"cannot share a tensor that requires grad: pass tensor.detach(){other_way}"
    if reason := without_overrides(_lazy_refusal, tensor):
        return reason
    return without_overrides(_detached, tensor) if requires_grad else tensor


def storage_offset(tensor: Any) -> int:
    """Return where a tensor of any class starts in its storage, in elements."""
    return int(without_overrides(sys.modules["torch"].Tensor.storage_offset, tensor))


def note_writes(tensors: list[Any]) -> None:
    """Bump the version counter of each tensor that has one, on the road of public calls."""
    if len(tensors) > 1:
        tensors = list({id(each): each for each in tensors}.values())
    try:
        for tensor in tensors:
            sys.modules["torch"].autograd.graph.increment_version(tensor)
    except (AttributeError, RuntimeError):
        releases.require("torch")
        raise


def _without_memory(tensor: Any) -> Any:
    twin = tensor.detach()
    twin.data = tensor.new_empty(0)
    return twin


def counter_of(tensor: Any) -> Any:
    """Return a tensor that shares the version counter of the first, but not its memory."""
    return undisturbed(_without_memory, tensor)


def new_result(shape: tuple[int, ...], dtype: str, beside: Any) -> Any:
    """Return a tensor from torch's own allocator."""
    torch = import_module("torch")
    device = torch.device("cpu") if beside is None else beside.device
    return torch.empty(shape, dtype=getattr(torch, dtype), device=device)


def current_stream(ordinal: int) -> int:
    """Return torch's current stream on a GPU."""
    return stream_to_share(ordinal)[0]


def stream_to_share(ordinal: int) -> tuple[int, bool]:
    """Return torch's current stream, and whether it lasts as long as the process.

    It is the legacy stream while torch has not been imported, or has not started CUDA.
    """
    cuda = sys.modules.get("torch.cuda")
    if cuda is None or not cuda.is_initialized():
        return _cuda.LEGACY_STREAM, True
    stream = cuda.current_stream(ordinal)
    handle = stream.cuda_stream
    if not handle:
        return _cuda.LEGACY_STREAM, True
    return handle, stream.stream_id != handle  # An ExternalStream has its handle for an id.


def storable(tensor: Any) -> Any:
    """Leave the graph behind, and carry out a pending conjugation or negation."""
    if reason := refusal(tensor):
        raise BufferError(reason)
    return without_overrides(lambda same: _detached(same).resolve_conj().resolve_neg(), tensor)
