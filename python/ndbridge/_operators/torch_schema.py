"""An operator's signature, as torch writes and takes it.

An operator has two. The *visible* one is what users call. The *whole* one gives what the backward
function needs, takes a batch, and takes a float as a tensor, so that a compiler need not know it.
"""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Sequence
from typing import Any

import torch

from .._core import _cuda_hand_back, asarray
from .._frameworks.torch import current_stream
from .._signature import Value
from .operator import Operator, holds_tensors, innermost, is_written, map_tensors

# A float is a Scalar, since for a `float` torch would take a tensor, and drop its gradient.
_SCALARS = {"bool": "bool", "int": "SymInt", "float": "Scalar", "complex": "Scalar", "str": "str"}
_TYPES = {"bool": bool, "int": int, "float": float, "complex": complex, "str": str}
_CONVERSIONS: dict[str, Any] = {
    "bool": lambda value: bool(value + 0),
    "int": operator.index,
    "float": lambda value: float(value + 0),
    "complex": lambda value: complex(value + 0),
    "str": lambda value: value if isinstance(value, str) else os.fsdecode(value.__fspath__()),
}


def is_tensor_list(parameter: Value) -> bool:
    """Such a parameter is never optional: torch 2.16's dispatcher overlooks a `Tensor[]?`."""
    return parameter["kind"] == "list" and holds_tensors(parameter)


def has_types_for(go: Operator) -> bool:
    """Return whether torch has a type for each argument."""
    return all(_type(go, parameter, "") for parameter in go.arguments)


class Schema:
    """The two signatures of an operator for which torch has types."""

    def __init__(self, go: Operator) -> None:
        self._go = go
        self._defaults = [None if p.get("optional") else p.get("default") for p in go.arguments]
        self.floats = [
            position for position, p in enumerate(go.arguments) if _target(p)["kind"] == "float"
        ]
        self.lists = [position for position, p in enumerate(go.arguments) if is_tensor_list(p)]

    def visible(self) -> str:
        """Return "(arguments) -> results".

        None stands for each default. torch drops an argument that equals the schema's default, so
        a program that it had saved would change with the directive.
        """
        arguments: list[str] = []
        may_default = True  # torch allows no default before an argument that has none.
        for position, p in reversed([*enumerate(self._go.arguments)]):
            none_is_taken = p.get("optional") and p.get("default") is not None
            may_default &= "default" in p and not is_tensor_list(p) and not none_is_taken
            arguments.append(self._argument(position, may_default) + "=None" * may_default)
        shown = [result for result in self._go.declared if not result.get("saved")]
        return _signature(arguments[::-1], len(shown))

    def whole(self) -> str:
        """Return "(arguments) -> results"."""
        go = self._go
        arguments = [self._argument(i, i in self.floats) for i in range(len(go.arguments))]
        tensors = [f"Tensor? _{go.arguments[i]['name']}" for i in self.floats]
        return _signature([*arguments, *tensors, "int _batch_rank"], len(go.declared))

    def _argument(self, position: int, may_be_none: bool) -> str:
        p = self._go.arguments[position]
        is_optional = may_be_none or (p.get("optional", False) and not is_tensor_list(p))
        return f"{_type(self._go, p, f'(a{position}!)')}{'?' * is_optional} {p['name']}"

    def complete(self, given: Sequence[Any]) -> list[Any]:
        """Return the values for what the dispatcher gives to a kernel of the visible signature."""
        values = [*given, *self._defaults[len(given) :]]
        for position, value in enumerate(given):
            if value is None:
                values[position] = self._defaults[position]
        return values

    def listed(self, values: Sequence[Any]) -> Sequence[Any]:
        """Return the values, with an empty list for each list of tensors that is absent."""
        if not self.lists:
            return values
        return [(value or []) if i in self.lists else value for i, value in enumerate(values)]

    def has_float_tensors(self, values: Sequence[Any]) -> bool:
        """Return whether a tensor stands for one of the floats."""
        return any(isinstance(values[i], torch.Tensor) for i in self.floats)

    def spread(self, values: Sequence[Any], batch_rank: int) -> list[Any]:
        """Return the arguments of the whole signature."""
        arguments = [*self.listed(values)]
        for i in self.floats:
            as_tensor = isinstance(values[i], torch.Tensor)
            arguments[i] = None if as_tensor else values[i]
            arguments.append(values[i] if as_tensor else None)
        return [*arguments, batch_rank]

    def gather(self, arguments: Sequence[Any]) -> tuple[list[Any], int]:
        """Undo `spread`."""
        count = len(self._go.arguments)
        values = list(arguments[:count])
        for i, tensor in zip(self.floats, arguments[count:], strict=False):
            if tensor is not None:
                values[i] = tensor
        return values, arguments[-1]


