"""Operators: Go functions that declare their results. This module works out those results.

It knows no framework. _operator_call.py runs an operator, and _frameworks/ makes it one of theirs.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._signature import Declared, Description, Formula, Value

HALVES = ("float16", "bfloat16")
_TENSOR_KINDS = ("in", "out", "array", "like")


class Spec(NamedTuple):
    """A tensor's shape and dtype. A length may be symbolic, or None if it depends on the data."""

    shape: tuple[Any, ...]
    dtype: str


class Inferred(NamedTuple):
    """What follows from the arguments of one call."""

    instance: int  # An index in the description's instances.
    types: dict[str, str]  # The dtype in which Go computes, for each type parameter.
    results: list[Spec | None]  # As the caller gets them. An absent argument's gradient is None.


class Lengths:
    """Arithmetic on lengths. A framework whose lengths are symbolic overrides what it must."""

    def require(self, condition: Any, message: Callable[[], str]) -> None:
        """Raise ValueError unless the condition holds."""
        if not condition:
            raise ValueError(message())

    def min(self, a: Any, b: Any) -> Any:
        """Return the lesser."""
        return min(a, b)

    def max(self, a: Any, b: Any) -> Any:
        """Return the greater."""
        return max(a, b)

    def integer(self, value: Any) -> Any:
        """Return the value of an integer parameter."""
        return operator.index(value)


_NUMBERS = Lengths()
_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
}

Link: TypeAlias = Callable[[Description, str], Callable[..., Any]]


def innermost(parameter: Value) -> Value:
    """Look through lists and maps, to the values that they hold."""
    return innermost(parameter["element"]) if parameter["kind"] in ("list", "map") else parameter


def holds_tensors(parameter: Value) -> bool:
    """Return whether a parameter is a tensor, or a list or a map of them."""
    return innermost(parameter)["kind"] in _TENSOR_KINDS


def map_tensors(change: Callable[[Any], Any], parameter: Value, value: Any) -> Any:
    """Apply a function to each tensor in an argument. What is no list or map is left to Go."""
    if value is None or not holds_tensors(parameter):
        return value
    if parameter["kind"] == "list" and isinstance(value, list | tuple):
        return [map_tensors(change, parameter["element"], item) for item in value]
    if parameter["kind"] == "map" and isinstance(value, Mapping):
        return {key: map_tensors(change, parameter["element"], value[key]) for key in value}
    return change(value) if parameter["kind"] in _TENSOR_KINDS else value


def _bracket(entries: Sequence[object]) -> str:
    return f"[{','.join(map(str, entries))}]"


def _in_words(dtypes: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(dtypes[:-1]), dtypes[-1]]))


