"""What the modules that `ndbridge build` generates are made of.

A wheel of any release first calls `library`, which refuses it unless the call versions agree. So
that function keeps its parameters, and any other change here needs only a new call version.
"""

from .._objects import Object
from .._objects.immutable import Immutable
from .._objects.marshaled import Marshaled
from .._objects.special_methods import Printable, Sized
from .annotations import Array, Bytes, DLPackTensor, Framework, Tensor, TensorLike, Text
from .iterators import Iterator
from .libraries import Library, library, stock_library
from .records import record

__all__ = [
    "Array",
    "Bytes",
    "DLPackTensor",
    "Framework",
    "Immutable",
    "Iterator",
    "Library",
    "Marshaled",
    "Object",
    "Printable",
    "Sized",
    "Tensor",
    "TensorLike",
    "Text",
    "library",
    "record",
    "stock_library",
]
