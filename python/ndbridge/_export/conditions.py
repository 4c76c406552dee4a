"""Writes what a compiled model assumes of its inputs' lengths, for Go to check before each run.

A condition is a tree: a number, `["length", input, axis]`, or an operation and its operands.
contrib/model/aoti/internal/archive/condition.go evaluates it.
"""

from __future__ import annotations

from typing import Any

import sympy  # type: ignore[import-untyped]

from .lengths import Lengths, Sizes

# By the name of sympy's class, or torch's.
OPERATIONS = {
    "Add": "+", "Mul": "*", "Pow": "pow", "PowByNatural": "pow", "FloatPow": "pow",
    "IntTrueDiv": "/", "FloatTrueDiv": "/", "FloorDiv": "//", "CleanDiv": "//",
    "Mod": "%", "PythonMod": "%", "Min": "min", "Max": "max",
    "FloorToInt": "floor", "floor": "floor", "CeilToInt": "ceil", "ceiling": "ceil",
    "TruncToInt": "trunc", "ToFloat": "+", "Identity": "+",
    "Equality": "==", "Unequality": "!=", "LessThan": "<=", "StrictLessThan": "<",
    "GreaterThan": ">=", "StrictGreaterThan": ">", "And": "and", "Or": "or", "Not": "not",
}  # fmt: skip


class Conditions:
    def __init__(self, lengths: Lengths) -> None:
        self.lengths, self.names = lengths, lengths.source.input_names
        self.places: dict[Any, tuple[int, int]] = {}  # Of the symbols that stand for whole axes.
        self.solved: dict[Any, Any] = {}  # torch's symbols, in terms of those.
        self.found: list[dict[str, Any]] = []
        axes = {
            self.axis(i, axis): length
            for i, shape in enumerate(lengths.shapes)
            for axis, length in enumerate(shape)
            if length.free_symbols
        }
        for axis, length in sorted(axes.items(), key=lambda item: not item[1].is_Symbol):
            self.solve(axis, length)
        if unsolved := set(lengths.symbols) - set(self.solved):
            raise ValueError(f"no input's length tells the value of {unsolved}")
        for axis, length in axes.items():
            if (wanted := self.in_axes(length)) != axis:
                self.add(sympy.Eq(axis, wanted, evaluate=False), f"{axis} to be {wanted}", axis)
        for symbol in lengths.symbols:
            (least, most), value = lengths.bounds[symbol], self.solved[symbol]
            if least or not value.is_Symbol:
                self.add(sympy.Ge(value, least, evaluate=False), f"{value} to be at least {least}")
            if most is not None:
                self.add(sympy.Le(value, most, evaluate=False), f"{value} to be at most {most}")
        for fact in lengths.assumptions:
            with sympy.evaluate(False):
                condition = self.in_axes(fact)
            self.add(condition, f"lengths such that {condition}")

    def axis(self, index: int, axis: int) -> Any:
        symbol = sympy.Symbol(f'axis {axis} of "{self.names[index]}"', integer=True)
        self.places[symbol] = index, axis
        return symbol

    def solve(self, axis: Any, length: Any) -> None:
        """Learn a symbol from an axis whose length is a multiple of it, plus what is known."""
        unknown = length.free_symbols - set(self.solved)
        if len(unknown) != 1:
            return
        (symbol,) = unknown
        if (scale := length.coeff(symbol)).is_Integer and scale:
            value = self.solved[symbol] = (axis - self.in_axes(length - scale * symbol)) / scale
            if not value.is_integer:
                whole = sympy.Eq(value, sympy.floor(value, evaluate=False), evaluate=False)
                self.add(whole, f"{value} to be a whole number", axis)

    def in_axes(self, expression: Any) -> Any:
        return expression.xreplace(self.solved)

    def add(self, condition: Any, want: str, about: Any = None) -> None:
        if about is None:
            about = max(condition.free_symbols, key=self.places.__getitem__)
        entry = {"input": self.places[about][0], "want": want, "holds": self.tree(condition)}
        self.found.append(entry)

    def allow_short(self, allowed: list[Sizes]) -> None:
        """Refuse a symbol below 2, unless the symbols that are below 2 make one of these cases."""
        symbols = [s for s in self.lengths.symbols if self.lengths.bounds[s][0] < 2]
        combinations = 1
        for symbol in symbols:
            least = min((case[symbol] for case in allowed if symbol in case), default=2)
            combinations *= 3 - least
            if least > self.lengths.bounds[symbol][0]:
                value = self.solved[symbol]
                self.add(sympy.Ge(value, least, evaluate=False), f"{value} to be at least {least}")
        if len(allowed) + 1 == combinations:
            return
        trees = {symbol: self.tree(self.solved[symbol]) for symbol in symbols}
        cases = [
            ["and", *(["==", ["min", tree, 2], case.get(s, 2)] for s, tree in trees.items())]
            for case in [{}, *allowed]
        ]
        first = min(self.places[axis] for axis in self.solved[symbols[0]].free_symbols)
        want = "fewer lengths of 0 or 1 together, since the export was not right for these"
        self.found.append({"input": first[0], "want": want, "holds": ["or", *cases]})

    def tree(self, expression: Any) -> Any:
        if expression in self.places:
            return ["length", *self.places[expression]]
        if expression.is_Rational and not expression.is_Integer:
            return ["/", int(expression.p), int(expression.q)]
        if expression.is_Number:
            return float(expression)
        if (operation := OPERATIONS.get(type(expression).__name__)) is None:
            raise ValueError(
                f"the model assumes {expression} of its lengths, which Go cannot check"
            )
        if expression.is_Mul and (parts := sympy.fraction(expression))[1] != 1:
            return ["/", *map(self.tree, parts)]  # Multiplying by a third would round.
        return [operation, *map(self.tree, expression.args)]
