"""Makes an operator one of torch's own: torch.ops.<module>.<name>.

A registration lasts as long as the process, since a graph or a tensor may still refer to it.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _core
from .._frameworks import torch_private
from .._frameworks._imports import after_import
from . import torch_compile, torch_schema, torch_transforms
from .operator import Caller, Operator
from .torch_autograd import Gradient
from .torch_kernels import Dispatched

# While one of these is on, a mode, a transform or a tracer has to see every call.
_WATCHERS = ["Python", "PreDispatch", "FuncTorchDynamicLayerFrontMode", "Functionalize", "Tracer"]
_AUTOCASTS = ["AutocastCPU", "AutocastCUDA"]


def _prepare_extension() -> None:
    parse = torch_private.find("dispatch_key")
    keys = [int(parse(name).value) for name in [*_AUTOCASTS, *_WATCHERS]] if parse else [0, 0]
    _core._prepare_torch(
        torch.Tensor, torch.nn.Parameter, torch.is_grad_enabled, tuple(keys[:2]), tuple(keys[2:])
    )


_prepare_extension()

_libraries: dict[str, torch.library.Library] = {}  # By namespace.
_owners: dict[str, tuple[str, bytes | None]] = {}  # The module and Go library of each namespace.
_registrations: dict[tuple[str, str], Registration] = {}  # By namespace and name.


def register(
    go: Operator, library: bytes | None, module: str, function: Callable[..., Any]
) -> Registration | None:
    """Define the operator if torch has types for it, and let `function` take torch's tensors."""
    if not torch_schema.has_types_for(go):
        _core._serve_torch(function, None, set(), "")
        return None
    registration = _find_or_define(go, (module, library))
    registration.adopt(function)
    return registration


def operator_of(overload: Any) -> Operator | None:
    """Return the operator whose visible overload this is, if it is one of ours."""
    namespace, _, name = overload.name().partition("::")
    registration = _registrations.get((namespace, name))
    return registration.go if registration else None


def _find_or_define(go: Operator, owner: tuple[str, bytes | None]) -> Registration:
    """A module that is imported again finds its operators. Another of that name gets a number."""
    stem = re.sub(r"\W", "_", owner[0], flags=re.ASCII)
    for namespace in (f"{stem}_{n}" if n > 1 else stem for n in itertools.count(1)):
        known = _registrations.get((namespace, go.title))
        if _owners.setdefault(namespace, owner) != owner:
            continue
        if known and known.go.description["digest"] == go.description["digest"]:
            return known
        if known or _is_taken(namespace, go.title):
            continue
        if namespace not in _libraries:
            _libraries[namespace] = torch.library.Library(namespace, "FRAGMENT")  # type: ignore[no-untyped-call]
        return _registrations.setdefault(
            (namespace, go.title), Registration(go, _libraries[namespace])
        )
    raise AssertionError


def _is_taken(namespace: str, name: str) -> bool:
    """Return whether another library has the operator, or torch.ops the name."""
    found = getattr(torch.ops, namespace)
    is_namespace = type(found) is type(torch.ops.aten)
    return not is_namespace or hasattr(getattr(found, name, None), "overloads")


def _define_whole(go: Operator, library: Any) -> Gradient:
    """Define a Go function and its derivatives, and give the whole overloads their kernels."""
    op = Dispatched(go, library)
    gradient = Gradient(op, _define_whole(go.backward, library) if go.backward else None)
    autograd = gradient.entry(gradient.whole_kernel, Caller.IS_SPREAD | Caller.IS_WHOLE, None)
    kernels = {"CompositeExplicitAutograd": op.run_whole, "Autograd": autograd}
    for key, kernel in (kernels | torch_transforms.whole_kernels(gradient)).items():
        library.impl(op.whole, kernel, key)
    torch.library.register_fake(op.whole, op.fake_whole, lib=library)
    return gradient


class Registration:
    """An operator in torch.ops."""

    def __init__(self, go: Operator, library: Any) -> None:
        self.go = go
        self._gradient = gradient = _define_whole(go, library)
        self._op = op = gradient.op
        self._functions: list[Callable[..., Any]] = []  # The compiler knows them by address.
        self._to_schema = torch_schema.convert
        kernels = {"CompositeExplicitAutograd": _lowest_entry(go, op.run_visible)}
        for key, kernel in (kernels | torch_transforms.visible_kernels(gradient)).items():
            library.impl(op.visible, kernel, key)
        autograd = gradient.entry(
            gradient.visible_kernel, Caller.IS_DISPATCHED, gradient.recorder()
        )
        library.impl(op.visible, autograd, "Autograd")
        torch.library.register_fake(op.visible, op.fake_visible, lib=library)

    def adopt(self, function: Callable[..., Any]) -> None:
        """Make a module's function stand for the operator."""
        self._functions.append(function)
        self._gradient.serve_function(function)
        after_import("torch._dynamo", lambda _: self._meet_compiler(function))

    def _meet_compiler(self, function: Callable[..., Any]) -> None:
        torch_compile.substitute(self._op, function)
        # After a break in its graph, it would try to trace this too.
        self._to_schema = torch.compiler.disable(torch_schema.convert)  # type: ignore[no-untyped-call]

    def server_for(self, values: Sequence[Any]) -> Callable[..., Any] | None:
        """Return the function that dispatches values of these types, or None if it cannot."""
        return None if torch_schema.writes_to_another_library(self.go, values) else self._convert

    def _convert(self, *values: Any) -> Any:
        lent: list[Any] = []
        converted = self._to_schema(self.go, values, lent)
        try:
            return self._op.visible(*converted)
        finally:
            if lent:
                torch_schema.hand_back(lent)


def _lowest_entry(go: Operator, general: Callable[..., Any]) -> Callable[..., Any]:
    entry = go.entry(general, Caller.IS_DISPATCHED)
    _core._serve_torch(entry, None, set(), "")
    return entry
