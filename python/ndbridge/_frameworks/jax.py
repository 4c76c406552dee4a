"""JAX."""

import sys
from importlib import import_module
from typing import Any

from .._core import Array
from . import _cuda, releases
from ._dlpack import hand_over, is_all_of

TENSOR_TYPE = "Array"

# The device types under which JAX can address pinned and managed memory, by its back end.
_GPU_ALIASES = {_cuda.PINNED: _cuda.CPU, _cuda.MANAGED: _cuda.CUDA}
_CPU_ALIASES = {_cuda.PINNED: _cuda.CPU, _cuda.MANAGED: _cuda.CPU}

# JAX 0.10 copies CPU memory that is misaligned. It takes GPU memory, and XLA then refuses it.
_GPU_ALIGNMENT = 16

_NARROWED = {"int64": "int32", "uint64": "uint32", "float64": "float32", "complex128": "complex64"}


def _check_narrowing(array: Array) -> None:
    """Raise if JAX would wrap an integer around, or make a finite number infinite."""
    np, narrow = import_module("numpy"), _NARROWED[array.dtype]
    with array.to("cpu") as on_host:
        values = on_host.numpy()
    if values.dtype.kind in "iu":
        limits = np.iinfo(narrow)
        fits = limits.min <= int(values.min(initial=0)) and int(values.max(initial=0)) <= limits.max
    else:
        with np.errstate(over="ignore"):
            infinite = np.isinf(values.astype(narrow))
        fits = np.isinf(values[infinite]).all()
    if not fits:
        raise OverflowError(
            f"JAX would narrow this {array.dtype} array to {narrow}, in which its values do not "
            'fit: call jax.config.update("jax_enable_x64", True)'
        )


def _is_dense(array: Array) -> bool:
    """Return whether JAX takes the layout: any order of the axes, but no gaps."""
    if releases.version("jax") < (0, 8, 1):  # JAX 0.6.2 takes another order, and misreads it.
        return array.is_contiguous()
    order = sorted(range(array.ndim), key=array.stride, reverse=True)
    with array.transpose(order) as in_order:
        return in_order.is_contiguous()


def from_array(array: Array) -> Any:
    """Serve Array.jax."""
    jax = import_module("jax")
    if array.dtype in _NARROWED and not jax.config.jax_enable_x64:
        _check_narrowing(array)
    kind = array.__dlpack_device__()[0]
    misaligned = kind in (_cuda.CUDA, _cuda.MANAGED) and array.data_ptr() % _GPU_ALIGNMENT
    source = array if _is_dense(array) and not misaligned else array.astype(array.dtype)
    has_no_gpu = kind == _cuda.MANAGED and jax.default_backend() != "gpu"
    source = _cuda.rename_device(source, _CPU_ALIASES if has_no_gpu else _GPU_ALIASES)
    return hand_over("jax.dlpack", source)


def view_of(tensor: Any, array: Array) -> Any:
    """Return the tensor itself, which is immutable, if the array is all of it."""
    return tensor if not tensor.is_deleted() and is_all_of(array, tensor) else None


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
