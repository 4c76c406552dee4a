"""An array that is closed before multiprocessing has pickled it. Nobody waits for ever."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor

import pytest

import ndbridge
from support import eventually, own_process

MAKERS = [ndbridge.zeros, ndbridge.empty_shared]
fork = multiprocessing.get_context("fork")


def closed(make):
    with ndbridge.scope():
        return make(3)


class Gate:
    """Holds up a queue's thread until it is opened."""

    def __init__(self):
        self.opened = threading.Event()

    def __reduce__(self):
        self.opened.wait()
        return tuple, ()


def put_in_scopes(queue):
    for make in MAKERS:
        for wrap in (lambda a: a, lambda a: {"batch": [(1, a[1:])]}):
            queue.put(gate := Gate())
            with ndbridge.scope() as scope:
                queue.put(wrap(make(3)))
                queue.put(scope.detach(make(2)))
            gate.opened.set()


@pytest.mark.parametrize(("method", "kind"), [("fork", "JoinableQueue"), ("spawn", "Queue")])
@own_process
def test_the_receiver_of_a_queue_raises_and_the_queue_goes_on(method, kind):
    context = multiprocessing.get_context(method)
    queue = getattr(context, kind)(3)
    context.Process(target=put_in_scopes, args=[queue], daemon=True).start()
    for _ in range(4):
        assert queue.get(timeout=60) == ()
        with pytest.raises(ValueError, match=r"array is closed.*detach"):
            queue.get(timeout=60)
        assert memoryview(queue.get(timeout=60)).tolist() == [0, 0]


@own_process
def test_a_message_that_fails_keeps_no_shared_memory():
    queue = fork.Queue()
    queue.put([ndbridge.empty_shared(1), closed(ndbridge.zeros), ndbridge.empty_shared(1)])
    with pytest.raises(ValueError, match="closed"):
        queue.get(timeout=60)
    eventually(lambda: ndbridge.stats().live_buffers == 0)


@own_process
def test_an_array_that_is_closed_while_it_is_sent_arrives_whole_or_raises():
    queue = fork.Queue()
    for i in range(300):
        with MAKERS[i % 2](1000) as a:
            queue.put([a])
            threading.Event().wait(i % 10 * 1e-5)
        try:
            assert bytes(queue.get(timeout=60)[0]) == bytes(4000)
        except ValueError as error:
            assert "closed" in str(error)


@own_process
def test_pipes_pools_and_executors_tell_the_caller_and_go_on():
    with fork.Pool(1) as pool, ProcessPoolExecutor(1, fork) as executor:
        for make in MAKERS:
            for call in pool.apply, lambda f, args: executor.submit(f, *args).result():
                with pytest.raises(ValueError, match="closed"):
                    call(len, [[closed(make)]])
                with pytest.raises(Exception, match="array is closed"):
                    call(closed, [make])
                assert call(len, [make(3)]) == 3
            for send in fork.Pipe()[0].send, fork.SimpleQueue().put:
                with pytest.raises(ValueError, match="closed"):
                    send(closed(make))


@own_process
def test_a_dataloader_raises():
    from torch.utils.data import DataLoader

    for make in MAKERS:
        loader = DataLoader(
            [make], None, num_workers=1, collate_fn=closed, multiprocessing_context=fork
        )
        with pytest.raises(ValueError, match="array is closed"):
            list(loader)
