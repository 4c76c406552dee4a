"""Every operation on arrays, through Python, Go and C, beside the quickest of NumPy and torch.

The inputs are drawn from a seed that is printed. Shapes vary within a round, and its results are
kept until it ends. The peers are called from Python, as their users do, whichever interface ours
is timed through. Calls, operators, models and large files have scripts of their own.
"""

import argparse
import copy
import ctypes
import importlib
import io
import json
import pickle
import random
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
import torch
from _timing import duration, print_table

import ndbridge

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
# How many inputs a round has, and the range of each of their three lengths.
SIZES = {"small": (100, 2, 8), "large": (3, 80, 160)}

# By operation: our Python, or None if only Go or C has it, and then the peers'. a, n and t are the
# same values as an Array, in NumPy and in torch, and b, m and u are destinations of that shape.
OPERATIONS = {
    # It is first, since "fill" changes the destinations.
    "equal": (None, "np.array_equal(n, m)", "torch.equal(t, u)"),
    "empty": ("ndbridge.empty(shape)", "np.empty(shape, 'f')", "torch.empty(shape)"),
    "zeros": ("ndbridge.zeros(shape)", "np.zeros(shape, 'f')", "torch.zeros(shape)"),
    "full": ("ndbridge.full(shape, 2)", "np.full(shape, 2, 'f')", "torch.full(shape, 2.0)"),
    "fill random": (None, "u.uniform_()"),
    "from slice": (None, "torch.from_numpy(n)"),
    "from rows": (None, "np.array(list(n[0]))"),
    "to rows": (None, "n[0].tolist()"),
    "set element": (None, "m.__setitem__((1, 1, 1), 2)"),
    "from bytes": (None, "np.copyto(m, buffer)"),
    "read-only": (None, "n.view()"),
    "JSON": (None, "json.loads(json.dumps(n[0].tolist()))"),
    "nbytes": ("a.nbytes", "n.nbytes", "t.nbytes"),
    "device": ("a.device", "n.device", "t.device"),
    "fill": (None, "m.fill(2)", "u.fill_(2)"),
    "shape": ("a.shape", "n.shape", "t.shape"),
    "dtype": ("a.dtype", "n.dtype", "t.dtype"),
    "stride": ("a.stride()", "n.strides", "t.stride()"),
    "data_ptr": ("a.data_ptr()", "n.ctypes.data", "t.data_ptr()"),
    "is_contiguous": ("a.is_contiguous()", "n.flags.c_contiguous", "t.is_contiguous()"),
    "index": ("a[1]", "n[1]", "t[1]"),
    "slice": ("a[:, 1:]", "n[:, 1:]", "t[:, 1:]"),
    "rows": ("list(a)", "list(n)", "list(t)"),
    "element": ("float(a[1, 1, 1])", "float(n[1, 1, 1])", "float(t[1, 1, 1])"),
    "reshape": ("a.reshape(-1)", "n.reshape(-1)", "t.reshape(-1)"),
    "transpose": ("a.transpose(2, 0, 1)", "n.transpose(2, 0, 1)", "t.permute(2, 0, 1)"),
    "view": ("a.view(shape, 'int32')", "n.view('i')", "t.view(torch.int32)"),
    "broadcast": (None, "np.broadcast_to(n, (2, *shape))", "t.expand(2, *shape)"),
    "to": ("a.to('cpu')", "t.to('cpu')"),
    "copy": ("ndbridge.copy(b, a)", "np.copyto(m, n)", "u.copy_(t)"),
    "clone": ("copy.copy(a)", "n.copy()", "t.clone()"),
    "contiguous": (
        "a.transpose(2, 0, 1).contiguous()",
        "n.transpose(2, 0, 1).copy()",
        "t.permute(2, 0, 1).contiguous()",
    ),
    "astype": ("a.astype('float16')", "n.astype('e')", "t.to(torch.float16)"),
    "to bytes": ("bytes(memoryview(a))", "n.tobytes()"),
    "concat": (None, "np.concatenate([n, n])", "torch.cat([t, t])"),
    "stack": (None, "np.stack([n, n])", "torch.stack([t, t])"),
    "pad": (None, "torch.nn.utils.rnn.pad_sequence([t, t[1:]], batch_first=True)"),
    "round trip": ("ndbridge.from_dlpack(a)", "np.from_dlpack(n)"),
    "from_dlpack of NumPy": ("ndbridge.from_dlpack(n)", "np.from_dlpack(n)"),
    "from_dlpack of torch": ("ndbridge.from_dlpack(t)", "np.from_dlpack(t)", "t.numpy()"),
    "asarray of a buffer": ("ndbridge.asarray(buffer)", "np.asarray(buffer)"),
    "np.asarray": ("np.asarray(a)", "np.asarray(buffer)", "np.asarray(t)"),
    "__dlpack__": ("a.__dlpack__()", "n.__dlpack__()", "t.__dlpack__()"),
    "numpy": ("a.numpy()", "np.from_dlpack(n)", "t.numpy()"),
    "torch": ("a.torch()", "torch.from_numpy(n)"),
    "jax": ("a.jax()", "jax.dlpack.from_dlpack(t)"),
    "memoryview": ("memoryview(a)", "memoryview(n)"),
    "repr": ("repr(a)", "repr(n)", "repr(t)"),
    "pickle": ("pickle.loads(pickle.dumps(a, 5))", "pickle.loads(pickle.dumps(n, 5))"),
    "to_shared": ("ndbridge.to_shared(a)", "t.clone().share_memory_()"),
    "save .npy": ("ndbridge.save(io.BytesIO(), a)", "np.save(io.BytesIO(), n)"),
    "load .npy": ("ndbridge.load(io.BytesIO(npy))", "np.load(io.BytesIO(npy))"),
    "save .npz": (
        "ndbridge.save(io.BytesIO(), {'x': a}, format='npz')",
        "np.savez(io.BytesIO(), x=n)",
    ),
    "save safetensors": (
        "ndbridge.save(io.BytesIO(), {'x': a})",
        "safetensors.numpy.save({'x': n})",
    ),
    "load safetensors": ("ndbridge.load(io.BytesIO(safe))", "safetensors.numpy.load(safe)"),
}
MODULES = {m.__name__: m for m in (copy, io, jax, json, ndbridge, pickle, safetensors, torch)} | {
    "np": np
}


