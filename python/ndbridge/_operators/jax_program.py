"""Runs an operator on JAX's arrays, with no regard for gradients. This module imports JAX.

Under jit or vmap, XLA calls Go through python/src/call/xla.c. Arrays that have values go
straight to Go, so an eager call compiles nothing, whatever its shapes and numbers.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer

from .. import _core, _frameworks
from .._frameworks import jax_private, releases
from .._signature import Value
from . import inference
from .inference import Inferred, Spec
from .operator import Operator, dtype_name, holds_tensors, innermost, map_tensors

layout_of: Callable[..., Any] = jax.ShapeDtypeStruct  # JAX 0.10 gives it no types.

_TARGET = "ndbridge"
# The first release of JAX with each newer version of XLA's interface than 0.1.
_INTERFACES = [(0, 8), (0, 9, 2)]
# What stands for a 64-bit dtype unless jax_enable_x64 is set.
NARROWED = {"int64": "int32", "uint64": "uint32", "float64": "float32", "complex128": "complex64"}
# JAX 0.12 deprecates the class, and has this function in its place.
_is_on_one_device: Callable[[Any], bool] = getattr(
    jax.sharding,
    "is_single_device_sharding",
    lambda sharding: isinstance(sharding, jax.sharding.SingleDeviceSharding),
)

_put_batched = jax_private.find("put_batched")


def only_32_bits() -> bool:
    """Return whether JAX lacks the 64-bit dtypes just now."""
    return not jax.config.jax_enable_x64  # type: ignore[attr-defined]


def infer(
    go: Operator, values: Sequence[Any], shape_of: Callable[[Any], Any] = jnp.shape
) -> Inferred:
    """Check the arguments, and work out the results."""

    def as_go_reads(parameter: Value, tensor: Any) -> Any:
        """Go widens what JAX has narrowed, but for a float whose digits may have been lost."""
        if not isinstance(tensor, jax.Array):
            return tensor
        got, want = dtype_name(tensor.dtype), innermost(parameter).get("dtype", "")
        is_widened = only_32_bits() and NARROWED.get(want) == got and ("int" in want or go.forward)
        return Spec(shape_of(tensor), want if is_widened else got)

    return inference.infer(go, go.map(values, as_go_reads), _spec_of)


def _spec_of(tensor: Any) -> Spec:
    if isinstance(tensor, Spec):
        return tensor
    kind: type = type(tensor)
    array = tensor if _frameworks.name_of(kind) else _core.asarray(tensor)
    return Spec(tuple(array.shape), dtype_name(array.dtype))


def callers_dtype(spec: Spec) -> Any:
    """Return the dtype of a result, which has 32 bits unless JAX has 64."""
    return jax.dtypes.canonicalize_dtype(spec.dtype)


def run(go: Operator, values: Sequence[Any]) -> list[Any]:
    """Make a whole call: now, or as part of the program that JAX is compiling."""
    if any(needs_xla(tensor) for _, tensor in go.tensors(values)):
        return _stage(go, values)
    return go.unpack(run_now(go, values, is_whole=True))


def needs_xla(tensor: Any) -> bool:
    """Return whether Go cannot simply read a tensor: it is traced, or is on a mesh."""
    if isinstance(tensor, Tracer) or not isinstance(tensor, jax.Array):
        return isinstance(tensor, Tracer)
    return not _is_on_one_device(tensor.sharding)


# ---- Eager calls ----


@functools.cache
def cpu_of(sharding: Any) -> Any:
    """Return the device of a sharding, if it is just one CPU."""
    if not _is_on_one_device(sharding):
        return None
    device: Any = next(iter(sharding.device_set))
    return device if device.platform == "cpu" else None


def home_of(tensor: Any) -> Any:
    """Return the one device that an array is committed to, or None. It matters only with a GPU."""
    if not isinstance(tensor, jax.Array) or needs_xla(tensor) or not tensor.committed:
        return None
    return None if jax.default_backend() == "cpu" else next(iter(tensor.sharding.device_set))


def _together(go: Operator, values: Sequence[Any]) -> Sequence[Any]:
    """Move the uncommitted arrays to the device of a committed one, as JAX's own functions do."""
    passed = go.tensors(values)
    # Beside tensors that are meant for a GPU, the others stay on the host.
    movable = [pair for pair in passed if pair[0].get("on_gpu")] or passed
    home = next(filter(None, (home_of(tensor) for _, tensor in movable)), None)
    if home is None:
        return values

    def move(parameter: Value, tensor: Any) -> Any:
        is_free = isinstance(tensor, jax.Array) and not tensor.committed
        is_movable = is_free and any(parameter is p for p, _ in movable)
        return jax.device_put(tensor, home) if is_movable else tensor

    return go.map(values, move)


def run_now(go: Operator, values: Sequence[Any], *, is_whole: bool) -> Any:
    """Call Go on arrays that are each on one device."""
    on_cpu = []

    def readable(_: Value, tensor: Any) -> Any:
        if not isinstance(tensor, jax.Array) or not cpu_of(tensor.sharding):
            return tensor
        on_cpu.append(tensor)
        return np.asarray(tensor)

    passed = go.map(_together(go, values), readable)
    return run_on_cpu(go, passed, on_cpu, is_whole=is_whole)


def run_on_cpu(
    go: Operator, passed: Sequence[Any], arrays: Sequence[Any], *, is_whole: bool
) -> Any:
    """Call Go, and put its results in host memory where those arrays of JAX's are."""
    results = go.run(passed, "jax", is_whole=is_whole, only_32_bits=only_32_bits())
    model = arrays[0] if arrays else None
    for array in arrays:
        if array.committed:
            model = array
            break
    if type(results) is tuple:
        return tuple([_put(result, model) for result in results])
    return _put(results, model)


