"""The function that a module shows for an operator, and who serves the calls that are not Go's."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from .. import _frameworks
from .._frameworks import releases
from .._frameworks._imports import after_import
from .._signature import Value
from .operator import Caller, Operator, holds_tensors

_PLAIN_TYPES = (type(None), bool, int, float, complex, str)
_MAX_ROUTES = 64


def publish(operator: Operator, library: bytes | None, module: str, doc: str) -> Callable[..., Any]:
    """Return the function, and register it with torch once that has been imported."""
    router = _Router(operator)
    function = operator.entry(router.call, Caller.WATCHES, module, doc)
    after_import("torch", lambda _: router.register(library, module, function))
    return function


class _Router:
    """Hands each call of one operator to the framework of its tensors."""

    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._in_torch: Any = None
        # Who serves arguments of these types, where the types alone say.
        self._routes: dict[tuple[type, ...], Callable[..., Any]] = {}

    def register(self, library: bytes | None, module: str, function: Callable[..., Any]) -> None:
        if not releases.shortfall("torch"):
            from . import torch_registry

            self._in_torch = torch_registry.register(self._operator, library, module, function)
            self._routes.clear()

    def call(self, *values: Any, framework: str | None = None) -> Any:
        types = (*map(type, values),)
        if framework is None and (serve := self._routes.get(types)):
            return serve(*values)
        operator = self._operator
        listed = list(map(_listed, operator.arguments, values))
        serve = self._choose(listed, framework)
        is_flat = all(
            type(value) in _PLAIN_TYPES
            or (position in operator.tensor_positions and hasattr(value, "shape"))
            for position, value in enumerate(values)
        )
        if framework is None and is_flat and len(self._routes) < _MAX_ROUTES:
            self._routes[types] = serve
        return serve(*listed)

    def _choose(self, values: Sequence[Any], wanted: str | None) -> Callable[..., Any]:
        operator = self._operator
        framework = _framework_of(operator, values, wanted)
        if framework == "torch" and "torch" in sys.modules:
            releases.require("torch")
            if self._in_torch and (serve := self._in_torch.server_for(values)):
                return serve  # type: ignore[no-any-return]
        if framework == "jax":
            __import__("jax")
            releases.require("jax")
            from . import jax_transforms

            return jax_transforms.server_for(operator, values)
        return functools.partial(_run, operator, framework)


def _run(operator: Operator, framework: str | None, *values: Any) -> Any:
    return operator.run(values, framework)


def _framework_of(operator: Operator, values: Sequence[Any], wanted: str | None) -> str | None:
    """Return the framework of the results, or None for Array."""
    if wanted not in (None, "ndbridge", *_frameworks.FRAMEWORKS):
        names = ", ".join(["ndbridge", *_frameworks.FRAMEWORKS])
        raise ValueError(f"framework is {wanted!r}, want one of {names}")
    tensors = [tensor for _, tensor in operator.tensors(values)]
    if _frameworks.jax.traces_any(tensors):
        if wanted not in (None, "jax"):
            raise TypeError(
                f"{operator.title}: JAX traces this call, so its results cannot be {wanted}'s"
            )
        return "jax"
    if wanted or not tensors:
        return sys.intern(wanted) if wanted and wanted != "ndbridge" else None
    kind: type = type(tensors[0])
    return "torch" if hasattr(kind, "__torch_function__") else _frameworks.name_of(kind)


def _listed(parameter: Value, value: Any) -> Any:
    """Make a list of any other iterable of tensors, which may be good for one reading only."""
    is_list = parameter["kind"] == "list" and holds_tensors(parameter)
    is_iterable = hasattr(value, "__iter__") and not isinstance(value, str | bytes)
    return list(value) if is_list and is_iterable else value
