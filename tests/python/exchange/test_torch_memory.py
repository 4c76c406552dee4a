"""An import that outlives its call keeps its memory, whatever torch is asked to do."""

import contextlib
import io
import multiprocessing.reduction
import pickle
import warnings

import numpy as np
import pytest
import torch
from peers import needs

import built
import ndbridge
from ndbridge._frameworks import releases
from support import resident_bytes

probe = built.Lazy("probe")
kinds = built.Lazy("kinds")
pytestmark = pytest.mark.usefixtures("no_leaks")

COUNT = 1024  # Freed memory of this size stays mapped, so a fault is a wrong value and no crash.


class Subclass(torch.Tensor):
    pass


def send(t):
    return pickle.loads(multiprocessing.reduction.ForkingPickler.dumps(t))


def grow_as_out(t):
    with warnings.catch_warnings(action="ignore"):
        torch.zeros(8 * COUNT, out=t.detach())


CHANGES = {
    "data": lambda t: setattr(t, "data", torch.zeros(1)),
    "set_": lambda t: t.set_(),
    "resize_": lambda t: t.detach().resize_(8 * COUNT),
    "out": grow_as_out,
    "storage.resize_": lambda t: t.untyped_storage().resize_(0),
    "share_memory_": lambda t: t.share_memory_(),
    "share_memory_ of a view": lambda t: t[:1].share_memory_(),
    "multiprocessing": send,
    "swap_tensors": lambda t: torch.utils.swap_tensors(t, torch.zeros(1)),
}
TENSORS = {
    "plain": lambda: torch.ones(COUNT),
    "view": lambda: torch.ones(COUNT + 1)[1:],
    "parameter": lambda: torch.nn.Parameter(torch.ones(COUNT), requires_grad=False),
    "subclass": lambda: torch.ones(COUNT).as_subclass(Subclass),
    "from NumPy": lambda: torch.from_numpy(np.ones(COUNT, "f4")),
    "from ndbridge": lambda: ndbridge.full(COUNT, 1.0, "float32").torch(),
    "shared": lambda: torch.ones(COUNT).share_memory_(),
}


def disturb(t, change):
    """Returns tensors that would now lie in t's memory, had it been freed."""
    with contextlib.suppress(RuntimeError):  # torch may refuse instead.
        CHANGES[change](t)
    return [torch.full((COUNT + extra % 2,), -1.0) for extra in range(16)]


def imported(t):
    a = ndbridge.from_dlpack(t)[:]
    return lambda: a.numpy()


def kept_by_go(t):
    probe.keep(t)
    return lambda: probe.take_kept(framework="numpy")


def iterated(t):
    items = probe.elements(t)
    next(items)
    return lambda: np.array([1, *items])


def from_a_callback(t):
    a = kinds.apply(ndbridge.empty(1), 1, lambda _: t)
    return lambda: a.numpy()


@pytest.mark.parametrize("hold", [imported, kept_by_go, iterated, from_a_callback])
@pytest.mark.parametrize("kind", TENSORS)
def test_memory_outlasts_every_change(kind, hold):
    for change in CHANGES:
        t = TENSORS[kind]()
        read = hold(t)
        overwriters = disturb(t, change)
        del t
        overwriters += [torch.full((COUNT,), -1.0) for _ in range(8)]
        assert read().tolist() == [1] * COUNT, change


@pytest.mark.oldest
@pytest.mark.parametrize("change", CHANGES)
def test_a_callback_cannot_free_an_argument(change):
    t, overwriters = torch.ones(COUNT), []

    def callback(a):
        overwriters.append(disturb(t, change))
        return a

    assert kinds.apply(t, 1, callback, framework="ndbridge").numpy().tolist() == [1] * COUNT


def test_a_plain_call_and_a_copy_leave_a_tensor_free_to_change():
    t = torch.ones(4)
    probe.increment(t, False)
    probe.transposed(t)
    ndbridge.copy(t, t)
    copy = ndbridge.from_dlpack(t, copy=True)
    assert t.resize_(1000).share_memory_().is_shared() and copy.shape == (4,)


def test_the_guards_go_with_the_last_import():
    t = torch.ones(4)
    first, second = ndbridge.from_dlpack(t), ndbridge.from_dlpack(t[1:])
    first.close()
    if not releases.is_tested("torch"):
        with pytest.raises(RuntimeError, match="ndbridge is using"):
            t.share_memory_()
    second.close()
    assert t.share_memory_().is_shared() and not vars(t.untyped_storage())


def test_an_imported_tensor_still_travels_and_is_saved():
    t, file = torch.arange(4.0), io.BytesIO()
    a = ndbridge.from_dlpack(t)
    torch.save([t, t[1:]], file)
    whole, part = send([t, t[1:]])
    assert whole.tolist() == a.numpy().tolist() and part.data_ptr() == whole[1:].data_ptr()
    assert torch.load(io.BytesIO(file.getvalue()))[1].tolist() == [1, 2, 3]


def test_shared_memory_stays_shared():
    t = torch.zeros(4).share_memory_()
    a = ndbridge.from_dlpack(t)
    assert t.is_shared() and t.share_memory_().data_ptr() == a.data_ptr()
    send(t).fill_(3)
    assert a.numpy().tolist() == [3] * 4


@needs(torch.__version__ >= "2.10", "exchange table, and its __dlpack__ fails under a transform")
def test_an_import_under_a_transform_is_protected_too():
    t, arrays = torch.ones(COUNT), []
    torch.func.grad(lambda x: arrays.append(ndbridge.from_dlpack(t)) or x.sum())(torch.ones(1))
    overwriters = disturb(t, "resize_")
    assert arrays[0].numpy().tolist() == [1] * COUNT and overwriters


def test_the_old_memory_goes_with_the_import():
    before = resident_bytes()
    t = torch.ones(64 << 20, dtype=torch.uint8)
    with ndbridge.from_dlpack(t) as a:
        t.data = torch.zeros(1)
        assert int(a[-1]) == 1 and resident_bytes() > before + (48 << 20)
    assert resident_bytes() < before + (32 << 20)


def test_a_spawned_data_loader_leaves_what_go_has_kept():
    t = torch.ones(COUNT)
    read = kept_by_go(t)
    loader = torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(t[:2]), num_workers=1, multiprocessing_context="spawn"
    )
    assert [float(x) for (x,) in loader] == [1, 1]
    overwriters = [torch.full((COUNT,), -1.0) for _ in range(16)]
    assert read().tolist() == [1] * COUNT and overwriters
