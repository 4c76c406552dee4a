"""What goes wrong when a Go runtime lives in Python's process, and must not."""

import ctypes
import faulthandler
import os
import resource
import signal
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import pytest

import built
import ndbridge
from support import forever, in_fork

probe, tally = built.Lazy("probe"), built.Lazy("tally")


def refused(call, words, kind=RuntimeError):
    with pytest.raises(kind, match=words):
        call()


def churn():
    assert probe.churn(20) == 20


@built.own_process
def test_import_starts_no_go():
    built.load("probe")
    assert "libprobe" not in Path("/proc/self/maps").read_text()
    in_fork(churn)


@built.own_process
def test_a_forked_child_allocates_sleeps_and_starts_goroutines_and_forks_again():
    churn()
    forever(churn)
    for _ in range(5):
        in_fork(lambda: (churn(), in_fork(churn), churn()))


@built.own_process
def test_a_forked_child_reads_and_frees_inherited_arrays_while_the_parent_collects():
    arrays = [probe.go_memory(100, framework="numpy") for _ in range(20)]
    forever(churn)

    def read_and_free():
        assert arrays[0].sum() == probe.twice(arrays[1])[0].sum() == 4950
        arrays.clear()

    for _ in range(10):
        in_fork(read_and_free)
    assert arrays[0].sum() == 4950


@built.own_process
def test_a_fork_comes_straight_after_the_load():
    def load_and_fork():
        probe.running()
        in_fork(churn)

    for _ in range(5):
        in_fork(load_and_fork)


@built.own_process
def test_a_fork_comes_while_another_thread_loads():
    built.load("probe")

    def load_and_fork():
        threading.Thread(target=probe.running).start()
        in_fork(churn)

    for _ in range(5):
        in_fork(load_and_fork)


@built.own_process
def test_a_signal_handler_forks_in_the_middle_of_a_call():
    def fork(*_):
        time.sleep(0.1)  # Go gives this thread's processor away, and has none for the child.
        children.append(os.fork())

    children = []
    signal.signal(signal.SIGALRM, fork)
    probe.running()
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        probe.spin(1)
    except RuntimeError as error:
        os._exit(0 if "fork" in str(error) and probe.churn(2) == 2 else 1)
    assert children[0] > 0 and os.waitpid(children[0], 0)[1] == 0


@built.own_process
def test_a_child_that_cannot_restart_go_names_spawn():
    churn()

    def without_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
        refused(churn, "spawn", OSError)

    in_fork(without_descriptors)


@built.own_process
def test_an_inherited_go_object_raises_a_clear_error():
    counter = tally.Counter(1).add(0)  # Not straight from its constructor.
    numbers = counter.upwards()

    def use():
        own = tally.Counter(7)
        refused(counter.value, "does not survive a fork")
        refused(numbers.__next__, "does not survive a fork")
        counter.close()
        assert (own.value(), tally.closes()) == (7, 0)

    in_fork(use)
    assert counter.value() == next(numbers) == 1


@built.own_process
def test_a_goroutine_frees_a_tensor_while_python_holds_the_gil():
    import torch

    closed = probe.closed()
    for make in [np.ones, torch.ones] * 5:
        x = make(4)
        alive = weakref.ref(x)
        probe.close_later(x, 0.01)
        del x
        ctypes.PyDLL(None).usleep(30_000)  # Keeps the GIL.
        closed += 1
        while probe.closed() < closed:
            pass
        assert alive() is None


@built.own_process
def test_goroutines_free_tensors_while_the_interpreter_exits():
    import torch

    for i in range(2000):
        probe.close_later([np.ones, torch.ones][i % 2](4), i / 2000)


@built.own_process
def test_a_deleter_takes_the_go_mutex_under_which_it_was_dropped():
    x, seen = np.ones(4), []
    weakref.finalize(x, lambda: seen.append(probe.closed()))
    probe.close_later(x, 0.01)
    del x
    while not seen:
        probe.running()
    assert seen == [1]


