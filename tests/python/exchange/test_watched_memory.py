"""A write reaches the counter of each torch tensor that shares its memory through ndbridge."""

import random
import threading

import numpy as np
import pytest
import torch

import built
import ndbridge

probe = built.Lazy("probe")
pytestmark = pytest.mark.usefixtures("no_leaks")


def made_by_us():
    a = ndbridge.full(4, 1.0, "float32")
    return a, a.torch()


def imported():
    x = torch.ones(4)
    return ndbridge.from_dlpack(x), x


def over_numpy():
    n = np.ones(4, "f4")
    return n, ndbridge.from_dlpack(n).torch()


def only_a_view_is_left():
    a, x = made_by_us()
    return a, x[2:].detach()


def made_from_an_import():
    a, _ = imported()
    return a, a[1:].torch()


def returned_by_go():
    a = ndbridge.full(4, 1.0, "float32")
    return a, probe.transposed(a, framework="torch")


PAIRS = [made_by_us, imported, over_numpy, only_a_view_is_left, made_from_an_import, returned_by_go]
NAMES = {
    "itself": lambda a: a,
    "view": lambda a: a[3:],
    "NumPy's": np.asarray,
    "memoryview": memoryview,
    "another tensor": lambda a: torch.from_numpy(np.asarray(a)),
}
WRITERS = {
    "copy": lambda x: ndbridge.copy(x, np.full(x.shape, 2.0)),
    "Out": lambda x: probe.increment(x, False),
    "array": lambda x: probe.fill_array(x, 2),
    "iterator": lambda x: next(probe.increments(x)),
}


@pytest.mark.oldest
@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize("writer", WRITERS)
def test_backward_raises_after_a_write_under_another_name(writer, pair):
    for name in NAMES.values():
        a, x = pair()
        loss = (torch.ones(x.shape, requires_grad=True) * x).sum()
        WRITERS[writer](name(a))
        assert x[-1] >= 2
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_an_iterator_marks_each_write_to_an_array_that_was_closed():
    a, x = made_by_us()
    items = probe.increments(a)
    next(items)
    a.close()
    before = x._version
    next(items)
    assert x._version > before


def test_one_write_counts_once():
    x = torch.ones(4)
    imports = [ndbridge.from_dlpack(x) for _ in range(3)]
    for written in x, *imports:
        ndbridge.copy(written, np.zeros(4))
    assert x._version == 4


def test_exactly_the_tensors_that_overlap_a_write_are_marked():
    rng, a, tensors = random.Random(22), ndbridge.zeros(500, "float32"), []
    for _ in range(1500):
        start = rng.randrange(500)
        end = min(start + rng.choice([0, 1, 3, 20, 400]), 500)
        action = rng.random()
        if action < 0.45:
            tensors.append([a[start:end].torch(), start, end, 0])
        elif action < 0.75 and tensors:
            tensors.pop(rng.randrange(len(tensors)))
        else:
            ndbridge.copy(a[start:end], np.ones(end - start))
            for entry in tensors:
                entry[3] += max(start, entry[1]) < min(end, entry[2])
    assert [x._version for x, *_ in tensors] == [entry[3] for entry in tensors]
    assert any(x._version for x, *_ in tensors)


def test_a_tensor_that_has_left_the_memory_is_not_marked():
    a, x = made_by_us()
    thread = threading.Thread(target=setattr, args=(x, "data", torch.ones(4)))
    thread.start()
    thread.join()
    ndbridge.copy(a, np.zeros(4))
    assert x._version == 0


def test_a_copy_and_an_inference_tensor_are_not_marked():
    a = ndbridge.zeros(4)
    copy = a[::-1].torch()
    with torch.inference_mode():
        inference = a.torch()
    ndbridge.copy(a, np.ones(4))
    assert copy._version == 0 and inference.sum() == 4


def test_torch_sees_its_own_write_through_a_round_trip():
    x = torch.ones(4)
    for view in ndbridge.from_dlpack(x), ndbridge.from_dlpack(x)[1:]:
        before = x._version
        view.torch().add_(1)
        assert x._version > before
