"""Many threads at once, on each kind of state that they share. With the GIL, only briefly."""

import contextlib
import gc
import logging
import os
import pickle
import sys
import threading
import types
import weakref
from collections import Counter

import numpy as np
import pytest

import built
import ndbridge
import support
from threads import HAS_GIL, ROUNDS, THREADS, assert_nothing_lives, together

probe, kinds, tally, things, chatter = map(
    built.Lazy, ["probe", "kinds", "tally", "things", "chatter"]
)


@contextlib.contextmanager
def unless_closed():
    try:
        yield
    except ValueError as error:
        assert "closed" in str(error) or "not in this scope" in str(error), error


@built.own_process
def test_the_first_use_of_everything():
    import probe

    def work(number, _):
        uses = [
            lambda: probe.ones(3).numpy().sum(),
            lambda: ndbridge.full(3, 1, "int16").numpy().sum(),
            lambda: sum(probe.elements(np.ones(3, "float32"))),
            lambda: pickle.loads(pickle.dumps(ndbridge.asarray(b"abc"))).nbytes,
        ]
        assert uses[number % len(uses)]() == 3

    together(work, rounds=2)
    assert_nothing_lives()


@built.own_process
def test_recycled_blocks_describe_their_own_arguments():
    def work(number, generator):
        xs = [np.full(number + 1, i, "int64") for i in range(generator.randrange(1, 6))]
        total = np.zeros(number + 1, "int64")
        probe.sum_all(xs, total)
        assert total.tolist() == [sum(range(len(xs)))] * (number + 1)
        x = np.zeros((number + 1, 2), "float32")
        assert probe.address(x) == (x.ctypes.data, [number + 1, 2])
        assert probe.echo(x, framework="ndbridge").data_ptr() == x.ctypes.data  # Go keeps it.

    together(work)
    assert_nothing_lives()


@support.own_process
def test_caches_of_types_names_and_requests_overflow():
    classes = [type(f"Kind{i}", (np.ndarray,), {}) for i in range(40)]

    def work(number, generator):
        x = np.arange(number + 1).view(generator.choice(classes))
        a = ndbridge.from_dlpack(x)
        assert (a.data_ptr(), a.shape) == (x.ctypes.data, (number + 1,))
        name = f"uint8x{generator.randrange(2, 400)}"
        assert ndbridge.empty(1, name).dtype == name
        copy = generator.choice([True, False])
        back = ndbridge.from_dlpack(a.__dlpack__(max_version=(1, number), copy=copy))
        assert (back.data_ptr() != a.data_ptr()) == copy

    together(work)
    assert_nothing_lives()


@built.own_process
def test_arrays_are_used_closed_and_dropped_by_others():
    makers = [
        lambda: ndbridge.full((2, 3), 1),
        lambda: ndbridge.from_dlpack(np.ones((2, 3), "float32")),
        lambda: probe.ones(6).reshape(2, 3),
    ]
    uses = [
        np.from_dlpack,
        lambda a: np.asarray(memoryview(a)),
        lambda a: a[::-1].transpose().astype("int8").numpy(),
        lambda a: probe.transposed(a, framework="numpy"),
        lambda a: pickle.loads(pickle.dumps(weakref.ref(a)())).numpy(),
    ]
    shelf = [makers[0]() for _ in range(4)]

    def work(_, generator):
        with unless_closed():
            assert generator.choice(uses)(generator.choice(shelf)).sum() == 6
        if generator.random() < 0.3:
            generator.choice(shelf).close()
        shelf[generator.randrange(len(shelf))] = generator.choice(makers)()

    together(work)
    shelf.clear()
    assert_nothing_lives()


@support.own_process
def test_a_capsule_is_consumed_once():
    capsules = [ndbridge.empty(1).to_dlpack() for _ in range(ROUNDS)]
    taken = []

    def work(*_):
        for i, capsule in enumerate(capsules):
            with contextlib.suppress(BufferError):
                ndbridge.from_dlpack(capsule)
                taken.append(i)

    together(work, rounds=1)
    assert sorted(taken) == list(range(ROUNDS))
    assert_nothing_lives()


@built.own_process
def test_goroutines_queue_deleters():
    import probe

    def work(*_):
        probe.close_later(np.zeros(3), 0)
        ndbridge.stats()

    together(work)
    support.eventually(lambda: probe.closed() == THREADS * ROUNDS)
    assert_nothing_lives()


class Composite:
    def __init__(self, closes):
        self.arrays, self.closes = [ndbridge.empty(1), ndbridge.empty(2)], closes

    def parts(self):
        return self.arrays

    def close(self):
        self.closes.append(self)


@support.own_process
def test_scopes_close_while_others_move_and_drop_their_members():
    scopes, shelf = [ndbridge.scope() for _ in range(4)], [ndbridge.empty(1)] * 4
    never_entered, closes = list(scopes), []

    def work(_, generator):
        place = generator.randrange(4)
        with ndbridge.scope() as own:
            mine = ndbridge.empty(1)
            shelf[place] = ndbridge.empty(1)
            shelf[place - 1] = own.attach(Composite(closes)).arrays[0]
            scopes[place] = own
            with unless_closed():
                generator.choice(scopes).attach(generator.choice(shelf))
        assert mine.closed

    together(work)
    for scope in never_entered:
        scope.close()
    assert len(closes) == len(set(closes)) == THREADS * ROUNDS
    counts = ndbridge.scope_stats()
    assert (counts.created_inside, counts.members) == (4 * THREADS * ROUNDS, 0)
    shelf.clear()
    assert_nothing_lives()


