"""The types of an operator's results on a mesh of devices. This module imports JAX."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, Self

import jax
from jax.sharding import NamedSharding, PartitionSpec

from .jax_program import infer
from .operator import Operator

_reshard = getattr(jax.sharding, "reshard", None) or import_module("jax.experimental.shard").reshard


def _varying_axes(tensor: Any) -> frozenset[Any]:
    kind: Any = jax.typeof(tensor)
    manual = getattr(kind, "manual_axis_type", None)  # From JAX 0.10.
    return frozenset(kind.vma if manual is None else manual.varying)


def varying_like(tensors: Any, model: Any) -> Any:
    """Under shard_map, mark tensors as differing between devices wherever any of the model does."""
    axes = frozenset().union(*map(_varying_axes, jax.tree.leaves(model)))

    def mark(tensor: Any) -> Any:
        missing = tuple(axes - _varying_axes(tensor))
        if hasattr(jax.lax, "pcast"):
            return jax.lax.pcast(tensor, missing, to="varying")
        return jax.lax.pvary(tensor, missing)  # type: ignore[attr-defined]

    return jax.tree.map(mark, tensors) if axes else tensors


def explicit_mesh(go: Operator, values: Sequence[Any]) -> Any:
    """Return the mesh of the arguments, if their sharding is part of their type."""
    for _, tensor in go.tensors(values):
        if (
            isinstance(tensor, jax.Array)
            and (mesh := jax.typeof(tensor).sharding.mesh).explicit_axes
        ):
            # Outside a program, an array must be told of the devices too.
            return getattr(getattr(tensor, "sharding", None), "mesh", mesh)
    return None


def _sharding(mesh: Any, entries: Sequence[Any]) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(*entries))  # type: ignore[no-untyped-call]


def gathered(tensors: Any, mesh: Any) -> Any:
    """Return a pytree with all of each tensor on every device of a mesh, if there is one."""
    if mesh is None:
        return tensors
    return jax.tree.map(lambda tensor: _reshard(tensor, _sharding(mesh, [])), tensors)


class _Split(int):
    """A length, and the axes of a mesh among which it is split. Arithmetic forgets those."""

    axes: Any

    def __new__(cls, length: int, axes: Any) -> Self:
        split = super().__new__(cls, length)
        split.axes = axes
        return split


def _split_shape(tensor: Any) -> tuple[Any, ...]:
    return tuple(map(_Split, tensor.shape, jax.typeof(tensor).sharding.spec))


def scattered(go: Operator, values: Sequence[Any], results: Sequence[Any], mesh: Any) -> list[Any]:
    """Return the results, with each axis split as the argument's that it comes from is."""
    placed = []
    for result, spec in zip(results, infer(go, values, _split_shape).results, strict=True):
        entries, used = [], set[Any]()
        for length in spec.shape if spec else ():
            axes = getattr(length, "axes", None)
            names = set(jax.tree.leaves(axes))
            entries.append(None if names & used else axes)
            used |= names
        placed.append(spec and _reshard(result, _sharding(mesh, entries)))
    return placed
