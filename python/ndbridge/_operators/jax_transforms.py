"""An operator as a function that JAX can transform. This module imports JAX."""

import copy
import functools
from collections.abc import Callable, Iterable, Iterator, MutableMapping, MutableSequence, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jax.custom_derivatives import SymbolicZero

from .._signature import Value
from . import jax_program, jax_sharding
from .jax_program import NARROWED, as_jax, callers_dtype, cpu_of, infer, layout_of
from .operator import Operator, holds_tensors, innermost, is_written, pack

# Arguments, results or gradients, by name. The tensors among them make a pytree.
_Named = dict[str, Any]
_EDITABLE = (MutableSequence, MutableMapping)


def server_for(go: Operator, values: Sequence[Any]) -> Callable[..., Any]:
    """Return the function that gives JAX's arrays for values of these types."""
    if go.has_containers or _is_traced(values) or any(map(is_written, go.arguments)):
        return functools.partial(_call, go)
    positions = [i for i in go.tensor_positions if isinstance(values[i], jax.Array)]

    def call_eagerly(*given: Any) -> Any:
        passed, arrays = list(given), []
        for position in positions:
            array = given[position]
            if not cpu_of(array.sharding):
                return _call(go, *given)
            arrays.append(array)
            passed[position] = np.asarray(array)
        try:
            return jax_program.run_on_cpu(go, passed, arrays, is_whole=False)
        except TypeError as error:
            raise _with_hint(error) from None

    return call_eagerly


def _call(go: Operator, *values: Any) -> Any:
    try:
        results = _apply(go, values)
    except TypeError as error:
        raise _with_hint(error) from None
    return pack([t for t, r in zip(results, go.declared, strict=True) if not r.get("saved")])


def _with_hint(error: TypeError) -> TypeError:
    if jax_program.only_32_bits() and any(f"want {dtype}" in str(error) for dtype in NARROWED):
        return TypeError(f"{error}: JAX has 64-bit arrays only with jax_enable_x64")
    return error


def _is_opaque(value: Any) -> bool:
    """Tell an iterable that JAX cannot look into. From 0.12 on, it wants such leaves named."""
    return isinstance(value, Iterable) and not isinstance(value, (list, tuple, dict))


def _is_traced(value: Any) -> bool:
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(value, _is_opaque))


def _apply(go: Operator, values: Sequence[Any]) -> list[Any]:
    """Run an operator under whichever transforms are tracing its arguments."""
    tensors = [tensor for _, tensor in go.tensors(values)]
    _check(go, values, _is_traced(tensors))
    if not any(map(jax_program.needs_xla, tensors)):
        whole = go.unpack(jax_program.run_now(go, values, is_whole=True))
        return _rounded(go, values, whole) if go.saved else whole
    values = go.map(list(map(_snapshot, go.arguments, values)), functools.partial(as_jax, go))
    results = infer(go, values).results
    mesh = jax_sharding.explicit_mesh(go, values)
    passed = go.map(values, lambda _, tensor: jax_sharding.gathered(tensor, mesh))
    if not any(spec and jnp.issubdtype(spec.dtype, jnp.inexact) for spec in results):
        passed = go.map(passed, lambda _, tensor: jax.lax.stop_gradient(tensor))
    rounded = _rounded(go, values, _differentiable(go, passed, mesh))
    return rounded if mesh is None else jax_sharding.scattered(go, values, rounded, mesh)


def _snapshot(parameter: Value, value: Any) -> Any:
    """Copy what the caller could edit before the backward function, or a callback, reads it."""

    def copied(leaf: Any) -> Any:
        if isinstance(leaf, memoryview):
            return np.array(leaf)
        is_foreign = hasattr(leaf, "__dlpack__") and not isinstance(leaf, jax.Array)
        return copy.deepcopy(leaf) if is_foreign or isinstance(leaf, _EDITABLE) else leaf

    if holds_tensors(parameter) or innermost(parameter)["kind"] in ("object", "callback"):
        return value
    listed = list(value) if isinstance(value, Iterator) else value
    return jax.tree.map(copied, listed, is_leaf=_is_opaque)


def _check(go: Operator, values: Sequence[Any], is_traced: bool) -> None:
    for position, (parameter, value) in enumerate(zip(go.arguments, values, strict=True)):
        where = f"{go.title}({parameter['name']})"
        if position not in go.tensor_positions and _is_traced(value):
            raise TypeError(
                f"{where}: JAX is tracing this value, but it must be known when the call is "
                "compiled. List it in jit's static_argnames, or make it a tensor in Go"
            )
        written = jax.tree.leaves(value, _is_opaque) if is_written(parameter) else []
        if any(is_traced or isinstance(tensor, jax.Array) for tensor in written):
            raise TypeError(
                f"{where}: Go writes this Out in place, but JAX's arrays are immutable. Declare "
                "it as a result, after -> in the directive"
            )


