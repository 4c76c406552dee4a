"""What ndbridge knows about other libraries: one module for each.

Each module with a library's name is a :class:`Framework`. None imports its library until it is
asked for one of that library's tensors. To add a framework, write its module, list it in
FRAMEWORKS, and give Array a method of that name in python/src/array_type.c.
"""

import functools
import sys
from typing import Any, Protocol

from .._core import Array

# The extension calls the first two, even at exit, when nothing can be imported.
from . import _torch_storage, torch_private  # noqa: F401  # isort: skip
from . import _cuda, cupy, jax, numpy, torch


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

        It is on the device of `beside`, or on the host if that is None. It is not initialised.
        """

    def current_stream(self, ordinal: int) -> int:
        """Return the stream that the library is using on a GPU, or 0 if it does not say."""

    def storable(self, tensor: Any) -> Any:
        """Return a tensor with the same values that can be shared, for saving in a file."""


# By the name of the library's top module.
FRAMEWORKS: dict[str, Framework] = {"numpy": numpy, "torch": torch, "jax": jax, "cupy": cupy}

# Whether a library's tensors may be written, which a legacy capsule cannot say.
_IS_MUTABLE = {
    **dict.fromkeys(["numpy", "torch", "cupy", "mlx", "warp"], True),
    **dict.fromkeys(["jax", "jaxlib", "tensorflow"], False),
}


@functools.lru_cache(maxsize=32)
def name_of(kind: type) -> str | None:
    """Return the name of the framework whose tensors have this type, if there is one."""
    for name, framework in FRAMEWORKS.items():
        if issubclass(kind, getattr(sys.modules.get(name), framework.TENSOR_TYPE, ())):
            return name
    return None


def traits(kind: type) -> tuple[bool, bool | None]:
    """Return whether a type is a framework's, and whether its tensors may be written, if known."""
    if name_of(kind) == "numpy" and numpy.overrides_export(kind):
        return True, None
    libraries = (str(base.__module__).partition(".")[0] for base in kind.__mro__)
    is_mutable = next((_IS_MUTABLE[name] for name in libraries if name in _IS_MUTABLE), None)
    return name_of(kind) is not None, is_mutable


def view_of(name: str, source: Any, array: Array) -> Any:
    """Return a framework's own view of a tensor, for an array over its memory, or else None.

    A tensor made from the array would hold the source, so `x = f(x)` would hold every earlier x.
    """
    kind: type = type(source)
    return FRAMEWORKS[name].view_of(source, array) if name_of(kind) == name else None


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
