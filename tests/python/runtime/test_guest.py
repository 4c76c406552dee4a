"""What a Go runtime takes from the Python process that it starts in."""

import errno
import os
import shutil
import signal
import sys
import threading
from pathlib import Path

import pytest

import built
import ndbridge
from support import in_fork

probe = built.Lazy("probe")


def assert_go_has_the_environment():
    seen = dict(line.split("=", 1) for line in probe.environment())
    assert seen == dict(os.environ)


@built.own_process(GONE="1", CHANGED="before")
def test_each_runtime_starts_with_the_environment_as_it_is():
    def child():
        os.environ["BUCKET"] = "the child's"
        assert_go_has_the_environment()
        in_fork(emptied)

    def emptied():
        os.environ.clear()
        assert probe.environment() == []

    ndbridge.empty(1)  # Another runtime, which starts earlier.
    del os.environ["GONE"]
    os.environ.update({f"ADDED_{i}": "x" * i for i in range(2000)})
    os.environ.update(BUCKET="a=é", CHANGED="after", GOMAXPROCS="7")
    assert_go_has_the_environment()
    assert probe.max_procs() == 7
    in_fork(child)


@built.own_process(BUCKET="a")
def test_the_environment_survives_setproctitle():
    import setproctitle

    setproctitle.setproctitle("worker " * 100)
    in_fork(assert_go_has_the_environment)
    assert_go_has_the_environment()


@pytest.mark.parametrize("parent_starts_go", [False, True])
@built.own_process
def test_forked_children_draw_different_random_numbers(parent_starts_go):
    if parent_starts_go:
        probe.random_bits()
    reader, writer = os.pipe()
    for _ in range(3):
        in_fork(lambda: os.write(writer, probe.random_bits().to_bytes(8)))
    assert len({os.read(reader, 8) for _ in range(3)}) == 3


def break_standard_output():
    reader, writer = os.pipe()
    os.dup2(writer, 1)
    os.close(reader)


@built.own_process
def test_a_closed_standard_output_raises_broken_pipe_error():
    def print_twice():
        for _ in range(2):
            with pytest.raises(BrokenPipeError) as caught:
                probe.print_line("nobody reads this")
            assert caught.value.errno == errno.EPIPE
            ndbridge.empty(1)  # Another runtime, which takes over the signal.
        with pytest.raises(BrokenPipeError):
            os.write(1, b"nor this")

    break_standard_output()
    print_twice()
    in_fork(print_twice)
    thread = threading.Thread(target=print_twice)
    thread.start(), thread.join()


def print_with_the_default_action():
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    break_standard_output()
    probe.print_line("nobody reads this")


def test_a_program_that_asks_to_die_of_sigpipe_still_does():
    assert built.isolated(print_with_the_default_action, check=False).returncode == -signal.SIGPIPE


def fork_after_a_reinstall(site, how):
    def child(depth):
        assert probe.stamp() == "a b"
        if depth:
            os.closerange(3, 100)
            in_fork(lambda: child(depth - 1))

    sys.path.insert(0, str(site))
    child(0)
    assert built.load("probe").__file__.startswith(str(site))
    library = site / "plain/libprobe.so"
    library.unlink()
    if how == "replaced":
        shutil.copy(Path(ndbridge.__file__).with_name("libndbridge.so"), library)
    in_fork(lambda: child(2))


@pytest.mark.parametrize("how", ["replaced", "removed"])
def test_a_forked_child_runs_its_parents_library(tmp_path, how):
    built.probe_dist()
    site = shutil.copytree(built.workspace() / "site", tmp_path / "site")
    built.isolated(fork_after_a_reinstall, site, how)
