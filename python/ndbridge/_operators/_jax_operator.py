"""An operator as a function that JAX can transform. This module imports JAX."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jax.custom_derivatives import SymbolicZero

from .._signature import Value
from ._jax_program import NARROWED, Named, infer, layout_of, run, split
from ._operator import Operator, innermost, map_tensors


def call(operator: Operator, values: Sequence[Any]) -> list[Any]:
    """Return an operator's results as JAX arrays."""
    try:
        results = _apply(operator, dict(zip(operator.positions, values, strict=True)))
    except TypeError as error:
        lacking = [dtype for dtype in NARROWED if jax.dtypes.canonicalize_dtype(dtype) != dtype]
        if not any(f"want {dtype}" in str(error) for dtype in lacking):
            raise
        raise TypeError(f"{error}: JAX has 64-bit arrays only with jax_enable_x64") from None
    return [results[result["name"]] for result in operator.declared]


def _is_traced(value: Any) -> bool:
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(value))


def _apply(operator: Operator, arguments: Named) -> Named:
    """Run an operator under whichever transforms are tracing its arguments."""
    tensors, others = split(operator, arguments)
    is_traced = _is_traced(tensors)
    for parameter in operator.arguments:
        name = parameter["name"]
        if name in others and _is_traced(others[name]):
            raise TypeError(
                f"{operator.title}({name}): JAX is tracing this value, but it must be known when "
                "the call is compiled. List it in jit's static_argnames, or make it a tensor in Go"
            )
        written = jax.tree.leaves(arguments[name]) if innermost(parameter)["kind"] == "out" else []
        if any(is_traced or isinstance(tensor, jax.Array) for tensor in written):
            raise TypeError(
                f"{operator.title}({name}): Go writes this Out in place, but JAX's arrays are "
                "immutable. Declare it as a result, after -> in the directive"
            )
        if is_traced and name in tensors:
            tensors[name] = map_tensors(_as_jax, parameter, tensors[name])
    if not is_traced:
        return run(operator, arguments)
    results = infer(operator, others | tensors).results
    if not any(spec and jnp.issubdtype(spec.dtype, jnp.inexact) for spec in results):
        tensors = jax.lax.stop_gradient(tensors)
    return _differentiable(operator, others, _varying_like(tensors, tensors))


def _as_jax(tensor: Any) -> Any:
    """Convert a number, or another library's tensor. All else is left for `infer` to refuse."""
    is_other = hasattr(tensor, "shape") or isinstance(tensor, int | float | complex)
    return jnp.asarray(tensor) if is_other and not isinstance(tensor, jax.Array) else tensor


def _varying_like(tensors: Named, model: Named) -> Named:
    """Under shard_map, mark tensors as differing between devices wherever any of the model does."""

    def axes_of(tensor: Any) -> frozenset[Any]:
        return frozenset(jax.typeof(tensor).manual_axis_type.varying)

    axes = frozenset().union(*map(axes_of, jax.tree.leaves(model)))
    marked: Named = jax.tree.map(
        lambda tensor: jax.lax.pcast(tensor, tuple(axes - axes_of(tensor)), to="varying"), tensors
    )
    return marked


def _differentiable(operator: Operator, others: Named, tensors: Named) -> Named:
    """Run an operator so that JAX's reverse mode uses its backward function."""
    layouts = jax.tree.map(lambda tensor: layout_of(tensor.shape, tensor.dtype), tensors)
    wanted = operator.backward.arguments if operator.backward else []
    to_save = {p["source"] for p in wanted if p["kind"] != "like" and not p.get("gradient")}

    @jax.custom_vjp
    def function(tensors: Named) -> Named:
        return _varying_like(run(operator, others | jax.tree.map(_as_jax, tensors)), tensors)

    def forward(primals: Named) -> tuple[Named, tuple[Named, Named]]:
        tensors = jax.tree.map(lambda primal: primal.value, primals)
        results = function(tensors)
        saved = {name: value for name, value in (tensors | results).items() if name in to_save}
        # Only its keys matter: they are part of the pytree, so they are never traced.
        perturbed = {
            n: None for n in primals if any(p.perturbed for p in jax.tree.leaves(primals[n]))
        }
        return results, (saved, perturbed)

    def backward(residuals: tuple[Named, Named], seeds: Named) -> tuple[Named]:
        saved, perturbed = residuals
        grads = _gradients(operator, others | saved, layouts, seeds, list(perturbed))
        return ({name: grads.get(name) for name in layouts},)

    function.defvjp(forward, backward, symbolic_zeros=True)
    return function(tensors)


def _is_zero(seed: Any) -> bool:
    return isinstance(seed, SymbolicZero) or getattr(seed, "dtype", None) == jax.dtypes.float0


def _gradients(
    operator: Operator, saved: Named, layouts: Named, seeds: Named, perturbed: list[str]
) -> Named:
    """Return the gradients of the arguments, given the seeds: those of the results."""
    used = [name for name, seed in seeds.items() if not _is_zero(seed)]
    if not used:
        return {}
    backward = _backward_for(operator, {name: seeds[name] for name in used}, perturbed)

    def argument(parameter: Value) -> Any:
        name = parameter["source"]
        if parameter.get("gradient"):
            seed = seeds[name]
            return _as_jax(seed) if name in used else jnp.zeros(seed.shape, seed.dtype)
        if parameter["kind"] == "like":
            return jax.tree.map(jnp.zeros_like, layouts[name])
        return saved[name]

    grads = _apply(backward, {p["name"]: argument(p) for p in backward.arguments})
    return {r["like"]: grads[r["name"]] for r in backward.declared if r["like"] in perturbed}


def _backward_for(operator: Operator, seeds: Named, perturbed: list[str]) -> Operator:
    """Return the backward function, unless a gradient would be lost by it."""
    title, backward = operator.title, operator.backward
    if operator.forward:
        raise NotImplementedError(f"{operator.forward.title} has no second derivative")
    if backward is None:
        raise NotImplementedError(
            f"{title} has no backward function: write one with //ndbridge:backward, or pass its "
            "arguments through jax.lax.stop_gradient"
        )
    for name in sorted({*perturbed} - {result["like"] for result in backward.declared}):
        raise NotImplementedError(
            f"the backward function of {title} gives no gradient for {name}: add one, or pass "
            f"{name} through jax.lax.stop_gradient"
        )
    for name in sorted({*seeds} - {p["source"] for p in backward.arguments if p.get("gradient")}):
        if _is_traced(seeds[name]) or np.any(seeds[name]):
            raise NotImplementedError(
                f"the backward function of {title} takes no gradient of {name}: add one, or pass "
                f"{name} through jax.lax.stop_gradient"
            )
    return backward
