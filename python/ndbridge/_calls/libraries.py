"""Makes Python's functions of the descriptions in a generated module.

include/private/call.h explains the keys by which Go functions are found.
"""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast, get_args

from .. import _core, _frameworks, _signature
from .._arguments import Parameters
from .._objects import Maker, Object
from .._objects.fields import Field
from .._objects.immutable import remembering
from .._operators import routing
from .._operators.operator import Operator
from .._signature import Classes, Description
from . import goroutines
from .annotations import Framework
from .iterators import Iterator, IteratorKind

CALL_VERSION = 3  # NDB_CALL_VERSION

_Stub = TypeVar("_Stub", bound=Callable[..., Any])

_FRAMEWORKS = get_args(Framework)


def _choose_framework(wanted: object, first_tensor: object) -> str | None:
    """Returns the method of Array that converts results, if any."""
    if wanted is not None:
        if not isinstance(wanted, str) or wanted not in _FRAMEWORKS:
            raise ValueError(f"framework is {wanted!r}, want one of {', '.join(_FRAMEWORKS)}")
        return None if wanted == "ndbridge" else wanted
    kind: type = type(first_tensor)
    return _frameworks.name_of(kind)


class Library:
    """A Go library, which is loaded by the first call into it."""

    def __init__(self, path: bytes | None) -> None:
        self._path = path

    def _link(
        self, description: Description, title: str, module: str = __name__, doc: str = ""
    ) -> Callable[..., Any]:
        """Returns the built-in function that calls Go."""
        return _core._go_function(
            self._path,
            title,
            module,
            f"{title.rpartition('.')[2]}({_signature.text(description)})\n--\n\n{doc}",
            _signature.parameters(description),
            tuple(description["instances"]),
            _signature.type_parameters(description),
            _choose_framework if description.get("framework") else None,
            _signature.gpu_use(description),
        )

    def _define(self, description: Description, stub: _Stub) -> _Stub:
        role, title = description["role"], stub.__qualname__
        if role == "constructor":
            title = title.rpartition(".")[0]
        doc = inspect.cleandoc(stub.__doc__ or "")
        if "declared" in description:
            operator = Operator(description, title, self._link)
            built_in = routing.publish(operator, self._path, stub.__module__, doc)
            description = operator.as_called
            twin: goroutines.Twin = functools.partial(goroutines.run_operator, built_in)
        else:
            built_in = self._link(description, title, stub.__module__, doc)
            twin = functools.partial(goroutines.run, built_in)
        call = _signature.taking_keywords(built_in, description, title)
        twin = _signature.taking_keywords(twin, description, title)
        maker = Maker(call, Parameters(description))
        if description.get("remembers"):
            call, twin = remembering(maker, twin)

        def method(*args: object, **kwargs: object) -> object:
            return call(*args, **kwargs)

        def become(this: Object, made: Object | None) -> None:
            if made is None:
                raise RuntimeError(f"the Go constructor of {title} returned nil")
            this._go_become(made)

        def __init__(this: Object, /, *args: object, **kwargs: object) -> None:
            become(this, call(*args, **kwargs))

        async def init_twin(this: Object, /, *args: object, **kwargs: object) -> None:
            become(this, await twin(*args, **kwargs))

        vars(__init__)["_go_constructor"] = maker
        roles: dict[str, Callable[..., Any]] = {"method": method, "constructor": __init__}
        defined = roles.get(role, call)
        goroutines.twins[defined] = init_twin if role == "constructor" else twin
        return cast(_Stub, defined if defined is built_in else functools.wraps(stub)(defined))

    def define(self, description: Description) -> Callable[[_Stub], _Stub]:
        """Replaces a signature with the Go function, method or constructor that is described."""
        return lambda stub: self._define(description, stub)

    def field(self, title: str, getter: Description, setter: Description | None) -> property:
        """Returns the property for a field of a class."""
        assignment = None
        if setter is not None:
            assignment = Maker(self._link(setter, title), Parameters(setter))
        get = self._link(getter, title, doc=f"The Go field {title}.")
        return Field(get, getter["results"][0], assignment)

    def iterator(self, key: str, classes: Classes) -> IteratorKind:
        """Describes an iterator by the key of the function that advances it."""
        description = _signature.of_key(key, classes, "self", framework=True)
        closing = _signature.of_key("close(o)()", lambda: [Iterator], "self")
        return IteratorKind(self._link(description, "next"), self._link(closing, "close"))

    def collector(self) -> Callable[[], None]:
        """Returns the function that gives the garbage of Go's heap back to the system."""
        return self._link(_signature.of_key("collect()()", list), "collect")


def library(module_file: str, path: str, *, version: int) -> Library:
    """Returns the library at `path` from a module's folder, which speaks that call version."""
    if version != CALL_VERSION:
        age = "an older" if version < CALL_VERSION else "a newer"
        raise ImportError(
            f"{module_file} was built for {age} ndbridge than {_core.__version__}: rebuild its "
            "wheel with this release in go.mod, or install the ndbridge that it was built with"
        )
    folder = os.path.dirname(os.path.abspath(module_file))
    return Library(os.fsencode(os.path.normpath(os.path.join(folder, path))))


def stock_library() -> Library:
    """Returns the library that comes with ndbridge, for the modules that come with it."""
    return Library(None)
