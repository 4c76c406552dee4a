"""The checked mode, in calls from Python and C."""

import numpy as np
import pytest

import built
from support import ROOT, run

USED_LATE = "a slice was used after its array was closed, or its call had returned"
WRITTEN = "a slice of an In, or of another read-only argument, was written"


def misuse_each_kind():
    import torch

    import ndbridge

    misuse = built.load("misuse")
    for x in np.ones(4, np.float32), torch.ones(4), ndbridge.full(4, 1), np.ones(8, "f")[::2]:
        is_strided = isinstance(x, np.ndarray) and x.base is not None
        for keep in ["keep_in"] if is_strided else ["keep_in", "keep_out", "keep_array"]:
            getattr(misuse, keep)(x)
            with pytest.raises(RuntimeError, match=f"(?s){USED_LATE}.*caller of {keep}, .* as x"):
                misuse.read_kept()
        for write in ["write_in", "write_in_on_workers"] + ["write_read_only"] * (not is_strided):
            with pytest.raises(RuntimeError, match=f"(?s){WRITTEN}.*caller of {write}, .* as x"):
                getattr(misuse, write)(x)
        assert np.from_dlpack(x).tolist() == [1, 1, 1, 1]
    result = misuse.keep_result()
    assert misuse.read_kept() == 0
    del result
    with pytest.raises(RuntimeError, match=rf"(?s){USED_LATE}.*misuse.go:\d+ in misuse.KeepResult"):
        misuse.read_kept()
    assert ndbridge.stats().live_imports == 0


def test_each_misuse_is_an_exception_that_names_the_array():
    built.isolated(misuse_each_kind, NDBRIDGE_CHECK="1")


def misuse_on_a_goroutine():
    misuse = built.load("misuse")
    misuse.keep_in(np.ones(4, np.float32))
    misuse.read_kept_on_a_goroutine()


def test_a_misuse_that_ends_the_process_names_the_array_too():
    done = built.isolated(misuse_on_a_goroutine, check=False, NDBRIDGE_CHECK="1")
    assert done.returncode != 0 and USED_LATE in done.stderr and "of keep_in" in done.stderr


def share_rightly():
    misuse = built.load("misuse")
    x = np.zeros(3, np.float32)
    misuse.share_out(x)
    x[0] = 4
    assert misuse.read_kept() == 4
    misuse.fill_shared(5)
    assert x.tolist() == [5, 5, 5]
    misuse.close_shared()

    table = np.zeros((3, 4), np.float32)
    tail = misuse.fill_tail(table[::-1, 1::2], 7)
    assert table.tolist() == [[0, 7, 0, 7], [0, 7, 0, 7], [0, 0, 0, 0]]
    assert tail.ctypes.data == table[1, 1:].ctypes.data and tail.strides == (-16, 8)

    x, y, seen = np.ones(1, np.float32), np.zeros(2, np.float32), []

    def visit():
        seen.append(y[0])
        x[0] += 1

    items = misuse.doubles(x, y, visit)
    assert (next(items), y[0]) == (0, 4)
    x[0], y[1] = 10, 3
    assert (next(items), y[0], seen) == (3, 22, [2, 20])
    items.close()


@pytest.mark.parametrize("check", ["0", "1"])
def test_a_right_program_gets_the_same_values_in_both_modes(check):
    assert not built.isolated(share_rightly, NDBRIDGE_CHECK=check).stderr


def test_a_c_program_gets_a_status_or_a_report(tmp_path):
    flags = [flag + str(built.probe_dist()) for flag in ("-I", "-L", "-Wl,-rpath,")]
    source, program = ROOT / "tests/c/checked.c", tmp_path / "program"
    run("cc", "-std=c99", "-Wall", "-Werror", source, *flags, "-lprobe", "-o", program)
    done = run(program, check=False, timeout=60, env={"NDBRIDGE_CHECK": "1"})
    assert done.stdout == "ok\n" and done.returncode != 0
    assert done.stderr.endswith(f"{USED_LATE}. The array was made at:\n    decode_frame\n")