def _signature(arguments: Sequence[str], result_count: int) -> str:
    return f"({', '.join(arguments)}) -> ({', '.join(['Tensor'] * result_count)})"


def _type(go: Operator, value: Value, written: str) -> str | None:
    kind = value["kind"]
    if kind in ("list", "pointer"):
        is_flat = value["element"]["kind"] != "list"
        element = _type(go, value["element"], written) if is_flat else None
        return element and element + ("[]" if kind == "list" else "")
    if kind == "map" or not holds_tensors(value):
        return _SCALARS.get(_scalar_kind(go, value) or "complex")
    return "Tensor" + (written if kind == "out" else "")


def _scalar_kind(go: Operator, value: Value) -> str | None:
    """Return the kind of a value, or None if that differs between the instances."""
    dtypes = go.type_parameters.get(value.get("type_parameter", ""), ())
    kinds = {re.sub(r"^(b(?=float)|u)|\d+", "", dtype) for dtype in dtypes}
    return value["kind"] if len(kinds) < 2 else None


def is_torchs(value: Any) -> bool:
    """Return whether torch's dispatcher takes a value as a tensor."""
    return hasattr(value, "__torch_function__")


def writes_to_another_library(go: Operator, values: Sequence[Any]) -> bool:
    """Return whether an Out is not torch's. Its twin in torch could be a copy."""
    return any(is_written(p) and not is_torchs(tensor) for p, tensor in go.tensors(values))


def exact_types(go: Operator) -> tuple[type | None, ...]:
    """Return for each argument the type of number or text that needs no `convert`, or None."""
    return tuple(_TYPES.get(_scalar_kind(go, _target(p)) or "") for p in go.arguments)


def _target(parameter: Value) -> Value:
    return parameter["element"] if parameter["kind"] == "pointer" else parameter


def convert(go: Operator, values: Sequence[Any], lent: list[Any] | None = None) -> list[Any]:
    """Return what a Go function takes as what the schema does, or refuse it as Go would.

    `lent` gets what `hand_back` needs of each tensor on a GPU that is another library's.
    """
    return [_convert(go, p, value, lent) for p, value in zip(go.arguments, values, strict=True)]


def hand_back(lent: list[Any]) -> None:
    """Keep those libraries from changing or reusing memory that torch's stream has yet to read."""
    for item, array, ordinal in lent:
        _cuda_hand_back(item, array, current_stream(ordinal))


def _convert(go: Operator, parameter: Value, value: Any, lent: list[Any] | None) -> Any:
    def tensor(item: Any) -> Any:
        if is_torchs(item):
            return item
        array = asarray(item)
        twin = array.torch()
        if lent is not None and twin.is_cuda:
            lent.append((item, array, twin.device.index))
        # autograd would not notice a later edit through the other library.
        is_saved = parameter["name"] in go.saved and torch.is_grad_enabled()
        return twin.clone() if is_saved else twin

    try:
        if value is None and parameter.get("optional"):
            return [] if is_tensor_list(parameter) else None
        if not holds_tensors(parameter):
            return _plain(go, parameter, value)
        if parameter["kind"] == "list" and not isinstance(value, list):
            raise TypeError(f"want a list, got {type(value).__qualname__}")
        return tensor(value) if value is None else map_tensors(tensor, parameter, value)
    except (TypeError, BufferError) as refusal:
        raise type(refusal)(f"{go.title}({parameter['name']}): {refusal}") from None


def _plain(go: Operator, parameter: Value, value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.requires_grad and torch.is_grad_enabled():
        raise BufferError("it is no tensor to Go, and would lose its gradient: pass its .detach()")
    if parameter["kind"] == "list":
        if isinstance(value, str | bytes) or not hasattr(value, "__iter__"):
            raise TypeError(f"want a list, got {type(value).__qualname__}")
        items = value.tolist() if hasattr(value, "tolist") else value
        return [_plain(go, innermost(parameter), item) for item in items]
    if parameter["kind"] == "pointer":
        return _plain(go, parameter["element"], value)
    if isinstance(value, torch.Tensor):
        if torch.autograd.forward_ad.unpack_dual(value).tangent is not None:  # type: ignore[no-untyped-call]
            raise BufferError(
                "it is no tensor to Go, and would lose its tangent: pass its .detach()"
            )
        value = value.item() if value.numel() == 1 else value
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool | torch.fx.Proxy):
        return value
    kind = _scalar_kind(go, parameter)
    try:
        if kind is None:
            return value.item() if hasattr(value, "item") else value + 0
        return _CONVERSIONS[kind](value)
    except (TypeError, AttributeError):
        raise TypeError(f"want {kind or 'a number'}, got {type(value).__qualname__}") from None