def use_two_libraries():
    vision = built.load("vision")
    probe.running()
    keep = vision.nms(probe.ones(8).reshape((2, 4)), probe.ones(2), 0.5)
    ndbridge.empty(1)
    probe.preempt()
    assert probe.twice(keep)[0].data_ptr() == keep.data_ptr()
    in_fork(lambda: (probe.running(), ndbridge.empty(1), probe.preempt()))


def test_two_libraries_both_preempt_and_share_arrays():
    built.vision_dist()
    built.isolated(use_two_libraries)


@built.own_process
def test_faulthandler_is_switched_on_and_off_after_the_load():
    probe.running()
    for switch in [faulthandler.enable, faulthandler.disable, faulthandler.enable]:
        switch()
        refused(probe.dereference, "nil pointer")


@built.own_process
def test_dataloader_workers_call_go_which_the_parent_has_used():
    import torch

    class Calls(torch.utils.data.Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, i):
            churn()
            refused(probe.dereference, "nil pointer")
            return probe.go_memory(i, framework="torch").sum()

    churn()
    loader = torch.utils.data.DataLoader(Calls(), 8, num_workers=1, multiprocessing_context="fork")
    assert [batch.tolist() for batch in loader] == [[i * (i - 1) // 2 for i in range(8)]]


@built.own_process
def test_a_handler_without_sa_onstack_is_installed_after_the_load():
    probe.running()
    libc = ctypes.CDLL(None)
    libc.signal.argtypes = [ctypes.c_int, ctypes.c_void_p]
    libc.signal(signal.SIGUSR1, libc.getpid)

    def interrupt_every_thread():
        for thread in os.listdir("/proc/self/task"):
            libc.tgkill(os.getpid(), int(thread), signal.SIGUSR1)
        time.sleep(0.001)

    probe.running()
    forever(interrupt_every_thread)
    for _ in range(20):
        churn()


@built.own_process
def test_ctrl_c_still_reaches_python():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    probe.wait(0, False)
    try:
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(60)
    except KeyboardInterrupt:
        pass
    else:
        raise AssertionError("swallowed")


@built.own_process
def test_exported_go_memory_stays_pinned_through_collections():
    arrays = [probe.go_memory(1000, framework="numpy") for _ in range(50)]
    for _ in range(5):
        churn()
    assert all(a.sum() == 499500 for a in arrays)


def allocate_too_much_and_panic_in_a_deleter():
    with pytest.raises(MemoryError):
        probe.ones(2**55)
    probe.panics_when_freed()
    churn()


def test_a_huge_allocation_and_a_panic_in_a_deleter_are_survived():
    assert "panic" in built.isolated(allocate_too_much_and_panic_in_a_deleter).stderr


@built.own_process
def test_unknown_versions_of_numpy_and_torch_take_the_slow_way():
    import torch

    np.__version__ = "3.0.0"
    torch.__version__ = "2.99.0"
    asked, is_neg = [], torch.Tensor.is_neg
    torch.Tensor.is_neg = lambda self: asked.append(1) or is_neg(self)
    for library in (np, torch):
        a, out = library.arange(4, dtype=library.float32).reshape(2, 2), torch.zeros(2, 2)
        probe.add(a.T, a, out.numpy() if library is np else out)
        assert out.tolist() == [[0, 3], [3, 6]] and type(probe.echo(a)) is type(a)
    assert asked
    with pytest.raises((ValueError, BufferError), match=r"read-?only"):  # NumPy 1 refuses itself.
        probe.add(a, a, np.frombuffer(bytes(16), np.float32).reshape(2, 2))
    for lazy in [torch.ones(2, requires_grad=True), torch.tensor([1j]).conj().imag]:
        with pytest.raises(BufferError):
            probe.address(lazy)


def test_symbolize_shows_c_frames():
    crash = built.script("probe.crash_in_c()", check=False)
    assert crash.returncode != 0
    assert "frame_in_c" in crash.stderr
    assert "probe.CrashInC" in crash.stderr
