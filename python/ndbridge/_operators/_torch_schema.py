"""An operator's signature, as torch writes and takes it."""

from __future__ import annotations

import math
import operator
import os
import re
from typing import Any

import torch

from .._core import asarray
from .._signature import Value
from ._operator import Operator, holds_tensors, innermost, map_tensors

_SCALARS = {"bool": "bool", "int": "SymInt", "float": "float", "complex": "Scalar", "str": "str"}
_CONVERSIONS: dict[str, Any] = {
    "bool": lambda value: bool(value + 0),
    "int": operator.index,
    "float": lambda value: float(value + 0),
    "complex": lambda value: complex(value + 0),
    "str": lambda value: value if isinstance(value, str) else os.fsdecode(value.__fspath__()),
}


def schema(go: Operator) -> str | None:
    """Return "(arguments) -> results", or None if torch has no type for an argument."""
    arguments: list[str] = []
    may_default = True  # torch allows no default before an argument that has none.
    for position, parameter in reversed([*enumerate(go.arguments)]):
        kind = _type(go, parameter, f"(a{position}!)")
        if kind is None:
            return None
        has_default = may_default and "default" in parameter and not is_tensor_list(parameter)
        default = _literal(parameter["default"]) if has_default else None
        may_default = default is not None
        optional = "?" if parameter.get("optional") and not is_tensor_list(parameter) else ""
        arguments.append(
            f"{kind}{optional} {parameter['name']}" + (f"={default}" if default else "")
        )
    results = ", ".join(["Tensor"] * len(go.declared))
    return f"({', '.join(reversed(arguments))}) -> ({results})"


def is_tensor_list(parameter: Value) -> bool:
    """Such a parameter is never optional: torch 2.16's dispatcher overlooks a `Tensor[]?`."""
    return parameter["kind"] == "list" and holds_tensors(parameter)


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


def _literal(value: object) -> str | None:
    """Write a default, if torch is sure to read it back unchanged."""
    if isinstance(value, str):
        return f'"{value}"' if re.fullmatch(r"[ !#-\[\]-~]*", value) else None
    if isinstance(value, int | float):
        return repr(value) if math.isfinite(value) and abs(value) < 2**63 else None
    return "None" if value is None else None


def convert(go: Operator, parameter: Value, value: Any) -> Any:
    """Return what a Go function takes as what the schema does, or refuse it as Go would."""
    try:
        if value is None and parameter.get("optional"):
            return [] if is_tensor_list(parameter) else None
        if not holds_tensors(parameter):
            return _plain(go, parameter, value)
        if parameter["kind"] == "list" and not isinstance(value, list):
            raise TypeError(f"want a list, got {type(value).__qualname__}")
        return _tensor(value) if value is None else map_tensors(_tensor, parameter, value)
    except (TypeError, BufferError) as refusal:
        raise type(refusal)(f"{go.title}({parameter['name']}): {refusal}") from None


def _tensor(value: Any) -> Any:
    return value if hasattr(value, "__torch_function__") else asarray(value).torch()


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
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool | torch.fx.Proxy):
        return value
    kind = _scalar_kind(go, parameter)
    try:
        if kind is None:
            return value.item() if hasattr(value, "item") else value + 0
        return _CONVERSIONS[kind](value)
    except (TypeError, AttributeError):
        raise TypeError(f"want {kind or 'a number'}, got {type(value).__qualname__}") from None