def draw(shape, rng):
    n = rng.random(shape, "float32")
    a, t, npy = copy.copy(ndbridge.asarray(n)), torch.tensor(n), io.BytesIO()
    np.save(npy, n)
    files = npy.getvalue(), safetensors.numpy.save({"x": n})
    return shape, a, n, t, copy.copy(a), n.copy(), t.clone(), memoryview(n), *files


def in_python(expression, inputs):
    loop = f"[{expression} for shape, a, n, t, b, m, u, buffer, npy, safe in inputs]"
    one_round = eval(f"lambda inputs: {loop}", MODULES)

    def run(rounds):
        for _ in range(rounds):
            one_round(inputs)

    return run


def build_go(folder):
    command = ["go", "run", "./cmd/ndbridge", "build", "-o", folder, HERE / "testdata/sweep"]
    subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    sys.path.insert(0, str(folder))  # Ahead of this script, which has the same name.
    return importlib.import_module("sweep")


def build_c(folder):
    package = Path(ndbridge.__file__).parent
    flags = [
        "-O2",
        "-shared",
        "-fPIC",
        f"-I{ROOT}/include",
        f"-L{package}",
        f"-Wl,-rpath,{package}",
    ]
    source, library = HERE / "testdata/sweep.c", folder / "sweep_c.so"
    subprocess.run(["cc", *flags, source, "-lndbridge", "-o", library], check=True)
    return ctypes.CDLL(library)


def seconds(run, rounds):
    time.sleep(0.002)  # Until the threads of the one before have stopped spinning.
    start = time.perf_counter()
    run(rounds)
    return (time.perf_counter() - start) / rounds


def race(runs):
    """Return the time of one round of each. They take turns, and the median of five counts."""
    rounds = {
        name: max(1, int(0.01 / min(seconds(run, 1), seconds(run, 1))))
        for name, run in runs.items()
    }
    turns = [{name: seconds(run, rounds[name]) for name, run in runs.items()} for _ in range(5)]
    return {name: sorted(turn[name] for turn in turns)[2] for name in runs}


def sweep(size, seed, wanted, go, c):
    count, shortest, longest = SIZES[size]
    rng = np.random.default_rng(seed)
    shapes = rng.integers(shortest, longest, (count, 3))
    inputs = [draw(tuple(shape), rng) for shape in shapes.tolist()]
    assert c.prepare(shapes.ctypes, count) == 0
    with go.Inputs([item[1] for item in inputs]) as in_go:
        for name in wanted:
            ours, *peers = OPERATIONS[name]
            runs = {"Python": in_python(ours, inputs)} if ours else {}
            if go.has(name):
                runs["Go"] = lambda rounds, name=name: in_go.run(name, rounds)
            if c.run(name.encode(), 1) == 0:
                runs["C"] = lambda rounds, name=name: c.run(name.encode(), rounds)
            times = race(runs | {peer: in_python(peer, inputs) for peer in peers})
            best = min(peers, key=times.get)
            for interface in runs:
                cells = (duration(times[key] / count * 1e9) for key in (interface, best))
                yield times[interface] / times[best], name, size, interface, f"`{best}`", *cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("operations", nargs="*", default=OPERATIONS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        timers = build_go(Path(folder)), build_c(Path(folder))
        rows = [
            row for size in SIZES for row in sweep(size, options.seed, options.operations, *timers)
        ]
    columns = ["Operation", "Size", "Through", "Quickest peer", "Ours", "Peer's", "Share"]
    worst_first = ([*cells, f"{share:.2f}"] for share, *cells in sorted(rows, reverse=True))
    print_table(f"The sweep, worst first (seed {options.seed})", columns, worst_first)


if __name__ == "__main__":
    main()