class Operator:
    """A Go function with declared results, or the backward function of one.

    Attributes:
        arguments: What a caller passes, in order; `values` is always one for each of these. A
            backward function also takes each argument whose gradient it fills and that it does not
            name. That has the kind "like": only its shape, dtype and device are read.
        declared: The results, in the order in which the caller gets them.
        call_go: The built-in function that takes all of the description's parameters.
        as_called: The description with `arguments` for its parameters.
    """

    def __init__(
        self, description: Description, title: str, link: Link, forward: Operator | None = None
    ) -> None:
        self.description, self.title, self.forward = description, title, forward
        self.package = description["instances"][0][0].partition(".")[0]
        self.declared = description["declared"]
        self.type_parameters = description.get("type_parameters", {})
        self.parameters = {p["name"]: p for p in description["parameters"]}
        filled = {result["name"] for result in self.declared}
        self.arguments = [p for p in description["parameters"] if p["name"] not in filled]
        if forward:
            named = {p["source"] for p in self.arguments if not p.get("gradient")}
            for result in self.declared:
                if (like := result["like"]) not in named:
                    optional = forward.parameters[like].get("optional", False)
                    self.arguments.append(
                        {"name": like, "kind": "like", "source": like, "optional": optional}
                    )
        self.positions = {p["name"]: i for i, p in enumerate(self.arguments)}
        self.as_called: Description = {**description, "parameters": self.arguments}
        self.call_go = link({**description, "framework": bool(description["results"])}, title)
        backward = description.get("backward")
        self.backward = Operator(backward, f"{title}_backward", link, self) if backward else None

    def tensors(self, values: Sequence[Any]) -> list[tuple[Value, Any]]:
        """Return each tensor among the arguments, with its parameter."""
        found: list[tuple[Value, Any]] = []
        for parameter, value in zip(self.arguments, values, strict=True):
            if parameter["kind"] not in _TENSOR_KINDS:
                map_tensors(lambda tensor, p=parameter: found.append((p, tensor)), parameter, value)  # type: ignore[misc]
            elif value is not None:
                found.append((parameter, value))
        return found

    def map(self, values: Sequence[Any], change: Callable[[Value, Any], Any]) -> list[Any]:
        """Return the arguments, with change(parameter, tensor) in place of each tensor."""
        return [
            map_tensors(functools.partial(change, parameter), parameter, value)
            for parameter, value in zip(self.arguments, values, strict=True)
        ]

    def like(self, result: Declared) -> int:
        """Return the position of the argument whose gradient a result is."""
        return next(
            position
            for position, p in enumerate(self.arguments)
            if p["source"] == result["like"] and not p.get("gradient")
        )

    def computed_dtype(self, parameter: Value, inferred: Inferred) -> str | None:
        """Return the dtype that Go wants of a tensor, or None if it takes any."""
        element = innermost(parameter)
        generic = element.get("type_parameter")
        return inferred.types[generic] if generic else element.get("dtype")

    def giver_of(self, entry: str) -> int:
        """Return the position of the required tensor that gives an entry of a pattern its value."""
        return next(
            position
            for position, p in enumerate(self.arguments)
            if p["kind"] in _TENSOR_KINDS
            and not p.get("optional")
            and entry in p.get("pattern", ())
        )

    def infer(
        self, values: Sequence[Any], spec_of: Callable[[Any], Spec], lengths: Lengths = _NUMBERS
    ) -> Inferred:
        """Check the tensors' dtypes and shapes as Go would, and work out the results."""
        specs = []
        for parameter, value in zip(self.arguments, values, strict=True):
            try:
                needs_tensor = parameter["kind"] in _TENSOR_KINDS and not parameter.get("optional")
                if value is None and needs_tensor:
                    raise TypeError("want a tensor, got NoneType")
                specs.append(map_tensors(spec_of, parameter, value))
            except (TypeError, BufferError) as refusal:
                raise type(refusal)(f"{self.title}({parameter['name']}): {refusal}") from None
        tensors = [(p, spec) for p, spec in self.tensors(specs) if isinstance(spec, Spec)]
        types, given = self._choose_types(tensors, specs)
        instances = list(itertools.product(*self.type_parameters.values()))
        inferred = Inferred(instances.index(tuple(types.values())), types, [])
        shapes = _Shapes(self, specs, lengths)
        for parameter, spec in tensors:
            shapes.match(parameter, spec, self.computed_dtype(parameter, inferred))
        for result in self.declared:
            if "like" in result:
                inferred.results.append(specs[self.like(result)])
                continue
            dtype = result.get("dtype") or given.get(result.get("type_parameter", ""))
            inferred.results.append(Spec(shapes.of(result), dtype or tensors[0][1].dtype))
        return inferred

    def _choose_types(
        self, tensors: list[tuple[Value, Spec]], specs: list[Any]
    ) -> tuple[dict[str, str], dict[str, str]]:
        """Return the dtype of each type parameter: in Go, and for the caller."""
        deciding = tensors + [
            (self.parameters[result["name"]], spec)
            for result in self.declared
            if "like" in result and (spec := specs[self.like(result)])
        ]
        computed, given = {}, {}
        for name, allowed in self.type_parameters.items():
            narrow = (*HALVES, "float32") if "float32" in allowed else ()
            chosen = None
            for parameter, spec in deciding:
                if innermost(parameter).get("type_parameter") != name or spec.dtype == chosen:
                    continue
                if chosen is None and (spec.dtype in allowed or spec.dtype in narrow):
                    chosen = spec.dtype
                elif chosen in narrow and spec.dtype in narrow:
                    chosen = "float32"
                else:
                    want = chosen or _in_words([*dict.fromkeys([*allowed, *narrow])])
                    raise TypeError(
                        f"{self.title}({parameter['name']}): want {want}, got {spec.dtype}"
                    )
            given[name] = chosen or allowed[0]
            computed[name] = given[name] if given[name] in allowed else "float32"
        return computed, given


