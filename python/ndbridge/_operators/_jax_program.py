"""Runs an operator on JAX's arrays, with no regard for gradients. This module imports JAX.

Under jit or vmap, XLA calls Go through python/src/call/xla.c. Arrays that have values go
straight to Go, so an eager call compiles nothing, whatever its shapes and numbers.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer

from .. import _core
from .._signature import Value
from . import _operator_call
from ._operator import Inferred, Operator, Spec, holds_tensors, innermost, map_tensors

# Arguments, results or gradients, by name. The tensors among them make a pytree.
Named = dict[str, Any]

layout_of: Callable[[Any, Any], Any] = jax.ShapeDtypeStruct  # JAX 0.10 gives it no types.

_TARGET = "ndbridge"
# What stands for a 64-bit dtype unless jax_enable_x64 is set.
NARROWED = {"int64": "int32", "uint64": "uint32", "float64": "float32", "complex128": "complex64"}


def split(operator: Operator, arguments: Named) -> tuple[Named, Named]:
    """Return the arguments that hold tensors, and the others."""
    tensors = {p["name"]: arguments[p["name"]] for p in operator.arguments if holds_tensors(p)}
    return tensors, {name: value for name, value in arguments.items() if name not in tensors}


def infer(operator: Operator, arguments: Named) -> Inferred:
    """Check the arguments, and work out the results."""
    values = _widened(operator, arguments, lambda tensor, dtype: Spec(tensor.shape, dtype))
    return operator.infer(values, _spec_of)


def run(operator: Operator, arguments: Named) -> Named:
    """Return the results: now, or as part of the program that JAX is compiling."""
    if any(_needs_xla(tensor) for _, tensor in operator.tensors(_values(operator, arguments))):
        results = _stage(operator, arguments)
    else:
        values = _widened(operator, arguments, lambda t, dtype: _core.asarray(t).astype(dtype))
        results = _operator_call.run(operator, values, "jax")
    return {result["name"]: got for result, got in zip(operator.declared, results, strict=True)}


def _values(operator: Operator, arguments: Named) -> list[Any]:
    return [arguments[name] for name in operator.positions]


def _spec_of(tensor: Any) -> Spec:
    if isinstance(tensor, jax.Array):
        return Spec(tensor.shape, _operator_call.dtype_name(tensor.dtype))
    return tensor if isinstance(tensor, Spec) else _operator_call.spec_of(tensor)


def _has_x64() -> bool:
    return jax.dtypes.canonicalize_dtype(np.int64) == np.int64


def _widened(operator: Operator, arguments: Named, widen: Callable[[Any, str], Any]) -> list[Any]:
    """Return the values, with widen(tensor, dtype) where Go wants 64 bits that JAX lacks.

    A float64 argument is left to be refused, since its digits may have been lost.
    """
    values = _values(operator, arguments)

    def restore(dtype: str, tensor: Any) -> Any:
        is_narrow = isinstance(tensor, jax.Array) and tensor.dtype == NARROWED[dtype]
        return widen(tensor, dtype) if is_narrow and not _has_x64() else tensor

    for position, p in enumerate(operator.arguments):
        dtype = innermost(p).get("dtype", "")
        if dtype in NARROWED and ("int" in dtype or operator.forward):
            values[position] = map_tensors(functools.partial(restore, dtype), p, values[position])
    return values


def _needs_xla(tensor: Any) -> bool:
    """DLPack cannot say which of several CPU devices has an array, or that several have it."""
    if isinstance(tensor, Tracer) or not isinstance(tensor, jax.Array):
        return isinstance(tensor, Tracer)
    first, *more = tensor.devices()
    return bool(more) or (first.platform == "cpu" and first.id != 0)


def _stage(operator: Operator, arguments: Named) -> Sequence[Any]:
    inferred = infer(operator, arguments)
    if any(spec and None in spec.shape for spec in inferred.results):
        raise TypeError(
            f"{operator.title}: the length of its result depends on the data, but jit and vmap "
            "need every shape beforehand. Call it outside them, or declare a fixed length and pad"
        )
    returns = any(result.get("returned") for result in operator.declared)
    takes_python = any(
        innermost(p)["kind"] in ("object", "callback") or (p["kind"] == "map" and holds_tensors(p))
        for p in operator.arguments
    )
    stage = _stage_callback if returns or takes_python else _stage_handler
    return stage(operator, arguments, inferred)


def _callers_dtype(spec: Spec) -> Any:
    """Without x64, JAX narrows a result as it does any array."""
    return jax.dtypes.canonicalize_dtype(spec.dtype)


@functools.cache
def _register_handler() -> None:
    jax.devices()  # Or else XLA's refusal of an old handler would come when JAX starts.
    try:
        jax.ffi.register_ffi_target(_TARGET, _core._xla_handler(), platform="cpu")
    except RuntimeError as refusal:
        raise RuntimeError(
            f"JAX {jax.__version__} and this ndbridge do not suit each other, so upgrade the "
            f"older one: {refusal}"
        ) from None


def _stage_handler(operator: Operator, arguments: Named, inferred: Inferred) -> Sequence[Any]:
    _register_handler()
    buffers: list[Any] = []  # The operands, then the layouts of the results.

    def place(buffer: Any) -> tuple[int, str, int]:
        buffers.append(buffer)
        return len(buffers) - 1, _operator_call.dtype_name(buffer.dtype), buffer.ndim

    def place_operand(parameter: Value, tensor: Any) -> tuple[int, str, int]:
        operand, dtype = jnp.asarray(tensor), operator.computed_dtype(parameter, inferred)
        with jax.enable_x64(True):
            return place(operand.astype(dtype) if dtype else operand)

    passed: Named = {}
    for p in operator.arguments:
        value = arguments[p["name"]]
        if not holds_tensors(p):
            is_array = p["kind"] == "list" and hasattr(value, "tolist")
            passed[p["name"]] = value.tolist() if is_array else value
        elif p["kind"] != "like":
            passed[p["name"]] = map_tensors(functools.partial(place_operand, p), p, value)
    operands = buffers.copy()
    for result, spec in zip(operator.declared, inferred.results, strict=True):
        dtype = operator.computed_dtype(operator.parameters[result["name"]], inferred)
        passed[result["name"]] = spec and place(layout_of(spec.shape, dtype or spec.dtype))

    values = [passed[name] for name in operator.parameters]
    attributes = _core._xla_attributes(operator.call_go, inferred.instance, values)
    handler = jax.ffi.ffi_call(_TARGET, buffers[len(operands) :], vmap_method="expand_dims")
    filled = iter(handler(*operands, **attributes))
    return [spec and next(filled).astype(_callers_dtype(spec)) for spec in inferred.results]


def _stage_callback(operator: Operator, arguments: Named, inferred: Inferred) -> Sequence[Any]:
    """Serve the rare call that needs Python, and so the GIL, when it runs."""
    tensors, others = split(operator, arguments)
    layouts = [s and layout_of(s.shape, _callers_dtype(s)) for s in inferred.results]

    def call_go(tensors: Named) -> Any:
        values = [
            map_tensors(functools.partial(np.asarray, dtype=innermost(p).get("dtype")), p, value)
            for p, value in zip(
                operator.arguments, _values(operator, others | tensors), strict=True
            )
        ]
        results = _operator_call.run(operator, values, "numpy")
        return jax.tree.map(lambda got, layout: got.astype(layout.dtype), results, layouts)

    results: Sequence[Any] = jax.pure_callback(call_go, layouts, tensors, vmap_method="sequential")
    return results
