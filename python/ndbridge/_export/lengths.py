"""The lengths that an exported graph is right for.

torch traces a length as a symbol, and as if it were at least 2. So the graph may or may not be
right for 0 and 1, and only a trial tells.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch

from .source import Source, is_tensor

MOST_CASES = 242  # All those of five symbols.
Sizes = dict[Any, int]  # A value for each symbol.


def formula(length: Any) -> Any:
    return length.node.expr if isinstance(length, torch.SymInt) else sympy.Integer(length)


class Lengths:
    def __init__(self, source: Source, program: torch.export.ExportedProgram) -> None:
        self.source = source
        given = {name for name in program.graph_signature.user_inputs if isinstance(name, str)}
        self.placeholders = [
            node
            for node in program.graph.find_nodes(op="placeholder")
            if node.name in given and is_tensor(node.meta.get("val"))
        ]
        values = [node.meta["val"] for node in self.placeholders]
        if len(values) != len(source.example) or any(
            isinstance(node.meta.get("val"), torch.SymInt)
            for node in program.graph.find_nodes(op="placeholder")
        ):
            raise TypeError("an input that varies must be a tensor, not a Python number")
        self.shapes = [[formula(length) for length in value.shape] for value in values]
        self.symbols = list(
            dict.fromkeys(
                symbol
                for shape in self.shapes
                for length in shape
                for symbol in sorted(length.free_symbols, key=str)
            )
        )
        nodes = [n.node for value in values for n in value.shape if isinstance(n, torch.SymInt)]
        self._environment: Any = nodes[0].shape_env if nodes else None
        equations = {
            length - real
            for shape, tensor in zip(self.shapes, source.example, strict=True)
            for length, real in zip(shape, tensor.shape, strict=True)
        }
        solved = sympy.solve(equations, self.symbols, dict=True)[0] if self.symbols else {}
        self._example_sizes = {symbol: int(solved[symbol]) for symbol in self.symbols}
        self.bounds = {s: self._bounds(s, program.range_constraints) for s in self.symbols}
        self.assumptions: list[Any] = []  # Of the symbols, beside their bounds.
        self.assumptions += self.new_assumptions()

    def _bounds(self, symbol: Any, declared: Any) -> tuple[int, int | None]:
        """The least, and the most if there is one, that the user and the tracing allow."""
        traced = self._environment.var_to_range[symbol]
        least = int(traced.lower)
        if least <= 2:  # 2 is what a Dim.AUTO gets, and so need not be the user's choice.
            least = int(declared.get(symbol, traced).lower == 1)
        return least, int(traced.upper) if isinstance(traced.upper, sympy.Integer) else None

    def new_assumptions(self) -> list[Any]:
        """What else tracing, and any compiling so far, has taken for granted."""
        if not self._environment:
            return []
        replace, known = self._environment.replace, set(self.symbols)
        facts = [replace(guard.expr) for guard in self._environment.guards]
        facts += [sympy.Eq(symbol, replace(symbol)) for symbol in self.symbols]
        facts = [fact for fact in facts if fact.free_symbols and fact.free_symbols <= known]
        return [fact for fact in dict.fromkeys(facts) if fact not in self.assumptions]

    def against(self, fact: Any) -> Sizes | None:
        """Find sizes, not far above the example's, that break a fact and no other assumption."""
        numbers = [
            int(abs(number)) + step for number in fact.atoms(sympy.Integer) for step in (1, 0)
        ]
        for start in self.smallest_traced(), self._example_sizes:
            for symbol in sorted(fact.free_symbols, key=str):
                least, bound = self.bounds[symbol]
                most = min(bound or math.inf, max(4 * self._example_sizes[symbol], 1 << 13))
                for n in start[symbol], start[symbol] + 1, *sorted(numbers):
                    sizes = start | {symbol: n}
                    if max(least, 2) <= n <= most and self.holds(sizes) and not fact.subs(sizes):
                        return sizes
        return None

    def smallest_traced(self) -> Sizes:
        """Lower each symbol from the example's as far as the graph was traced for."""
        sizes = self._example_sizes
        for symbol in self.symbols:
            lower = range(max(self.bounds[symbol][0], 2), sizes[symbol])[:64]
            sizes = next(filter(self.holds, (sizes | {symbol: n} for n in lower)), sizes)
        return sizes

    def holds(self, sizes: Sizes) -> bool:
        try:
            return all(bool(fact.subs(sizes)) for fact in self.assumptions)
        except ZeroDivisionError:
            return False

    def short_cases(self) -> list[Sizes]:
        """The ways to give some symbols 0 or 1. With many symbols, only the simplest ways."""
        short = {s: values for s in self.symbols if (values := range(self.bounds[s][0], 2))}
        cases = (
            dict(zip(symbols, values, strict=True))
            for count in range(1, len(short) + 1)
            for symbols in itertools.combinations(short, count)
            for values in itertools.product(*(short[symbol] for symbol in symbols))
        )
        return list(itertools.islice(cases, MOST_CASES))

    def trial(self, sizes: Sizes) -> tuple[list[torch.Tensor], list[torch.Tensor]] | None:
        """Return inputs of these sizes, and the module's answers, unless it refuses them."""
        shapes = [[int(length.subs(sizes)) for length in shape] for shape in self.shapes]
        if any(length < 0 for shape in shapes for length in shape):
            return None
        tensors = list(map(resized, self.source.example, shapes))
        # An index that was good for the example may not be for a shorter axis.
        zeroed = [t if t.is_floating_point() else torch.zeros_like(t) for t in tensors]
        for inputs in tensors, zeroed:
            try:
                return inputs, self.source.answers(inputs)
            except Exception:
                continue
        return None


def resized(example: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Cut or repeat the example's elements, and keep its order of axes."""
    result = torch.empty_permuted(shape, example.dim_order(), dtype=example.dtype).zero_()
    if not example.numel():
        return result
    for axis, length in enumerate(shape):
        example = example.index_select(axis, torch.arange(length) % example.shape[axis])
    return result.copy_(example)
