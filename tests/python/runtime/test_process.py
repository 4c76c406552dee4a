"""Threads, forks, exit and long runs. Each case has an interpreter of its own."""

import ctypes
import os
import resource
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import ndbridge
import raw
from support import forever, in_fork, isolated, own_process, resident_bytes

RUNS = 200 if os.environ.get("NDBRIDGE_FULL") else 10


@own_process
def test_a_gibibyte_is_exchanged_without_growth():
    import torch

    a = ndbridge.full(1 << 28, 1.0)
    np.from_dlpack(ndbridge.full(1, 1.0).torch())
    before = resident_bytes()
    back = ndbridge.from_dlpack(np.from_dlpack(ndbridge.from_dlpack(torch.from_dlpack(a))))
    assert back.data_ptr() == a.data_ptr() and back.torch()[-1] == 1
    assert resident_bytes() - before < 64 << 20  # torch's first kernel pages in some of its code.
    del a, back
    assert before - resident_bytes() > 960 << 20


@own_process
def test_a_million_round_trips_leave_memory_flat():
    def trips(count):
        for _ in range(count):
            ndbridge.from_dlpack(np.from_dlpack(ndbridge.from_dlpack(ndbridge.empty(4).torch())))

    trips(100_000)
    before = resident_bytes()
    trips(1_000_000)
    assert resident_bytes() - before < 4 << 20
    assert ndbridge.stats().live_buffers == 0


@own_process
def test_long_chains_unwind_without_overflowing_the_stack():
    a = ndbridge.empty(4)
    for _ in range(200_000):
        a = ndbridge.from_dlpack(a.to_dlpack(versioned=True))
    assert ndbridge.stats().live_buffers == 1
    for _ in range(200_000):
        a = ndbridge.from_dlpack(np.from_dlpack(a)).reshape(4)
    del a
    assert ndbridge.stats().live_buffers == 0


@own_process
def test_threads_use_an_array_while_another_closes_it():
    sys.setswitchinterval(1e-5)
    shared, wrong, done = [ndbridge.full(1, 7)], [], threading.Event()

    def use(read):
        while not done.is_set():
            try:
                if not (np.asarray(read(shared[0])) == 7).all():
                    wrong.append(read)
            except ValueError as error:
                if "closed" not in str(error):
                    wrong.append(error)

    reads = [
        np.from_dlpack,
        memoryview,
        lambda a: a.astype("int8"),
        lambda a: np.from_dlpack(a, copy=True),
        lambda a: a[::-1],
    ]
    threads = [threading.Thread(target=use, args=(read,)) for read in reads]
    [thread.start() for thread in threads]
    for i in range(1500):
        new = ndbridge.full(20_000, 7) if i % 2 else ndbridge.from_dlpack(np.full(20_000, 7))
        old, shared[0] = shared[0], new
        old.close()
    done.set()
    [thread.join() for thread in threads]
    new.close()
    assert not wrong and ndbridge.stats().live_buffers == 0, wrong


@own_process
def test_a_foreign_thread_never_waits_for_the_gil():
    holding_gil = ctypes.PyDLL(None)
    for wrap in (lambda a: a, lambda a: a.reshape(-1)):
        source = np.ones(3)
        alive = weakref.ref(source)
        managed = raw.peek(wrap(ndbridge.from_dlpack(source)).to_dlpack())
        raw.take(managed.capsule)
        del source
        thread = ctypes.c_ulong()
        holding_gil.pthread_create(
            ctypes.byref(thread), None, managed.deleter, ctypes.byref(managed)
        )
        holding_gil.pthread_join(thread, None)
        assert ndbridge.stats().live_imports == 0 and alive() is None


@own_process
def test_deleters_run_after_the_interpreter_has_gone():
    for a in ndbridge.empty(4), ndbridge.asarray(np.ones(4)), ndbridge.asarray(b"abc")[1:]:
        managed = raw.peek(a.to_dlpack(versioned=True))
        raw.take(managed.capsule)
        ctypes.CDLL(None).__cxa_atexit(managed.deleter, ctypes.byref(managed), None)


@own_process
def test_exit_with_tensors_alive_in_every_library():
    import jax
    import torch

    sources = [ndbridge.empty(64), np.ones(64), torch.ones(64), jax.numpy.ones(64)]
    arrays = [ndbridge.from_dlpack(source).reshape(8, 8) for source in sources]
    cycle = [[a.torch(), a.numpy(), a.jax(), a.to_dlpack()] for a in arrays]
    cycle.append(cycle)
    return sources, arrays, cycle


def exit_while_busy():
    def work():
        a = ndbridge.asarray(bytearray(4 << 20)).reshape(2048, -1)
        ndbridge.from_dlpack(a.transpose().astype("float32").to_dlpack())

    for started in [forever(work) for _ in range(3)]:
        assert started.wait(60)


def test_exit_while_threads_and_goroutines_are_busy():
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(lambda _: isolated(exit_while_busy).stderr, range(RUNS))) == {""}


@own_process
def test_forked_children_get_a_fresh_runtime_while_the_parent_is_busy():
    def child(depth=0):
        assert ndbridge.stats().live_bytes == 0
        assert memoryview(inherited[1:].astype("int8")).tolist() == [3, 3]
        for _ in range(20_000):  # Enough for Go to collect garbage.
            ndbridge.empty(4)
        if depth == 2:
            os.closerange(3, 100)
        if depth:
            in_fork(lambda: child(depth - 1))
        inherited.close()

    inherited = ndbridge.full(3, 3)
    in_fork(lambda: child(2))  # Straight after the library has loaded.
    assert forever(lambda: ndbridge.zeros(1 << 20).astype("float16")).wait(60)
    for _ in range(20):
        in_fork(child)
    assert memoryview(inherited).tolist() == [3, 3, 3]


@own_process
def test_a_child_that_cannot_restart_go_is_told_to_spawn():
    ndbridge.empty(1)
    if os.fork() == 0:
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        try:
            ndbridge.empty(1)
        except OSError as error:
            os._exit("spawn" not in str(error))
        os._exit(2)
    assert os.wait()[1] == 0


@own_process
def test_forked_dataloader_workers():
    import torch

    weights = ndbridge.from_dlpack(torch.arange(8.0)).astype("int32")

    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, i):
            return weights[i].astype("float64").torch()

    loader = torch.utils.data.DataLoader(
        Rows(), batch_size=2, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    for _ in range(3):
        assert torch.cat(list(loader)).tolist() == list(range(8))


def test_crashes_outside_go_still_reach_faulthandler():
    for order in ("{enable}; {start}", "{start}; {enable}", "{start}; {enable}; {start}"):
        steps = order.format(enable="faulthandler.enable()", start="ndbridge.zeros(1)")
        done = isolated(f"import ctypes, faulthandler; {steps}; ctypes.string_at(8)", check=False)
        assert done.returncode == -11 and done.stderr.count("Fatal Python error") == 1