@functools.lru_cache(maxsize=256)
def _type_of(shape: tuple[int, ...], dtype: Any) -> Any:
    return jax.core.ShapedArray(shape, dtype)


def _put(result: Any, model: Any) -> Any:
    if type(result) is not np.ndarray:
        return result
    if model is None:
        return jax.device_put(result)
    sharding, is_committed = model.sharding, model.committed
    if _put_batched:
        kind = _type_of(result.shape, result.dtype)
        return _put_batched(kind, sharding, [result], [cpu_of(sharding)], is_committed)
    if is_committed:
        return jax.device_put(result, sharding)
    with jax.default_device(cpu_of(sharding)):
        return jax.device_put(result)


# ---- Compiled calls ----


def _stage(go: Operator, values: Sequence[Any]) -> list[Any]:
    inferred = infer(go, values)
    if any(spec and None in spec.shape for spec in inferred.whole):
        raise TypeError(
            f"{go.title}: the length of its result depends on the data, but jit and vmap "
            "need every shape beforehand. Call it outside them, or declare a fixed length and pad"
        )
    layouts = [spec and layout_of(spec.shape, callers_dtype(spec)) for spec in inferred.whole]
    takes_python = any(
        innermost(p)["kind"] in ("object", "callback") or (p["kind"] == "map" and holds_tensors(p))
        for p in go.arguments
    )
    if takes_python:
        return _stage_callback(go, values, layouts)
    return _stage_handler(go, values, layouts, inferred.instance)


def as_jax(go: Operator, parameter: Value, tensor: Any) -> Any:
    """Copy a number, or another library's tensor. All else is left for `infer` to refuse.

    JAX may keep it for later, and would not notice an edit.
    """
    is_other = hasattr(tensor, "shape") or isinstance(tensor, int | float | complex)
    if not is_other or isinstance(tensor, jax.Array):
        return tensor
    if isinstance(tensor, np.ndarray | np.generic) and (reason := _frameworks.refusal(tensor)):
        raise BufferError(f"{go.title}({parameter['name']}): {reason}")
    if isinstance(tensor, int | float | complex):
        return jnp.asarray(tensor)
    copy = np.array(tensor)
    if copy.dtype.kind in "iu" and only_32_bits():
        narrow = copy.astype(jax.dtypes.canonicalize_dtype(copy.dtype))
        if (lost := copy[narrow != copy]).size:
            raise OverflowError(
                f"{go.title}({parameter['name']}): {lost[0]} does not fit in {narrow.dtype}: JAX "
                "has 64-bit arrays only with jax_enable_x64"
            )
    return jnp.asarray(copy)


@functools.cache
def _register_handler() -> None:
    jax.devices()  # Or else XLA's refusal of an old handler would come when JAX starts.
    minor = 1 + sum(releases.version("jax") >= first for first in _INTERFACES)
    try:
        for platform in "cpu", "CUDA":
            handler = _core._xla_handler(minor, platform == "CUDA")
            jax.ffi.register_ffi_target(_TARGET, handler, platform=platform)
    except RuntimeError as refusal:
        raise RuntimeError(
            f"JAX {jax.__version__} and this ndbridge do not suit each other, so upgrade the "
            f"older one: {refusal}"
        ) from None


def _stage_handler(
    go: Operator, values: Sequence[Any], layouts: list[Any], instance: int
) -> list[Any]:
    _register_handler()
    buffers: list[Any] = []  # The operands, then the layouts of the results.

    def place(buffer: Any) -> tuple[int, str, int]:
        buffers.append(buffer)
        return len(buffers) - 1, dtype_name(buffer.dtype), buffer.ndim

    passed: dict[str, Any] = {}
    for p, value in zip(go.arguments, values, strict=True):
        if not holds_tensors(p):
            is_array = p["kind"] == "list" and hasattr(value, "tolist")
            passed[p["name"]] = value.tolist() if is_array else value
        elif p["kind"] != "like":
            passed[p["name"]] = map_tensors(place, p, value)
    operands = buffers.copy()
    for result, layout in zip(go.declared, layouts, strict=True):
        passed[result["name"]] = None if layout is None else place(layout)

    attributes = _core._xla_attributes(
        go.call_go,
        instance,
        [passed[name] for name in go.parameters],
        [passed[result["name"]] if result.get("returned") else None for result in go.declared],
        only_32_bits(),
    )
    handler = jax.ffi.ffi_call(_TARGET, buffers[len(operands) :], vmap_method="expand_dims")
    filled = iter(handler(*operands, **attributes))
    return [None if layout is None else next(filled) for layout in layouts]


def _stage_callback(go: Operator, values: Sequence[Any], layouts: list[Any]) -> list[Any]:
    """Serve the rare call that needs Python, and so the GIL, when it runs."""
    others = go.map(values, lambda _, __: True)  # The callback must hold no tracer.
    is_narrow = only_32_bits()

    def call_go(*tensors: Any) -> list[Any]:
        each = map(np.asarray, tensors)
        passed = go.map(others, lambda _, __: next(each))
        return go.unpack(go.run(passed, "numpy", is_whole=True, only_32_bits=is_narrow))

    tensors = [tensor for _, tensor in go.tensors(values)]
    return list(jax.pure_callback(call_go, layouts, *tensors, vmap_method="sequential"))
