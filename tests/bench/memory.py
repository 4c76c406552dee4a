"""Pools, scopes, and the resident memory of a loader loop."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
from _timing import best_times, duration, print_table

import ndbridge

BATCH = 40_000_000
ROOT = Path(__file__).parents[2]


def go_times():
    """The best ns per operation of each Go benchmark."""
    command = "go test -run ^$ -bench ^Benchmark(Batch|Scope)$ -benchtime 300ms -count 3"
    packages = ["./ndarray", "./ndarray/memory"]
    output = subprocess.check_output([*command.split(), *packages], cwd=ROOT, text=True)
    times = {}
    for name, ns in re.findall(r"^Benchmark(\w+/[a-z]+)\S*\s+\d+\s+([\d.]+) ns/op", output, re.M):
        times[name] = min(float(ns), times.get(name, float("inf")))
    return times


def comparison(label, ours, baseline, theirs, target):
    ratio = ours / theirs
    verdict = f"{target}" + ("" if ratio <= target else " (missed)")
    return [label, duration(ours), baseline, duration(theirs), f"{ratio:.2g}", verdict]


def pool_rows(go):
    names = {"empty": ndbridge.empty, "np": np, "np_empty": np.empty, "uint8": np.dtype("uint8")}
    ours = f"empty({BATCH}, 'uint8')"
    touched = {"fresh": f"np.from_dlpack({ours})[::4096] = 1"}
    fresh = best_times(touched, names, number=10, rounds=20)["fresh"]
    ndbridge.set_allocator("pool")
    times = best_times({"pooled": ours, "numpy": f"np_empty({BATCH}, uint8)"}, names)
    rows = []
    for language, pooled, unpooled in (
        ("Go", go["Batch/pooled"], go["Batch/fresh"]),
        ("Python", times["pooled"], fresh),
    ):
        label = f"Pooled 40 MB batch, {language}"
        rows.append(comparison(label, pooled, "fresh and touched", unpooled, 0.01))
        rows.append(comparison(label, pooled, "`np.empty`", times["numpy"], 1))
    return rows


def python_scope_time(size):
    with ndbridge.scope() as outer, ndbridge.scope() as inner:
        base = ndbridge.empty(1)
        members = [base.reshape(1) for _ in range(size)]
        names = {"outer": outer, "inner": inner, "a": members[size // 2]}
        cycle = "inner.move_to_outer(a); outer.detach(a); inner.attach(a)"
        return best_times({"cycle": cycle}, names, number=5000, rounds=20)["cycle"]


def scope_rows(go):
    times = {
        "Go": (go["Scope/million"], go["Scope/thousand"]),
        "Python": (python_scope_time(10**6), python_scope_time(10**3)),
    }
    label = "Move, detach and attach at a million members, {}".format
    return [
        comparison(label(language), large, "at a thousand", small, 2)
        for language, (large, small) in times.items()
    ]


def resident_over_a_loop():
    sizes = []
    for step in range(1, 100_001):
        with ndbridge.scope():
            batch = ndbridge.empty(BATCH, "uint8")
            batch.reshape(1000, -1).numpy()[:, 0] = 1
        if step % 25_000 == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            sizes.append((f"{step:,}", f"{pages * os.sysconf('SC_PAGESIZE') / 2**20:.1f} MiB"))
    return zip(("Batches", "Resident"), *sizes, strict=True)


def main():
    go = go_times()
    rows = pool_rows(go)
    steps, sizes = resident_over_a_loop()
    columns = ["Operation", "Time", "Compared with", "Its time", "Share", "Target"]
    print_table("Pools and scopes", columns, rows + scope_rows(go))
    print_table("A loader loop with a scope and a pool", steps, [sizes])


if __name__ == "__main__":
    main()
