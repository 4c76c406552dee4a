"""What is declared of an operator, and the way into Go. This module knows no framework."""

from __future__ import annotations

import enum
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from .. import _core, _signature
from .._signature import Declared, Description, Value

HALVES = ("float16", "bfloat16")
_TENSOR_KINDS = ("in", "out", "array", "like")

Link: TypeAlias = Callable[[Description, str], Callable[..., Any]]


class Caller(enum.IntFlag):
    """Who calls an entry. python/src/call/operator_entry.c explains these."""

    WATCHES = 1
    IS_DISPATCHED = 2
    IS_WHOLE = 4
    IS_SPREAD = 8


def innermost(parameter: Value) -> Value:
    """Look through lists and maps, to the values that they hold."""
    return innermost(parameter["element"]) if parameter["kind"] in ("list", "map") else parameter


def is_tensor(parameter: Value) -> bool:
    """Return whether a parameter is one tensor."""
    return parameter["kind"] in _TENSOR_KINDS


def holds_tensors(parameter: Value) -> bool:
    """Return whether a parameter is a tensor, or a list or a map of them."""
    return is_tensor(innermost(parameter))


def is_written(parameter: Value) -> bool:
    """Return whether a parameter is an Out, or holds some."""
    return innermost(parameter)["kind"] == "out"


def map_tensors(change: Callable[[Any], Any], parameter: Value, value: Any) -> Any:
    """Apply a function to each tensor in an argument. What is no list or map is left to Go."""
    if value is None or not holds_tensors(parameter):
        return value
    if parameter["kind"] == "list" and isinstance(value, list | tuple):
        return [map_tensors(change, parameter["element"], item) for item in value]
    if parameter["kind"] == "map" and isinstance(value, Mapping):
        return {key: map_tensors(change, parameter["element"], value[key]) for key in value}
    return change(value) if is_tensor(parameter) else value


def pack(results: Sequence[Any]) -> Any:
    """Return results as a function does."""
    return tuple(results) if len(results) > 1 else results[0] if results else None


@functools.lru_cache(maxsize=64)
def dtype_name(dtype: object) -> str:
    """Return the name of any framework's dtype."""
    return str(dtype).removeprefix("torch.")


