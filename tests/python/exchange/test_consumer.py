"""What from_dlpack makes of each producer."""

import ctypes
import sys
import weakref

import jax.numpy as jnp
import numpy as np
import pyarrow as pa
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import ndbridge
import raw
from support import own_process

pytestmark = pytest.mark.usefixtures("no_leaks")

LAST_KNOWN_CODE = 18  # A legacy capsule has no version that could vouch for a later one.


def check_case(case, versioned):
    producer = raw.Producer(versioned, **case)
    try:
        with ndbridge.from_dlpack(producer) as a:
            assert a.shape == tuple(case["shape"] or ()) and producer.deletions == 0
            assert case["strides"] is None or a.stride() == tuple(case["strides"])
        assert "refused" not in case
    except BufferError as error:
        assert case["refused"] in str(error), error
    assert producer.deletions == (0 if case.get("null_deleter") else 1)


@own_process
def test_each_shared_case_gets_its_verdict_and_is_deleted_once():
    for case in raw.CASES:
        print(case["name"], flush=True)
        check_case(case, versioned=True)
        if case["major"] == 1 and "flags" not in case and case["dtype"][0] <= LAST_KNOWN_CODE:
            check_case(case, versioned=False)
    assert ndbridge.stats().live_buffers == 0


def test_a_capsule_is_consumed_once():
    producer = raw.Producer()
    capsule = producer.capsule()
    ndbridge.from_dlpack(capsule).close()
    with pytest.raises(BufferError, match="already been consumed"):
        ndbridge.from_dlpack(capsule)
    with pytest.raises(BufferError, match="not a DLPack tensor"):
        ndbridge.from_dlpack(ndbridge.Array.__dlpack_c_exchange_api__)
    assert producer.deletions == 1


def test_a_bad_argument_leaves_the_capsule_alone():
    capsule = ndbridge.empty(1).to_dlpack()
    with pytest.raises(ValueError, match="unknown device"):
        ndbridge.from_dlpack(capsule, device="abacus")
    assert raw.capsule_name(capsule) == raw.LEGACY_NAME


def test_the_deleter_runs_as_soon_as_the_last_user_goes():
    producer = raw.Producer()
    a = ndbridge.from_dlpack(producer)
    users = [a.transpose().torch(), np.from_dlpack(a), a[1], a.to_dlpack(), a]
    del a
    while users:
        assert producer.deletions == 0
        users.pop()
    assert producer.deletions == 1


class OldProducer(raw.Producer):
    def __dlpack__(self, stream=None):
        return self.capsule()


def test_falls_back_only_on_type_error_and_still_enforces_copy():
    old = OldProducer(versioned=False)
    assert ndbridge.from_dlpack(old, copy=False).data_ptr() == ctypes.addressof(old.memory)
    copy = ndbridge.from_dlpack(old, copy=True)
    assert copy.data_ptr() != ctypes.addressof(old.memory) and not copy.readonly
    assert copy.numpy().tolist() == [[0, 1, 2], [3, 4, 5]] and old.deletions == 2

    class Refuses(raw.Producer):
        def __dlpack__(self, **keywords):
            self.calls.append(keywords)
            raise BufferError("mine")

    refuses = Refuses()
    with pytest.raises(BufferError, match="mine"):
        ndbridge.from_dlpack(refuses, copy=False, device="cpu")
    assert refuses.calls == [{"max_version": (1, 3), "copy": False, "dl_device": (1, 0)}]


def test_copy_false_refuses_a_copy_and_a_move():
    for changes, request in (({"flags": raw.IS_COPIED}, {}), ({}, {"device": "rocm"})):
        producer = raw.Producer(**changes)
        with pytest.raises(BufferError, match="copy=False"):
            ndbridge.from_dlpack(producer, copy=False, **request)
        assert producer.deletions == 1


@pytest.mark.parametrize("source", [np.ones(3), torch.ones(3)], ids=["numpy", "torch"])
def test_copy_true_never_shares(source):
    ndbridge.from_dlpack(source, copy=True).numpy()[:] = 0
    assert source[0] == 1


def test_legacy_imports_are_read_only_and_leave_again_without_a_copy():
    tensor = torch.zeros(4)
    for source in (tensor, ndbridge.from_dlpack(tensor)):
        a = ndbridge.from_dlpack(source.__dlpack__())
        assert a.readonly and a[1:].readonly
        assert raw.peek(a[0:2].__dlpack__(copy=False)).tensor.data == tensor.data_ptr()
        with pytest.raises(ValueError, match="read-only"):
            ndbridge.copy(a, tensor)
        ndbridge.from_dlpack(source.__dlpack__(), writable=True).numpy()[0] += 1
    assert tensor[0] == 2


class OnlyLegacy(torch.Tensor):
    def __dlpack__(self, stream=None):
        return super().__dlpack__()


