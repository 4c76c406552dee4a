"""The gradient of an operator: its autograd.Function, and its kernels for torch's Autograd key."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from .. import _core
from .._frameworks import torch_private
from .operator import Caller, Operator, is_tensor, is_written, pack
from .torch_kernels import Dispatched, below_autograd
from .torch_schema import convert

# torch.library.register_autograd fails under torch.func.grad (pytorch issue 170834, in 2.16). With
# these, a kernel does as those in C++ do: it records the call for the current level of the
# transform, and dispatches again. Without them, torch_transforms.py takes the call before this.
_transforms_are_active = torch_private.find("transforms_are_active")
_OneLevelFunction = torch_private.find("one_level_function")
_allow_one_level = torch_private.find("allow_one_level")
_set_forward_mode = torch_private.find("set_forward_mode")
SERVES_TRANSFORMS = all(
    [_transforms_are_active, _OneLevelFunction, _allow_one_level, _set_forward_mode]
)


def _require_zero(seed: Any, message: str) -> Any:
    if seed.any():
        raise NotImplementedError(message)
    return seed.new_zeros(())


# It is an operator so that a compiled graph, which has a seed for each result, checks as it runs.
_library = torch.library.Library("ndbridge", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define("require_zero(Tensor seed, str message) -> Tensor")  # type: ignore[no-untyped-call]
_library.impl("require_zero", _require_zero, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
_zero_unless_used = torch.ops.ndbridge.require_zero.default
torch.library.register_fake(_zero_unless_used, lambda seed, _: seed.new_empty(()), lib=_library)
torch.library.register_vmap(
    _zero_unless_used, lambda _, __, *given: (_zero_unless_used(*given), None), lib=_library
)


def _may_have_gradient(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _has_tangent(tensor: Any) -> bool:
    return forward_ad.unpack_dual(tensor).tangent is not None  # type: ignore[no-untyped-call]


def _layout(tensor: Any) -> tuple[Any, ...] | None:
    return None if tensor is None else (tensor.shape, tensor.dtype, tensor.device)


def _zeros(layout: tuple[Any, ...] | None) -> Any:
    """Return a tensor with the layout, which takes no memory."""
    return layout and torch.zeros((), dtype=layout[1], device=layout[2]).expand(layout[0])


class Gradient:
    """Records the calls of one Go function.

    The inputs of its autograd.Function are the values. If there are more, they are the rank of
    the batch, and then each tensor that is within a list.
    """

    def __init__(self, op: Dispatched, backward: Gradient | None) -> None:
        self.op, self._backward = op, backward
        self._go = go = op.go
        self._count = len(go.arguments)
        self._writes = any(map(is_written, go.arguments))
        results = [result["name"] for result in go.declared]
        floats = [
            index
            for index, result in enumerate(go.declared)
            if not result.get("dtype", "").startswith(("int", "uint", "bool"))
        ]
        self._is_constant = not floats
        self._unseeded = [index for index in floats if results[index] not in go.seeded]

        # Each source is an index among the values and then the results.
        sources = go.positions | {name: self._count + i for i, name in enumerate(results)}
        taken = go.backward.arguments if go.backward else []
        roles: dict[str, dict[int, int]] = {"seed": {}, "like": {}, "saved": {}, "list": {}, "": {}}
        for position, p in enumerate(taken):
            role = "seed" if p.get("gradient") else "like" if p["kind"] == "like" else ""
            if not role and go.backward and position in go.backward.tensor_positions:
                role = "saved" if is_tensor(p) else "list"
            roles[role][position] = sources[p["source"]]
        self._seeds, self._saved, self._lists, self._plain = (
            roles[role] for role in ("seed", "saved", "list", "")
        )
        # autograd makes no zeros for a result if we must know that another was not used.
        self._layouts = roles["like"] | (self._seeds if self._unseeded else {})
        self._filled = (
            {go.positions[r["like"]]: i for i, r in enumerate(go.backward.declared)}
            if go.backward
            else {}
        )

        methods = {"backward": staticmethod(self.backward), "jvp": staticmethod(self.jvp)}
        self.methods = methods
        function: Any = type(
            go.title, (torch.autograd.Function,), methods | {"forward": staticmethod(self._forward)}
        )
        self._function: Any = function
        if SERVES_TRANSFORMS:
            self._one_level: Any = type(
                go.title,
                (_OneLevelFunction,),
                methods | {"forward": staticmethod(self._forward_one_level)},
            )
        self._unrecorded = self.entry(
            lambda *values: self.below(convert(go, values), 0), Caller.IS_WHOLE, None
        )
        self._recorded = self.entry(
            lambda *values: op.call(values, 0), Caller.IS_WHOLE, function.apply
        )

    # ---- Ways in ----

    def entry(
        self, general: Callable[..., Any], caller: Caller, record: Callable[..., Any] | None
    ) -> Callable[..., Any]:
        """Return an entry that gives `record` the calls that only autograd has to see."""
        entry = self._go.entry(general, Caller.WATCHES | caller)
        self.serve(entry, record)
        return entry

    def serve(self, entry: Callable[..., Any], record: Callable[..., Any] | None) -> None:
        """Let an entry take torch's tensors, while the user has given it no kernel for the CPU."""
        name = self.op.visible.name().replace("::", "/") if self.op.visible else ""
        kernels = torch_private.find("python_kernels")
        if kernels is not None:
            is_plain = not self._writes and not self._is_constant
            _core._serve_torch(entry, record if is_plain else None, kernels, f"{name}/CPU")

    def recorder(self) -> Callable[..., Any]:
        """Return the function that records a visible call on plain tensors."""
        apply, show = self._function.apply, self.op.show
        return apply if self.op.shows_all else lambda *values: show(values, apply(*values))

    def visible_kernel(self, *given: Any) -> Any:
        """Serve the visible overload."""
        op, values = self.op, list(given)
        for position in op.schema.floats:
            if isinstance(values[position], torch.SymFloat):  # A compiler keeps this a variable.
                values[position] = (
                    torch.ones((), dtype=torch.float64, device="cpu") * values[position]
                )
        if self._must_record(values):
            return op.show(values, self._record(values, 0))
        with below_autograd():
            if op.schema.has_float_tensors(values):
                return op.show(values, op.call(values, 0))
            return op.visible(*values)

    def whole_kernel(self, *arguments: Any) -> Any:
        """Serve the whole overload."""
        values, batch_rank = self.op.schema.gather(arguments)
        if self._must_record(values):
            return self._record(values, batch_rank)
        with below_autograd():
            return self.op.whole(*arguments)

    def below(self, values: Sequence[Any], batch_rank: int) -> Any:
        """Make a whole call that autograd does not see."""
        with below_autograd():
            return self.op.call(values, batch_rank)

    def inputs(self, values: Sequence[Any], batch_rank: int) -> list[Any]:
        """Return those of the autograd.Function."""
        return [*values, batch_rank, *(t for i in self.op.schema.lists for t in values[i] or ())]

    def _must_record(self, values: Sequence[Any]) -> bool:
        passed = self._go.tensors(values)
        for parameter, tensor in passed:
            if tensor.is_nested:
                raise BufferError(
                    f"{self._go.title}({parameter['name']}): a nested tensor has no one shape: "
                    "pass its .values(), or each of its .unbind()"
                )
        if self._writes:
            self.check_writes(values)
            for parameter, tensor in passed:
                if is_written(parameter) and not tensor.is_inference():
                    torch.autograd.graph.increment_version(tensor)  # A tracer runs no Go to do so.
        is_recording = torch.is_grad_enabled()
        return not self._is_constant and any(
            (is_recording and tensor.requires_grad) or _has_tangent(tensor) for _, tensor in passed
        )

    def check_writes(self, values: Sequence[Any]) -> None:
        """Refuse a write that a gradient would have to flow through."""
        go, passed = self._go, self._go.tensors(values)
        written = [(p, t) for p, t in passed if is_written(p) and _may_have_gradient(t)]
        # With no declared result, what is written is the result.
        for parameter, tensor in written if go.declared or not written else passed:
            if _has_tangent(tensor):
                raise _no_forward_mode(go)
            if tensor.requires_grad and torch.is_grad_enabled():
                raise RuntimeError(
                    f"{go.title}({parameter['name']}): it requires grad, but autograd cannot "
                    "follow what Go writes in place: detach it, or call under torch.no_grad()"
                )

    def _record(self, values: Sequence[Any], batch_rank: int) -> Any:
        if SERVES_TRANSFORMS and _transforms_are_active():
            with _allow_one_level():
                return self._one_level.apply(*self.inputs(values, batch_rank))
        return self._function.apply(*self.inputs(values, batch_rank))

    # ---- The methods of the autograd.Function ----

    def _forward(self, ctx: Any, *inputs: Any) -> Any:
        count = self._count
        if len(inputs) == count:
            results = self._unrecorded(*inputs)
        else:
            results = self.below(inputs[:count], inputs[count])
        self.save(ctx, inputs, results)
        return results

    def _forward_one_level(self, ctx: Any, *inputs: Any) -> Any:
        # apply() has turned these off, and the lower levels need them.
        with torch.enable_grad(), _set_forward_mode(True):
            results = self.below(inputs[: self._count], inputs[self._count])
        self.save(ctx, inputs, results)
        return results

    def save(self, ctx: Any, inputs: tuple[Any, ...], results: Any) -> None:
        """Keep what the backward function takes, and no more."""
        count = self._count
        known = inputs[:count] + (results if type(results) is tuple else (results,))
        saved = [known[source] for source in self._saved.values()]
        kept = [known[source] for source in self._plain.values()]
        if self._layouts:
            kept += [_layout(known[source]) for source in self._layouts.values()]
        if self._go.has_containers:
            for source in self._lists.values():
                saved += known[source] or ()
                kept.append(len(known[source] or ()))
            ctx.listed = [
                self._go.arguments[i]["name"] for i in self.op.schema.lists for _ in known[i] or ()
            ]
        if self._unseeded:
            ctx.set_materialize_grads(False)
        kept.append(inputs[count] if len(inputs) > count else 0)
        ctx.kept = kept
        ctx.save_for_backward(*saved)

    def backward(self, ctx: Any, *seeds: Any) -> Any:
        """Return the gradient of each input."""
        if self._backward is None:
            raise self._go.no_backward("detach its arguments")
        needs = ctx.needs_input_grad
        for position, is_needed in enumerate(needs):
            if is_needed and position not in self._filled:
                self._refuse_unfilled(ctx, position)
        values, batch_rank = self._restore(ctx, seeds)
        backward = self._backward
        whole = backward.op.call(values, batch_rank) if batch_rank else backward._recorded(*values)
        results = backward._go.unpack(whole)
        return tuple(
            results[self._filled[i]] if is_needed else None for i, is_needed in enumerate(needs)
        )

    def _restore(self, ctx: Any, seeds: Sequence[Any]) -> tuple[list[Any], int]:
        """Return the values for the backward function, and the rank of their batch."""
        saved, kept = iter(ctx.saved_tensors), iter(ctx.kept)
        values = {position: next(saved) for position in self._saved}
        values |= {position: next(kept) for position in self._plain}
        layouts = {position: next(kept) for position in self._layouts}
        for position in self._lists:
            values[position] = [next(saved) for _ in range(next(kept))]
        for position, source in self._seeds.items():
            if (seed := seeds[source - self._count]) is not None:
                values[position] = seed
        values |= {
            position: _zeros(layout)
            for position, layout in layouts.items()
            if position not in values
        }
        for index in self._unseeded:
            if seeds[index] is not None:
                values[next(iter(self._seeds))] = values[next(iter(self._seeds))] + self._zero(
                    index, seeds[index]
                )
        return [values[position] for position in range(len(values))], next(kept)

    def _zero(self, index: int, seed: Any) -> Any:
        """Return 0, unless the loss depends on a result whose gradient Go does not take."""
        name = self._go.declared[index]["name"]
        message = (
            f"the backward function of {self._go.title} takes no gradient of {name}, on which the "
            f"loss depends: add one, or use {name}.detach()"
        )
        if seed.requires_grad and torch.is_grad_enabled():
            raise NotImplementedError(message)
        return _zero_unless_used(seed.detach(), message).real

    def _refuse_unfilled(self, ctx: Any, position: int) -> None:
        go, count = self._go, self._count
        name = (
            go.arguments[position]["name"] if position < count else ctx.listed[position - count - 1]
        )
        raise NotImplementedError(
            f"{go.title} has no gradient for {name}, which requires one: have its Go backward "
            f"function fill that gradient, or pass {name}.detach()"
        )

    def jvp(self, ctx: Any, *tangents: Any) -> Any:
        """Refuse, unless no result can have a tangent."""
        if self._is_constant:
            return pack([None] * len(self._go.declared))
        raise _no_forward_mode(self._go)


def _no_forward_mode(go: Operator) -> Exception:
    return NotImplementedError(
        f"{go.root.title} is a Go function, and has no forward-mode derivative (jvp): "
        "use reverse mode, as in backward(), grad or jacrev"
    )
