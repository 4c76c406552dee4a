"""Writes a model as ONNX."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from .lengths import Lengths
from .source import Source, Tensors

LARGEST_FILE = 1900 << 20  # Protobuf's limit is 2 GiB.


def write(source: Source, path: Path) -> None:
    if missing := [p for p in ("onnxscript", "onnxruntime") if not importlib.util.find_spec(p)]:
        raise ModuleNotFoundError(f"to export as ONNX, run: pip install {' '.join(missing)}")
    if shared := set(source.input_names) & set(source.output_names):
        raise ValueError(f"ONNX cannot have an input and an output named {min(shared)!r}")
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ.get("ORT_DISABLE_TELEMETRY") or "1"

    program = source.program.run_decompositions({torch.ops.aten.div.Tensor_mode: divide_exactly})
    if state := program.graph_signature.buffers_to_mutate:
        raise ValueError(
            f"the module writes to its buffer {min(state.values())!r}, and ONNX keeps no state: "
            "pass it in and out, or export as .pt2"
        )
    from . import operators  # It needs those packages.

    lengths, table = Lengths(source, program), operators.translations(source.program)
    with source.restored():
        exported: Any = torch.onnx.export(
            program, dynamo=True, verbose=False, custom_translation_table=table
        )
    guard(exported.model.graph)
    name_values(exported.model.graph, source)
    size = sum(value.const_value.nbytes for value in exported.model.graph.initializers.values())
    exported.save(path, external_data=size > LARGEST_FILE)

    check = checker(source, path, exported.exported_program if table else None)
    check(source.example, source.answers(source.example))
    if (smallest := lengths.smallest_traced()) and (trial := lengths.trial(smallest)):
        check(*trial)


def divide_exactly(a: Any, b: Any, *, rounding_mode: str | None = None) -> Any:
    """torch's exporter would truncate a quotient of integers by way of float32."""
    if rounding_mode != "trunc" or torch.result_type(a, b).is_floating_point:
        return NotImplemented
    return (a - torch.fmod(a, b)) // b


def guard(graph: Any) -> None:
    """Put a check before each node at which a bad input would make ONNX Runtime end the process."""
    from onnxscript import ir

    for number, node in enumerate(list(graph.all_nodes())):
        tape: Any = ir.tape.Tape()

        def wide(value: Any, tape: Any = tape) -> Any:
            if isinstance(value, ir.Value):
                return tape.op("Cast", [value], {"to": ir.DataType.INT64})
            return tape.op("Constant", [], {"value": ir.tensor(value, ir.DataType.INT64)})

        if node.op_type in ("LSTM", "GRU", "RNN"):
            place, why = 0, f"recurrent layer {number} has an empty input"
            bad = tape.op("Equal", [tape.op("Size", node.inputs[:1]), wide(0)])
        elif dtype := risky_division(node):
            place, why = 1, f"integer division {number} is by zero, or overflows"
            a, b = map(wide, node.inputs)
            lowest = tape.op("Equal", [a, wide(int(dtype.min))])
            overflows = tape.op("And", [lowest, tape.op("Equal", [b, wide(-1)])])
            bad = tape.op("Or", [overflows, tape.op("Equal", [b, wide(0)])])
        else:
            continue
        # ONNX has no assertion. This fails unless the count is 0, and the error holds its name.
        count = tape.op("ReduceSum", [wide(bad)], {"keepdims": 0})
        one = tape.op("Gather", [wide([1]), count], name=why)
        value = node.inputs[place]
        node.replace_input_with(place, tape.op("Mul", [value, tape.op("CastLike", [one, value])]))
        for i, added in enumerate(tape.nodes):
            added.outputs[0].name = f"guard {i} of node {number}"
            added.name = added.name or added.outputs[0].name
        node.prepend(tape.nodes)


def risky_division(node: Any) -> Any:
    """Return the dtype of an integer division that may be by 0 or by -1, and otherwise None."""
    from onnxscript import ir

    if node.op_type not in ("Div", "Mod") or node.domain:
        return None
    fixed = ir.convenience.get_const_tensor(node.inputs[1])
    if fixed is not None and (fixed.numpy() > 0).all():
        return None
    dtypes = (value.dtype for value in (*node.outputs, *node.inputs))
    return next((dtype for dtype in dtypes if dtype and dtype.is_integer()), None)


def name_values(graph: Any, source: Source) -> None:
    """Give the inputs and outputs their names, which no other value may then have."""
    from onnxscript import ir

    del graph.outputs[: len(graph.outputs) - len(source.output_names)]  # Inputs that it writes to.
    for i, value in enumerate(graph.outputs):
        if value.producer() is None or value in graph.outputs[:i]:
            graph.append(node := ir.node("Identity", [value]))
            graph.outputs[i] = copy = node.outputs[0]
            copy.type, copy.shape = value.type, value.shape
    names = [*source.input_names, *source.output_names]
    inner = (value for node in graph.all_nodes() for value in node.outputs)
    for value in [*graph.initializers.values(), *inner]:
        if value.name in names:
            value.name += " (inner)"
    for value, name in zip([*graph.inputs, *graph.outputs], names, strict=True):
        value.name = name


def checker(source: Source, path: Path, with_operators: Any) -> Callable[[Tensors, Tensors], None]:
    """Return a function that checks the file's answers to inputs.

    If the model has Go operators, their program gives each call's results, and the arguments that
    the file must arrive at.
    """
    import onnx
    import onnxruntime  # type: ignore[import-untyped]

    from . import operators

    model = onnx.load(path, load_external_data=False)
    names = operators.cut_out(model)
    onnx.save(model, cut := path.with_name("cut " + path.name))  # Beside any weights.
    session = onnxruntime.InferenceSession(cut, providers=["CPUExecutionProvider"])
    cut.unlink()

    def check(inputs: Tensors, answers: Tensors) -> None:
        feed = dict(zip(source.input_names, inputs, strict=True))
        calls = []
        if with_operators:
            calls = operators.record(
                with_operators.module(check_guards=False), source.leaves(inputs)
            )
        wanted: dict[str, torch.Tensor] = {}
        for (shown, fed), (arguments, results) in zip(names, calls, strict=True):
            feed.update(zip(fed, results, strict=True))
            wanted |= {shown[place]: tensor for place, tensor in arguments.items()}
        wanted.update(zip(source.output_names, answers, strict=True))
        values = {name: to_value(tensor) for name, tensor in feed.items()}
        got = session.run_with_ort_values(list(wanted), values)
        source.check(list(map(from_value, got)), list(wanted.values()), list(wanted))

    return check


def to_value(tensor: torch.Tensor) -> Any:
    """NumPy lacks some dtypes, so those go as integers with ONNX's number for their type."""
    from onnxruntime import OrtValue

    tensor = tensor.contiguous()
    if tensor.dtype == torch.bfloat16:
        return OrtValue.ortvalue_from_numpy_with_onnx_type(tensor.view(torch.int16).numpy(), 16)
    return OrtValue.ortvalue_from_numpy(tensor.numpy())


def from_value(value: Any) -> torch.Tensor:
    if value.data_type() == "tensor(bfloat16)":
        return from_dlpack(value).clone()
    return torch.tensor(value.numpy())
