"""Writes a model as ONNX."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from .lengths import Lengths
from .source import Source

LARGEST_FILE = 1900 << 20  # Protobuf's limit is 2 GiB.


def write(source: Source, path: Path) -> None:
    if missing := [p for p in ("onnxscript", "onnxruntime") if not importlib.util.find_spec(p)]:
        raise ModuleNotFoundError(f"to export as ONNX, run: pip install {' '.join(missing)}")
    if shared := set(source.input_names) & set(source.output_names):
        raise ValueError(f"ONNX cannot have an input and an output named {min(shared)!r}")
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ.get("ORT_DISABLE_TELEMETRY") or "1"

    program = source.program.run_decompositions({})
    if state := program.graph_signature.buffers_to_mutate:
        raise ValueError(
            f"the module writes to its buffer {min(state.values())!r}, and ONNX keeps no state: "
            "pass it in and out, or export as .pt2"
        )
    lengths = Lengths(source, program)
    with source.restored():
        exported: Any = torch.onnx.export(program, dynamo=True, verbose=False)
    name_values(exported.model.graph, source)
    size = sum(value.const_value.nbytes for value in exported.model.graph.initializers.values())
    exported.save(path, external_data=size > LARGEST_FILE)

    run = runner(path, source)
    source.check(run(source.example), source.answers(source.example))
    if (smallest := lengths.smallest_traced()) and (trial := lengths.trial(smallest)):
        source.check(run(trial[0]), trial[1])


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


def runner(path: Path, source: Source) -> Any:
    import onnxruntime  # type: ignore[import-untyped]

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])

    def run(inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        values = dict(zip(source.input_names, map(to_value, inputs), strict=True))
        return list(map(from_value, session.run_with_ort_values(source.output_names, values)))

    return run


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
