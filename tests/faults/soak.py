"""Mixed exchanges, during which memory, threads and descriptors must stay flat.

Usage: soak.py [EXCHANGES]
"""

import ctypes
import os
import pickle
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import torch

import ndbridge

SAMPLES, THREADS = 10, 2
MAX_GROWTH_BYTES = 8 << 20
MAX_NEW_MAPPINGS = 32
M_ARENA_MAX = -8
MAX_NEW_THREADS = 2  # Go starts one when it finds all others busy, and keeps it.


def go_to_torch_and_back():
    ndbridge.from_dlpack(ndbridge.empty((4, 100)).torch())


def numpy_through_a_view_to_torch():
    torch.from_dlpack(ndbridge.from_dlpack(np.empty((8, 8))).transpose())


def torch_through_a_copy_to_numpy():
    np.from_dlpack(ndbridge.from_dlpack(torch.ones(16)).astype("float16"))


def buffers():
    memoryview(ndbridge.asarray(bytearray(64))[::2])


def capsules():
    ndbridge.from_dlpack(ndbridge.zeros(3).to_dlpack(), writable=True).to_dlpack(versioned=True)


def refusal():
    try:
        ndbridge.from_dlpack(np.empty(4)[::-1]).__dlpack__(copy=False)
    except BufferError:
        return
    raise AssertionError("a negative stride was shared")


def scoped():
    with ndbridge.scope():
        ndbridge.copy(np.empty(4), ndbridge.full(4, 1).numpy())


def to_jax_and_back():
    ndbridge.from_dlpack(ndbridge.zeros(16).jax())


def shared_and_pickled():
    pickle.loads(pickle.dumps(ndbridge.empty_shared(64), 5)).numpy()


def mapped_and_copied_in_parallel():
    ndbridge.from_dlpack(ndbridge.zeros((1024, 1024)).transpose().contiguous().numpy())


# Each job, and how often it runs in a batch. Every job has at least two exchanges.
BATCH = {
    go_to_torch_and_back: 1000,
    numpy_through_a_view_to_torch: 1000,
    torch_through_a_copy_to_numpy: 800,
    buffers: 800,
    capsules: 800,
    refusal: 380,
    scoped: 200,
    to_jax_and_back: 10,
    shared_and_pickled: 9,
    mapped_and_copied_in_parallel: 1,
}
BATCH_EXCHANGES = 2 * sum(BATCH.values())


class Sample(NamedTuple):
    resident_bytes: int
    threads: int
    descriptors: int
    mappings: int


def sample():
    jax.block_until_ready(jax.numpy.ones(1) + 1)  # JAX frees imports in its next call.
    return Sample(
        int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE"),
        len(os.listdir("/proc/self/task")),
        len(os.listdir("/proc/self/fd")),
        Path("/proc/self/maps").read_text().count("\n"),
    )


def run_batches(count, done):
    for _ in range(count):
        for job, times in BATCH.items():
            for _ in range(times):
                job()
        done.append(BATCH_EXCHANGES)


def run_stage(exchanges):
    """Runs on new threads each time, so that what a thread leaves behind shows too."""
    done, batches = [], -(-exchanges // (BATCH_EXCHANGES * THREADS))
    threads = [threading.Thread(target=run_batches, args=(batches, done)) for _ in range(THREADS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(done) == batches * THREADS, "a thread failed"
    return sum(done)


def main(exchanges=10_000_000):
    # glibc gives new threads new arenas, up to eight for each core, and each keeps some megabytes
    # that were freed. That would look like a leak for as long as this runs.
    ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    for _ in range(3):  # Go's heap and the frameworks' caches reach their working size.
        run_stage(40_000)
        sample()
    samples, total, start = [], 0, time.monotonic()
    print("exchanges  resident MiB  threads  descriptors  mappings")
    for _ in range(SAMPLES):
        total += run_stage(int(exchanges) // SAMPLES)
        samples.append(now := sample())
        counts = f"{now.threads:8} {now.descriptors:12} {now.mappings:9}"
        print(f"{total:9} {now.resident_bytes / 2**20:13.1f} {counts}")
    print(f"{time.monotonic() - start:.0f} s")

    # The lowest of three samples, since freed memory and ended threads linger a moment.
    first, last = (Sample(*map(min, *three)) for three in (samples[:3], samples[-3:]))
    assert last.resident_bytes - first.resident_bytes < MAX_GROWTH_BYTES
    assert last.threads - first.threads <= MAX_NEW_THREADS
    assert last.descriptors == first.descriptors
    assert last.mappings - first.mappings < MAX_NEW_MAPPINGS
    stats = vars(ndbridge.stats())
    assert stats.pop("peak_bytes") > 0 and not any(stats.values()), stats


if __name__ == "__main__":
    main(*sys.argv[1:])
