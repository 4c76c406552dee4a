"""Makes a Go function with declared results an operator of torch's dispatcher.

This module imports torch, so it is itself imported only after torch has been.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _core
from .._frameworks._imports import after_import
from . import _quick_operator, _torch_autograd, _torch_schema
from ._operator import HALVES, Lengths, Operator, Spec, holds_tensors, innermost
from ._operator_call import dtype_name, pack, run, unpack

# While one of these is on, a mode, a transform or a tracer has to see every call.
_WATCHERS = ["Python", "PreDispatch", "FuncTorchDynamicLayerFrontMode", "Functionalize", "Tracer"]
_keys: list[Any] = [torch._C._parse_dispatch_key(name) for name in _WATCHERS]
_core._prepare_torch_results(tuple(key.value for key in _keys))

_libraries: dict[str, torch.library.Library] = {}  # An operator lasts as long as its library.
_overloads: dict[Operator, Any] = {}


def register(go: Operator, function: Callable[..., Any]) -> None:
    """Define torch.ops.<package>.<name>, and have torch.compile use it in place of `function`."""
    if _torch_schema.schema(go) is None:
        return
    name = f"{go.package}::{go.title}"
    if old := _libraries.pop(name, None):  # The module has been imported again.
        old._destroy()  # type: ignore[no-untyped-call]
    try:
        library = torch.library.Library(go.package, "FRAGMENT")  # type: ignore[no-untyped-call]
        backward = go.backward and _define(library, go.backward, f"_{go.backward.title}", None)
        overload = _define(library, go, go.title, backward)
    except (RuntimeError, ValueError) as refusal:  # It must not break `import torch`.
        warnings.warn(f"torch refuses the operator {name}: {refusal}", RuntimeWarning, stacklevel=1)
        return
    _libraries[name], _overloads[go] = library, overload
    after_import("torch._dynamo", lambda _: _substitute(go, function, overload))


def call(go: Operator, values: Sequence[Any]) -> Any:
    """Serve a call from Python that wants torch's tensors."""
    overload = _overloads.get(go)
    if overload is None or any(
        innermost(parameter)["kind"] == "out" and not hasattr(tensor, "__torch_function__")
        for parameter, tensor in go.tensors(values)  # torch's twin of it could be a copy.
    ):
        return pack(run(go, values, "torch"))
    return overload(*map(functools.partial(_torch_schema.convert, go), go.arguments, values))


def _define(library: torch.library.Library, go: Operator, name: str, backward: Any) -> Any:
    tags = [torch.Tag.pt2_compliant_tag]
    if any("_" in result.get("axes", ()) for result in go.declared):
        tags.append(torch.Tag.dynamic_output_shape)
    library.define(f"{name}{_torch_schema.schema(go)}", tags=tags)  # type: ignore[no-untyped-call]
    overload = getattr(getattr(torch.ops, go.package), name).default
    # Where no gradient is needed and nothing is watching, autograd's kernel goes straight to Go.
    kernels = {
        "CompositeExplicitAutograd": _quick_operator.make(
            go, functools.partial(_kernel, go), is_kernel=True
        ),
        "Autograd": _quick_operator.make(go, _torch_autograd.kernel(go, overload, backward)),
    }
    if not go.forward:
        kernels["AutocastCPU"] = functools.partial(_autocast, go, overload)
    for key, kernel in kernels.items():
        library.impl(name, kernel, key)  # type: ignore[no-untyped-call]
    torch.library.register_fake(overload, functools.partial(_fake, go), lib=library)
    torch.library.register_vmap(overload, functools.partial(_batched, go, overload), lib=library)
    return overload


def _substitute(go: Operator, function: Callable[..., Any], overload: Any) -> None:
    """Give torch.compile, which cannot read a built-in function, one that it can."""
    defaults = [(i, p["name"], p["default"]) for i, p in enumerate(go.arguments) if "default" in p]
    lists = [(i, p["name"]) for i, p in enumerate(go.arguments) if _torch_schema.is_tensor_list(p)]
    follows_tensors = any(map(holds_tensors, go.arguments))
    untraced = torch.compiler.disable(lambda *args, **kwargs: function(*args, **kwargs))  # type: ignore[no-untyped-call]

    def traceable(*args: Any, **kwargs: Any) -> Any:
        framework = kwargs.pop("framework", None)
        if framework != "torch" and (framework is not None or not follows_tensors):
            return untraced(*args, **kwargs, framework=framework)
        for position, name, default in defaults:
            if position >= len(args) and name not in kwargs:
                kwargs[name] = default
        positional = list(args)
        for position, name in lists:
            if position < len(args):
                positional[position] = args[position] or []
            elif name in kwargs:
                kwargs[name] = kwargs[name] or []
        return overload(*positional, **kwargs)

    torch.compiler.substitute_in_graph(function, skip_signature_check=True)(traceable)


def _with_defaults(go: Operator, values: Sequence[Any]) -> list[Any]:
    """Put back the last arguments, which the dispatcher drops if they have their defaults."""
    return [*values, *(p["default"] for p in go.arguments[len(values) :])]


def _first_device(go: Operator, values: Sequence[Any]) -> torch.device:
    return next((tensor.device for _, tensor in go.tensors(values)), torch.device("cpu"))


