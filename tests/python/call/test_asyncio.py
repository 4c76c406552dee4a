"""Awaiting Go functions and iterators."""

import asyncio
import functools
import gc
import pickle
import textwrap
import threading
import weakref

import numpy as np
import pytest

import built
import support
from ndbridge import to_goroutine
from ndbridge._objects import marshaled
from threads import HAS_GIL

probe, kinds, things = map(built.Lazy, ("probe", "kinds", "things"))
pytestmark = pytest.mark.usefixtures("no_leaks")


def awaited(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), 120))

    return run


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


def spawn(*arguments):
    return asyncio.create_task(to_goroutine(*arguments))


@awaited
async def test_every_kind_of_function_gives_what_it_does_when_called():
    assert await to_goroutine(kinds.total, np.ones(3, "f")) == 3
    assert (await to_goroutine(kinds.configure, "a", max_len=2)).max_len == 2
    assert await to_goroutine(functools.partial(kinds.limit, limit=4)) == 4
    assert isinstance(await to_goroutine(probe.wait, 0, False, framework="numpy"), np.ndarray)
    with await to_goroutine(things.new_recipe, "a") as recipe:
        assert await to_goroutine(recipe.stir) == 1
        assert await to_goroutine(things.Recipe.stir, recipe) == 2
        assert pickle.loads(pickle.dumps(recipe)).name == "a"
    recipe = await to_goroutine(things.Recipe, name="b")
    assert type(recipe) is things.Recipe and pickle.loads(pickle.dumps(recipe)).name == "b"
    await to_goroutine(recipe.close)
    with pytest.raises(ValueError, match="closed"):
        recipe.stir()
    doubled = await to_goroutine(kinds.apply, np.ones(1), 2, lambda x: x * 2)
    assert doubled.tolist() == [4]


@awaited
async def test_errors_are_those_of_a_call():
    def fail(_):
        raise KeyError("mine")

    for error, words, call in [
        (TypeError, r"wait\(seconds\)", [probe.wait, "x", False]),
        (RuntimeError, "panic: boom", [probe.explode]),
        (RuntimeError, "panic: later", [probe.explode_later]),
        (KeyError, "mine", [kinds.apply, np.ones(1), 1, fail]),
        (TypeError, "asyncio.to_thread", [len, ""]),
    ]:
        with pytest.raises(error, match=words):
            await to_goroutine(*call)


@awaited
async def test_ten_thousand_calls_wait_at_once_and_are_canceled():
    threads = threading.active_count()
    tasks = [spawn(probe.wait, 600, False) for _ in range(10_000)]
    await until(lambda: probe.running() == len(tasks))
    assert threading.active_count() <= threads
    for task in tasks:
        task.cancel()
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert {*map(type, outcomes)} == {asyncio.CancelledError}
    await until(lambda: probe.running() == 0)


@awaited
async def test_ten_thousand_calls_end_together():
    results = await asyncio.gather(*(to_goroutine(probe.wait, 0.3, False) for _ in range(10_000)))
    assert len({array.data_ptr() for array in results}) == 10_000


@awaited
async def test_arguments_outlive_a_canceled_call_and_its_result_is_freed():
    entered, leave = threading.Event(), threading.Event()

    def hold(x):
        entered.set()
        leave.wait()
        return x

    before, argument = probe.live_buffers(), np.ones(4)
    alive, task = weakref.ref(argument), spawn(kinds.apply, argument, 1, hold)
    await until(entered.is_set)
    task.cancel()
    await asyncio.wait([task])
    del argument, task
    gc.collect()
    assert alive() is not None
    leave.set()
    await until(lambda: alive() is None and probe.live_buffers() == before)


@awaited
async def test_a_cancellation_at_any_moment_frees_the_result():
    before = probe.live_buffers()
    for turns in np.random.default_rng(0).integers(1, 12, 500):
        task = spawn(probe.wait, 0, True)
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
    del task
    await until(lambda: probe.live_buffers() == before)


