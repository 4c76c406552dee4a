"""What python/src/call/operator.c asks of Python for an operator's results."""

import math
from importlib import import_module
from typing import Any

from .. import _core, _frameworks

_JAX_COPIES_QUICKLY = 1 << 14  # Elements. It shares only memory that is aligned as an Array's is.


def allocate(framework: str | None, shape: tuple[int, ...], dtype: str, beside: Any) -> Any:
    """Return a tensor for Go to fill, on the device of `beside`, or on the host if that is None.

    It is an Array if the framework has no such thing. For JAX on the host, it is NumPy's.
    """
    if framework == "jax" and beside is None:
        if math.prod(shape) > _JAX_COPIES_QUICKLY or dtype == "bfloat16":
            return _core.empty(shape, dtype, "cpu").numpy()
        return import_module("numpy").empty(shape, dtype)
    kind: type = type(beside)
    if framework and (beside is None or _frameworks.name_of(kind) == framework):
        tensor = _frameworks.FRAMEWORKS[framework].new_result(shape, dtype, beside)
        if tensor is not None:
            return tensor
    return _core.empty(shape, dtype, "cpu" if beside is None else _core.asarray(beside).device)


def adopt(framework: str, array: _core.Array, first: Any) -> Any:
    """Return a framework's tensor for an array that Go has returned."""
    tensor = getattr(array, framework)()
    if framework != "torch":
        return tensor
    # It could be a view, even of an argument, and torch's compiler takes a result to be new.
    torch = import_module("torch")
    device = first.device if isinstance(first, torch.Tensor) else tensor.device
    return tensor.to(device, copy=True, memory_format=torch.contiguous_format)
