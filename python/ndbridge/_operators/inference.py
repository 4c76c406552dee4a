"""An operator's results while a framework traces it, when there are no tensors to give to Go.

Generated Go works out the shapes of a real call, and python/src/call/operator.c its dtypes. The
cases in tests/python/operators/test_inference.py hold this module to their answers.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._signature import Declared, Formula, Value
from .operator import HALVES, Operator, innermost, is_tensor, map_tensors


class Spec(NamedTuple):
    """A tensor's shape and dtype. A length may be symbolic, or None if it depends on the data."""

    shape: tuple[Any, ...]
    dtype: str


class Inferred(NamedTuple):
    """What follows from the arguments of one call."""

    instance: int  # An index in the description's instances.
    results: list[Spec | None]  # The hidden ones too. An absent argument's gradient is None.
    whole: list[Spec | None]  # The same, as a whole call gives them.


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


def infer(
    go: Operator, values: Sequence[Any], spec_of: Callable[[Any], Spec], lengths: Lengths = _NUMBERS
) -> Inferred:
    """Check the tensors' dtypes and shapes as Go would, and work out the results."""
    specs = [_specs(go, p, value, spec_of) for p, value in zip(go.arguments, values, strict=True)]
    tensors = [(p, spec) for p, spec in go.tensors(specs) if isinstance(spec, Spec)]
    computed, given = _choose_types(go, tensors, specs)
    shapes = _Shapes(go, specs, lengths)
    for parameter, spec in tensors:
        element = innermost(parameter)
        shapes.match(
            parameter, spec, computed.get(element.get("type_parameter", ""), element.get("dtype"))
        )

    def spec_for(result: Declared, is_unrounded: bool) -> Any:
        if "like" in result:
            return specs[go.like(result)]
        types = computed if is_unrounded else given
        dtype = result.get("dtype") or types.get(result.get("type_parameter", ""))
        return Spec(shapes.of(result), dtype or (tensors[0][1].dtype if tensors else "float32"))

    return Inferred(
        _instance(go, computed),
        [spec_for(result, result.get("saved", False)) for result in go.declared],
        [spec_for(result, result["name"] in go.saved) for result in go.declared],
    )


def choose_instance(
    go: Operator, values: Sequence[Any], spec_of: Callable[[Any], Spec]
) -> tuple[int, dict[str, str]]:
    """Return the instance that the tensors choose, and the dtypes of its type parameters."""
    specs = [_specs(go, p, value, spec_of) for p, value in zip(go.arguments, values, strict=True)]
    tensors = [(p, spec) for p, spec in go.tensors(specs) if isinstance(spec, Spec)]
    computed, _ = _choose_types(go, tensors, specs)
    return _instance(go, computed), computed


def _instance(go: Operator, computed: dict[str, str]) -> int:
    return list(itertools.product(*go.type_parameters.values())).index(tuple(computed.values()))


def _specs(go: Operator, parameter: Value, value: Any, spec_of: Callable[[Any], Spec]) -> Any:
    try:
        if value is None and is_tensor(parameter) and not parameter.get("optional"):
            raise TypeError("want a tensor, got NoneType")
        return map_tensors(spec_of, parameter, value)
    except (TypeError, BufferError) as refusal:
        raise type(refusal)(f"{go.title}({parameter['name']}): {refusal}") from None


def _choose_types(
    go: Operator, tensors: list[tuple[Value, Spec]], specs: list[Any]
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the dtype of each type parameter: in Go, and for the caller."""
    deciding = tensors + [
        (go.parameters[result["name"]], spec)
        for result in go.declared
        if "like" in result and (spec := specs[go.like(result)])
    ]
    computed, given = {}, {}
    for name, allowed in go.type_parameters.items():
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
                want = chosen or " or ".join(allowed)
                raise TypeError(f"{go.title}({parameter['name']}): want {want}, got {spec.dtype}")
        given[name] = chosen or allowed[0]
        computed[name] = given[name] if given[name] in allowed else "float32"
    return computed, given


def _bracket(entries: Sequence[object]) -> str:
    return f"[{','.join(map(str, entries))}]"


class _Shapes:
    """The named lengths of one call."""

    def __init__(self, go: Operator, specs: list[Any], lengths: Lengths) -> None:
        self._operator, self._specs, self._lengths = go, specs, lengths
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
        giver = next(
            position
            for position, p in enumerate(self._operator.arguments)
            if is_tensor(p) and not p.get("optional") and entry in p.get("pattern", ())
        )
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
