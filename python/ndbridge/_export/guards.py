"""Makes a bad value in a tensor an ordinary error of a compiled model.

A compiled kernel throws when an index is out of range, which inside OpenMP ends the process, and
it reports a division by zero through a global. So before each such operator the graph gets an
assertion, which runs outside the kernels, and the operator gets harmless values in place of bad
ones, since the compiler may run it before the assertion.
"""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from .source import is_tensor

aten = torch.ops.aten

# These take (tensor, axis, index, ...), and refuse a negative index.
ALONG_AXIS = aten.gather, aten.index_select, aten.scatter, aten.scatter_add, aten.scatter_reduce
DIVISIONS = aten.div, aten.floor_divide, aten.remainder, aten.fmod
# These take only floats, but the compiler would reduce them to an index or an assertion.
CHECKED_FLOATS = aten.quantile, aten.nanquantile, aten.binary_cross_entropy
FIRST_CODE = 7_301_000  # Unlike any number in an assertion of the model's own.


def may_hold_indices(value: Any) -> bool:
    return is_tensor(value) and not value.is_floating_point() and not value.is_complex()


def depends_on_values(number: Any) -> bool:
    """Whether an argument is a number that came from a tensor, as by `item`."""
    value = number.meta["val"] if isinstance(number, Node) else number
    return isinstance(value, torch.SymInt) and not value.node.has_hint()


def may_be_zero(number: Any) -> bool:
    """Whether a divisor such as `n - 3` needs a guard. The trials cover a plain length of 0."""
    value = number.meta["val"] if isinstance(number, Node) else number
    return isinstance(value, torch.SymInt) and not value.node.expr.is_positive


def divisor_of(node: Node) -> Any:
    """The divisor, if the node divides Python numbers."""
    return node.args[1] if node.target in (operator.floordiv, operator.mod) else None


def takes_integers(node: Node) -> bool:
    return any(may_hold_indices(each.meta.get("val")) for each in node.all_input_nodes)


def calls(module: GraphModule) -> list[tuple[GraphModule, Node]]:
    """The calls of operators, in branches and loops too."""
    return [
        (part, node)
        for part in module.modules()
        if isinstance(part, GraphModule)
        for node in part.graph.nodes
        if isinstance(node.target, torch._ops.OpOverload)
    ]


