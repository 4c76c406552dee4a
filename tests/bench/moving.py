"""Speed of copies, transposes and casts, beside NumPy, torch and ml_dtypes.

Every library copies between the same two existing arrays, which NumPy allocated, through its own
views of them: `ndbridge.copy`, `numpy.copyto` and `Tensor.copy_`. The libraries take turns, in
every order, each repeating the copy within its turn, and the best time counts. ndbridge's
result is first checked against NumPy's. The small casts and the sweep have few rounds, so a case
that seems slower than a peer is measured anew with ten times as many, and that result stands.

GB/s counts the bytes read plus those written. A ratio is ndbridge's speed over that of the best
peer. NumPy and ml_dtypes always use one thread. The plain-copy limit is the fastest that any of
the libraries copies 64 MiB with that many threads; a row that partly fits in the cache can pass it.
"""

import argparse
import itertools
import math
import random
import statistics
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
import torch
from _timing import print_table

import ndbridge

CHART = Path(__file__).resolve().parents[2] / "build/moving.svg"
THREADS = (1, 2)
PEERS = ("NumPy", "torch", "ml_dtypes")
CLOSER = 10  # How many times the rounds a close case gets.
SWEEP_TURN = 0.006  # In seconds.
REST = 0.012  # Seconds after a turn on several threads: torch's workers spin for 10 ms.


@dataclass(frozen=True)
class Case:
    """A copy of a row-major array to one whose axes are the given ones."""

    src: str
    dst: str
    shape: tuple
    axes: tuple = (0,)
    control: bool = False  # torch then also runs in ndbridge's place.

    def __str__(self):
        types = self.src if self.src == self.dst else f"{self.src} to {self.dst}"
        return f"{types} {self.shape}, axes {self.axes}"


F32, LARGE = "float32", (16 << 20,)
ROWS = {  # With the target ratio. Where that is 1, memory is the bound.
    "Copy, 64 MiB": (Case(F32, F32, LARGE), 1),
    "Transpose, 4096 x 4096 float32": (Case(F32, F32, (4096, 4096), (1, 0)), 3),
    "NHWC uint8 to NCHW float32": (Case("uint8", F32, (64, 224, 224, 3), (0, 3, 1, 2)), 2),
    "NCHW to NHWC float32": (Case(F32, F32, (64, 64, 56, 56), (0, 2, 3, 1)), 2),
    "float32 to float16": (Case(F32, "float16", LARGE), 1),
    "float16 to float32": (Case("float16", F32, LARGE), 1),
    "float32 to bfloat16": (Case(F32, "bfloat16", LARGE), 1),
    "float32 to float8_e4m3fn": (Case(F32, "float8_e4m3fn", LARGE), 2),
    "float64 to float32": (Case("float64", F32, LARGE), 1),
    "uint8 to float32": (Case("uint8", F32, LARGE), 1),
}
CAST_TYPES = [
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float8_e4m3fn", "float16", "bfloat16", "float32", "float64", "complex64"),
]


def as_torch(array):
    bits = torch.from_numpy(array.view(f"i{min(array.itemsize, 8)}"))
    return bits.view(getattr(torch, array.dtype.name))


def contenders(case):
    """Return each library's copy, and the bytes that it moves."""
    values = np.random.default_rng(0).uniform(0, 100, 4099).astype(case.src)
    src = np.resize(values, case.shape).transpose(case.axes)
    dst = np.zeros(src.shape, case.dst)
    ours = ndbridge.asarray(dst), ndbridge.asarray(src)
    theirs = as_torch(dst), as_torch(src)
    ndbridge.copy(*ours)
    assert dst.tobytes() == src.astype(case.dst).tobytes(), case
    extended = hasattr(ml_dtypes, case.src) or hasattr(ml_dtypes, case.dst)
    copies = {
        "ndbridge": lambda: ndbridge.copy(*ours),
        "torch": lambda: theirs[0].copy_(theirs[1]),
        "ml_dtypes" if extended else "NumPy": lambda: np.copyto(dst, src, "unsafe"),
    }
    if case.control:
        copies["ndbridge"] = copies["torch"]
    return copies, dst.nbytes + src.nbytes


