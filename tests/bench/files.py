"""Reading and mapping files, image conversion and remote transfers, each beside its peer."""

import argparse
import contextlib
import ctypes
import io
import json
import os
import random
import re
import struct
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from _timing import best_times, duration, judged, print_table

import ndbridge

ROOT = Path(__file__).parents[2]
SIZE = 2 << 30


def sparse_safetensors(path, count):
    size = SIZE // count
    header = {
        f"model.layers.{i}.weight": {
            "dtype": "F32",
            "shape": [size // 4096, 1024],
            "data_offsets": [i * size, (i + 1) * size],
        }
        for i in range(count)
    }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text)
    os.truncate(path, 8 + len(text) + SIZE)


def load_row(label, path, peer, number, rounds=30):
    ours = "ndbridge.load(f, mmap=True)"
    names = {"ndbridge": ndbridge, "np": np, "torch": torch, "f": path}
    names["load_file"] = safetensors.torch.load_file
    best = best_times({"ours": ours, "peer": peer}, names, number=number, rounds=rounds)
    ratio = best["ours"] / best["peer"]
    return label, duration(best["ours"]), f"`{peer}`", duration(best["peer"]), f"{ratio:.2f}"


def mappings(folder):
    np.lib.format.open_memmap(folder / "npy", "w+", np.float32, (SIZE // 4,))
    yield load_row(".npy", str(folder / "npy"), 'np.load(f, "c")', 100)
    for count in (1, 512):
        sparse_safetensors(path := folder / str(count), count)
        yield load_row(f"safetensors of {count}", str(path), "load_file(f)", 100 // count + 2)
    with torch.serialization.skip_data():
        tensors = {f"layers.{i}.weight": torch.empty(1024, 1024) for i in range(512)}
        torch.save(tensors, path := folder / "checkpoint")
    yield load_row("checkpoint of 512", str(path), "torch.load(f, mmap=True)", 1, rounds=10)


class Opaque(io.RawIOBase):
    """A stream of a kind that no library knows, as from an object store."""

    def __init__(self, path):
        self.file = io.FileIO(path)
        self.read, self.readinto = self.file.read, self.file.readinto
        self.seek, self.tell = self.file.seek, self.file.tell

    def seekable(self):
        return True

    def close(self):
        self.file.close()


def load_safetensors(source):
    """Its reader for torch only maps the file, so this is the one that reads into memory."""
    if isinstance(source, Path):
        return safetensors.numpy.load_file(source)
    return safetensors.numpy.load(source.read())


def split(values, count, generator):
    """Cut into tensors of uneven sizes."""
    weights = np.cumsum(generator.uniform(0.5, 1.5, count))
    cuts = (weights[:-1] / weights[-1] * len(values)).astype(int)
    return {f"layers.{i}.weight": part for i, part in enumerate(np.split(values, cuts))}


def formats(size, generator):
    """Yield a label, a writer, the format's own reader, and our target."""
    values = generator.standard_normal(size // 4, np.float32)
    few, many = split(values, 8, generator), split(values, 300, generator)
    tensors = {name: torch.from_numpy(array) for name, array in many.items()}

    def load_npz(source):
        return dict(np.load(source))

    def load_legacy(source):
        return torch.load(source, weights_only=False)

    def save_legacy(file):
        torch.save(tensors, file, _use_new_zipfile_serialization=False)

    yield "safetensors of 300", lambda f: ndbridge.save(f, many), load_safetensors, 0.35
    yield "checkpoint of 300", lambda f: torch.save(tensors, f), torch.load, 1
    yield "legacy checkpoint of 300", save_legacy, load_legacy, 1
    yield ".npy", lambda f: np.save(f, values), np.load, 1
    yield ".npz of 8", lambda f: np.savez(f, **few), load_npz, 0.5
    yield "compressed .npz of 8", lambda f: np.savez_compressed(f, **few), load_npz, 0.6


def read_time(load, way, path):
    """Return the time in ns. Opening the source and freeing the result are not counted."""
    with way(path) as source:
        # A program loads into fresh pages. By chance, glibc may still hold the last round's.
        ctypes.CDLL(None).malloc_trim(0)
        start = time.perf_counter_ns()
        result = load(source)
        elapsed = time.perf_counter_ns() - start
    del result
    return elapsed


WAYS = {
    "path": contextlib.nullcontext,
    "open file": lambda path: path.open("rb"),
    "BytesIO": lambda path: io.BytesIO(path.read_bytes()),
    "other stream": Opaque,
}


def reads(folder, size, generator, rounds, pattern):
    for label, write, peer, target in formats(size, generator):
        ways = {name: way for name, way in WAYS.items() if re.search(pattern, f"{label}, {name}")}
        if not ways:
            continue
        with (path := folder / "data").open("wb") as file:
            write(file)
            os.fsync(file.fileno())
        for name, way in ways.items():
            pairs = [
                [read_time(f, way, path) for f in (ndbridge.load, peer)] for _ in range(rounds)
            ]
            ours, theirs = map(min, zip(*pairs, strict=True))
            yield label, name, duration(ours), duration(theirs), *judged(ours / theirs, target)


def print_reads(folder, sizes, seed, pattern):
    print(f"\nThe seed is {seed}.")
    columns = ["File", "From", "ndbridge", "Its own reader", "Share", "Target"]
    for size in sizes:
        rounds = 5 if size < 1024 else 3
        rows = reads(folder, size << 20, np.random.default_rng(seed), rounds, pattern)
        print_table(f"Reading {size} MiB into memory", columns, rows)


def go_benchmark(folder, name, *flags):
    command = ["go", "test", "-run", "^$", "-bench", name, *flags]
    return subprocess.check_output(command, cwd=ROOT / folder, text=True)


def images():
    output = go_benchmark("ndarray/ndimage", "YCbCr", "-benchtime", "20x", "-count", "20")
    ours, peer = (
        min(map(float, re.findall(rf"/{name}.*?(\d+) ns/op", output)))
        for name in ("FromImage", "draw.Draw")
    )
    yield "640 x 480, 4:2:0", duration(ours), duration(peer), f"{ours / peer:.2f}"


def transfers():
    output = go_benchmark("contrib/remote", "Transfer", "-benchtime", "10x")
    for name, ours, bare in re.findall(r"/([a-z]+)\S*\s+\d+\s+(\S+) GB/s\s+(\S+) bare", output):
        yield name, *(f"{x:.2f}" for x in (float(ours), float(bare), float(ours) / float(bare)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 128, 2048], help="in MiB")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("--reads", metavar="PATTERN", help="time only the reads that match")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_reads(Path(scratch), options.sizes, options.seed, options.reads or "")
        if options.reads is not None:
            return
        columns = ["File", "ndbridge", "Peer", "Peer's time", "Share"]
        print_table("Mapping and releasing 2 GiB", columns, mappings(Path(scratch)))
    print_table("YCbCr to RGB", ["Image", "ndimage", "`draw.Draw`", "Share"], images())
    columns = ["Direction", "remote, GB/s", "Bare stream, GB/s", "Multiple"]
    print_table("256 MiB over gRPC on loopback", columns, transfers())


if __name__ == "__main__":
    main()