def decomposed(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    """Reduce whatever may get a bad value to torch's core operators, of which few take indices."""
    table = torch.export.default_decompositions()
    nodes: list[Any] = [node for _, node in calls(program.graph_module)]
    risky = {
        n.target for n in nodes if takes_integers(n) or n.target.overloadpacket in CHECKED_FLOATS
    }
    # The compiler has better forms of the others. Attention's mask may be of bools.
    kept = {node.target for node in nodes} - risky | {aten.scaled_dot_product_attention.default}
    for target in kept:
        if target in table:
            del table[target]
    for target in aten.index_add, aten.index_add_, aten.index_copy, aten.index_copy_:
        if target.default in table:
            table[target.default] = refusing_negatives(table[target.default])
    result: torch.export.ExportedProgram = program.run_decompositions(table)
    return result


def refusing_negatives(decompose: Any) -> Any:
    """torch refuses a negative index, but the index_put that it reduces to counts from the end."""

    def strict(tensor: Any, axis: int, index: Any, *rest: Any, **options: Any) -> Any:
        index = torch.where(index < 0, torch.iinfo(index.dtype).max, index)
        return decompose(tensor, axis, index, *rest, **options)

    return strict


def guard(module: GraphModule) -> tuple[list[str], dict[str, str]]:
    """Guard every operator that can be. Return the names of those that cannot, and what the words
    of each assertion's failure mean: compiled code tells only the comparison that failed.
    """
    unguarded = []
    failures: dict[str, str] = {}
    for part, node in calls(module):
        with part.graph.inserting_before(node):
            if not Guard(node, failures).insert():
                unguarded.append(str(node.target))
    for part in {part for part, _ in calls(module)}:
        guard_numbers(part.graph)
        part.recompile()
    return unguarded, failures


def guard_numbers(graph: Graph) -> None:
    """Guard each division of Python numbers, such as one by a mask's count."""
    for node in list(graph.nodes):
        if may_be_zero(divisor := divisor_of(node)):
            with graph.inserting_before(node):
                valid = graph.call_function(operator.ne, (divisor, 0))
                graph.call_function(aten._assert_scalar.default, (valid, "a division is by zero"))


class Guard:
    """Writes the nodes that go before one operator."""

    def __init__(self, node: Node, failures: dict[str, str]) -> None:
        self.node, self.graph, self.failures = node, node.graph, failures
        self.operator: Any = node.target
        self.arguments: list[Any] = list(node.args)
        self.complete = True

    def insert(self) -> bool:
        """Report whether the operator is now safe with any values."""
        kind, given = self.operator.overloadpacket, self.arguments
        if kind is aten._assert_async:
            self.require(given[0], given[1] if len(given) > 1 else "an assertion failed")
            self.graph.erase_node(self.node)
            return True
        if kind is aten.embedding:
            given[1] = self.index(given[1], given[0], 0)
        elif kind in ALONG_AXIS:
            given[2] = self.index(given[2], given[0], given[1])
        elif kind in (aten.index, aten.index_put):
            given[1] = self.indices(given[1], given[0])
        elif kind is aten.select and depends_on_values(given[2]):
            index = self.call(aten.scalar_tensor.default, given[2], dtype=torch.int64)
            before = [None] * (given[1] % given[0].meta["val"].dim())
            given[1:] = [[*before, self.index(index, given[0], given[1], negative=True)]]
            self.node.target = aten.index.Tensor
        elif kind is aten.masked_scatter:
            count = self.call(aten.sym_numel.default, given[2])
            mask = self.call(aten.expand_as.default, given[1], given[0])
            enough = self.call(aten.le.Scalar, self.call(aten.sum.default, mask), count)
            self.require(enough, "masked_scatter has too few elements for its mask")
            given[1] = self.call(aten.logical_and.default, given[1], enough)
        elif kind in DIVISIONS and may_hold_indices(self.node.meta["val"]):
            self.division()
        elif kind is aten._local_scalar_dense and self.node in map(divisor_of, self.node.users):
            # torch's own assertions about an item come first, and may divide by it.
            self.require(valid := self.call(aten.ne.Scalar, given[0], 0), "a division is by zero")
            given[0] = self.call(aten.where.ScalarOther, valid, given[0], 1)
        else:
            return self.is_harmless()
        self.node.args = tuple(given)
        return self.complete

    def is_harmless(self) -> bool:
        kind, tags = self.operator.overloadpacket, self.operator.tags
        tensors = [n for n in self.node.all_input_nodes if is_tensor(n.meta.get("val"))]
        return (
            not takes_integers(self.node)
            or (len(tensors) == 1 and kind is not aten.repeat_interleave)  # Nothing to index.
            or torch.Tag.pointwise in tags
            or (torch.Tag.core in tags and "backward" not in kind.__name__)
            or kind.__name__.startswith("scaled_dot_product")
        )

    def call(self, target: Any, *arguments: Any, **options: Any) -> Node:
        return self.graph.call_function(target, arguments, options)

    def require(self, valid: Node, message: str) -> None:
        code = FIRST_CODE + len(self.failures)
        self.failures[f">= {code} "] = message
        verdict = self.call(aten.mul.Scalar, self.call(aten.all.default, valid), code)
        number = self.call(aten._local_scalar_dense.default, verdict)
        self.call(aten._assert_scalar.default, self.call(operator.ge, number, code), message)

    def index(self, index: Node, into: Node, axis: int, negative: bool = False) -> Node:
        value = into.meta["val"]
        length: Any = value.shape[axis] if value.dim() else 1
        if isinstance(length, torch.SymInt):
            # If the length depends on values it may be 0, and then no index is harmless.
            self.complete = self.complete and not depends_on_values(length)
            length = self.call(aten.sym_size.int, into, axis % value.dim())
        wide = self.call(aten.to.dtype, index, torch.int64)
        valid = self.call(aten.lt.Scalar, wide, length)
        from_end = self.call(aten.add.Scalar, wide, length) if negative else wide
        valid = self.call(aten.logical_and.default, valid, self.call(aten.ge.Scalar, from_end, 0))
        self.require(valid, f"an index is out of range in {self.operator.overloadpacket}")
        return self.call(aten.where.ScalarOther, valid, index, 0)

    def indices(self, indices: list[Node | None], into: Node) -> list[Node | None]:
        guarded: list[Node | None] = []
        axis = 0
        for index in indices:
            if index and index.meta["val"].dtype in (torch.bool, torch.uint8):
                guarded.append(index)
                axis += index.meta["val"].dim()
            else:
                guarded.append(index and self.index(index, into, axis, negative=True))
                axis += 1
        return guarded

    def division(self) -> None:
        """The processor also faults on the lowest integer divided by -1."""
        dividend, divisor = self.arguments[:2]
        if not isinstance(divisor, Node):
            return
        dtype = self.node.meta["val"].dtype
        if not is_tensor(divisor.meta["val"]):
            if not may_be_zero(divisor):
                return
            divisor = self.call(aten.scalar_tensor.default, divisor, dtype=dtype)
            overload = self.operator._overloadname.replace("Scalar", "Tensor")
            self.node.target = getattr(
                self.operator.overloadpacket, overload, aten.floor_divide.default
            )
        divisor = self.call(aten.to.dtype, divisor, dtype)
        valid = self.call(aten.ne.Scalar, divisor, 0)
        if dtype in (torch.int32, torch.int64) and isinstance(dividend, Node):
            not_lowest = self.call(aten.ne.Scalar, dividend, torch.iinfo(dtype).min)
            fits = self.call(
                aten.logical_or.default, not_lowest, self.call(aten.ne.Scalar, divisor, -1)
            )
            valid = self.call(aten.logical_and.default, valid, fits)
        self.require(valid, "an integer division is by zero, or overflows")
        self.arguments[1] = self.call(aten.where.ScalarOther, valid, divisor, 1)
