"""The operators of examples/operators, beside the same layers written in each framework.

Usage: layers.py [calls] [public] [jax] [torch] [torch.compile]. The default is all; the last takes
minutes. Each figure is the best of interleaved rounds, in float32, on every core.
"""

import importlib
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from _timing import best_times, duration, judged, print_table

ROOT = Path(__file__).parents[2]
# A label, our call, its peer and the target. g and h require grad, and b is bfloat16.
CALLS = [
    ("No gradient", "norm(x, x)", "torch.mul(x, x)", 1.2),
    ("An argument requires grad", "norm(g, x)", "torch.mul(g, x)", 3),
    (
        "The same, with the backward pass",
        "norm(g, h).backward(x)",
        "torch.mul(g, h).backward(x)",
        1.5,
    ),
    ("bfloat16", "norm(b, b)", "torch.mul(b, b)", 3),
    ("`vmap` over 256 items", "mapped(rows, x)", "mapped_mul(rows, x)", 3),
    ("The same, with a call of Go for each", "each(rows, rows)", "each_mul(rows, rows)", 3),
    ("Through `torch.ops`", "torch.ops.operators.rms_norm(x, x)", "torch.ops.aten.mul(x, x)", 1.3),
    ("Eager JAX", "norm(a, a).block_until_ready()", "multiply(a, a).block_until_ready()", 2),
    (
        "Under `jax.jit`",
        "jitted(a, a).block_until_ready()",
        "jitted_mul(a, a).block_until_ready()",
        1.3,
    ),
]
PUBLIC_CALLS = [("No gradient, with `NDBRIDGE_PUBLIC_ONLY=1`", "norm(x, x)", "torch.mul(x, x)", 5)]
# An operator, its arguments' shapes, and its targets by mode: forward, and with backward.
CASES = [
    ("rms_norm", [(32, 64), (64,)], {}),
    ("rms_norm", [(2048, 1024), (1024,)], {"torch.compile": (1, 1)}),
    (
        "soft_dtw",
        [(16, 32, 8), (16, 32, 8)],
        {"torch.compile": (None, 0.5), "jax.jit": (None, 0.5)},
    ),
]


def build_example(folder):
    """Builds it with its vector kernels. The command itself needs none."""
    tool = Path(folder, "ndbridge-command")
    subprocess.run(["go", "build", "-o", tool, "./cmd/ndbridge"], cwd=ROOT, check=True)
    command = [tool, "build", "-o", folder, "./examples/operators"]
    environment = os.environ | {"GOEXPERIMENT": "simd"}
    subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=subprocess.DEVNULL)
    with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
        wheel.extractall(folder)


def torch_passes(layer, inputs, compiled):
    """Return the forward pass, and that with the backward pass."""
    import torch

    tensors = [torch.tensor(values, requires_grad=True) for values in inputs]
    layer = torch.compile(layer, fullgraph=True, dynamic=False) if compiled else layer
    seed = torch.ones_like(layer(*tensors))
    return lambda: layer(*tensors), lambda: torch.autograd.grad(layer(*tensors), tensors, seed)


def jax_passes(layer, inputs, compiled):
    import jax

    def both(seed, *arrays):
        result, pull_back = jax.vjp(layer, *arrays)
        return result, pull_back(seed)

    arrays = jax.device_put(inputs)
    forward, both = (jax.jit(f) if compiled else f for f in (layer, both))
    seed, wait = jax.numpy.ones_like(forward(*arrays)), jax.block_until_ready
    return lambda: wait(forward(*arrays)), lambda: wait(both(seed, *arrays))


MODES = {
    "torch": [("torch, eager", "torch_layers", torch_passes, False)],
    "torch.compile": [("torch.compile", "torch_layers", torch_passes, True)],
    "jax": [
        ("JAX, eager", "jax_layers", jax_passes, False),
        ("jax.jit", "jax_layers", jax_passes, True),
    ],
}


def compare_layers(operators, modes):
    rows = []
    for name, shapes, targets in CASES:
        inputs = [np.random.default_rng(0).normal(size=s).astype(np.float32) for s in shapes]
        inputs[1] += 1
        for label, reference, passes, compiled in modes:
            layers = [getattr(m, name) for m in (operators, importlib.import_module(reference))]
            row = [f"`{name}`, {' x '.join(map(str, shapes[0]))}", label]
            ours, theirs = (passes(layer, inputs, compiled) for layer in layers)
            for go, peer, target in zip(
                ours, theirs, targets.get(label, (None, None)), strict=True
            ):
                calls = {"go": "go()", "peer": "peer()"}
                times = best_times(calls, {"go": go, "peer": peer}, number=10, rounds=15)
                share = times["go"] / times["peer"]
                row += map(duration, times.values())
                row += judged(share, target) if target else [f"{share:.2f}", ""]
            rows.append(row)
    judgement = ["Reference", "Share", "Target"]
    columns = ["Layer", "Mode", "Forward", *judgement, "With backward", *judgement]
    print_table("Layers in Go", columns, rows)


def compare_calls(operators, title, calls):
    """Time rms_norm on 4 elements, which is nearly all the cost of the call."""
    import jax
    import torch

    norm, multiply, x = operators.rms_norm, jax.numpy.multiply, torch.ones(4)
    names = {"torch": torch, "norm": norm, "multiply": multiply, "a": jax.numpy.ones(4)}
    names |= {"x": x, "b": x.bfloat16(), "rows": torch.ones(256, 4)}
    names |= {name: x.clone().requires_grad_() for name in "gh"}
    for suffix, function, in_jax in ("", norm, norm), ("_mul", torch.mul, multiply):
        names[f"mapped{suffix}"] = torch.vmap(function, (0, None))
        names[f"each{suffix}"] = torch.vmap(function)
        names[f"jitted{suffix}"] = jax.jit(in_jax)
    rows = []
    for label, ours, peer, target in calls:
        times = best_times({"ours": ours, "peer": peer}, names, number=200)
        share = judged(times["ours"] / times["peer"], target)
        rows.append([label, *map(duration, times.values()), *share])
    print_table(title, ["Call", "Time", "The framework's multiplication", "Share", "Target"], rows)


def measure(folder, chosen):
    sys.path[:0] = [folder, str(ROOT / "examples/operators/python")]
    example = importlib.import_module("operators")
    if chosen == ["child"]:
        compare_calls(example, "An operator with NDBRIDGE_PUBLIC_ONLY=1", PUBLIC_CALLS)
    if "calls" in chosen:
        compare_calls(example, "An operator on 4 elements", CALLS)
    if "public" in chosen:
        sys.stdout.flush()
        program = f"import layers; layers.measure({folder!r}, ['child'])"
        environment = os.environ | {"NDBRIDGE_PUBLIC_ONLY": "1"}
        subprocess.run(
            [sys.executable, "-c", program], cwd=Path(__file__).parent, env=environment, check=True
        )
    if modes := [mode for name in chosen for mode in MODES.get(name, [])]:
        compare_layers(example, modes)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        build_example(scratch)
        measure(scratch, sys.argv[1:] or ["calls", "public", *MODES])