def take_turn(copy, seconds):
    """Return the best time of a copy that is repeated for about this long."""
    best, deadline = math.inf, time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        copy()
        end = time.perf_counter()
        best = min(best, end - start)
        if end > deadline:
            return best


def measure(case, rounds, turn, thread_counts=THREADS):
    """Return the GB/s of each library, by the number of threads."""
    copies, size = contenders(case)
    speeds = {threads: dict.fromkeys(copies, 0.0) for threads in thread_counts}
    orders = list(itertools.permutations(copies))
    for threads, best in speeds.items():
        torch.set_num_threads(threads)
        ndbridge.set_num_threads(threads)
        for turns_taken in range(rounds):
            # A turn finds the caches as the one before left them, so the order varies.
            for name in orders[turns_taken % len(orders)]:
                # To save time, stop timing NumPy once it is far behind torch.
                behind = name not in ("ndbridge", "torch") and best[name] < best["torch"] / 2
                if turns_taken < 2 or not behind:
                    best[name] = max(best[name], size / take_turn(copies[name], turn) / 1e9)
                if threads > 1 and name in ("ndbridge", "torch"):
                    time.sleep(REST)
    return speeds


def best_peer(speeds):
    return max(speeds.get(peer, 0) for peer in PEERS)


def ratio(speeds):
    return speeds["ndbridge"] / best_peer(speeds)


def speed_cells(speeds):
    cells = [f"{speeds[name]:.1f}" if name in speeds else "" for name in ("ndbridge", *PEERS)]
    return [*cells, f"{ratio(speeds):.2f}"]


def on(threads):
    return "1 thread" if threads == 1 else f"{threads} threads"


def at_least(value, target, form):
    return f"{target:{form}}" + ("" if round(value, 2) >= target else " (missed)")


def large_copies():
    results = {title: measure(case, rounds=12, turn=0.025) for title, (case, _) in ROWS.items()}
    for threads in THREADS:
        limit = max(results["Copy, 64 MiB"][threads].values())
        rows = []
        for title, (case, target) in ROWS.items():
            speeds = results[title][threads]
            share = speeds["ndbridge"] / limit
            least_share = 0.7 if len(case.axes) > 1 else 0.9 if target == 1 else None
            cells = [*speed_cells(speeds), at_least(ratio(speeds), target, "g"), f"{share:.0%}"]
            rows.append([title, *cells, at_least(share, least_share, ".0%") if least_share else ""])
        columns = ["Operation", "ndbridge", *PEERS, "Ratio", "Target", "Of the limit", "Target"]
        print_table(f"Moving data on {on(threads)}, GB/s", columns, rows)
    return results


