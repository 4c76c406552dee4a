"""The description of a Go function, and what Python's way of calling it follows from that.

A generated module writes each description as a plain dict.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, Literal, Required, TypeAlias, TypedDict

# Gives what makes each struct and handle in a key, once the module has defined them.
Classes: TypeAlias = Callable[[], list[object]]
Role: TypeAlias = Literal["function", "method", "constructor"]

_FLAGS = "optional", "read_only", "varies"


class Value(TypedDict, total=False):
    """A parameter, a result, or a part of one."""

    name: str
    # "in", "out" or "array" for a tensor; "bool", "int", "float", "complex", "str" or "bytes";
    # "list", "map", "struct", "pointer", "object", "iterator" or "callback".
    kind: str
    dtype: str  # Of a number, an "in" or an "out", unless a type parameter gives it.
    type_parameter: str
    element: Value  # What a list, a map, a pointer or an iterator holds.
    fields: list[Value]  # Of a struct.
    pattern: list[str]  # As the directive has it: "4", "n", "_", "..." or "batch...".
    default: object
    optional: bool  # Whether None stands for nil.
    read_only: bool  # Whether Go cannot write to the arrays in it.
    varies: bool  # Whether the instances take it as different types.
    on_gpu: bool  # Whether a tensor is on the GPU when the call is.
    keywords: list[Value]  # The fields of a struct that may be passed one by one.
    # In a backward function: the forward's parameter or result that this is, or is the gradient of.
    source: str
    gradient: bool


# An axis of a declared result: a number, an entry of a pattern, ("parameter", name), or one of
# "+", "-", "*", "/", "%", "min" and "max" with its two operands. Division rounds down.
Formula: TypeAlias = int | str | tuple[Any, ...]


class Declared(TypedDict, total=False):
    """A result that the directive names after "->"."""

    name: Required[str]
    returned: bool  # Whether it is the next of Go's results, and not a parameter.
    # With neither of these two, it has the dtype of the first tensor argument.
    dtype: str
    type_parameter: str
    axes: list[Formula]
    like: str  # For a gradient: the forward's argument whose shape, dtype and device it has.
    saved: bool  # Whether only the backward function gets it.


class Description(TypedDict, total=False):
    """A function, a method or a constructor. A method's first parameter is self."""

    role: Required[Role]
    parameters: Required[list[Value]]
    results: Required[list[Value]]
    type_parameters: dict[str, list[str]]  # The dtypes that each allows.
    # The key of each instance, in the order of itertools.product over those dtypes.
    instances: Required[list[tuple[str, Classes]]]
    framework: bool  # Whether it has that keyword.
    remembers: bool  # Whether it is a constructor whose object keeps the arguments.
    gpu: Literal["also", "always"]  # When it is given a stream: see `gpu_use`.
    borrows: bool  # Whether its tensors on a GPU need no order but that stream's.
    gpu_halves: list[str]  # The 16-bit floats for which a generic function has a GPU body.
    declared: list[Declared]  # Only an operator has this.
    digest: str  # It changes with anything that is declared of an operator.
    backward: Description


def of_key(key: str, classes: Classes, *names: str, framework: bool = False) -> Description:
    """Describes a function of which only the key and the parameters' names are known."""
    return {
        "role": "function",
        "parameters": [{"name": name} for name in names],
        "results": [],
        "instances": [(key, classes)],
        "framework": framework,
    }


def _literal(value: object) -> str:
    """Writes a default so that `inspect` can read it back."""
    return ascii(value) if isinstance(value, str | bytes) else repr(value).replace("inf", "1e999")


def text(description: Description) -> str:
    """Returns the parameter list that `help` and `inspect.signature` show."""
    parts: list[str] = []
    after_default = False
    for parameter in description["parameters"]:
        if "default" in parameter:
            parts.append(f"{parameter['name']}={_literal(parameter['default'])}")
            after_default = True
            continue
        if after_default and "*" not in parts:  # Python has no other way to write it.
            parts.append("*")
        parts.append(parameter["name"])
    if description.get("framework"):
        parts += ["framework=None"] if "*" in parts else ["*", "framework=None"]
    return ", ".join(parts)


def parameters(description: Description) -> tuple[tuple[object, ...], ...]:
    """Returns what the extension needs of each parameter: see `parameter` in call.h."""
    generic = list(description.get("type_parameters", ()))

    def decides(value: Value) -> int:
        if value.get("kind") in ("list", "map"):
            return decides(value["element"])
        is_generic = value.get("kind") in ("in", "out") and "type_parameter" in value
        return generic.index(value["type_parameter"]) if is_generic else -1

    return tuple(
        (sys.intern(p["name"]), *(p.get(flag, False) for flag in _FLAGS), decides(p))
        + ((p["default"],) if "default" in p else ())
        for p in description["parameters"]
    )


def type_parameters(description: Description) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """Returns the dtypes of each type parameter, in words and as a tuple."""
    return tuple(
        (" or ".join(filter(None, [", ".join(dtypes[:-1]), dtypes[-1]])), tuple(dtypes))
        for dtypes in description.get("type_parameters", {}).values()
    )


def gpu_use(description: Description) -> int:
    """Returns the flags that call.h explains, from GPU_ALSO on."""
    when = {None: 0, "also": 1, "always": 2}[description.get("gpu")]
    return when | 4 * description.get("borrows", False)


def taking_keywords(
    call: Callable[..., Any], description: Description, title: str
) -> Callable[..., Any]:
    """Returns `call`, made to take the fields of its struct parameters by keyword."""
    for position, parameter in enumerate(description["parameters"]):
        if "keywords" in parameter:
            call = _gathering(call, position, parameter, title)
    return call


def _gathering(
    call: Callable[..., Any], position: int, parameter: Value, title: str
) -> Callable[..., Any]:
    name, optional = parameter["name"], parameter.get("optional", False)
    defaults = {field["name"]: field["default"] for field in parameter["keywords"]}

    def gather(*args: Any, **kwargs: Any) -> Any:
        given = {key: kwargs.pop(key) for key in defaults if key in kwargs}
        value = args[position] if position < len(args) else kwargs.get(name)
        if value is None:
            value = None if optional and not given else defaults | given
        elif isinstance(value, tuple) and hasattr(value, "_asdict"):
            value = defaults | value._asdict() | given
        elif hasattr(value, "keys"):
            value = {**defaults, **value, **given}
        elif given:
            kind = type(value).__qualname__
            raise TypeError(f"{title}({name}): want a dict or the struct's named tuple, got {kind}")
        if position < len(args):
            return call(*args[:position], value, *args[position + 1 :], **kwargs)
        kwargs[name] = value
        return call(*args, **kwargs)

    return gather
