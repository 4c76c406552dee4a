"""The module that is being exported: its graph, its names, and its own answers."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils.dlpack import from_dlpack

OLDEST_TORCH = "2.9"
ROUGH = torch.float16, torch.bfloat16
Tensors = list[torch.Tensor]


class Source:
    """A module in evaluation mode. Inputs and outputs are flat lists, as their names are."""

    @classmethod
    @contextlib.contextmanager
    def of(cls, module: Any, *arguments: Any) -> Iterator[Source]:
        if torch.__version__ < OLDEST_TORCH:
            raise RuntimeError(f"export_model needs torch {OLDEST_TORCH}, got {torch.__version__}")
        if not isinstance(module, torch.nn.Module):
            raise TypeError(f"want a torch.nn.Module, got {type(module).__name__}")
        modes = [(part, part.training) for part in module.modules()]
        module.eval()
        try:
            with torch.no_grad():
                yield cls(module, *arguments)
        finally:
            for part, training in modes:
                part.training = training

    def __init__(
        self,
        module: torch.nn.Module,
        inputs: Mapping[str, Any],
        dynamic_shapes: Any,
        tolerance: float | None,
    ) -> None:
        if not isinstance(inputs, Mapping):
            raise TypeError(f"want the inputs as a dict, by name, got {type(inputs).__name__}")
        self.module = module
        paths, self._input_tree = pytree.tree_flatten_with_path(dict(inputs))
        self._leaves = [own_copy(leaf) for _, leaf in paths]
        self.example = [leaf for leaf in self._leaves if isinstance(leaf, torch.Tensor)]
        self.input_names = distinct(
            [
                name_of(p)
                for (p, _), leaf in zip(paths, self._leaves, strict=True)
                if is_tensor(leaf)
            ]
        )
        held = [*self.example, *module.parameters(), *module.buffers()]
        if devices := {str(tensor.device) for tensor in held} - {"cpu"}:
            raise ValueError(f"want the module and its inputs on the cpu, got {min(devices)}")

        self._writable = [p for p in module.parameters() if not p.is_inference()]
        versions = [(p, p._version) for p in self._writable]
        with self.restored():
            results = pytree.tree_flatten_with_path(module(**self.arguments(self.example)))[0]
        # Few modules write to a parameter, so later runs save only those that this one wrote.
        self._writable = [p for p, version in versions if p._version != version]
        with self.restored():
            self.program = torch.export.export(
                module,
                (),
                self.arguments(self.example),
                dynamic_shapes=by_name(dynamic_shapes, self.arguments(self.example)),
                strict=False,
            )
        # None has a place among the outputs, but no name.
        self.output_places = ["" if leaf is None else name_of(p, "output") for p, leaf in results]
        self.output_names = distinct([name for name in self.output_places if name])
        rough = any(
            is_tensor(value := node.meta.get("val")) and value.dtype in ROUGH
            for node in self.program.graph.nodes
        )
        self.tolerance = tolerance if tolerance is not None else 0.05 if rough else 0.001

    def leaves(self, tensors: Sequence[torch.Tensor]) -> list[Any]:
        """Put copies of the tensors, which the model may write to, among the constant inputs."""
        copies = (tensor.clone() for tensor in tensors)
        return [next(copies) if is_tensor(leaf) else leaf for leaf in self._leaves]

    def arguments(self, tensors: Sequence[torch.Tensor]) -> dict[str, Any]:
        return dict(pytree.tree_unflatten(self.leaves(tensors), self._input_tree))

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        """Undo what a run does to the module's buffers and parameters."""
        parameters = [(p, p._version, p.clone()) for p in self._writable]
        saved = [
            (part, name, buffer, buffer.clone())
            for part in self.module.modules()
            for name, buffer in part.named_buffers(recurse=False)
        ]
        try:
            yield
        finally:
            for parameter, version, values in parameters:
                if parameter._version != version:
                    parameter.copy_(values)
            for part, name, buffer, values in saved:
                setattr(part, name, buffer)
                if not torch.equal(buffer, values):
                    buffer.copy_(values)

    def answers(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        with self.restored():
            return outputs_in(self.module(**self.arguments(tensors)))

    def check(self, got: Tensors, want: Tensors, names: Sequence[str] = ()) -> None:
        for name, ours, theirs in zip(names or self.output_names, got, want, strict=True):
            if problem := difference(ours, theirs, self.tolerance):
                raise ValueError(f"the exported model's output {name!r} {problem}")


def is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def own_copy(leaf: Any) -> Any:
    """A copy is dense, and shares nothing with another input, as tracing would then assume."""
    if is_tensor(leaf):
        return leaf.detach().clone()
    return from_dlpack(leaf).clone() if hasattr(leaf, "__dlpack__") else leaf


def by_name(dynamic_shapes: Any, inputs: dict[str, Any]) -> Any:
    """torch wants an entry for each input, even one that is fixed."""
    if isinstance(dynamic_shapes, Mapping):
        return pytree.tree_map(lambda _: None, inputs) | dict(dynamic_shapes)
    return dynamic_shapes


def name_of(path: Sequence[Any], prefix: str = "") -> str:
    """Name a leaf as the engine `python` does, such as "state.0" or "output1"."""
    keys = [str(getattr(k, "key", getattr(k, "name", getattr(k, "idx", k)))) for k in path]
    if not keys or hasattr(path[0], "idx"):
        keys[:1] = [prefix + (keys[0] if keys else "0")]
    return ".".join(keys)


def distinct(names: list[str]) -> list[str]:
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two tensors would be named {repeated[0]!r}")
    return names


def outputs_in(result: Any) -> list[torch.Tensor]:
    leaves = pytree.tree_leaves(result)
    return [torch.as_tensor(leaf).clone() for leaf in leaves if leaf is not None]


def difference(got: torch.Tensor, want: torch.Tensor, tolerance: float) -> str:
    """Say how got departs from want, or nothing."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return (
            f"is {got.dtype}{list(got.shape)}, but the module's is {want.dtype}{list(want.shape)}"
        )
    if math.isinf(tolerance) or not want.numel():
        return ""
    if want.is_floating_point() or want.is_complex():
        wide = torch.complex128 if want.is_complex() else torch.float64
        got, want = got.to(wide), want.to(wide)
        allowed = tolerance * max(float(want.abs().nan_to_num(0, 0).max()), 0.001)
        wrong = ~torch.isclose(got, want, rtol=0, atol=allowed, equal_nan=True)
    else:
        wrong = got != want
    if not wrong.any():
        return ""
    return (
        f"differs from the module's in {int(wrong.sum())} of {want.numel()} elements, such as "
        f"{got[wrong][0].item()} for {want[wrong][0].item()}: raise `tolerance` if you expect that"
    )