@pytest.mark.oldest
def test_the_library_says_whether_a_tensor_may_be_written(tmp_path):
    path = tmp_path / "mapped"
    writable = [
        np.memmap(path, "f4", "w+", shape=4),
        np.zeros(4).view(type("Derived", (np.ndarray,), {})),
        np.zeros([4] + [1] * 9),
        torch.zeros(4),
        torch.zeros(4).as_subclass(Plain),
        torch.zeros(4).as_subclass(OnlyLegacy),
    ]
    for x in writable:
        ndbridge.copy(x, np.ones(x.shape))
        ndbridge.from_dlpack(x).torch().add_(1)
        assert x.sum() == 8
    for x in np.memmap(path, "f4", "r"), np.broadcast_to(0, [2] * 9):
        assert ndbridge.from_dlpack(x).readonly
        with pytest.raises(BufferError, match="read-only"):
            ndbridge.from_dlpack(x, writable=True)
    for module, versioned, readonly in [
        ("mlx.core", False, False),
        ("warp.types", False, False),
        ("user", False, True),
        ("jaxlib._jax", True, True),
    ]:
        producer = type("Tensor", (raw.Producer,), {"__module__": module})(versioned)
        with ndbridge.from_dlpack(producer) as a:
            assert a.readonly == readonly


def test_immutable_producers_stay_immutable():
    for source in (jnp.arange(4), pa.array([0, 1, 2, 3])):
        a = ndbridge.from_dlpack(source)
        a.torch().zero_()
        assert a.readonly and np.asarray(source)[1] == 1
    with pytest.raises(BufferError, match="copy=True"):
        ndbridge.from_dlpack(np.frombuffer(b"ab", "u1"), writable=True)


class Plain(torch.Tensor):
    pass


@pytest.mark.parametrize("kind", [torch.Tensor, Plain])
@pytest.mark.parametrize(
    ("make", "remedy"),
    [
        (lambda: torch.tensor([1 + 2j]).conj().imag, "resolve_neg"),
        (lambda: torch.tensor([1 + 2j]).conj(), "resolve_conj"),
        (lambda: torch.ones(2, requires_grad=True), "detach"),
    ],
)
def test_lazy_torch_tensors_are_refused_with_the_remedy(kind, make, remedy):
    tensor = make().as_subclass(kind)
    references = sys.getrefcount(tensor)
    for take in (ndbridge.asarray, ndbridge.from_dlpack, lambda t: ndbridge.copy(np.ones(1), t)):
        with pytest.raises(BufferError, match=remedy):
            take(tensor)
    with pytest.raises(BufferError, match=remedy):
        ndbridge.from_dlpack(tensor, copy=True)
    assert sys.getrefcount(tensor) == references


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_torch_tensors_without_memory_are_refused():
    with FakeTensorMode():
        fake = torch.ones(3)
    zero, freed = torch._efficientzerotensor(1 << 24), torch.ones(3)
    views = [fake[1:], zero[1 << 23 :], freed[1:]]
    freed.untyped_storage().resize_(0)
    for tensor in (fake, zero, freed, *views):
        for take in (ndbridge.from_dlpack, lambda t: ndbridge.copy(np.empty(t.shape), t)):
            with pytest.raises(BufferError, match=r"data is NULL|storage of size 0"):
                take(tensor)
    for tensor in (torch.ones(3, device="meta"), torch.ones(3).to_sparse()):
        with pytest.raises((BufferError, ValueError), match=r"meta|layout"):
            ndbridge.from_dlpack(tensor)


def test_a_subclass_keeps_its_own_dlpack():
    class Doubles(torch.Tensor):
        def __dlpack__(self, **keywords):
            return (self.as_subclass(torch.Tensor) * 2).__dlpack__(**keywords)

    assert ndbridge.from_dlpack(torch.ones(1).as_subclass(Doubles)).numpy()[0] == 2


def test_writes_do_not_reach_a_lazy_clone():
    original = torch.ones(4)
    ndbridge.from_dlpack(original._lazy_clone()).numpy()[:] = 0
    assert original.sum() == 4


@pytest.mark.parametrize("make", [np.ones, torch.ones])
def test_the_producer_lives_exactly_as_long_as_the_import(make):
    source = make(3)
    alive, a = weakref.ref(source), ndbridge.from_dlpack(source)[1:]
    del source
    assert alive() is not None and a.numpy().tolist() == [1, 1]
    del a
    assert alive() is None


def test_a_device_without_a_driver_passes_through_untouched():
    producer = raw.Producer(device=[10, 1], byte_offset=8, strides=[-3, 1])
    with ndbridge.from_dlpack(producer) as a:
        assert (a.device, a.__dlpack_device__()) == ("rocm:1", (10, 1))
        managed = raw.peek(a.to_dlpack(versioned=True))
        assert managed.tensor.data == ctypes.addressof(producer.memory)
        assert (managed.tensor.byte_offset, managed.tensor.strides[0]) == (8, -3)
        for read in (a.numpy, lambda: a.to("cpu"), lambda: ndbridge.copy(np.ones((2, 3)), a)):
            with pytest.raises(BufferError, match=r"host memory|rocm"):
                read()


def test_many_producer_types_take_turns():
    kinds = [type(f"Kind{i}", (np.ndarray,), {}) for i in range(40)]
    for i, kind in enumerate(kinds * 2):
        assert ndbridge.from_dlpack(np.array([i]).view(kind)).numpy()[0] == i
