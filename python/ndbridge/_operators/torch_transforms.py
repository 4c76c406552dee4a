"""An operator under torch.vmap, the rest of torch.func, and autocast."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._frameworks import torch_private
from .._signature import Value
from . import torch_autograd
from .operator import HALVES, dtype_name, innermost, is_written, pack
from .torch_autograd import Gradient
from .torch_kernels import Dispatched, Key, skipping

_vmap_level = torch_private.find("vmap_level")
_unwrap_batched = torch_private.find("unwrap_batched")
_wrap_batched = torch_private.find("wrap_batched")
_is_quick = torch_autograd.SERVES_TRANSFORMS and all([_vmap_level, _unwrap_batched, _wrap_batched])

_below_vmap = skipping(Key.FuncTorchBatched)
_below_autocast = skipping(Key.AutocastCPU, Key.AutocastCUDA)

# Takes the values and the rank of their batch, and makes a whole call.
_Rule = Callable[[list[Any], int], Any]


def _key_and_rule(gradient: Gradient) -> tuple[str, _Rule]:
    if _is_quick:
        return "FuncTorchBatched", functools.partial(_unwrap_and_map, gradient.op)
    return "FuncTorchDynamicLayerFrontMode", _through_function(gradient)


def visible_kernels(gradient: Gradient) -> dict[str, Any]:
    """Return those of the visible overload, by dispatch key."""
    op, (key, rule) = gradient.op, _key_and_rule(gradient)

    def kernel(*given: Any) -> Any:
        values = op.schema.complete(given)
        # Its turn would come too late.
        if not _is_quick and any(map(torch.is_autocast_enabled, ("cpu", "cuda"))):
            values = _widened(op, values)
        return op.show(values, rule(values, 0))

    autocast = functools.partial(_autocast, op)
    return {key: kernel, "AutocastCPU": autocast, "AutocastCUDA": autocast}


def whole_kernels(gradient: Gradient) -> dict[str, Any]:
    """Return those of the whole overload, by dispatch key."""
    key, rule = _key_and_rule(gradient)
    return {key: lambda *arguments: rule(*gradient.op.schema.gather(arguments))}


def _map(
    op: Dispatched, values: Sequence[Any], axes: Sequence[int | None], size: int, batch_rank: int
) -> Any:
    """Make one call for a whole batch. `axes` has the mapped axis of each tensor, or None.

    Go calls the function once if its patterns can take the batch, and otherwise for each item.
    """
    go, each_axis = op.go, iter(axes)
    if op.depends_on_data:
        raise RuntimeError(
            f"vmap cannot stack the results of {go.title}, whose lengths depend on the data: "
            "call it in a loop"
        )

    def batch_first(parameter: Value, tensor: Any) -> Any:
        axis = next(each_axis)
        if axis is not None:
            return tensor.movedim(axis, 0) if axis else tensor
        if is_written(parameter):
            raise RuntimeError(
                f"{go.title}({parameter['name']}): every item would write to this one tensor: "
                "have vmap map over it too"
            )
        return tensor.expand(size, *tensor.shape)

    return op.call(go.map(values, batch_first), batch_rank + 1)


def _unwrap_and_map(op: Dispatched, values: list[Any], batch_rank: int) -> Any:
    """Do what torch.library.register_vmap does, in a tenth of its time."""
    level, axes, sizes = _vmap_level(), [], []

    def unwrap(_: Value, batched: Any) -> Any:
        tensor, axis = _unwrap_batched(batched, level)
        axes.append(axis)
        if axis is not None:
            sizes.append(tensor.shape[axis])
        return tensor

    unwrapped = op.go.map(values, unwrap)
    with _below_vmap():
        if not sizes:
            return op.call(values, batch_rank)
        results = op.go.unpack(_map(op, unwrapped, axes, sizes[0], batch_rank))
    return pack([_wrap_batched(result, 0, level) for result in results])


def _through_function(gradient: Gradient) -> _Rule:
    """Serve every transform by the documented methods of an autograd.Function."""
    op, go = gradient.op, gradient.op.go
    count = len(go.arguments)

    def forward(*inputs: Any) -> Any:
        return gradient.below(inputs[:count], inputs[count])

    def vmap(info: Any, in_dims: Sequence[Any], *inputs: Any) -> tuple[Any, Any]:
        axes = [
            axis
            for position in go.tensor_positions
            if inputs[position] is not None
            for axis in (in_dims[position] if position in op.schema.lists else [in_dims[position]])
        ]
        results = _map(op, inputs[:count], axes, info.batch_size, inputs[count])
        return results, pack([0] * len(go.declared))

    methods = {"forward": forward, "setup_context": gradient.saver.save, "vmap": vmap}
    function: Any = type(
        go.title,
        (torch.autograd.Function,),
        gradient.methods | {name: staticmethod(method) for name, method in methods.items()},
    )

    def rule(values: list[Any], batch_rank: int) -> Any:
        gradient.check_writes(values)
        return function.apply(*gradient.inputs(values, batch_rank))

    return rule


def _widened(op: Dispatched, values: Sequence[Any]) -> list[Any]:
    """Give float32 wherever Go wants it, unless Go has an instance for the 16-bit floats."""

    def widen(parameter: Value, tensor: Any) -> Any:
        element, dtype = innermost(parameter), dtype_name(tensor.dtype)
        takes = op.go.type_parameters.get(element.get("type_parameter", ""), [element.get("dtype")])
        is_narrow = dtype in HALVES and dtype not in takes and "float32" in takes
        if tensor.is_cuda and "type_parameter" in element:
            is_narrow &= dtype not in op.go.description.get("gpu_halves", ())
        return tensor.float() if is_narrow and element["kind"] == "in" else tensor

    return op.go.map(values, widen)


def _autocast(op: Dispatched, *given: Any) -> Any:
    with _below_autocast():
        return op.visible(*_widened(op, op.schema.complete(given)))
