"""Turns an operator's description into the plan that python/src/call/operator.c follows."""

from __future__ import annotations

import array
import sys
from collections.abc import Callable
from typing import Any

from .. import _core, _signature
from .._signature import Declared, Formula, Value
from ._operator import HALVES, Operator, holds_tensors, innermost

# The steps of a program, which leaves a shape on a stack. Each is four numbers.
_NUMBER, _AXIS, _AXES, _INTEGER = range(4)
_OPERATIONS = {sign: code for code, sign in enumerate(["+", "-", "*", "/", "%", "min", "max"], 4)}


def make(
    operator: Operator,
    general: Callable[..., Any],
    module: str = __name__,
    doc: str = "",
    *,
    is_kernel: bool = False,
) -> Callable[..., Any]:
    """Return a built-in function that takes the operator's arguments.

    It serves plain NumPy arrays and torch tensors in host memory. For all else it calls `general`
    with a value for each argument, and with `framework` if that was given. With `is_kernel`,
    torch's dispatcher is the caller, and has already served its modes and transforms.
    """
    places = {name: place for place, name in enumerate(operator.parameters)}
    arguments = tuple(
        (sys.intern(p["name"]), _kind(p), _may_widen(p), places.get(p["name"], -1))
        + ((p["default"],) if "default" in p else ())
        for p in operator.arguments
    )
    results = None
    if _is_simple(operator):
        results = tuple((places[r["name"]], *_result(operator, r)) for r in operator.declared)
    name = operator.title.rpartition(".")[2]
    doc = f"{name}({_signature.text(operator.as_called)})\n--\n\n{doc}"
    return _core._go_operator(
        operator.call_go, general, operator.title, module, doc, arguments, results, is_kernel
    )


def _is_simple(operator: Operator) -> bool:
    """Return whether Go returns nothing, and no tensor can be within another argument."""
    return not operator.description["results"] and not any(
        (p["kind"] in ("list", "map") and holds_tensors(p))
        or "struct" in (innermost(p)["kind"], p.get("element", p)["kind"])
        for p in operator.arguments
    )


def _kind(parameter: Value) -> str:
    """Return what `argument_plan` calls the kind."""
    return "o" if parameter["kind"] == "out" else "i" if holds_tensors(parameter) else "-"


def _may_widen(parameter: Value) -> bool:
    return parameter["kind"] != "array" and parameter.get("dtype") not in HALVES


def _result(operator: Operator, result: Declared) -> tuple[object, bytes]:
    """Return a result's dtype, or the argument that has it (-1 for the first), and its program."""
    if "like" in result:
        like = operator.like(result)
        return like, array.array("q", [_AXES, like, 0, 0]).tobytes()
    steps = [number for axis in result["axes"] for number in _program(operator, axis)]
    dtype: object = result.get("dtype", -1)
    if generic := result.get("type_parameter"):
        has_it = [
            position
            for position, p in enumerate(operator.arguments)
            if holds_tensors(p) and p.get("type_parameter") == generic
        ]
        dtype = min(
            has_it, key=lambda position: operator.arguments[position].get("optional", False)
        )
    return dtype, array.array("q", steps).tobytes()


def _program(operator: Operator, formula: Formula) -> list[int]:
    if isinstance(formula, int):
        return [_NUMBER, formula, 0, 0]
    if isinstance(formula, str):
        giver = operator.giver_of(formula)
        pattern = operator.arguments[giver]["pattern"]
        at = pattern.index(formula)
        if formula.endswith("..."):
            return [_AXES, giver, at, len(pattern) - at - 1]
        from_end = any(entry.endswith("...") for entry in pattern[:at])
        return [_AXIS, giver, at - len(pattern) if from_end else at, 0]
    if formula[0] == "parameter":
        return [_INTEGER, operator.positions[formula[1]], 0, 0]
    sign, a, b = formula
    return [*_program(operator, a), *_program(operator, b), _OPERATIONS[sign], 0, 0, 0]