def alternating(calls=41):
    """Time single calls as a training loop makes them: while torch's workers still spin."""
    torch.set_num_threads(2)
    ndbridge.set_num_threads(2)
    rows = []
    for title, (case, target) in ROWS.items():
        copies, size = contenders(case)
        times = {"ndbridge": [], "torch": []}
        for _ in range(calls):
            for name, taken in times.items():
                taken.append(take_turn(copies[name], 0))
        ours, theirs = (size / statistics.median(taken) / 1e9 for taken in times.values())
        cells = [f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"]
        rows.append([title, *cells, at_least(ours / theirs, target, "g")])
    title = "Single calls on 2 threads that alternate with torch's, median GB/s"
    print_table(title, ["Operation", "ndbridge", "torch", "Ratio", "Target"], rows)


def measure_closely(case, rounds, turn, thread_counts=THREADS):
    """Measure, and where ndbridge seems slower, measure anew with more rounds."""
    speeds = measure(case, rounds, turn, thread_counts)
    if min(map(ratio, speeds.values())) >= 1:
        return speeds
    return measure(case, CLOSER * rounds, turn, thread_counts)


def cached_casts():
    def cell(src, dst):
        if src == dst:
            return ""
        return f"{ratio(measure_closely(Case(src, dst, (1 << 16,)), 12, 0.001, [1])[1]):.2f}"

    rows = [[src, *(cell(src, dst) for dst in CAST_TYPES)] for src in CAST_TYPES]
    title = "Casts of 64K elements in cache on 1 thread, ratio (target 1)"
    print_table(title, ["From, to", *CAST_TYPES], rows)


def random_case(rng):
    """Return 2 to 6 axes in any order, with 64 KiB to 32 MiB in the larger array."""
    types = ["uint8", "float16", "int32", "float32", "float64"]
    src = types[rng.integers(len(types))]
    dst = types[rng.integers(len(types))] if rng.random() < 0.3 else src
    width = max(np.dtype(src).itemsize, np.dtype(dst).itemsize)
    while True:
        shares = rng.dirichlet(np.ones(rng.integers(2, 7)))
        elements = 2 ** rng.uniform(16, 25) / width
        shape = tuple(round(elements**share) for share in shares.tolist())
        if 64 << 10 < math.prod(shape) * width <= 32 << 20:
            return Case(src, dst, shape, tuple(rng.permutation(len(shape)).tolist()))


def sweep(count, seed):
    rng = np.random.default_rng(seed)
    cases = [random_case(rng) for _ in range(count)]
    results = [measure_closely(case, 6, SWEEP_TURN) for case in cases]
    rows = []
    for threads in THREADS:
        ratios = [ratio(speeds[threads]) for speeds in results]
        worst, below = min(ratios), sum(r < 0.9 for r in ratios)
        figures = [f"{x:.2f}" for x in (statistics.median(ratios), worst)]
        rows.append([str(threads), *figures, str(below), str(cases[ratios.index(worst)])])
    columns = ["Threads", "Median", "Worst", "Below 0.9", "Worst case"]
    print_table(f"{count} random shapes and permutations, ratio (seed {seed})", columns, rows)


def noise(repeats):
    """Show how far a ratio strays from 1 at the edge of the cache, when nothing differs."""
    cases = [Case("uint8", "uint8", (mib << 20,), control=True) for mib in (6, 8, 10, 12)]
    results = [measure(case, 6 * CLOSER, SWEEP_TURN) for case in cases * repeats]
    rows = []
    for threads in THREADS:
        ratios = [speeds[threads]["ndbridge"] / speeds[threads]["torch"] for speeds in results]
        rows.append([str(threads), f"{min(ratios):.2f}", f"{max(ratios):.2f}"])
    title = f"torch against itself in {len(results)} plain copies of 6 to 12 MiB, ratio"
    print_table(title, ["Threads", "Least", "Greatest"], rows)


def draw_chart(results, path):
    import matplotlib as mpl
    from matplotlib.figure import Figure

    colors = dict(zip(("ndbridge", *PEERS), ("#007d9c", "#999", "#ee6c4d", "#555"), strict=True))
    figure = Figure(figsize=(10, 6), layout="constrained")
    panels = figure.subplots(1, len(THREADS), sharex=True, sharey=True)
    handles = {}
    for panel, threads in zip(panels, THREADS, strict=True):
        for row, speeds in enumerate(results.values()):
            for i, (name, speed) in enumerate(speeds[threads].items()):
                handles[name] = panel.barh(row + (i - 1) * 0.27, speed, 0.27, color=colors[name])
                if name == "ndbridge":
                    label = f"{ratio(speeds[threads]):.1f}x"
                    panel.bar_label(handles[name], [label], padding=2, fontsize=8)
        panel.set(title=on(threads), xlabel="GB/s, read plus written", xmargin=0.1)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(results)), results)
    panels[0].invert_yaxis()
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=4, frameon=False)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ndbridge"}):
        figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chart", type=Path, default=CHART, help="the SVG file to draw into")
    parser.add_argument("--sweep", type=int, default=150, help="the number of random cases")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32), help="of those")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Casting complex values to real")
    options.chart.parent.mkdir(exist_ok=True)
    draw_chart(large_copies(), options.chart)
    alternating()
    cached_casts()
    sweep(options.sweep, options.seed)
    noise(repeats=3)


if __name__ == "__main__":
    main()
