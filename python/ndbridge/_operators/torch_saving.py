"""What autograd keeps of a call, and how that becomes the arguments of the backward function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from .operator import Operator, holds_tensors, is_tensor


def _require_zero(seed: Any, message: str) -> Any:
    if seed.any():
        raise NotImplementedError(message)
    return seed.new_zeros(())


# It is an operator so that a compiled graph, which has a seed for each result, checks as it runs.
_library: Any = torch.library.Library("ndbridge", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define("require_zero(Tensor seed, str message) -> Tensor")
_library.impl("require_zero", _require_zero, "CompositeExplicitAutograd")
_zero_unless_used = torch.ops.ndbridge.require_zero.default
torch.library.register_fake(_zero_unless_used, lambda seed, _: seed.new_empty(()), lib=_library)
torch.library.register_vmap(
    _zero_unless_used, lambda _, __, *given: (_zero_unless_used(*given), None), lib=_library
)


def float_results(go: Operator) -> list[int]:
    """Return the index of each result that may have a gradient."""
    return [
        index
        for index, result in enumerate(go.declared)
        if not result.get("dtype", "").startswith(("int", "uint", "bool"))
    ]


class Saver:
    """Saves the calls of one Go function. A *seed* is the gradient of one of its results.

    The inputs of its autograd.Function are the values. If there are more, they are the rank of
    the batch, and then each tensor that is within a list.
    """

    def __init__(self, go: Operator) -> None:
        self._go, self._count = go, len(go.arguments)
        results = {result["name"]: index for index, result in enumerate(go.declared)}
        self._unseeded = [i for i in float_results(go) if go.declared[i]["name"] not in go.seeded]
        taken = go.backward.arguments if go.backward else []
        self._blank = [None] * len(taken)

        # Each of these pairs a position among the backward function's values with its source: an
        # index among this function's values and then its results.
        self._tensors: list[tuple[int, int]] = []
        self._lists: list[tuple[int, int]] = []
        self._others: list[tuple[int, int]] = []
        self._layouts: list[tuple[int, int]] = []
        self._seeds: list[tuple[int, int]] = []
        for position, p in enumerate(taken):
            name = p["source"]
            pair = position, self._count + results[name] if name in results else go.positions[name]
            if p.get("gradient"):
                self._seeds.append(pair)
            elif p["kind"] == "like":
                self._layouts.append(pair)
            elif holds_tensors(p):
                (self._tensors if is_tensor(p) else self._lists).append(pair)
            else:
                self._others.append(pair)
        if self._unseeded:  # To learn which results were used, we must make the zeros ourselves.
            self._layouts += self._seeds

    def save(self, ctx: Any, inputs: tuple[Any, ...], results: Any) -> None:
        """Keep what the backward function takes, and no more."""
        count = self._count
        known = inputs[:count] + (results if type(results) is tuple else (results,))
        kept: list[Any] = [*self._blank, inputs[count] if len(inputs) > count else 0]
        tensors = []
        for _, source in self._tensors:
            tensors.append(known[source])
        for position, source in self._others:
            kept[position] = known[source]
        for position, source in self._layouts:
            if (tensor := known[source]) is not None:
                kept[position] = tensor.shape, tensor.dtype, tensor.device
        for position, source in self._lists:
            tensors += known[source] or ()
            kept[position] = len(known[source] or ())
        if self._unseeded:
            ctx.set_materialize_grads(False)
        ctx.kept = kept
        ctx.save_for_backward(*tensors)

    def restore(self, ctx: Any, seeds: Sequence[Any]) -> tuple[list[Any], int]:
        """Return the values for the backward function, and the rank of their batch."""
        *values, batch_rank = ctx.kept
        tensors = iter(ctx.saved_tensors)
        for position, _ in self._tensors:
            values[position] = next(tensors)
        for position, _ in self._lists:
            values[position] = [next(tensors) for _ in range(values[position])]
        for position, source in self._seeds:
            if (seed := seeds[source - self._count]) is not None:
                values[position] = seed
        for position, source in self._layouts:
            if type(values[position]) is tuple:
                shape, dtype, device = values[position]
                # Only a seed is read. On a GPU, zeroing the others would cost a launch, and
                # Inductor zeroes an empty tensor that has no axes.
                make = torch.zeros if (position, source) in self._seeds else torch.empty
                values[position] = make((1,) * len(shape), dtype=dtype, device=device).expand(shape)
        for index in self._unseeded:
            if seeds[index] is not None:
                first = self._seeds[0][0]
                values[first] = values[first] + self._zero(index, seeds[index])
        return values, batch_rank

    def _zero(self, index: int, seed: Any) -> Any:
        """Return 0, unless the loss depends on a result whose gradient Go does not take."""
        result = self._go.declared[index]
        remedy = "add one" if result.get("saved") else f"add one, or use {result['name']}.detach()"
        message = (
            f"the backward function of {self._go.title} takes no gradient of {result['name']}, on "
            f"which the loss depends: {remedy}"
        )
        if seed.requires_grad and torch.is_grad_enabled():
            raise NotImplementedError(message)
        return _zero_unless_used(seed.detach(), message).real