class Operator:
    """A Go function with declared results, or the backward function of one.

    A call is *whole* if it gives what a backward function needs: the hidden results too, and no
    result that is saved is rounded to 16 bits.

    Attributes:
        root: The operator that this is a derivative of, or itself.
        order: Which derivative it is, or 0.
        arguments: What a caller passes, in order; `values` is always one for each of these. A
            backward function also takes each argument whose gradient it fills and that it does not
            name. That has the kind "like": only its shape, dtype and device are read.
        declared: The results, in the order in which the caller gets them.
        saved: The names of the arguments and results that the backward function takes.
        seeded: The names of the results whose gradients it takes.
        call_go: The built-in function that takes all of the description's parameters.
        as_called: The description with `arguments` for its parameters.
    """

    def __init__(
        self, description: Description, title: str, link: Link, forward: Operator | None = None
    ) -> None:
        self.description, self.title, self.forward = description, title, forward
        self.root: Operator = forward.root if forward else self
        self.order: int = forward.order + 1 if forward else 0
        self.declared = description["declared"]
        self.type_parameters = description.get("type_parameters", {})
        self.parameters = {p["name"]: p for p in description["parameters"]}
        filled = {result["name"] for result in self.declared}
        self.arguments = [p for p in description["parameters"] if p["name"] not in filled]
        if forward:
            self.arguments += self._unnamed(forward)
        self.positions = {p["name"]: i for i, p in enumerate(self.arguments)}
        self.tensor_positions = [i for i, p in enumerate(self.arguments) if holds_tensors(p)]
        self.has_containers = not all(is_tensor(self.arguments[i]) for i in self.tensor_positions)
        self.as_called: Description = {**description, "parameters": self.arguments}
        self.call_go = link({**description, "framework": False}, title)

        backward = description.get("backward")
        self.backward = Operator(backward, f"{title}_backward", link, self) if backward else None
        taken = [p for p in self.backward.arguments if p["kind"] != "like"] if self.backward else []
        self.saved = {p["source"] for p in taken if not p.get("gradient")}
        self.seeded = {p["source"] for p in taken if p.get("gradient")}
        self._entry = self.entry(None)

    def _unnamed(self, forward: Operator) -> list[Value]:
        named = {p["source"] for p in self.arguments if not p.get("gradient")}
        return [
            {
                "name": f"_like_{like}",
                "kind": "like",
                "source": like,
                "optional": forward.parameters[like].get("optional", False),
                "on_gpu": forward.parameters[like].get("on_gpu", False),
            }
            for like in (result["like"] for result in self.declared)
            if like not in named
        ]

    def tensors(self, values: Sequence[Any]) -> list[tuple[Value, Any]]:
        """Return each tensor among the arguments, with its parameter."""
        if not self.has_containers:
            arguments = self.arguments
            return [
                (arguments[i], values[i]) for i in self.tensor_positions if values[i] is not None
            ]
        found: list[tuple[Value, Any]] = []
        self.map(values, lambda parameter, tensor: found.append((parameter, tensor)))
        return found

    def map(self, values: Sequence[Any], change: Callable[[Value, Any], Any]) -> list[Any]:
        """Return the arguments, with change(parameter, tensor) in place of each tensor."""
        changed = list(values)
        for i in self.tensor_positions:
            parameter, value = self.arguments[i], values[i]
            if not is_tensor(parameter):
                changed[i] = map_tensors(functools.partial(change, parameter), parameter, value)
            elif value is not None:
                changed[i] = change(parameter, value)
        return changed

    def like(self, result: Declared) -> int:
        """Return the position of the argument whose gradient a result is."""
        return next(
            position
            for position, p in enumerate(self.arguments)
            if p["source"] == result["like"] and not p.get("gradient")
        )

    def is_on_host(self, result: Declared) -> bool:
        """Return whether a result is in host memory wherever the arguments are."""
        if result.get("returned"):
            return False
        parameter = self.parameters[result["name"]]
        return parameter["kind"] == "out" and not parameter.get("on_gpu")

    def can_be_captured(self) -> bool:
        """Return whether a call on a GPU only queues work on its caller's stream."""
        tensors = [p for p in self.parameters.values() if holds_tensors(p)]
        return self.description.get("borrows", False) and all(p.get("on_gpu") for p in tensors)

    def unpack(self, results: Any) -> list[Any]:
        """Undo `pack` for a whole call."""
        return list(results) if len(self.declared) > 1 else [results][: len(self.declared)]

    def no_backward(self, remedy: str) -> NotImplementedError:
        """Return the error for a derivative that has no Go function."""
        if not self.forward:
            lack = f"{self.title} has no backward function, and so no gradient: write one"
        else:
            order = "higher" if self.order > 1 else "second"
            lack = (
                f"{self.root.title} has no {order} derivative: give its backward function one of "
                "its own"
            )
        return NotImplementedError(f"{lack}, with //ndbridge:backward, or {remedy}")

    def run(
        self,
        values: Sequence[Any],
        framework: str | None,
        batch_rank: int = 0,
        *,
        is_whole: bool = False,
        only_32_bits: bool = False,
    ) -> Any:
        """Call Go, with no framework watching. Without a framework, the results are Arrays."""
        return _core._run_operator(
            self._entry, tuple(values), framework, batch_rank, is_whole, only_32_bits
        )

    def entry(
        self,
        general: Callable[..., Any] | None,
        caller: Caller = Caller(0),  # noqa: B008
        module: str = __name__,
        doc: str = "",
    ) -> Callable[..., Any]:
        """Return a built-in function that takes the arguments.

        It takes a call to Go if nobody else has to see it. Otherwise it calls `general`, with a
        value for each argument, and with `framework` if that was given.
        """
        places = {name: place for place, name in enumerate(self.parameters)}
        arguments = tuple(
            (sys.intern(p["name"]), _kind(p), places.get(p["name"], -1), p.get("optional", False))
            + ((p["default"],) if "default" in p else ())
            for p in self.arguments
        )
        generic = {name: index for index, name in enumerate(self.type_parameters)}
        results = tuple(
            (
                places.get(result["name"], -1),
                self.like(result) if "like" in result else -1,
                generic.get(result.get("type_parameter", ""), -1),
                result.get("dtype"),
                self.is_on_host(result),
                result.get("saved", False),
                result["name"] in self.saved,
            )
            for result in self.declared
        )
        doc = f"{self.title.rpartition('.')[2]}({_signature.text(self.as_called)})\n--\n\n{doc}"
        return _core._go_operator(
            self.call_go, general, self.title, module, doc, arguments, results, caller
        )


def _kind(parameter: Value) -> str:
    """Return what `argument_plan` calls the kind."""
    if holds_tensors(parameter):
        return "t" if is_tensor(parameter) else "c"
    return "i" if parameter["kind"] == "int" and "type_parameter" not in parameter else "-"
