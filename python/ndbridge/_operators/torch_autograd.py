"""The gradient of an operator: its autograd.Function, and its kernels for torch's Autograd key."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from .. import _core
from .._frameworks import torch_private
from .operator import Caller, Operator, is_written, pack
from .torch_kernels import Dispatched, below_autograd
from .torch_saving import Saver, float_results
from .torch_schema import convert, exact_types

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


_python_kernels = torch_private.find("python_kernels")
_unpack_dual: Any = forward_ad.unpack_dual


def _may_have_gradient(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _has_tangent(tensor: Any) -> bool:
    return _unpack_dual(tensor).tangent is not None


class Gradient:
    """Records the calls of one Go function. `Saver` describes the inputs of its Function."""

    def __init__(self, op: Dispatched, backward: Gradient | None) -> None:
        self.op, self._backward = op, backward
        self._go = go = op.go
        self._count = len(go.arguments)
        self._writes = any(map(is_written, go.arguments))
        self._is_constant = not float_results(go)
        self.saver = Saver(go)
        # The result of the backward function that is the gradient of each input that has one.
        self._filled = (
            {go.positions[r["like"]]: i for i, r in enumerate(go.backward.declared)}
            if go.backward
            else {}
        )

        self.methods = methods = {
            "backward": staticmethod(self.backward),
            "jvp": staticmethod(self.jvp),
        }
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

    def serve(
        self, entry: Callable[..., Any], record: Callable[..., Any] | None, *dispatcher: Any
    ) -> None:
        """Let an entry take torch's tensors, while the user has given it no kernel for the CPU."""
        name = self.op.visible.name().replace("::", "/") if self.op.visible else ""
        cpu_kernel = f"{name}/CPU"
        # If we cannot know of one, we must suppose that there is.
        kernels = {cpu_kernel} if _python_kernels is None else _python_kernels
        is_plain = not self._writes and not self._is_constant
        _core._serve_torch(entry, record if is_plain else None, kernels, cpu_kernel, *dispatcher)

    def serve_function(self, function: Callable[..., Any]) -> None:
        """Do the same for the function that a module shows."""
        # With private names, the extension dispatches only the calls that somebody is watching.
        is_direct = self._writes or _python_kernels is not None
        dispatch = self.op.visible if is_direct else self._dispatch_unrecorded
        self.serve(function, self.recorder(), (dispatch, exact_types(self._go)))

    def recorder(self) -> Callable[..., Any]:
        """Return the function that records a visible call on plain tensors."""
        apply, show = self._function.apply, self.op.show
        return apply if self.op.shows_all else lambda *values: show(values, apply(*values))

    def _dispatch_unrecorded(self, *values: Any) -> Any:
        """Spare tensors that need no gradient the Autograd kernel, which would dispatch again."""
        visible = self.op.visible
        for position in self._go.tensor_positions:
            tensor = values[position]
            try:  # A transform's tensor has no memory, and may hide one that requires grad.
                is_plain = tensor is None or (tensor.data_ptr() and _unpack_dual(tensor)[1] is None)
            except RuntimeError:
                is_plain = False
            if not is_plain:
                return visible(*values)
        with below_autograd():
            return visible(*values)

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
        self.saver.save(ctx, inputs, results)
        return results

    def _forward_one_level(self, ctx: Any, *inputs: Any) -> Any:
        # apply() has turned these off, and the lower levels need them.
        with torch.enable_grad(), _set_forward_mode(True):
            results = self.below(inputs[: self._count], inputs[self._count])
        self.saver.save(ctx, inputs, results)
        return results

    def backward(self, ctx: Any, *seeds: Any) -> Any:
        """Return the gradient of each input."""
        if self._backward is None:
            raise self._go.no_backward("detach its arguments")
        needs, filled, backward = ctx.needs_input_grad, self._filled, self._backward
        for position, is_needed in enumerate(needs):
            if is_needed and position not in filled:
                self._refuse_unfilled(position)
        values, batch_rank = self.saver.restore(ctx, seeds)
        whole = backward.op.call(values, batch_rank) if batch_rank else backward._recorded(*values)
        results = whole if type(whole) is tuple else (whole,)
        return tuple(
            [results[filled[i]] if is_needed else None for i, is_needed in enumerate(needs)]
        )

    def _refuse_unfilled(self, position: int) -> None:
        go = self._go
        places = [position] if position < self._count else self.op.schema.lists
        name = " or ".join(go.arguments[place]["name"] for place in places)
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
