"""What the modules that `ndbridge build` generates are made of.

A wheel is used with every later ndbridge, so what __all__ lists keeps its names, parameters
and meaning. It gains nothing that could collide with a user's names: no public attribute of
Object, and no keyword beside `framework`. A generated module that needs something new asks for
a higher version. include/private/call.h explains the keys by which Go functions are found.
"""

from __future__ import annotations

import functools
import inspect
import os
import sys
import traceback
from collections.abc import Callable
from typing import (
    Any,
    Generic,
    Literal,
    NoReturn,
    Protocol,
    Self,
    TypeAlias,
    TypeVar,
    cast,
    get_args,
)

from .. import _core, _frameworks, _objects, _signature
from .._arguments import Parameters
from .._objects import Marshaled, Object, Portable, Printable, Sized
from .._operators import _operator, _operator_call
from .._signature import Classes, Description

__all__ = [
    "Bytes",
    "DLPackTensor",
    "Framework",
    "Iterator",
    "Library",
    "Marshaled",
    "Object",
    "Portable",
    "Printable",
    "Sized",
    "Tensor",
    "TensorLike",
    "Text",
    "library",
    "record",
]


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

_VERSION = 2  # NDB_CALL_VERSION

_Item = TypeVar("_Item", covariant=True)
_Stub = TypeVar("_Stub", bound=Callable[..., Any])
_Record = TypeVar("_Record", bound=type)

_FRAMEWORKS = get_args(Framework)


def _choose_framework(wanted: object, first_tensor: object) -> str | None:
    """Returns the method of Array that converts results, if any."""
    if wanted is not None:
        if not isinstance(wanted, str) or wanted not in _FRAMEWORKS:
            raise ValueError(f"framework is {wanted!r}, want one of {', '.join(_FRAMEWORKS)}")
        return None if wanted == "ndbridge" else wanted
    kind: type = type(first_tensor)
    return _frameworks.name_of(kind)


def _exit_child(exception: BaseException | None) -> NoReturn:
    """Ends a child that a callback forked, and that is about to return into Go."""
    status = 1
    if not isinstance(exception, SystemExit):
        if exception is not None:
            traceback.print_exception(exception)
        print("ndbridge: a forked child cannot return from a callback into Go", file=sys.stderr)
    elif exception.code is None or isinstance(exception.code, int):
        status = exception.code or 0
    else:
        print(exception.code, file=sys.stderr)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def record(cls: _Record) -> _Record:
    """Lets `**` take a named tuple, unless a field of its own is named keys."""
    fields: tuple[str, ...] = cast(Any, cls)._fields
    positions = {name: position for position, name in enumerate(fields)}

    def keys(self: object) -> tuple[str, ...]:
        """Returns the names of the fields."""
        return fields

    def getitem(self: tuple[object, ...], key: Any) -> object:
        return tuple.__getitem__(self, positions[key] if isinstance(key, str) else key)

    if "keys" not in fields:
        cast(Any, cls).keys, cast(Any, cls).__getitem__ = keys, getitem
    return cls


class Iterator(_objects.Handle, Generic[_Item]):
    """A Go iterator. It stops when it ends, fails, is closed or is collected."""

    _next: Callable[..., tuple[int, _Item]]
    _framework: str | None
    _callbacks: object  # Those of the call that made it, which the extension sets.

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _Item:
        if self._handle is None or self._handle.closed:
            raise StopIteration
        try:
            more, item = self._next(self, framework=self._framework)
        except BaseException as error:
            if not self._handle.inherited:
                self.close()
            if isinstance(error, StopIteration):  # It would pass for the end.
                raise RuntimeError("a callback raised StopIteration") from error
            raise
        if not more:
            self.close()
            raise StopIteration
        return item


class _IteratorKind:
    """Makes the iterators of one function."""

    def __init__(self, next_item: Callable[..., Any]) -> None:
        self._next = next_item

    def _adopt(self, handle: _core._Reference, framework: str | None) -> Iterator[Any]:
        iterator: Iterator[Any] = Iterator()
        iterator._next, iterator._framework = self._next, framework
        iterator._handle = handle
        return iterator


