"""Calling an operator: its results are allocated by the caller's framework, and filled by Go.

The extension makes the usual call by itself: see python/src/call/operator.c. It leaves to this
module whatever is unusual or wrong, so every refusal is worded here or in Go.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from .. import _core, _frameworks
from .._frameworks._imports import after_import
from .._signature import Declared, Value
from . import _quick_operator
from ._operator import Inferred, Operator, Spec, holds_tensors, innermost, map_tensors


@functools.lru_cache(maxsize=64)
def dtype_name(dtype: object) -> str:
    """Return the name of any framework's dtype."""
    return str(dtype).removeprefix("torch.")


def spec_of(tensor: Any) -> Spec:
    """Return the shape and dtype of anything that a Go function takes as a tensor."""
    kind: type = type(tensor)
    if _frameworks.name_of(kind) is None:
        tensor = _core.asarray(tensor)
    return Spec(tuple(tensor.shape), dtype_name(tensor.dtype))


def publish(operator: Operator, module: str, doc: str) -> Callable[..., Any]:
    """Return the function that a module shows, and register it with each framework in time."""
    function = _quick_operator.make(operator, functools.partial(_call, operator), module, doc)
    after_import("torch", lambda _: _torch().register(operator, function))
    return function


def _torch() -> Any:
    from . import _torch_operator

    return _torch_operator


def _jax() -> Any:
    from . import _jax_operator

    return _jax_operator


def _call(operator: Operator, *arguments: Any, framework: str | None = None) -> Any:
    """Hand a call to the framework of its tensors."""
    values = [_listed(p, value) for p, value in zip(operator.arguments, arguments, strict=True)]
    tensors = [tensor for _, tensor in operator.tensors(values)]
    if framework not in (None, "ndbridge", *_frameworks.FRAMEWORKS):
        names = ", ".join(["ndbridge", *_frameworks.FRAMEWORKS])
        raise ValueError(f"framework is {framework!r}, want one of {names}")
    if _frameworks.jax.traces_any(tensors):
        if framework not in (None, "jax"):
            raise TypeError(
                f"{operator.title}: JAX traces this call, so its results cannot be {framework}'s"
            )
        framework = "jax"
    if framework is None and tensors:
        kind: type = type(tensors[0])
        framework = "torch" if hasattr(kind, "__torch_function__") else _frameworks.name_of(kind)
    if framework == "torch" and "torch" in sys.modules:
        return _torch().call(operator, values)
    if framework == "jax":
        return pack(_jax().call(operator, values))
    return pack(run(operator, values, framework or "ndbridge"))


def _listed(parameter: Value, value: Any) -> Any:
    """Make a list of any other iterable of tensors, which may be good for one reading only."""
    is_list = parameter["kind"] == "list" and holds_tensors(parameter)
    is_iterable = hasattr(value, "__iter__") and not isinstance(value, str | bytes)
    return list(value) if is_list and is_iterable else value


def run(operator: Operator, values: Sequence[Any], framework: str) -> list[Any]:
    """Call Go, with no framework watching, and return the results."""
    inferred = operator.infer(values, spec_of)
    first = next((tensor for _, tensor in operator.tensors(values)), None)
    passed = dict(zip(operator.positions, values, strict=True))
    for result, spec in zip(operator.declared, inferred.results, strict=True):
        if not result.get("returned"):
            beside = values[operator.like(result)] if "like" in result else first
            on_host = operator.parameters[result["name"]]["kind"] == "out"
            passed[result["name"]] = spec and _allocate(
                framework, spec, None if on_host else beside
            )
    returned = iter(_call_go(operator, inferred, passed))
    results = []
    for result, spec in zip(operator.declared, inferred.results, strict=True):
        if spec and result.get("returned"):
            tensor = _check_returned(operator, inferred, result, spec, next(returned))
        else:
            tensor = passed[result["name"]]
        is_foreign = isinstance(tensor, _core.Array) and framework != "ndbridge"
        results.append(getattr(tensor, framework)() if is_foreign else tensor)
    return results


def pack(results: Sequence[Any]) -> Any:
    """Return results as a function does."""
    return tuple(results) if len(results) > 1 else results[0] if results else None


def unpack(results: Any) -> list[Any]:
    """Undo `pack`."""
    return list(results) if isinstance(results, tuple) else [] if results is None else [results]


def _allocate(framework: str, spec: Spec, beside: Any) -> Any:
    """Return a result on the host, or on the device of another tensor. The host's is zeroed."""
    module = _frameworks.FRAMEWORKS.get(framework)
    kind: type = type(beside)
    if module and (beside is None or _frameworks.name_of(kind) == framework):
        tensor = module.new_result(spec.shape, spec.dtype, beside)
        if tensor is not None:
            return tensor
    device = "cpu" if beside is None else _core.asarray(beside).device
    return (_core.zeros if device == "cpu" else _core.empty)(spec.shape, spec.dtype, device)


def _call_go(operator: Operator, inferred: Inferred, passed: dict[str, Any]) -> Sequence[Any]:
    """Widen the 16-bit floats that Go does not take, and narrow again what it writes."""
    written: list[tuple[Any, _core.Array]] = []

    def widen(parameter: Value, tensor: Any) -> Any:
        dtype = operator.computed_dtype(parameter, inferred)
        if spec_of(tensor).dtype == dtype:
            return tensor
        wide = _core.asarray(tensor).astype(dtype)
        if innermost(parameter)["kind"] == "out":
            written.append((tensor, wide))
        return wide

    arguments = [
        map_tensors(functools.partial(widen, parameter), parameter, passed[name])
        if "type_parameter" in innermost(parameter)
        else passed[name]
        for name, parameter in operator.parameters.items()
    ]
    count = len(operator.description["results"])
    returned = operator.call_go(*arguments, **({"framework": "ndbridge"} if count else {}))
    for tensor, wide in written:
        _core.copy(tensor, wide)
    return returned if count > 1 else [returned]


def _check_returned(
    operator: Operator, inferred: Inferred, result: Declared, want: Spec, array: _core.Array | None
) -> _core.Array:
    """Hold Go to its directive, on which compiled code relies."""
    dtype = inferred.types.get(result.get("type_parameter", ""), want.dtype)
    if (
        array is not None
        and (array.dtype, array.ndim) == (dtype, len(want.shape))
        and all(length in (None, got) for length, got in zip(want.shape, array.shape, strict=True))
    ):
        return array if dtype == want.dtype else array.astype(want.dtype)
    axes = ",".join("_" if length is None else str(length) for length in want.shape)
    got = "nil" if array is None else f"{array.dtype}[{','.join(map(str, array.shape))}]"
    raise RuntimeError(
        f"{operator.title}: the directive declares {dtype}[{axes}], but Go returned {got}"
    )
