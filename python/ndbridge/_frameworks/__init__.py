"""What ndbridge knows about other libraries: one module for each.

Each module with a library's name is a :class:`Framework`. None imports its library until it is
asked for one of that library's tensors. To add a framework, write its module, list it in
FRAMEWORKS, and give Array a method of that name in python/src/array_type.c.
"""

import functools
import sys
from typing import Any, Protocol

from .._core import Array
from . import _cuda, cupy, jax, numpy, torch, torch_private  # noqa: F401


class Framework(Protocol):
    """What every module here has."""

    TENSOR_TYPE: str
    """The name of the class of tensors, in the library's top module."""

    def from_array(self, array: Array) -> Any:
        """Return the library's tensor for an array, over the same memory where that is safe."""

    def view_of(self, tensor: Any, array: Array) -> Any:
        """Return the library's own view of a tensor, laid out as an array over its memory.

        Return None if it has no way to make one.
        """

    def new_result(self, shape: tuple[int, ...], dtype: str, beside: Any) -> Any:
        """Return a tensor for Go to fill, or None if the library has no such thing.

        It is on the device of `beside`, or on the host if that is None. On the host it is zeroed.
        """

    def current_stream(self, ordinal: int) -> int:
        """Return the stream that the library is using on a GPU, or 0 if it does not say."""

    def storable(self, tensor: Any) -> Any:
        """Return a tensor with the same values that can be shared, for saving in a file."""


# By the name of the library's top module.
FRAMEWORKS: dict[str, Framework] = {"numpy": numpy, "torch": torch, "jax": jax, "cupy": cupy}


@functools.lru_cache(maxsize=32)
def name_of(kind: type) -> str | None:
    """Return the name of the framework whose tensors have this type, if there is one."""
    for name, framework in FRAMEWORKS.items():
        if issubclass(kind, getattr(sys.modules.get(name), framework.TENSOR_TYPE, ())):
            return name
    return None


def from_argument(name: str, array: Array, argument: Any) -> Any:
    """Return a framework's tensor for a Go function's result that lies in an argument's memory.

    A tensor made from the array would hold the argument, so `x = f(x)` would hold every earlier x.
    """
    kind: type = type(argument)
    view = FRAMEWORKS[name].view_of(argument, array) if name_of(kind) == name else None
    return getattr(array, name)() if view is None else view


def refusal(value: Any) -> str | None:
    """Say why a tensor or a scalar would lose a mask, a unit or a transform, if it would."""
    kind: type = type(value)
    return torch.refusal(value) if name_of(kind) == "torch" else numpy.refusal(value)


def prepare(tensor: Any, is_input: bool) -> Any:
    """Return a tensor if it can be shared, or a stand-in that may be read, or else why not.

    An input is only read, and only during one call. The extension raises the reason, a string,
    since Python 3.11 can lose an exception that leaves a frame when memory is short.
    """
    kind: type = type(tensor)
    if name_of(kind) == "torch":
        return torch.refusal(tensor) or torch.prepare(tensor, is_input)
    return numpy.refusal(tensor) or tensor


def current_stream(tensor: Any, ordinal: int) -> int:
    """Return the stream that a tensor's library is using on a GPU, or 0 if that is not known."""
    kind: type = type(tensor)
    name = name_of(kind)
    return FRAMEWORKS[name].current_stream(ordinal) if name else 0


def storable(tensor: Any) -> Any:
    """Resolve what a file can hold although DLPack cannot describe it."""
    kind: type = type(tensor)
    name = name_of(kind)
    return FRAMEWORKS[name].storable(tensor) if name else tensor


def adopt(tensor: Any) -> Array | None:
    """Share a tensor that DLPack and the buffer protocol cannot carry, if there is a way."""
    array = numpy.adopt(tensor)
    return _cuda.adopt(tensor) if array is None else array
