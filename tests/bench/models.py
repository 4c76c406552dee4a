"""Models run from Go, each beside the same work done from Python."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import time
import timeit
from pathlib import Path

import _echo
import numpy as np
from _timing import duration, judged, print_table

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build/bench-models"
THREADS = int(os.environ.get("OMP_NUM_THREADS", len(os.sched_getaffinity(0))))


def in_go(engine, target, inputs):
    np.savez(path := BUILD / f"{engine}.npz", **inputs)
    return timed_by("model", engine, target, path, str(THREADS))


@contextlib.contextmanager
def timed_by(package, *arguments):
    """Yield a function that times some calls in the Go timer of a package of contrib."""
    build = ["go", "build", "-o", BUILD / package, "./testdata/timer"]
    subprocess.run(build, cwd=ROOT / "contrib" / package, check=True)
    command = [BUILD / package, *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=HERE, text=True, **pipes) as timer:

        def measure(number):
            print(number, file=timer.stdin, flush=True)
            return float(timer.stdout.readline())

        yield measure


def in_python(call):
    return lambda number: timeit.timeit(call, number=number) / number * 1e9


@contextlib.contextmanager
def server(serve):
    context = multiprocessing.get_context("spawn")
    near, far = context.Pipe()
    process = context.Process(target=serve, args=(far,), daemon=True)
    process.start()
    yield near
    near.send(None)
    process.join()


def row(label, peer_name, ours, peer, number, target, rounds=30):
    times = {ours: [], peer: []}
    for _ in range(rounds):
        for measure, results in times.items():
            time.sleep(0.05)  # Until the other side's threads have stopped spinning.
            results.append(measure(number))
    best, peer_best = min(times[ours]), min(times[peer])
    return label, duration(best), peer_name, duration(peer_best), *judged(best / peer_best, target)


def onnx_row(label, path, inputs, number, target):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    with in_go("onnx", path, inputs) as ours:
        peer = in_python(lambda: session.run(names, inputs))
        return row(label, "`onnxruntime` in Python", ours, peer, number, target)


def aoti_row(label, path, inputs, number, target):
    import torch

    loaded = torch._inductor.aoti_load_package(path)
    tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
    with in_go("aoti", path, inputs) as ours:
        peer = in_python(lambda: loaded(**tensors))
        return row(label, "torch's Python loader", ours, peer, number, target)


def one_node():
    import onnx.parser
    import torch

    import ndbridge

    class Double(torch.nn.Module):
        def forward(self, x):
            return x + x

    graph = (
        '<ir_version: 9, opset_import: ["" : 19]> g (float[4] x) => (float[4] y) {y = Add(x, x)}'
    )
    onnx.save(onnx.parser.parse_model(graph), BUILD / "one.onnx")
    if not (compiled := BUILD / f"double-{torch.__version__}.pt2").exists():
        ndbridge.export_model(Double(), compiled, {"x": torch.ones(4)})
    inputs = {"x": np.ones(4, np.float32)}
    yield onnx_row("A one-node ONNX model", str(BUILD / "one.onnx"), inputs, 5000, 0.7)
    yield aoti_row("A one-node `.pt2` model", str(compiled), inputs, 2000, 0.3)


def minilm():
    ids = np.random.default_rng(0).integers(1000, 30000, (8, 128))
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    for engine, name, measure in ("onnx", "model.onnx", onnx_row), ("aoti", "model.pt2", aoti_row):
        if not (path := ROOT / "build/embed" / name).exists():
            make = ["make", "-C", ROOT, "prepare-embed", f"ENGINE={engine}"]
            subprocess.run(make, stdout=sys.stderr, check=True)
        yield measure(f"MiniLM, 8 x 128 tokens, {engine}", str(path), inputs, 2, 1.03)


def workers():
    x = np.ones(4, np.float32)
    with in_go("python", "_echo:echo", {"x": x}) as ours, server(_echo.serve_pipe) as pipe:
        peer = in_python(lambda: (pipe.send(x), pipe.recv()))
        yield row("Worker round trip, 4 elements", "`multiprocessing.Pipe`", ours, peer, 500, 1)
    large = {"x": np.ones(16_000_000, np.uint8)}
    with (
        server(_echo.serve_grpc) as pipe,
        in_go("python", "_echo:echo", large) as ours,
        timed_by("remote", f"127.0.0.1:{pipe.recv()}", str(large["x"].size)) as peer,
    ):
        yield row("Worker round trip, 16 MB", "gRPC on loopback", ours, peer, 4, 0.15)


def overload():
    """32 clients keep 2 workers busy with calls of 25 ms, so a call in order would wait 400 ms."""
    np.savez(path := BUILD / "overload.npz", x=np.ones(4, np.float32))

    def time_for_an_answer(deadline):
        with timed_by("model", "overload", "_slow:echo", path, str(deadline)) as measure:
            return measure(3000)

    ours, peer = time_for_an_answer(250), time_for_an_answer(10_000)
    label = "An answer from overloaded workers, with a deadline of 250 ms"
    yield label, duration(ours), "With none", duration(peer), *judged(ours / peer, 1.11)


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = str(THREADS)
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    BUILD.mkdir(parents=True, exist_ok=True)
    groups = [
        g
        for g in (one_node, minilm, workers, overload)
        if g.__name__ in sys.argv or not sys.argv[1:]
    ]
    columns = ["Operation", "ndbridge", "Peer", "Peer's time", "Share", "Target"]
    rows = (cells for group in groups for cells in group())
    print_table(f"Models from Go, on {THREADS} threads", columns, rows)