def _rounded(go: Operator, values: Sequence[Any], whole: Sequence[Any]) -> list[Any]:
    """Give the results of a whole call the dtypes that the caller wants."""
    specs = infer(go, values).results
    return [
        tensor.astype(dtype) if spec and (dtype := callers_dtype(spec)) != tensor.dtype else tensor
        for tensor, spec in zip(whole, specs, strict=True)
    ]


def _differentiable(go: Operator, values: Sequence[Any], mesh: Any) -> list[Any]:
    """Make a whole call, so that JAX's reverse mode uses the backward function."""
    others = dict(zip(go.positions, values, strict=True))
    arguments = {
        go.arguments[i]["name"]: others.pop(go.arguments[i]["name"]) for i in go.tensor_positions
    }
    layouts = jax.tree.map(lambda tensor: layout_of(tensor.shape, tensor.dtype), arguments)
    homes = jax.tree.map(lambda _: None, arguments)  # Where an eager gradient belongs.

    @jax.custom_vjp
    def function(tensors: _Named) -> _Named:
        tensors = jax.tree.map(jnp.asarray, tensors)  # An eager grad passes on a Python number.
        results = jax_program.run(go, [(others | tensors)[name] for name in go.positions])
        named = {
            result["name"]: tensor for result, tensor in zip(go.declared, results, strict=True)
        }
        return jax_sharding.varying_like(jax_sharding.gathered(named, mesh), tensors)  # type: ignore[no-any-return]

    def forward(primals: _Named) -> tuple[_Named, tuple[_Named, _Named]]:
        tensors = jax.tree.map(lambda primal: jnp.asarray(primal.value), primals)
        homes.update(jax.tree.map(jax_program.home_of, tensors))
        results = function(tensors)
        saved = {name: value for name, value in (tensors | results).items() if name in go.saved}
        # Only its keys matter: they are part of the pytree, so they are never traced.
        perturbed = {
            n: None for n in primals if any(p.perturbed for p in jax.tree.leaves(primals[n]))
        }
        return results, (saved, perturbed)

    def backward(residuals: tuple[_Named, _Named], seeds: _Named) -> tuple[_Named]:
        saved, perturbed = residuals
        grads = _gradients(go, others | saved, layouts, homes, seeds, list(perturbed))
        return ({name: grads.get(name) for name in layouts},)

    function.defvjp(forward, backward, symbolic_zeros=True)
    results = function(jax_sharding.varying_like(arguments, arguments))
    return [results[result["name"]] for result in go.declared]


def _is_zero(seed: Any) -> bool:
    return isinstance(seed, SymbolicZero) or getattr(seed, "dtype", None) == jax.dtypes.float0


def _conjugate(tensor: Any) -> Any:
    """A backward function follows torch, whose complex gradients are the conjugates of JAX's."""
    return jnp.conj(tensor) if jnp.iscomplexobj(tensor) else tensor


def _gradients(
    go: Operator, saved: _Named, layouts: _Named, homes: _Named, seeds: _Named, perturbed: list[str]
) -> _Named:
    """Return the gradients of the arguments, given the seeds: those of the results."""
    used = [name for name, seed in seeds.items() if not _is_zero(seed)]
    if not used:
        return {}
    backward = _backward_for(go, {name: seeds[name] for name in used}, perturbed)

    def argument(parameter: Value) -> Any:
        name = parameter["source"]
        if parameter.get("gradient"):
            seed = seeds[name]
            return (
                _conjugate(jnp.asarray(seed)) if name in used else jnp.zeros(seed.shape, seed.dtype)
            )
        if parameter["kind"] == "like":
            return jax.tree.map(
                lambda layout, home: jnp.zeros_like(layout, device=home), layouts[name], homes[name]
            )
        return saved[name]

    grads = _apply(backward, [argument(p) for p in backward.arguments])
    return {
        result["like"]: _conjugate(grad)
        for result, grad in zip(backward.declared, grads, strict=True)
        if result["like"] in perturbed
    }


def _backward_for(go: Operator, seeds: _Named, perturbed: list[str]) -> Operator:
    """Return the backward function, unless a gradient would be lost by it."""
    title, backward = go.title, go.backward
    if backward is None:
        raise go.no_backward("pass its arguments through jax.lax.stop_gradient")
    for name in sorted({*perturbed} - {result["like"] for result in backward.declared}):
        raise NotImplementedError(
            f"the backward function of {title} gives no gradient for {name}: add one, or pass "
            f"{name} through jax.lax.stop_gradient"
        )
    for name in sorted({*seeds} - go.seeded):
        if _is_traced(seeds[name]) or np.any(seeds[name]):
            raise NotImplementedError(
                f"the backward function of {title} takes no gradient of {name}: add one, or pass "
                f"{name} through jax.lax.stop_gradient"
            )
    return backward
