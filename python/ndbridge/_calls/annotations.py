"""The types that generated modules and their stubs name."""

import os
from typing import Any, Literal, Protocol, TypeAlias

from .. import _core


class DLPackTensor(Protocol):
    """A tensor of NumPy, torch, JAX, CuPy or any other library with DLPack."""

    def __dlpack__(self) -> object: ...


class _Buffer(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview: ...


class _HasArrayInterface(Protocol):
    @property
    def __array_interface__(self) -> object: ...


class _HasCudaArrayInterface(Protocol):
    @property
    def __cuda_array_interface__(self) -> object: ...


Array: TypeAlias = _core.Array  # For the stock library's modules.
Tensor: TypeAlias = Any  # A result whose library a checker cannot know.
TensorLike: TypeAlias = DLPackTensor | _Buffer | _HasArrayInterface | _HasCudaArrayInterface
Text: TypeAlias = str | os.PathLike[str]
Bytes: TypeAlias = bytes | bytearray | memoryview
Framework: TypeAlias = Literal["ndbridge", "numpy", "torch", "jax", "cupy"]
