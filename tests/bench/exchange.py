"""Time to exchange and to allocate a tensor, beside the fastest peers.

Each figure is the best of 40 interleaved rounds, and includes releasing the result.
"""

from pathlib import Path

import _nanobind
import numpy as np
import torch
import tvm_ffi
from _timing import best_times, duration, judged, print_table

import ndbridge

nanobind_peer = _nanobind.build(Path(__file__).parent / "peer" / "nanobind_peer.cpp")

SIZES = {"64 B": 16, "256 MiB": 64 << 20}
PEERS = ["NumPy", "torch", "tvm-ffi", "nanobind"]


def from_each_producer(consumer):
    return dict(zip(PEERS, (f"{consumer}({x})" for x in "ntvb"), strict=True))


def by_each_consumer(x):
    # nanobind has no from_dlpack: its cell is a function that returns its argument as its array.
    consumers = ("np_from", "torch_from", "tvm_from", "nanobind_take")
    return dict(zip(PEERS, (f"{consumer}({x})" for consumer in consumers), strict=True))


EXCHANGES = [
    ("`np.from_dlpack(a)`", "np_from(a)", from_each_producer("np_from"), 0.9),
    ("`torch.from_dlpack(a)`", "torch_from(a)", from_each_producer("torch_from"), 0.95),
    ("`a.torch()`", "a.torch()", from_each_producer("torch_from"), 0.3),
    ("`from_dlpack(numpy array)`", "our_from(n)", by_each_consumer("n"), 0.6),
    ("`from_dlpack(torch tensor)`", "our_from(t)", by_each_consumer("t"), 0.6),
]


def names_for(count):
    return {
        "a": ndbridge.empty(count),
        "n": np.empty(count, np.float32),
        "t": torch.empty(count),
        "v": tvm_ffi.from_dlpack(torch.empty(count)),
        "b": nanobind_peer.produce(count),
        "np_from": np.from_dlpack,
        "torch_from": torch.from_dlpack,
        "tvm_from": tvm_ffi.from_dlpack,
        "nanobind_take": nanobind_peer.consume,
        "our_from": ndbridge.from_dlpack,
        "np_empty": np.empty,
        "torch_empty": torch.empty,
        "our_empty": ndbridge.empty,
        "float32": np.dtype(np.float32),
    }


def row(label, ours, peers, target, names, **repeats):
    times = best_times({"ndbridge": ours, **peers}, names, **repeats)
    ratio = times["ndbridge"] / min(times[peer] for peer in peers)
    cells = [duration(times[name]) if name in times else "" for name in ("ndbridge", *PEERS)]
    return [label, *cells, *judged(ratio, target)]


def main():
    torch.set_num_threads(1)
    rows = []
    for label, *case in EXCHANGES:
        for size, count in SIZES.items():
            rows.append(row(f"{label}, {size}", *case, names_for(count), number=2000))
    names = names_for(1)
    touch = "np_from({})[::1024] = 1".format
    peers = {
        "NumPy": touch("np_empty(64 << 20, float32)"),
        "torch": touch("torch_empty(64 << 20)"),
    }
    ours = touch("our_empty(64 << 20)")
    rows.append(row("`empty` of 256 MiB, touched", ours, peers, 1.05, names, number=1, rounds=15))
    print_table("Exchange", ["Operation", "ndbridge", *PEERS, "Share of best", "Target"], rows)


if __name__ == "__main__":
    main()
