"""Gives torch.compile, which cannot read a built-in function, one that it can."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import torch

from .operator import is_written
from .torch_kernels import Dispatched


def substitute(op: Dispatched, function: Callable[..., Any]) -> None:
    """Have the compiler call the visible overload in place of a module's function.

    It traces what is defined here, so that uses only constants and what it understands.
    """
    go, overload = op.go, op.visible
    names = tuple(go.positions)
    defaults = tuple(("default" in p, p.get("default")) for p in go.arguments)
    tensors, lists = tuple(go.tensor_positions), tuple(op.schema.lists)
    written = tuple(i for i in tensors if is_written(go.arguments[i]))
    ranks = tuple(int(p["kind"] == "list") for p in go.arguments)  # Of a tensor that gives numbers.
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", torch.Tensor)
    untraced = torch.compiler.disable(lambda *args, **kwargs: function(*args, **kwargs))  # type: ignore[no-untyped-call]

    def bind(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any] | None:
        values, used = list(args), 0
        for position in range(len(args), len(names)):
            if names[position] in kwargs:
                values.append(kwargs[names[position]])
                used += 1
            elif defaults[position][0]:
                values.append(defaults[position][1])
        return values if len(values) == len(names) and used == len(kwargs) else None

    def is_traceable(position: int, item: Any) -> bool:
        if isinstance(item, torch.Tensor):
            loses_gradient = item.requires_grad and torch.is_grad_enabled()
            return position in tensors or (item.ndim == ranks[position] and not loses_gradient)
        if isinstance(item, ndarray):
            return position not in written if position in tensors else item.ndim == ranks[position]
        return item is None or position not in tensors

    def convert(position: int, item: Any) -> Any:
        if position not in tensors:
            if not isinstance(item, (torch.Tensor, ndarray)):
                return item
            return [item[i].item() for i in range(len(item))] if item.ndim else item.item()
        is_numpys = item is not None and not isinstance(item, torch.Tensor)
        return torch.from_numpy(item).clone() if is_numpys else item

    def traceable(*args: Any, framework: str | None = None, **kwargs: Any) -> Any:
        values = bind(args, kwargs)
        first, is_known = None, values is not None
        for position, value in enumerate(values or ()):
            for item in value if isinstance(value, (list, tuple)) else [value]:
                is_known = is_known and is_traceable(position, item)
                if first is None and position in tensors:
                    first = item
        wanted = framework
        if framework is None and first is not None:
            wanted = "torch" if isinstance(first, torch.Tensor) else "numpy"
        if values is None or not is_known or wanted not in ("torch", "numpy"):
            return untraced(*args, **kwargs, framework=framework)
        for position, value in enumerate(values):
            if isinstance(value, (list, tuple)):
                values[position] = [convert(position, item) for item in value]
            else:
                values[position] = (
                    [] if value is None and position in lists else convert(position, value)
                )
        results = overload(*values)
        if wanted == "torch" or results is None:
            return results
        return (
            tuple([t.numpy() for t in results]) if isinstance(results, tuple) else results.numpy()
        )

    torch.compiler.substitute_in_graph(function, skip_signature_check=True)(traceable)