def _kernel(go: Operator, *values: Any) -> Any:
    """Run Go on real tensors, below autograd."""
    results = run(go, go.map(values, lambda _, tensor: tensor.detach()), "torch")
    for i, (declared, tensor) in enumerate(zip(go.declared, results, strict=True)):
        if tensor is None:  # A schema's results cannot be absent.
            results[i] = torch.empty(0, dtype=torch.float32, device="cpu")
        elif declared.get("returned"):  # It could be a view, even of an argument.
            device = _first_device(go, values)
            results[i] = tensor.to(device, copy=True, memory_format=torch.contiguous_format)
    return pack(results)


class _SymbolicLengths(Lengths):
    def require(self, condition: Any, message: Callable[[], str]) -> None:
        # torch 2.16 wants a message that holds nothing but constants.
        text = "" if condition is True else message()
        torch._check_value(condition, lambda: text)

    def min(self, a: Any, b: Any) -> Any:
        return torch.sym_min(a, b)

    def max(self, a: Any, b: Any) -> Any:
        return torch.sym_max(a, b)

    def integer(self, value: Any) -> Any:
        return value


def _fake(go: Operator, *given: Any) -> Any:
    values = _with_defaults(go, given)
    return pack(_empty_results(go, values, _spec_of, ()))


def _spec_of(tensor: Any) -> Spec:
    return Spec(tuple(tensor.shape), dtype_name(tensor.dtype))


def _empty_results(
    go: Operator, values: Sequence[Any], spec_of: Callable[[Any], Spec], batch: tuple[int, ...]
) -> list[Any]:
    results = []
    specs = go.infer(values, spec_of, _SymbolicLengths()).results
    for declared, spec in zip(go.declared, specs, strict=True):
        shape, dtype = spec or Spec((0,), "float32")
        beside = values[go.like(declared)] if "like" in declared else None
        device = _first_device(go, values) if beside is None else beside.device
        is_host = not spec or go.parameters.get(declared["name"], {}).get("kind") == "out"
        lengths = [torch.library.get_ctx().new_dynamic_size() if n is None else n for n in shape]
        results.append(
            torch.empty(
                (*batch, *lengths),
                dtype=getattr(torch, dtype),
                device="cpu" if is_host and device.type != "meta" else device,
            )
        )
    return results


def _autocast(go: Operator, overload: Any, *given: Any) -> Any:
    """Compute in float32, unless Go has an instance for the 16-bit floats that it is given."""
    values = _with_defaults(go, given)

    def widen(parameter: Any, tensor: Any) -> Any:
        element, dtype = innermost(parameter), dtype_name(tensor.dtype)
        takes = go.type_parameters.get(element.get("type_parameter", ""), [element.get("dtype")])
        is_narrow = dtype in HALVES and dtype not in takes and "float32" in takes
        return tensor.float() if is_narrow and element["kind"] == "in" else tensor

    with torch._C._ExcludeDispatchKeyGuard(torch.DispatchKeySet(torch.DispatchKey.AutocastCPU)):
        return overload(*go.map(values, widen))


def _batched(go: Operator, overload: Any, info: Any, axes: Sequence[Any], *given: Any) -> Any:
    """Call Go once for each item. A pattern's ... does not say that items are independent."""
    if any("_" in result.get("axes", ()) for result in go.declared):
        raise RuntimeError(
            f"vmap cannot stack the results of {go.title}, whose lengths depend on the data: "
            "call it in a loop"
        )
    values = _with_defaults(go, given)
    each_axis = iter(
        axis
        for parameter, value, its in zip(go.arguments, given, axes, strict=False)
        if value is not None and holds_tensors(parameter)
        for axis in (its if parameter["kind"] == "list" else [its])
    )
    written: list[tuple[Any, Any]] = []

    def batch_first(parameter: Any, tensor: Any) -> Any:
        axis = next(each_axis)
        is_out = innermost(parameter)["kind"] == "out"
        if is_out and axis is None:
            raise RuntimeError(
                f"{go.title}({parameter['name']}): every item would write to this one tensor: "
                "have vmap map over it too"
            )
        moved = (
            tensor.expand(info.batch_size, *tensor.shape)
            if axis is None
            else tensor.movedim(axis, 0)
        )
        if is_out and not moved.is_contiguous():
            written.append((moved, moved.contiguous()))
            return written[-1][1]
        return moved

    batches = go.map(values, batch_first)
    if info.batch_size == 0:
        results = _empty_results(
            go, batches, lambda batch: _spec_of(batch.new_empty(batch.shape[1:])), (0,)
        )
    else:
        # The gradient of one unbind costs less than that of an index for each item.
        items = go.map(
            batches, lambda p, batch: batch if innermost(p)["kind"] == "out" else batch.unbind()
        )

        def call_for(i: int) -> list[Any]:
            return unpack(overload(*go.map(items, lambda _, each: each[i])))

        calls = map(call_for, range(info.batch_size))
        results = [torch.stack(column) for column in zip(*calls, strict=True)]
    for tensor, copy in written:
        tensor.copy_(copy)
    return pack(results), pack([0] * len(results))
