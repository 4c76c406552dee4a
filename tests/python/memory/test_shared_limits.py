"""Shared arrays in a process that is short of descriptors, or has many."""

import contextlib
import ctypes
import multiprocessing
import os
import re
import resource
import shutil
import sys
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import pytest

import built
import ndbridge
from support import in_fork, own_process

probe = built.Lazy("probe")
LIMIT = 1024


def limit_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (LIMIT, LIMIT))


def send(x):
    return ForkingPickler.loads(ForkingPickler.dumps(x))


def numbered(number):
    a = ndbridge.empty_shared(1, "int32")
    memoryview(a)[0] = number
    return a


def numbered_until_refused():
    with pytest.raises(MemoryError, match="too many open files"):
        for number in range(2 * LIMIT):
            yield numbered(number)


def assert_numbered(arrays):
    assert len(arrays) > LIMIT - 40 and all(map(ndbridge.is_shared, arrays))
    assert [memoryview(a)[0] for a in arrays] == list(range(len(arrays)))


def produce(queue, report, gather):
    count = 0
    for a in gather(numbered_until_refused()):
        queue.put(a)
        count += 1
    report.send(count)


@pytest.mark.parametrize(("method", "gather"), [("fork", iter), ("fork", list), ("spawn", iter)])
@own_process
def test_all_that_a_producer_has_queued_arrives(method, gather):
    limit_descriptors()
    context = multiprocessing.get_context(method)
    queue, (here, there) = context.Queue(), context.Pipe()
    producer = context.Process(target=produce, args=[queue, there, gather], daemon=True)
    producer.start()
    assert here.poll(60)
    assert_numbered([queue.get(timeout=60) for _ in range(here.recv())])
    producer.join()


@own_process
def test_all_arrive_after_the_producer_has_ended(tmp_path):
    def produce():
        messages = [bytes(ForkingPickler.dumps(a)) for a in numbered_until_refused()]
        (tmp_path / "messages").write_bytes(ForkingPickler.dumps(messages))

    limit_descriptors()
    producer = multiprocessing.get_context("fork").Process(target=produce)
    producer.start()
    producer.join()
    messages = ForkingPickler.loads((tmp_path / "messages").read_bytes())
    assert_numbered(list(map(ForkingPickler.loads, messages)))


@own_process
def test_a_sender_needs_no_free_descriptor():
    def receive():
        os.close(taken.pop()), os.close(taken.pop())
        assert memoryview(ForkingPickler.loads(message))[0] == 7

    limit_descriptors()
    a, taken = send(numbered(7)), []
    with contextlib.suppress(OSError):
        while True:
            taken.append(os.dup(2))
    message = ForkingPickler.dumps(a)
    in_fork(receive)


@own_process
def test_a_receiver_keeps_more_arrays_than_it_has_descriptors():
    def produce():
        while (number := there.recv()) is not None:
            there.send(numbered(number))

    limit_descriptors()
    (here, there), arrays = multiprocessing.Pipe(), []
    multiprocessing.get_context("fork").Process(target=produce, daemon=True).start()
    for number in range(2 * LIMIT):
        here.send(number)
        arrays.append(here.recv())
    here.send(None)
    assert_numbered(arrays)


@own_process
def test_an_array_without_a_descriptor_is_sent_as_a_copy_with_a_warning():
    def child():
        os.closerange(3, 100)
        with open(os.devnull), pytest.warns(RuntimeWarning, match="sent as a copy"):
            assert memoryview(send(a))[0] == 7

    a = numbered(7)
    in_fork(child)


@own_process
def test_views_of_one_buffer_take_one_descriptor():
    limit_descriptors()
    whole = ndbridge.empty_shared(2 * LIMIT, "int32")
    views = [send(whole[i : i + 1]) for i in range(2 * LIMIT)]
    memoryview(send(views[-1]))[0] = 7
    assert memoryview(whole)[-1] == 7 and len(os.listdir("/proc/self/fd")) < 20


@built.own_process
def test_a_send_searches_nothing_in_proc():
    def child():
        for a in [*shared, numbered(1)]:
            arrived = send(a)
            memoryview(arrived)[0] += 1
            assert memoryview(a)[0] == memoryview(arrived)[0]
        assert not ndbridge.is_shared(send(ndbridge.asarray(b"plain")))
        assert not [event for event in events if "/proc" in event]

    ndbridge.set_allocator("shared")
    shared, events = [numbered(1), probe.ones(2)[1:], send(numbered(1))], []
    sys.addaudithook(lambda name, args: name in ("open", "os.listdir") and events.append(str(args)))
    child()
    in_fork(child)


@own_process
def test_shared_memory_of_a_library_that_c_loaded(tmp_path):
    path = Path(shutil.copy(Path(ndbridge.__file__).with_name("libndbridge.so"), tmp_path))
    library, array = ctypes.CDLL(path), ctypes.c_void_p()
    shape, uint8 = (ctypes.c_int64 * 1)(3), 1 | 8 << 8 | 1 << 16
    assert library.ndb_array_empty_shared(shape, 1, uint8, ctypes.byref(array)) == 0
    mapping = re.search(r"(\w+)-.*memfd:ndbridge ", Path("/proc/self/maps").read_text())
    data = (ctypes.c_uint8 * 3).from_address(int(mapping[1], 16))
    view = ndbridge.asarray(data)[1:]
    arrived = send(view)
    message = ForkingPickler.dumps(view)  # While the process has two descriptors of it.
    memoryview(arrived)[0] = 7
    del arrived
    memoryview(ForkingPickler.loads(message))[1] = 8
    assert list(data) == [0, 7, 8]

    limit_descriptors()
    with contextlib.ExitStack() as taken:
        with contextlib.suppress(OSError):
            while True:
                taken.callback(os.close, os.dup(2))
        assert ndbridge.is_shared(view) and not ndbridge.is_shared(b"plain")
