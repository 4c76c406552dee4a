"""Writes each call of a Go operator as a node of an ONNX graph.

One ONNX operator, ndbridge.Call, stands for them all. Node in internal/linked/linked.go describes
its attributes and inputs. Numbers are inputs too, since an attribute would round them to float32.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxscript
import torch
from onnxscript import ir

from .._operators import inference
from .._operators.operator import Operator, holds_tensors, innermost, is_written
from .._operators.torch_registry import operator_of
from .._operators.torch_schema import Schema
from .._signature import Value
from . import guards

DOMAIN = "ndbridge"
op: Any = onnxscript.opset18


def translations(program: torch.export.ExportedProgram) -> dict[Any, Callable[..., Any]]:
    """Return, for torch's exporter, a function that writes each of the program's Go operators."""
    table: dict[Any, Callable[..., Any]] = {}
    for part, node in guards.calls(program.graph_module):
        if go := operator_of(node.target):
            if any(map(is_written, go.arguments)):
                raise ValueError(f"{go.title} writes to an argument, which ONNX cannot express")
            if part is not program.graph_module:
                raise ValueError(f"{go.title} is called in a branch or a loop: move it out")
            table[node.target] = translation(go)
    return table


def translation(go: Operator) -> Callable[..., Any]:
    def write(*arguments: Any) -> Any:
        values = Schema(go).complete(arguments)
        spec_of = lambda tensor: inference.Spec((), tensor.dtype.numpy().name)  # noqa: E731
        instance, types = inference.choose_instance(go, values, spec_of)
        inputs, counts = [], []
        for parameter, value in zip(go.arguments, values, strict=True):
            given = [] if value is None else operands(parameter, value, types)
            inputs += given
            counts.append(-1 if value is None else len(given))
        hidden = [i for i, result in enumerate(go.declared) if result.get("saved")]
        return call_with(len(go.declared) - len(hidden))(
            *inputs,
            key=go.description["instances"][instance][0],
            digest=go.description["digest"],
            counts=" ".join(map(str, counts)),
            hidden=" ".join(map(str, hidden)),
        )

    return write


def operands(parameter: Value, value: Any, types: dict[str, str]) -> list[Any]:
    """Return the inputs that stand for an argument."""
    is_list = parameter["kind"] == "list"
    if holds_tensors(parameter):
        return list(value) if is_list else [value]
    element = innermost(parameter["element"] if parameter["kind"] == "pointer" else parameter)
    if element["kind"] == "str":
        if is_list:
            raise ValueError(f"ONNX cannot pass the list of strings {parameter['name']!r} to Go")
        return [constant(np.frombuffer(value.encode(), np.uint8))]
    dtype = types.get(element.get("type_parameter", ""), element["kind"])
    wide = "bool" if dtype == "bool" else "int64" if "int" in dtype else "float64"
    numbers = list(value) if is_list else [value]
    if dtype.startswith("complex"):
        numbers = [part for n in numbers for part in (complex(n).real, complex(n).imag)]
    parts = [
        op.Reshape(op.Cast(n, to=ir.DataType.from_numpy(np.dtype(wide))), constant(np.array([1])))
        if isinstance(n, ir.Value)
        else constant(np.array([n], wide))
        for n in numbers
    ]
    return [op.Concat(*parts, axis=0) if parts else constant(np.empty(0, wide))]


def constant(array: Any) -> Any:
    return op.Constant(value=ir.tensor(array))


@functools.cache
def call_with(outputs: int) -> Any:
    """Return the operator, as one with that many outputs."""
    kind = onnx.defs.OpSchema
    variadic = kind.FormalParameterOption.Variadic
    names = ["inputs", *(f"output{i}" for i in range(outputs))]
    types = onnx.defs.get_schema("Identity", 13).type_constraints[0].allowed_type_strs
    schema = kind(
        "Call",
        DOMAIN,
        1,
        inputs=[
            kind.FormalParameter("inputs", "inputs", param_option=variadic, is_homogeneous=False)
        ],
        outputs=[kind.FormalParameter(name, name) for name in names[1:]],
        type_constraints=[(name, types, "") for name in names],
        attributes=[
            kind.Attribute(name, kind.AttrType.STRING, "")
            for name in ("key", "digest", "counts", "hidden")
        ],
    )
    return onnxscript.values.Op(onnxscript.values.Opset(DOMAIN, 1), "Call", schema)


def cut_out(model: onnx.ModelProto) -> list[tuple[list[str], list[str]]]:
    """Replace each call, which ONNX Runtime cannot make from Python, with outputs for its inputs
    and inputs for its outputs. Return the names of both.
    """
    graph = model.graph
    types = {value.name: value.type for value in [*graph.value_info, *graph.output]}
    calls: list[tuple[list[str], list[str]]] = []
    for node in [node for node in graph.node if node.domain == DOMAIN]:
        graph.node.remove(node)
        shown = [f"argument {i} of call {len(calls)}" for i in range(len(node.input))]
        fed = [f"result {i} of call {len(calls)}" for i in range(len(node.output))]
        for source, target in zip([*node.input, *fed], [*shown, *node.output], strict=True):
            graph.node.append(onnx.helper.make_node("Identity", [source], [target]))
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in shown)
        for name, output in zip(fed, node.output, strict=True):
            graph.input.append(onnx.ValueInfoProto(name=name, type=types[output]))
        calls.append((shown, fed))
    return calls


Call = tuple[dict[int, torch.Tensor], list[torch.Tensor]]


def record(graph: torch.fx.GraphModule, inputs: list[Any]) -> list[Call]:
    """Run a graph, and return each call's tensor inputs, by their places, and its results."""
    calls: list[Call] = []

    class Recorder(torch.fx.Interpreter):
        def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
            result = super().call_function(target, args, kwargs)
            if isinstance(target, torch._ops.OpOverload) and (go := operator_of(target)):
                given: list[Any] = []
                for parameter, value in zip(go.arguments, Schema(go).complete(args), strict=True):
                    if value is not None:
                        is_many = holds_tensors(parameter) and parameter["kind"] == "list"
                        given += value if is_many else [value]
                tensors = {i: t.clone() for i, t in enumerate(given) if isinstance(t, torch.Tensor)}
                results = result if isinstance(result, tuple | list) else [result]
                calls.append((tensors, [t.clone() for t in results]))
            return result

    Recorder(graph).run(*inputs, enable_io_processing=False)
    return calls
