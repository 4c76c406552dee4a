"""MiniLM under load through contrib/model/serve, beside onnxruntime_go called from each request.

Each client sends its next text when it has an answer. The two sides take turns with the same
texts, and the median of three rounds counts.
"""

import importlib.util
import os
import random
import statistics
import subprocess
import sys
from pathlib import Path

from _timing import duration, judged, print_table

ROOT = Path(__file__).resolve().parents[2]
MODEL, LOAD = ROOT / "build/embed/model.onnx", ROOT / "build/bench-serving"
SEED = random.randrange(1 << 32)


def compare(other, *flags):
    """Return the rate, the median and the 99th percentile, for serve and for the other way."""
    rounds = {"serve": [], other: []}
    for turn in range(3):
        for way, results in rounds.items():
            command = [LOAD, f"-model={MODEL}", f"-way={way}", f"-seed={SEED + turn}", *flags]
            results.append([float(word) for word in subprocess.check_output(command).split()])
    return ([*map(statistics.median, zip(*each, strict=True))] for each in rounds.values())


def rate_row(label, ours, peer, target):
    return label, f"{ours:.0f}", f"{peer:.0f}", *judged(peer / ours, 1 / target)


def time_row(label, ours, peer, target):
    return label, duration(ours), duration(peer), *judged(ours / peer, target)


def rows():
    ours, peer = compare("peer")
    yield rate_row("Requests a second, short texts", ours[0], peer[0], 2.5)
    ours, peer = compare("peer", "-long=0.125")
    yield rate_row("Requests a second, one text in eight long", ours[0], peer[0], 2)
    yield time_row("The 99th percentile of latency, the same", ours[2], peer[2], 0.5)
    ours, plain = compare("plain", "-clients=1", "-time=1s")
    yield time_row("Latency of one client, beside `Run` without `serve`", ours[1], plain[1], 1.05)


if __name__ == "__main__":
    subprocess.run(["make", "-C", ROOT, "prepare-embed"], stdout=sys.stderr, check=True)
    build = ["go", "build", "-o", LOAD, "./serve/testdata/load"]
    subprocess.run(build, cwd=ROOT / "contrib/model", check=True)
    package = Path(importlib.util.find_spec("onnxruntime").origin).parent
    (library,) = package.glob("capi/libonnxruntime.so*")
    os.environ.update(NDBRIDGE_ONNXRUNTIME=str(library), ORT_DISABLE_TELEMETRY="1")
    columns = ["Measure", "serve", "Peer", "Share", "Target"]
    print_table(f"Serving MiniLM to 32 clients, seed {SEED}", columns, rows())
