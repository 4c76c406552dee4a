"""An operator in torch's dispatcher, and its kernels below autograd: the real one and the fake."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.compiler.config

from .. import _core
from .inference import Lengths, Spec, infer
from .operator import Operator, dtype_name, innermost, pack
from .torch_schema import Schema

Key: Any = torch.DispatchKey
_Guard: Any = torch.ExcludeDispatchKeyGuard  # type: ignore[attr-defined]


def skipping(*keys: Any) -> Callable[[], Any]:
    """Return a maker of contexts in which the dispatcher passes over some keys."""
    return functools.partial(
        _Guard, functools.reduce(operator.or_, map(torch.DispatchKeySet, keys))
    )


below_autograd = skipping(Key.AutogradFunctionality, Key.AutogradOther, Key.AutogradNestedTensor)


class Dispatched:
    """One Go function, under each of its signatures.

    Attributes:
        visible: The overload that users call. A backward function has none.
        whole: The other overload.
    """

    def __init__(self, go: Operator, library: torch.library.Library) -> None:
        self.go, self.schema = go, Schema(go)
        self.depends_on_data = any("_" in result.get("axes", ()) for result in go.declared)
        self._hides = any(result.get("saved") for result in go.declared)
        self._cache_mark = f" {library.ns}::{go.root.description['digest']}-{_core.__version__}"
        # The results that a whole call leaves unrounded, and the tensors that give each its dtype.
        self._unrounded = {
            index: [p for p in go.arguments if innermost(p).get("type_parameter") == generic]
            for index, result in enumerate(go.declared)
            if result["name"] in go.saved and "like" not in result and not result.get("saved")
            if (generic := result.get("type_parameter"))
        }
        self.shows_all = not self._hides and not self._unrounded
        self.visible: Any = (
            None if go.forward else self._define(library, go.title, self.schema.visible())
        )
        role = f"backward{go.order}" if go.forward else "whole"
        self.whole = self._define(library, f"_{go.root.title}_{role}", self.schema.whole())

    def _define(self, library: torch.library.Library, name: str, schema: str) -> Any:
        tags = [
            torch.Tag.pt2_compliant_tag,
            *[torch.Tag.dynamic_output_shape] * self.depends_on_data,
        ]
        if not self.go.can_be_captured() and hasattr(torch.Tag, "cudagraph_unsafe"):  # From 2.8.
            tags.append(torch.Tag.cudagraph_unsafe)
        library.define(name + schema, tags=tags)  # type: ignore[no-untyped-call]
        return getattr(getattr(torch.ops, library.ns), name).default

    # ---- Calling it ----

    def _roundings(self, values: Sequence[Any]) -> dict[int, torch.dtype]:
        """Return the 16-bit dtype of each result that a whole call may give in float32."""
        found = {}
        for index, givers in self._unrounded.items():
            dtype, *others = {t.dtype for p, t in self.go.tensors(values) if p in givers} or [None]
            if not others and dtype in (torch.float16, torch.bfloat16):
                found[index] = dtype
        return found

    def call(self, values: Sequence[Any], batch_rank: int) -> Any:
        """Dispatch a whole call. Whoever is watching sees the visible overload if that will do."""
        if (
            self.visible is None
            or batch_rank
            or self._hides
            or self.schema.has_float_tensors(values)
            or self._roundings(values)
        ):
            return self.whole(*self.schema.spread(values, batch_rank))
        return self.visible(*self.schema.listed(values))

    def show(self, values: Sequence[Any], whole: Any) -> Any:
        """Return the visible results, given those of a whole call."""
        if self.shows_all:
            return whole
        results = self.go.unpack(whole)
        for index, dtype in self._roundings(values).items():
            results[index] = results[index].to(dtype)
        return self.hide(results)

    def hide(self, results: Sequence[Any]) -> Any:
        """Return all but the hidden results."""
        return pack(
            [t for t, r in zip(results, self.go.declared, strict=True) if not r.get("saved")]
        )

    # ---- Real tensors ----

    def run_visible(self, *values: Any) -> Any:
        """Serve what the extension leaves to Python."""
        return self.go.run(self.go.map(values, _detached), "torch")

    def run_whole(self, *arguments: Any) -> Any:
        """Run Go, or the kernel that the user has put in its place."""
        go = self.go
        values, batch_rank = self.schema.gather(arguments)
        tensors = go.tensors(values)
        batch = tensors[0][1].shape[:batch_rank] if batch_rank else ()
        key = getattr(Key, tensors[0][1].device.type.upper(), None) if tensors else None
        if (
            self.visible
            and key
            and 0 not in batch
            and self.visible.has_kernel_for_dispatch_key(key)
        ):
            return pack(self._run_users_kernel(values, batch))
        results = go.unpack(go.run(go.map(values, _detached), "torch", batch_rank, is_whole=True))
        absent = functools.partial(torch.empty, (*batch, 0), dtype=torch.float32, device="cpu")
        return pack([absent() if tensor is None else tensor for tensor in results])

    def _run_users_kernel(self, values: list[Any], batch: Sequence[int]) -> list[Any]:
        go = self.go
        if self._hides:
            raise NotImplementedError(
                f"{go.title} has a kernel from register_kernel, which cannot give the results that "
                "are //ndbridge:saved: remove the kernel or that directive"
            )
        if batch:
            items = (go.map(values, lambda _, t, i=i: t[i]) for i in range(batch[0]))  # type: ignore[misc]
            rows = [self._run_users_kernel(item, batch[1:]) for item in items]
            return [torch.stack(column) for column in zip(*rows, strict=True)]
        for position in self.schema.floats:
            if isinstance(values[position], torch.Tensor):
                values[position] = values[position].item()
        results = go.unpack(self.visible(*values))
        specs = infer(go, values, _spec_of).whole
        return [t.to(getattr(torch, s.dtype)) for t, s in zip(results, specs, strict=True) if s]

    # ---- Fake tensors ----

    def fake_visible(self, *given: Any) -> Any:
        """Return empty results."""
        return self.hide(self._fake(self.schema.complete(given), 0, is_whole=False))

    def fake_whole(self, *arguments: Any) -> Any:
        """Return empty results."""
        return pack(self._fake(*self.schema.gather(arguments), is_whole=True))

    def _fake(self, values: Sequence[Any], batch_rank: int, *, is_whole: bool) -> list[Any]:
        self._enter_cache_key()
        go = self.go
        first = next((tensor for _, tensor in go.tensors(values)), None)
        batch = first.shape[:batch_rank] if first is not None else ()
        inferred = infer(go, values, lambda t: _spec_of(t, batch_rank), _SymbolicLengths())
        if "gpu" in go.description:
            first = next((tensor for _, tensor in go.tensors(values) if tensor.is_cuda), first)
        results = []
        for result, spec in zip(
            go.declared, inferred.whole if is_whole else inferred.results, strict=True
        ):
            shape, dtype = spec or Spec((0,), "float32")
            beside = values[go.like(result)] if "like" in result and spec else first
            device = "cpu" if beside is None else beside.device
            if (not spec or go.is_on_host(result)) and str(device) != "meta":
                device = "cpu"
            lengths = [
                torch.library.get_ctx().new_dynamic_size() if n is None else n for n in shape
            ]
            results.append(
                torch.empty((*batch, *lengths), dtype=getattr(torch, dtype), device=device)
            )
        return results

    def _enter_cache_key(self) -> None:
        """Have torch.compile's caches depend on all that is declared, and not only on the name.

        A compiler runs the fake kernel before it looks in a cache, and after the user's settings.
        """
        if self._cache_mark not in torch.compiler.config.cache_key_tag:
            torch.compiler.config.cache_key_tag += self._cache_mark


def _detached(_: object, tensor: Any) -> Any:
    return tensor.detach()


def _spec_of(tensor: Any, batch_rank: int = 0) -> Spec:
    return Spec(tuple(tensor.shape[batch_rank:]), dtype_name(tensor.dtype))


class _SymbolicLengths(Lengths):
    def require(self, condition: Any, message: Callable[[], str]) -> None:
        if isinstance(condition, bool):
            super().require(condition, message)
            return
        # It is documented, despite its name. torch 2.16 wants a message that holds only constants.
        text = message()
        torch._check(condition, lambda: text)

    def min(self, a: Any, b: Any) -> Any:
        return torch.sym_min(a, b)

    def max(self, a: Any, b: Any) -> Any:
        return torch.sym_max(a, b)

    def integer(self, value: Any) -> Any:
        return value