class Library:
    """A Go library, which is loaded by the first call into it."""

    def __init__(self, path: bytes | None, version: int = _VERSION) -> None:
        self._path, self._version = path, version

    def _link(
        self, description: Description, title: str, module: str = __name__, doc: str = ""
    ) -> Callable[..., Any]:
        """Returns the built-in function that calls Go."""
        return _core._go_function(
            self._path,
            self._version,
            title,
            module,
            f"{title.rpartition('.')[2]}({_signature.text(description)})\n--\n\n{doc}",
            _signature.parameters(description),
            tuple(description["instances"]),
            _signature.type_parameters(description),
            _choose_framework if description.get("framework") else None,
        )

    def _define(self, description: Description, stub: _Stub) -> _Stub:
        role, title = description["role"], stub.__qualname__
        if role == "constructor":
            title = title.rpartition(".")[0]
        doc = inspect.cleandoc(stub.__doc__ or "")
        if "declared" in description:
            operator = _operator.Operator(description, title, self._link)
            built_in = _operator_call.publish(operator, stub.__module__, doc)
            description = operator.as_called
        else:
            built_in = self._link(description, title, stub.__module__, doc)
        call = _signature.taking_keywords(built_in, description, title)
        maker = _objects.Maker(call, Parameters(description))
        if description.get("remembers"):
            call = _objects.remembering(maker)

        def method(*args: object, **kwargs: object) -> object:
            return call(*args, **kwargs)

        def __init__(this: Object, /, *args: object, **kwargs: object) -> None:
            made = call(*args, **kwargs)
            if made is None:
                raise RuntimeError(f"the Go constructor of {title} returned nil")
            this._go_become(made)

        vars(__init__)["_go_constructor"] = maker
        roles: dict[str, Callable[..., Any]] = {"method": method, "constructor": __init__}
        defined = roles.get(role, call)
        return cast(_Stub, defined if defined is built_in else functools.wraps(stub)(defined))

    def define(self, description: Description) -> Callable[[_Stub], _Stub]:
        """Replaces a signature with the Go function, method or constructor that is described."""
        return lambda stub: self._define(description, stub)

    def field(self, title: str, getter: Description, setter: Description | None) -> property:
        """Returns the property for a field of a class."""
        assignment = None
        if setter is not None:
            assignment = _objects.Maker(self._link(setter, title), Parameters(setter))
        get = self._link(getter, title, doc=f"The Go field {title}.")
        return _objects.Field(get, assignment)

    def function(self, key: str, classes: Classes) -> Callable[[_Stub], _Stub]:
        """`define` for a function of version 1."""
        return lambda stub: self._define(_signature.of_stub(stub, "function", key, classes), stub)

    def method(self, key: str, classes: Classes) -> Callable[[_Stub], _Stub]:
        """`define` for a method of version 1."""
        return lambda stub: self._define(_signature.of_stub(stub, "method", key, classes), stub)

    def constructor(self, key: str, classes: Classes) -> Callable[[_Stub], _Stub]:
        """`define` for a constructor of version 1."""
        return lambda stub: self._define(
            _signature.of_stub(stub, "constructor", key, classes), stub
        )

    def iterator(self, key: str, classes: Classes) -> _IteratorKind:
        """Describes an iterator by the key of the function that advances it."""
        description = _signature.of_names(["self"], "method", key, classes, framework=True)
        return _IteratorKind(self._link(description, "next"))


def library(module_file: str, path: str, *, version: int) -> Library:
    """Returns the library at `path` from a module's folder, which speaks that call version."""
    if version > _VERSION:
        raise ImportError(f"{module_file} was built for a newer ndbridge: upgrade ndbridge")
    folder = os.path.dirname(os.path.abspath(module_file))
    return Library(os.fsencode(os.path.normpath(os.path.join(folder, path))), version)


def stock_library() -> Library:
    """Returns the library that comes with ndbridge, for the modules that come with it."""
    return Library(None)
