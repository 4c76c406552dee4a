"""Fails each malloc of each Python operation in turn, and prints how many it failed.

Usage: starve.py GROUP [COUNT]. GROUP is one of operations.py. With COUNT, only so many of
its operations are also tested as a first use, which takes a process for each allocation.
Preload failing_malloc.c, and set PYTHONMALLOC=malloc so that objects count too.
"""

import collections
import ctypes
import faulthandler
import gc
import itertools
import os
import signal
import sys
import traceback

import operations

import ndbridge

countdown, any_thread, spares_bytecode, failures, live_blocks = (
    ctypes.c_long.in_dll(ctypes.CDLL(None), f"malloc_{name}")
    for name in ("countdown", "any_thread", "spares_bytecode", "failures", "live_blocks")
)
lost_errors = []  # Raised in finalizers, which then have not freed what they hold.


def attempt(operation, turn, allowed):
    """Returns whether the operation got as far as the allocation that fails."""
    before = failures.value
    try:
        countdown.value = turn
        operation()
    except allowed:
        if failures.value == before:
            raise
    finally:
        countdown.value = 0
    assert not lost_errors, (turn, lost_errors)
    return failures.value > before


def holdings(borrowed):
    """What an operation must leave as it found it."""
    objects, on_gpu = borrowed(), None
    if driver := sys.modules.get("driver"):
        ndbridge.cuda.trim()
        sys.modules["torch"].accelerator.empty_host_cache()  # Pinned memory comes from torch.
        assert not (violations := driver.violations()), violations
        on_gpu = driver.count("allocations"), driver.count("contexts")
    stats, references = ndbridge.stats(), [sys.getrefcount(item) for item in objects]
    return stats.live_bytes, stats.live_buffers, stats.live_exports, references, on_gpu


def sweep_first_use(operation, borrowed):
    """After each failure, a second try must succeed. Returns the number of allocations."""
    allowed = MemoryError, OSError, ImportError  # The dynamic loader gives no error number.
    reached, not_reached = 10, 11

    def in_child(turn):
        signal.alarm(60)
        spares_bytecode.value = 1
        before = holdings(borrowed)
        status = reached if attempt(operation, turn, allowed) else not_reached
        operation()
        assert holdings(borrowed) == before, (before, holdings(borrowed))
        return status

    for turn in itertools.count(1):
        if not (child := os.fork()):
            try:
                os._exit(in_child(turn))
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == not_reached:
            return turn - 1
        assert status == reached, (turn, status)


def count_blocks():
    sys._clear_type_cache()  # It keeps the names of attributes.
    gc.collect()
    return live_blocks.value


def count_descriptors():
    return len(os.listdir("/proc/self/fd"))


def sweep_later_use(operation, borrowed):
    """No failure may leak a block or a descriptor. Returns the number of allocations."""

    def sweep():
        before = holdings(borrowed)
        for turn in itertools.count(1):
            reached = attempt(operation, turn, MemoryError)
            assert holdings(borrowed) == before, (turn, before, holdings(borrowed))
            if not reached:
                return turn - 1

    def leaks():
        """A leak shows in every sweep; a cache, or a thread or poller of Go's, only in some."""
        descriptors, blocks = count_descriptors(), count_blocks()
        for _ in range(5):
            sweep()
        return count_blocks() - blocks >= 5 or count_descriptors() > descriptors

    spares_bytecode.value = hasattr(operation, "spares_bytecode")
    operation()
    any_thread.value = 1
    turns = sweep()
    assert not all(leaks() for _ in range(3))
    return turns


def main(group, first_uses=None):
    faulthandler.enable()
    sys.unraisablehook = lambda lost: lost_errors.append(repr(lost))
    table, borrowed = getattr(operations, group)()
    gc.freeze()  # So that a collection is quick.
    names, turns = list(table), collections.Counter()
    for sweep, count in (sweep_first_use, first_uses and int(first_uses)), (sweep_later_use, None):
        for name in names[:count]:
            print(f"{sweep.__name__}: {name}", file=sys.stderr, flush=True)
            turns[name] += sweep(table[name], borrowed)
    assert all(turns.values()), turns
    print(turns.total())


if __name__ == "__main__":
    main(*sys.argv[1:])