class _Shapes:
    """The named lengths of one call."""

    def __init__(self, operator: Operator, specs: list[Any], lengths: Lengths) -> None:
        self._operator, self._specs, self._lengths = operator, specs, lengths
        self._bound: dict[str, tuple[tuple[Any, ...], str]] = {}  # Its axes, and who gave them.

    def match(self, parameter: Value, spec: Spec, dtype: str | None) -> None:
        """Compare a tensor with its parameter, and bind the names that it is the first to use."""
        name, pattern = parameter["name"], parameter.get("pattern")

        def mismatch(because: str = "") -> str:
            entries = "" if pattern is None else _bracket(pattern)
            want = f"{dtype}{entries} on cpu" if dtype else f"shape {entries}"
            got = f"{spec.dtype}{_bracket(spec.shape)}"
            return f"{self._operator.title}({name}): want {want}, got {got}{because}"

        if innermost(parameter).get("dtype", spec.dtype) != spec.dtype:
            raise TypeError(mismatch())
        if pattern is None:
            return
        parts = _split(pattern, spec.shape)
        if parts is None:
            raise ValueError(mismatch())
        for entry, axes in zip(pattern, parts, strict=True):
            if entry.isdigit():
                self._lengths.require(axes[0] == int(entry), mismatch)
            elif entry not in ("_", "..."):
                self._bind(entry, axes, name, mismatch)

    def _bind(
        self, entry: str, axes: tuple[Any, ...], name: str, mismatch: Callable[[str], str]
    ) -> None:
        want, giver = self._bound.setdefault(entry, (axes, name))

        def differs() -> str:
            value = _bracket(want) if entry.endswith("...") else want[0]
            return mismatch(f" ({entry} is {value} in {giver})")

        if want is not axes:
            self._lengths.require(len(want) == len(axes), differs)
            for a, b in zip(want, axes, strict=True):
                self._lengths.require(a == b, differs)

    def of(self, result: Declared) -> tuple[Any, ...]:
        """Return the shape of a result."""
        shape: list[Any] = []
        for axis in result["axes"]:
            if axis == "_":
                shape.append(None)
            elif isinstance(axis, str):
                shape += self._axes(axis)
            else:
                shape.append(self._length(axis, result["name"], len(shape)))
        return tuple(shape)

    def _axes(self, entry: str) -> tuple[Any, ...]:
        if entry != "...":
            return self._bound[entry][0]
        giver = self._operator.giver_of(entry)
        pattern = self._operator.arguments[giver]["pattern"]
        return (_split(pattern, self._specs[giver].shape) or [])[pattern.index(entry)]

    def _length(self, formula: Formula, name: str, axis: int) -> Any:
        where = f"{self._operator.title}: axis {axis} of the result {name}"
        length = self._evaluate(formula, where)
        self._lengths.require(length >= 0, lambda: f"{where} would have the length {length}")
        return length

    def _evaluate(self, formula: Formula, where: str) -> Any:
        if isinstance(formula, int):
            return formula
        if isinstance(formula, str):
            return self._axes(formula)[0]
        if formula[0] == "parameter":
            value = self._specs[self._operator.positions[formula[1]]]
            try:
                return self._lengths.integer(value)
            except TypeError:
                title, kind = self._operator.title, type(value).__qualname__
                raise TypeError(f"{title}({formula[1]}): want int, got {kind}") from None
        sign, a, b = formula[0], *(self._evaluate(operand, where) for operand in formula[1:])
        if sign in "/%":
            self._lengths.require(b != 0, lambda: f"{where} divides by 0")
        return (_ARITHMETIC.get(sign) or getattr(self._lengths, sign))(a, b)


def _split(pattern: list[str], shape: tuple[Any, ...]) -> list[tuple[Any, ...]] | None:
    """Return the axes that each entry of a pattern stands for, or None if they do not fit."""
    spare = len(shape) - len(pattern)
    if spare and (spare < -1 or not any(entry.endswith("...") for entry in pattern)):
        return None
    axes = iter(shape)
    return [
        tuple(itertools.islice(axes, spare + 1 if entry.endswith("...") else 1))
        for entry in pattern
    ]
