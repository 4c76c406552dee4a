"""Go beside other handlers of SIGSEGV."""

import ctypes
import faulthandler
import os
import shutil
import signal

import pytest

import built
import ndbridge
from support import ROOT, eventually, isolated, own_process, run

probe = built.Lazy("probe")


@pytest.fixture(scope="module")
def handlers(tmp_path_factory):
    library = tmp_path_factory.mktemp("handlers") / "handlers.so"
    run("cc", "-shared", "-fPIC", ROOT / "tests/faults/handlers.c", "-o", library)
    return library


@own_process
def test_a_later_handler_may_repair_the_same_fault_again_and_again(handlers):
    handler = ctypes.CDLL(handlers)
    ndbridge.zeros(1)
    handler.install_repairing()
    ndbridge.zeros(1)
    assert [handler.fault() for _ in range(3)] == [1, 2, 3]


@pytest.mark.parametrize("order", ["{enable}; {start}", "{start}; {enable}; {start}"])
def test_a_crash_ends_the_process_after_faulthandler_is_disabled(order):
    steps = order.format(enable="faulthandler.enable()", start="ndbridge.zeros(1)")
    crash = "faulthandler.disable(); ndbridge.zeros(1); ctypes.string_at(8)"
    done = isolated(f"import ctypes, faulthandler; {steps}; {crash}", check=False, timeout=30)
    assert done.returncode in (-signal.SIGSEGV, -signal.SIGABRT)


def assert_go_still_panics():
    with pytest.raises(RuntimeError, match="nil pointer"):
        probe.dereference()


@pytest.mark.parametrize("order", ["go torch jax faulthandler", "faulthandler jax torch go"])
@built.own_process
def test_a_nil_dereference_is_an_exception_whatever_is_loaded_first(order):
    for i, name in enumerate(names := order.split()):
        if name == "faulthandler":
            faulthandler.enable()
        elif name == "jax":
            __import__("jax").numpy.ones(1)
        elif name == "torch":
            __import__("torch")._C._set_worker_signal_handlers()  # As a DataLoader's worker does.
        if "go" in names[: i + 1]:
            assert_go_still_panics()


@built.own_process
def test_faulthandler_is_switched_straight_after_a_tight_loop():
    running, dereference = probe.running, probe.dereference
    for switch in [faulthandler.enable, faulthandler.disable] * 20:
        for _ in range(1000):
            running()
        switch()
        with pytest.raises(RuntimeError, match="nil pointer"):
            dereference()


@built.own_process
def test_faulthandler_puts_back_the_handler_of_an_older_runtime():
    ndbridge.zeros(1)
    faulthandler.enable()
    assert_go_still_panics()
    faulthandler.disable()
    assert_go_still_panics()


def crash_beside_faulthandler(how):
    faulthandler.enable()
    assert_go_still_panics()
    probe.crash_in_c() if how == "library" else signal.raise_signal(signal.SIGSEGV)


@pytest.mark.parametrize("how", ["library", "sent"])
def test_a_fault_that_is_not_gos_reaches_faulthandler(how):
    done = built.isolated(crash_beside_faulthandler, how, check=False, timeout=30)
    assert done.returncode == -signal.SIGSEGV and done.stderr.count("Fatal Python error") == 1


@built.own_process
def test_an_earlier_handler_of_sigurg_still_gets_it():
    seen = []
    signal.signal(signal.SIGURG, lambda *_: seen.append(1))
    probe.running()
    ndbridge.zeros(1)
    seen.clear()
    os.kill(os.getpid(), signal.SIGURG)
    eventually(lambda: seen)
    probe.preempt()


def crash_under_a_handler_that_resets(handlers, go_starts, place):
    if go_starts == "first":
        probe.running()
    ctypes.CDLL(handlers).install_once()
    assert_go_still_panics()
    ndbridge.zeros(1)
    if place == "library":
        probe.crash_in_c()
    ctypes.string_at(8)


@pytest.mark.parametrize(
    ("go_starts", "place"), [("first", "python"), ("last", "python"), ("last", "library")]
)
def test_a_handler_that_resets_runs_once(handlers, go_starts, place):
    done = built.isolated(
        crash_under_a_handler_that_resets, handlers, go_starts, place, check=False, timeout=30
    )
    assert (done.returncode, done.stdout) == (-signal.SIGSEGV, "handled\n")


def crash_under_stacked_handlers(copies, removed):
    stack = [ctypes.CDLL(copy) for copy in copies]
    for handler in stack:
        handler.install_chaining()
        assert_go_still_panics()
    for _ in range(removed):
        stack.pop().remove_chaining()
        assert_go_still_panics()
    ctypes.string_at(8)


def test_a_crash_reaches_each_of_many_stacked_handlers_once(handlers, tmp_path):
    copies = [shutil.copy(handlers, tmp_path / f"{i}.so") for i in range(7)]
    done = built.isolated(crash_under_stacked_handlers, copies, 2, check=False, timeout=60)
    assert (done.returncode, done.stdout) == (-signal.SIGSEGV, "handled\n" * 5), done.stderr