@built.own_process
def test_callbacks_and_their_exceptions_reach_their_own_calls():
    def work(number, _):
        assert kinds.together(4, lambda i: i * number) == [i * number for i in range(4)]
        assert list(kinds.stream(2, lambda i: i + number)) == [number, number + 1]
        assert kinds.apply(np.zeros(2), 2, lambda x: x + number).tolist() == [2 * number] * 2
        error = KeyError(number)

        def fail(_):
            raise error

        with pytest.raises(KeyError) as caught:
            kinds.count(1, fail)
        assert caught.value is error
        kinds.spin(lambda: None, lambda: None)  # Its goroutines go on calling as the call ends.

    together(work, rounds=ROUNDS // 10)
    assert_nothing_lives()


@built.own_process
def test_objects_and_iterators_are_closed_once():
    shelf = [tally.Counter(7) for _ in range(4)]
    iterators = [counter.upwards() for counter in shelf]

    def work(_, generator):
        place = generator.randrange(4)
        with unless_closed():
            assert generator.choice(shelf).value() == 7
            assert next(generator.choice(iterators), 7) >= 7
            iterators[place] = generator.choice(shelf).upwards()
        if generator.random() < 0.3:
            generator.choice(shelf).close()
        shelf[place] = tally.Counter(7)

    together(work, rounds=ROUNDS // 4)
    shelf.clear(), iterators.clear()
    support.eventually(lambda: gc.collect() >= 0 and tally.closes() >= tally.made())
    assert tally.closes() == tally.made()


@built.own_process
def test_a_pickle_has_the_fields_that_different_threads_assigned():
    recipes = [things.Recipe("old", size={}) for _ in range(ROUNDS // 4)]
    each = threading.Barrier(2)

    def work(number, _):
        for recipe in recipes if number < 2 else []:
            each.wait()
            setattr(recipe, *[("name", "new"), ("width", 5)][number])

    together(work, rounds=1)
    assert {(r.name, r.width) for r in pickle.loads(pickle.dumps(recipes))} == {("new", 5)}


@built.own_process
def test_settings_and_reports_change_under_work():
    changes = [
        lambda: ndbridge.set_allocator("pool"),
        lambda: ndbridge.set_allocator("shared"),
        lambda: ndbridge.set_memory_limit(1 << 30),
        lambda: ndbridge.set_num_threads(2),
        lambda: ndbridge.track_leaks(False),
        ndbridge.track_leaks,
        ndbridge.leak_report,
        ndbridge.clear_pool,
        ndbridge.pool_stats,
    ]

    def work(_, generator):
        with ndbridge.from_dlpack(np.ones(3)) as a:
            generator.choice(changes)()
            assert ndbridge.to_shared(a).numpy().sum() == probe.ones(3).numpy().sum() == 3

    together(work, rounds=ROUNDS // 4)
    assert_nothing_lives()


@built.own_process
def test_every_log_record_arrives():
    notes = []
    handler = logging.Handler()
    handler.emit = lambda record: notes.append(record.attributes["i"])
    logging.getLogger("go").addHandler(handler)
    logging.getLogger("go").setLevel(logging.INFO)
    ndbridge.forward_logs()
    rounds = ROUNDS // 20
    together(lambda *_: chatter.chorus(2, 2), rounds)
    support.eventually(lambda: len(notes) >= 4 * THREADS * rounds)
    assert Counter(notes) == {0: 2 * THREADS * rounds, 1: 2 * THREADS * rounds}


@support.own_process
def test_no_action_that_waits_for_an_import_is_lost():
    """Each operator registers itself with torch so, on whichever thread imports its module."""
    sys.modules["present"], done = types.ModuleType("present"), []
    together(lambda *_: ndbridge._frameworks._imports.after_import("present", done.append))
    assert len(done) == THREADS * ROUNDS


@built.own_process
def test_forks_among_busy_threads():
    def use():
        assert probe.echo(ndbridge.full(3, 1).numpy()).sum() == 3

    class Forking:
        def __index__(self):  # The extension calls this in the middle of its work.
            if (pid := os.fork()) == 0:
                children.append(os.getpid())
            else:
                assert os.waitpid(pid, 0)[1] == 0
            return 1

    children = []
    for _ in range(THREADS // 4):
        support.forever(use).wait()
    for _ in range(2 if HAS_GIL else 20):
        support.in_fork(use)
        ndbridge.empty(Forking())
        if children:
            os._exit(0)


@built.own_process
def test_python_code_that_spins_under_a_call_holds_up_no_other_thread():
    def spin():
        made = []
        threading.Thread(target=lambda: made.append(ndbridge.empty(1))).start()
        while not made:
            pass
        return 1

    class Producer:
        def __dlpack__(self, **options):
            return np.zeros(spin()).__dlpack__(**options)

    assert kinds.map((spin() for _ in range(1)), lambda x: x + spin()) == [2]
    assert ndbridge.from_dlpack(Producer()).shape == (1,)
