"""JAX."""

import sys
from importlib import import_module
from typing import Any

from .._core import Array
from . import _cuda
from ._dlpack import hand_over, is_all_of

TENSOR_TYPE = "Array"

# The device types under which JAX can address pinned and managed memory, by its back end.
_GPU_ALIASES = {_cuda.PINNED: _cuda.CPU, _cuda.MANAGED: _cuda.CUDA}
_CPU_ALIASES = {_cuda.PINNED: _cuda.CPU, _cuda.MANAGED: _cuda.CPU}

# JAX 0.10 copies CPU memory that is misaligned. It takes GPU memory, and XLA then refuses it.
_GPU_ALIGNMENT = 16


def from_array(array: Array) -> Any:
    """Serve Array.jax."""
    order = sorted(range(array.ndim), key=array.stride, reverse=True)
    with array.transpose(order) as sorted_view:
        dense = sorted_view.is_contiguous()  # JAX 0.10 takes any permutation, but no gaps.
    kind = array.__dlpack_device__()[0]
    misaligned = kind in (_cuda.CUDA, _cuda.MANAGED) and array.data_ptr() % _GPU_ALIGNMENT
    source = array if dense and not misaligned else array.astype(array.dtype)
    has_no_gpu = kind == _cuda.MANAGED and import_module("jax").default_backend() != "gpu"
    source = _cuda.rename_device(source, _CPU_ALIASES if has_no_gpu else _GPU_ALIASES)
    return hand_over("jax.dlpack", source)


def view_of(tensor: Any, array: Array) -> Any:
    """Return the tensor itself, which is immutable, if the array is all of it."""
    return tensor if is_all_of(array, tensor) else None


def new_result(shape: tuple[int, ...], dtype: str, beside: Any) -> Any:
    """Return None: JAX's arrays are immutable."""
    return None


def current_stream(ordinal: int) -> int:
    """Return 0: JAX does not say."""
    return 0


def storable(tensor: Any) -> Any:
    """Return the tensor: DLPack describes all that it holds."""
    return tensor


def traces_any(tensors: list[Any]) -> bool:
    """Return whether jit, grad or another transform stands in for one of the tensors."""
    tracer = getattr(sys.modules.get("jax.core"), "Tracer", ())
    return any(isinstance(tensor, tracer) for tensor in tensors)


def explain(error: TypeError, argument: str) -> None:
    """Reword JAX's refusal to give a traced value to a Go function. Leave other errors alone."""
    if isinstance(error, getattr(sys.modules.get("jax.errors"), "JAXTypeError", ())):
        error.args = (
            f"{argument}: JAX is tracing this value, so Go cannot read it. Only a function that "
            "declares its results after -> runs under jit, grad or vmap. JAX's arrays are "
            f"immutable, so an Out must be one of those results.\n{error}",
        )
