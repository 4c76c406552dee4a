"""Compiles a model to a `.pt2` package, with a description by which Go checks each run."""

from __future__ import annotations

import faulthandler
import functools
import json
import os
import resource
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch._inductor
from torch.export.graph_signature import OutputKind
from torch.multiprocessing.reductions import StorageWeakRef

from . import guards
from .conditions import Conditions
from .lengths import Lengths, Sizes, formula
from .source import Source, Tensors, is_tensor, outputs_in

DESCRIPTION = "extra/ndbridge.json"
FORMAT = 1
Check = Callable[[Tensors, Tensors], None]  # Raises unless the inputs give the answers.


def write(source: Source, path: Path) -> None:
    refuse_custom_operators(source.program)
    program = guards.decomposed(source.program)
    lengths = Lengths(source, program)
    description = describe(source, program, lengths)
    smallest, graph = lengths.smallest_traced(), program.module(check_guards=False)
    short = [
        case for case in lengths.short_cases() if is_traced_right(graph, lengths, smallest | case)
    ]

    separate_outputs(program)
    description |= compile_guarded(source, program, path)
    check = checker(source, path, description["stateful"])
    check(source.example, source.answers(source.example))

    # The compiler assumes more of the example's lengths, but mostly just to choose the faster code.
    for fact in lengths.new_assumptions():
        if not passes(check, lengths, lengths.against(fact)):
            lengths.assumptions.append(fact)
    smallest = lengths.smallest_traced()
    if smallest and (trial := lengths.trial(smallest)):
        check(*trial)
    conditions = Conditions(lengths)
    conditions.allow_short([case for case in short if passes(check, lengths, smallest | case)])
    description["conditions"] = conditions.found
    with zipfile.ZipFile(path, "a") as package:
        top = package.namelist()[0].partition("/")[0]
        package.writestr(f"{top}/{DESCRIPTION}", json.dumps(description))


def compile_guarded(source: Source, program: torch.export.ExportedProgram, path: Path) -> Any:
    """Write the package, and return what its description must say of that."""
    settings: dict[str, Any] = {"cpp.dynamic_threads": True}
    unguarded, failures = guards.guard(program.graph_module)
    if unguarded:
        warnings.warn(f"compiling for one thread: {unguarded[0]} cannot be guarded", stacklevel=4)
        settings = {"cpp.threads": 1}
    program.example_inputs = (), source.arguments(source.example)
    with source.restored():
        torch._inductor.aoti_compile_and_package(
            program, package_path=str(path), inductor_configs=settings
        )
    with zipfile.ZipFile(path) as package:
        texts = {name.partition(".wrapper")[2]: name for name in package.namelist()}
        if b"aoti_torch_proxy_executor_call_function(" in package.read(texts[".cpp"]):
            called = {
                n["node"]["target"] for n in json.loads(package.read(texts[".json"]))["nodes"]
            }
            raise ValueError(
                f"the engine aoti cannot call {', '.join(sorted(called))}, which torch has no C "
                "function for: export the model as .onnx, or use the engine python"
            )
    return {"oneThread": bool(unguarded), "failures": failures}


def passes(check: Check, lengths: Lengths, sizes: Sizes | None) -> bool:
    """Whether the module takes inputs of these sizes, and check then raises nothing.

    Code may crash at sizes that it was not made for, as an LSTM's does at an empty batch. So a
    forked child tries them.
    """
    if not sizes or not lengths.holds(sizes):
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of threads that the child lacks, and does not use.
        child = os.fork()
    if not child:
        try:
            faulthandler.disable()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            torch.set_num_threads(1)  # OpenMP would wait for the parent's team.
            if trial := lengths.trial(sizes):
                check(*trial)
                os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def checker(source: Source, path: Path, stateful: bool) -> Check:
    """Return a function that checks the package's answers, each time from a fresh state."""
    load: Any = functools.partial(torch._inductor.aoti_load_package, str(path))
    load = load if stateful else functools.cache(load)
    return lambda inputs, answers: source.check(
        outputs_in(load()(**source.arguments(inputs))), answers
    )


