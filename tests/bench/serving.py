"""MiniLM under load through contrib/model/serve, beside onnxruntime_go called from each request.

Each client sends its next text when it has an answer. The ways take turns with the same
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


# serve gives each run one thread, as its guide says to.
SERVE, PLAIN = ["-way=serve"], ["-way=plain"]
PEER, TUNED_PEER = ["-way=peer", "-threads=0"], ["-way=peer", "-threads=1"]


def measure(ways, *flags):
    """Return for each way its rate, and the median and the 99th percentile of its latency."""
    rounds = [[] for _ in ways]
    for turn in range(3):
        for way, results in zip(ways, rounds, strict=True):
            command = [LOAD, f"-model={MODEL}", f"-seed={SEED + turn}", *way, *flags]
            results.append([float(word) for word in subprocess.check_output(command).split()])
    return [[*map(statistics.median, zip(*each, strict=True))] for each in rounds]


def rate_row(label, target, ours, peer, tuned):
    cells = (f"{rate:.0f}" for rate, _, _ in (ours, peer, tuned))
    return label, *cells, *judged(peer[0] / ours[0], 1 / target)


def rows():
    ways = SERVE, PEER, TUNED_PEER
    yield rate_row("Requests a second, short texts", 2.5, *measure(ways, "-time=2s"))
    mixed = measure(ways, "-time=2s", "-long=0.125")
    yield rate_row("Requests a second, one text in eight long", 2, *mixed)
    worst = [each[2] for each in mixed]
    label = "The 99th percentile of latency, the same"
    yield label, *map(duration, worst), *judged(worst[0] / worst[1], 0.5)
    ours, plain = (each[1] for each in measure([SERVE, PLAIN], "-clients=1", "-time=1s"))
    label = "Latency of one client, beside `Run` without `serve`"
    yield label, duration(ours), duration(plain), "", *judged(ours / plain, 1.05)


if __name__ == "__main__":
    subprocess.run(["make", "-C", ROOT, "prepare-embed"], stdout=sys.stderr, check=True)
    build = ["go", "build", "-o", LOAD, "./serve/testdata/load"]
    subprocess.run(build, cwd=ROOT / "contrib/model", check=True)
    package = Path(importlib.util.find_spec("onnxruntime").origin).parent
    (library,) = package.glob("capi/libonnxruntime.so*")
    os.environ.update(NDBRIDGE_ONNXRUNTIME=str(library), ORT_DISABLE_TELEMETRY="1")
    columns = ["Measure", "serve", "Peer", "Peer, one thread a run", "Share", "Target"]
    print_table(f"Serving MiniLM to 32 clients, seed {SEED}", columns, rows())