@built.own_process
def test_torch_can_replace_a_tensors_memory_meanwhile_and_hears_of_writes():
    import torch

    @awaited
    async def main():
        x = torch.full((1 << 22,), 2.0)
        tasks = [spawn(kinds.total, x) for _ in range(8)]
        await asyncio.sleep(0)
        x.data = torch.zeros(1)
        assert await asyncio.gather(*tasks) == [2 << 22] * 8
        version = x._version
        await to_goroutine(probe.increment, x, False)
        assert (x.item(), x._version) == (1, version + 1)

    main()


@awaited
async def test_async_for_and_async_with():
    assert [x async for x in probe.elements(np.arange(3, dtype="f"))] == [0, 1, 2]
    async with await to_goroutine(probe.elements, np.ones(3, "f")) as items:
        assert await anext(items) == 1 and probe.running() == 1
    assert probe.running() == 0 and [x async for x in items] == list(items) == []
    with pytest.raises(RuntimeError, match="bad item"):
        async for item in probe.prefetched(5, 2, "fail"):
            assert len(item) < 2


@awaited
async def test_a_timeout_stops_an_iterator_that_waits():
    async with probe.prefetched(5, 1, "wait") as items:
        await anext(items)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(items), 0.05)
        assert [item async for item in items] == []
    assert probe.running() == 0


@pytest.mark.skipif(not HAS_GIL, reason="this Python may free an object on the thread that made it")
@awaited
async def test_slow_closing_after_a_cancelled_call_holds_up_nothing():
    gc.collect()  # Or else an object of an earlier test may be counted.
    closed, task = things.counts()[1], spawn(things.Slow().wait)
    await asyncio.sleep(0.01)
    task.cancel()
    await asyncio.wait([task])
    del task
    things.let_wait_return()  # Only now is the call's reference the last.
    await asyncio.sleep(0.05)
    await to_goroutine(kinds.limit)
    assert things.counts()[1] == closed
    things.let_one_close()
    await until(lambda: things.counts()[1] == closed + 1)


@awaited
async def test_slow_closing_of_a_dropped_iterator_holds_up_nothing():
    gc.collect()
    closed, owner = things.counts()[1], things.Slow()
    async for _ in owner.items():
        break
    await asyncio.sleep(0.05)
    await to_goroutine(kinds.limit)
    assert things.counts()[1] == closed
    for _ in range(2):  # The last is for the owner.
        things.let_one_close()
    await until(lambda: things.counts()[1] == closed + 1)


@built.own_process
def test_a_loop_that_closes_leaves_nothing():
    before, loop = probe.live_buffers(), asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)  # It reports the pending task.
    task = loop.create_task(to_goroutine(probe.wait, 0.2, False))
    loop.run_until_complete(asyncio.sleep(0))
    loop.close()
    support.eventually(lambda: probe.running() == 1)
    support.eventually(lambda: probe.running() == 0 and probe.live_buffers() == before)
    assert not task.done()


def leave_with_calls_in_flight():
    marshaled.SAVING_SECONDS = 0.01

    async def main():
        diary = things.Diary()
        next(holder := diary.locked())
        tasks = [spawn(probe.wait, i / 1000, i % 2) for i in range(1000)]
        tasks += spawn(probe.wait, 600, True), spawn(diary.marshal_binary)
        await asyncio.sleep(0.05)
        support.in_fork(lambda: [task.get_coro().close() for task in tasks])
        return holder

    return asyncio.run(main())


def test_a_process_forks_and_exits_with_calls_in_flight():
    assert not built.isolated(leave_with_calls_in_flight).stderr


def test_an_exit_handler_can_await_a_call_that_is_in_flight():
    program = """
        import atexit; atexit.register(lambda: print(loop.run_until_complete(task).shape))
        import asyncio, ndbridge, probe
        loop = asyncio.new_event_loop()
        task = loop.create_task(ndbridge.to_goroutine(probe.wait, 0.3, False))
        loop.run_until_complete(asyncio.sleep(0))
    """
    built.probe_dist()
    assert built.python("-c", textwrap.dedent(program), timeout=60).stdout == "(1,)\n"
