"""The gradient of an operator: its kernel for torch's Autograd key.

torch.library.register_autograd fails under torch.func.grad (pytorch issue 170834, in 2.16). This
kernel does as those in C++ do: it records the call for the current level of the transform only,
and dispatches again, so that each lower level records it for itself.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from ._operator import Operator, innermost
from ._operator_call import pack, unpack


class _Like(NamedTuple):
    """All that is kept of an argument that the backward function does not name."""

    shape: Any
    dtype: Any
    device: Any

    def tensor(self) -> Any:
        return torch.empty((), dtype=self.dtype, device=self.device).expand(self.shape)


_SAVED = object()  # Stands for the next of the saved tensors.


def _may_have_gradient(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


class _Gradient:
    """The methods of one operator's autograd.Function."""

    def __init__(self, go: Operator, overload: Any, backward: Any) -> None:
        self._go, self._overload, self._backward = go, overload, backward
        self._results = [result["name"] for result in go.declared]
        taken = go.backward.arguments if go.backward else []
        self._differentiated = {p["source"] for p in taken if p.get("gradient")}

    def below_autograd(self, values: Sequence[Any]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return self._overload(*values)

    def forward(self, ctx: Any, values: Sequence[Any], *tensors: Any) -> Any:
        if torch._C._are_functorch_transforms_active():
            # apply() has turned these off, and the lower levels need them.
            with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
                results = unpack(self.below_autograd(values))
        else:
            results = unpack(self.below_autograd(values))
        constants = [
            tensor
            for name, tensor in zip(self._results, results, strict=True)
            if not _may_have_gradient(tensor)
            or (self._backward and name not in self._differentiated)
        ]
        ctx.mark_non_differentiable(*constants)
        ctx.is_constant = len(constants) == len(results)
        if self._go.backward:
            self._save(ctx, self._go.backward, values, results)
        return pack(results)

    def _save(
        self, ctx: Any, backward: Operator, values: Sequence[Any], results: list[Any]
    ) -> None:
        known = dict(zip([*self._go.positions, *self._results], [*values, *results], strict=True))
        saved = []

        def keep(parameter: Any, tensor: Any) -> Any:
            if parameter["kind"] == "like":
                return _Like(tensor.shape, tensor.dtype, tensor.device)
            saved.append(tensor)
            return _SAVED

        named = [None if p.get("gradient") else known[p["source"]] for p in backward.arguments]
        ctx.arguments = backward.map(named, keep)
        ctx.inputs = [parameter["name"] for parameter, _ in self._go.tensors(values)]
        ctx.save_for_backward(*saved)

    def backward(self, ctx: Any, *gradients: Any) -> Any:
        go, backward = self._go, self._go.backward
        if go.forward:
            raise NotImplementedError(
                f"{go.forward.title} has no second derivative: its Go backward function cannot be "
                "differentiated"
            )
        if backward is None:
            raise NotImplementedError(
                f"{go.title} has no gradient: write a Go backward function for it, with the "
                "directive //ndbridge:backward, or detach its arguments"
            )
        filled = [result["like"] for result in backward.declared]
        wanted = [
            name if needs else None
            for name, needs in zip(ctx.inputs, ctx.needs_input_grad[1:], strict=True)
        ]
        for name in wanted:
            if name and name not in filled:
                raise NotImplementedError(
                    f"{go.title} has no gradient for {name}, which requires one: have its Go "
                    f"backward function fill that gradient, or pass {name}.detach()"
                )
        saved = iter(ctx.saved_tensors)
        values = backward.map(
            ctx.arguments, lambda _, kept: next(saved) if kept is _SAVED else kept.tensor()
        )
        for position, parameter in enumerate(backward.arguments):
            if parameter.get("gradient"):
                values[position] = gradients[self._results.index(parameter["source"])]
        results = unpack(self._backward(*values))
        return None, *(results[filled.index(name)] if name else None for name in wanted)

    def jvp(self, ctx: Any, *tangents: Any) -> Any:
        if ctx.is_constant:
            return pack([None] * len(self._results))
        raise _no_forward_mode(self._go)


def _no_forward_mode(go: Operator) -> Exception:
    return NotImplementedError(
        f"{(go.forward or go).title} is a Go function, and has no forward-mode derivative (jvp): "
        "use reverse mode, as in backward(), grad or jacrev"
    )


def kernel(go: Operator, overload: Any, backward: Any) -> Callable[..., Any]:
    """Return the kernel for an operator's overload. `backward` is that of its gradient, or None."""
    gradient = _Gradient(go, overload, backward)
    methods = {
        name: staticmethod(getattr(gradient, name)) for name in ("forward", "backward", "jvp")
    }
    ordinary: Any = type(go.title, (torch.autograd.Function,), methods)
    one_level: Any = type(go.title, (_SingleLevelFunction,), methods)
    writes = any(innermost(parameter)["kind"] == "out" for parameter in go.arguments)

    def record(*values: Any) -> Any:
        passed = go.tensors(values)
        tensors = [tensor for _, tensor in passed]
        needs_gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        if not needs_gradient and forward_ad._current_level < 0:
            return gradient.below_autograd(values)
        if writes:
            _check_writes(go, passed)
        if not go.declared:
            return gradient.below_autograd(values)
        if not torch._C._are_functorch_transforms_active():
            return ordinary.apply(values, *tensors)
        with enable_single_level_autograd_function():
            return one_level.apply(values, *tensors)

    return record


def _check_writes(go: Operator, passed: list[tuple[Any, Any]]) -> None:
    """Refuse a write that a gradient would have to flow through."""
    written = [(p, t) for p, t in passed if innermost(p)["kind"] == "out" and _may_have_gradient(t)]
    # With no declared result, what is written is the result.
    for parameter, tensor in written if go.declared or not written else passed:
        if forward_ad.unpack_dual(tensor).tangent is not None:  # type: ignore[no-untyped-call]
            raise _no_forward_mode(go)
        if tensor.requires_grad and torch.is_grad_enabled():
            raise RuntimeError(
                f"{go.title}({parameter['name']}): it requires grad, but autograd cannot follow "
                "what Go writes in place: detach it, or call under torch.no_grad()"
            )