def separate_outputs(program: torch.export.ExportedProgram) -> None:
    """Copy each output that lies in a weight, an input or an output, since Go may write to it."""
    graph = program.graph

    def memory_of(node: torch.fx.Node) -> StorageWeakRef | None:
        value: Any = node.meta.get("val")
        return StorageWeakRef(value.untyped_storage()) if is_tensor(value) else None  # type: ignore[no-untyped-call]

    results = list(graph.output_node().args[0])
    taken = set(map(memory_of, graph.find_nodes(op="placeholder")))
    for i, spec in enumerate(program.graph_signature.output_specs):
        if isinstance(results[i], torch.fx.Node) and (memory := memory_of(results[i])):
            if memory in taken and spec.kind == OutputKind.USER_OUTPUT:
                with graph.inserting_before(graph.output_node()):
                    copy = graph.call_function(torch.ops.aten.clone.default, (results[i],))
                copy.meta, spec.arg.name, results[i] = dict(results[i].meta), copy.name, copy
            taken.add(memory)
    graph.output_node().args = (tuple(results),)
    program.graph_module.recompile()


def refuse_custom_operators(program: torch.export.ExportedProgram) -> None:
    for _, node in guards.calls(program.graph_module):
        operator: Any = node.target
        if operator.namespace not in ("aten", "prims", "export"):
            raise ValueError(
                f"the engine aoti cannot call the custom operator {operator.name()}: "
                "export a model with Go operators as .onnx"
            )


def describe(source: Source, program: torch.export.ExportedProgram, lengths: Lengths) -> Any:
    signature = program.graph_signature
    written = set(signature.user_inputs_to_mutate.values())
    inputs = [
        spec(name, node.meta["val"])
        | {"order": example.dim_order(), "written": node.name in written}
        for name, node, example in zip(
            source.input_names, lengths.placeholders, source.example, strict=True
        )
    ]
    kinds = [output.kind for output in signature.output_specs]
    results = [
        result.meta["val"] if isinstance(result, torch.fx.Node) else result
        for kind, result in zip(kinds, program.graph.output_node().args[0], strict=True)
        if kind == OutputKind.USER_OUTPUT
    ]
    return {
        "format": FORMAT,
        "inputs": inputs,
        "outputs": [spec(*pair) for pair in zip(source.output_places, results, strict=True)],
        "stateful": bool(set(kinds) - {OutputKind.USER_OUTPUT, OutputKind.USER_INPUT_MUTATION}),
    }


def spec(name: str, value: Any) -> dict[str, Any]:
    if not is_tensor(value):
        return {"name": name}
    shape = [int(n) if (n := formula(length)).is_Integer else -1 for length in value.shape]
    return {"name": name, "dtype": str(value.dtype).removeprefix("torch."), "shape": shape}


def is_traced_right(graph: torch.fx.GraphModule, lengths: Lengths, sizes: Sizes) -> bool:
    """Whether the graph gives the module's answers at these sizes, with the shapes as traced.

    Compiled code trusts those shapes, so it is not safe to try it before this.
    """
    source = lengths.source

    class Checked(torch.fx.Interpreter):
        def run_node(self, node: torch.fx.Node) -> Any:
            result = super().run_node(node)
            if isinstance(traced := node.meta.get("val"), torch.Tensor):
                for length, real in zip(traced.shape, result.shape, strict=True):
                    if (value := formula(length).subs(sizes)).is_Integer and value != real:
                        raise ValueError(f"{node} has another shape than it was traced with")
            return result

    def check(inputs: Tensors, answers: Tensors) -> None:
        results = Checked(graph).run(*source.leaves(inputs), enable_io_processing=False)
        source.check(outputs_in(results), answers)

    return passes(check, lengths, sizes)
