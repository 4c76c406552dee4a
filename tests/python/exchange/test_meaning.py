"""Whatever means more than its bytes say is refused, on every way in."""

import ctypes
import pickle

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch
from peers import ReadOnlyTensorWrapper, needs
from torch.autograd import forward_ad

import built
import ndbridge
import raw

probe = built.Lazy("probe")
pytestmark = pytest.mark.usefixtures("no_leaks")

HAS_BCOMPLEX = hasattr(ml_dtypes, "bcomplex32") and hasattr(torch, "bcomplex32")


def ways_in(folder):
    return [
        ndbridge.asarray,
        ndbridge.to_shared,
        lambda x: ndbridge.copy(np.empty(x.shape), x),
        lambda x: ndbridge.copy(x, np.zeros(x.shape)),
        lambda x: probe.address(x),
        lambda x: probe.twice(x),
        lambda x: probe.increment(x, False),
        lambda x: ndbridge.save(folder / "x.npy", x),
        lambda x: ndbridge.save(folder / "x.safetensors", {"x": x}),
    ]


def assert_refused(x, cause, folder, *other_ways):
    for way in *ways_in(folder), *other_ways:
        with pytest.raises((BufferError, TypeError), match=cause):
            way(x)
    assert not list(folder.iterdir())


def as_bytes(x):
    return probe.texts("", x, [], [])[1]


def as_floats(x):
    return probe.lists([], [x], [])[1][0]


def as_scalar(name, x):
    names = ["on", "i8", "u16", "f32", "i", "c64", "u64", "i32", "f64", "c128"]
    return probe.scalars(**dict.fromkeys(names, 0) | {name: x})[names.index(name)]


class Subclass(torch.Tensor):
    pass


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_a_tangent_is_not_dropped(mode, tmp_path):
    primal = torch.ones(4)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(primal, torch.ones(4))
        with mode():
            for x in dual, dual[1:], dual * 2, dual.as_subclass(Subclass):
                assert_refused(x, "tangent", tmp_path, ndbridge.from_dlpack, as_floats)
            with pytest.raises(TypeError, match="tangent"):
                as_scalar("f64", dual[0])
            assert probe.address(dual.detach())[0] == primal.data_ptr()
            assert probe.address(torch.ones(4)[1:])[1] == [3]
    assert ndbridge.from_dlpack(dual).shape == (4,)  # The tangent ended with its level.


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (torch.vmap, "torch.vmap.*whole batch"),
        (lambda f: torch.vmap(torch.vmap(f)), "torch.vmap.*whole batch"),
        (torch.func.grad, "torch.func.*outside"),
        (torch.func.jacfwd, "torch.func.*outside"),
        (torch.func.functionalize, "torch.func.*outside"),
    ],
)
def test_a_transform_is_named(transform, cause, tmp_path):
    def function(x):
        assert_refused(x, cause, tmp_path, ndbridge.from_dlpack)
        return x.sum()

    transform(function)(torch.ones(2, 3, 4))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_tensor_that_wraps_others_is_named(tmp_path):
    from torch.distributed._functional_collectives import AsyncCollectiveTensor
    from torch.distributed.tensor import distribute_tensor, init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    x = torch.ones(3)
    spread = distribute_tensor(x, init_device_mesh("cpu", (1,)))
    assert_refused(spread, "DTensor.*to_local.*full_tensor", tmp_path, ndbridge.from_dlpack)
    assert ndbridge.from_dlpack(spread.to_local()).numpy().tolist() == [1, 1, 1]
    assert_refused(AsyncCollectiveTensor(x), "wait", tmp_path)
    assert_refused(torch.masked.masked_tensor(x, x > 0), "mask", tmp_path)
    for layout in torch.strided, torch.jagged:
        with pytest.raises(BufferError, match=r"nested.*unbind"):
            ndbridge.from_dlpack(torch.nested.nested_tensor([x, x], layout=layout))
    torch.distributed.destroy_process_group()


def test_a_mask_is_not_dropped(tmp_path):
    class Derived(np.ma.MaskedArray):
        pass

    x = np.ma.array(np.ones(3, "f4"), mask=[0, 1, 0])
    for masked in x, x.view(Derived), x.astype(ml_dtypes.bfloat16), x.astype(">f4"):
        assert_refused(masked, "mask", tmp_path, ndbridge.from_dlpack, as_bytes, as_floats)
    for name in "on", "i", "f32", "c128":
        with pytest.raises(TypeError, match="mask"):
            as_scalar(name, np.ma.array(3, mask=True))
    with pytest.raises(TypeError, match="mask"):
        ndbridge.full(1, np.ma.masked)
    for whole in x[::2], np.ma.array(x.data):  # Nothing is masked, so nothing is lost.
        assert ndbridge.from_dlpack(whole).data_ptr() == x.ctypes.data


@pytest.mark.parametrize("time", [np.datetime64("2020-01-01", "ns"), np.timedelta64(3, "ns")])
def test_a_unit_of_time_is_not_dropped(time, tmp_path):
    assert_refused(time, "unit of time", tmp_path, as_bytes, lambda x: ndbridge.full(1, x))
    assert_refused(np.array([time]), "DLPack|time", tmp_path, as_bytes, as_floats)
    for name in "on", "i", "f64", "c64":
        for x in time, np.array(time):
            with pytest.raises(TypeError):
                as_scalar(name, x)


def test_bytes_are_never_addresses():
    records = np.zeros(1, [("n", "i4"), ("inner", [("o", "O")])])
    objects = np.array([b"a", None])
    for x in objects, memoryview(objects), records, (ctypes.py_object * 1)("a"):
        with pytest.raises(TypeError, match="Python objects"):
            as_bytes(x)
    assert as_bytes(np.ones(1, [("O", "u1"), ("Other", "u1")])) == b"\1\1"
    assert as_bytes(np.array([1, 0], "u1")) == as_bytes(memoryview(b"\1\0")) == b"\1\0"


@pytest.mark.parametrize(
    "make",
    [
        np.asarray,
        lambda x: x.astype("c8"),
        pytest.param(
            lambda x: x.astype(ml_dtypes.bcomplex32), marks=needs(HAS_BCOMPLEX, "bcomplex32")
        ),
        torch.from_numpy,
        jnp.asarray,
        ndbridge.asarray,
    ],
)
def test_an_imaginary_part_is_not_dropped(make):
    x = make(np.array([1 + 2j]))
    for way in as_floats, lambda x: as_floats([x[0]]), lambda x: as_scalar("f32", x[0]):
        with pytest.raises(TypeError, match="complex"):
            way(x)
    assert as_scalar("c64", x[0]) == 1 + 2j


def test_a_scalar_of_ml_dtypes_is_a_tensor_as_numpys_is():
    a = ndbridge.asarray(ml_dtypes.bfloat16(2))
    assert (a.dtype, a.shape, float(a)) == ("bfloat16", (), 2)


def test_real_scalars_of_every_framework_still_pass():
    scalars = np.float32(2), np.int8(2), np.array(2.0), torch.tensor(2), jnp.float32(2)
    for x in *scalars, ml_dtypes.bfloat16(2), ndbridge.full((), 2), np.ma.array(2.0):
        assert as_scalar("f64", x) == 2


@needs(ReadOnlyTensorWrapper, "ReadOnlyTensorWrapper")
def test_torchs_read_only_wrapper_is_shared_read_only(tmp_path):
    source = torch.ones(2, 3)
    x = ReadOnlyTensorWrapper(source)
    for a in ndbridge.from_dlpack(x), ndbridge.asarray(x), probe.twice(x, framework="ndbridge")[0]:
        assert a.readonly and a.data_ptr() == source.const_data_ptr()
    assert not ndbridge.from_dlpack(x, copy=True, device="cpu").readonly
    ndbridge.save(tmp_path / "x.npy", x)
    assert np.load(tmp_path / "x.npy").sum() == 6
    for write in lambda: probe.increment(x, False), lambda: ndbridge.copy(x, source):
        with pytest.raises(ValueError, match="read-only"):
            write()
    with pytest.raises(BufferError, match="resolve_neg"):
        ndbridge.from_dlpack(ReadOnlyTensorWrapper(torch.tensor([1j]).conj().imag))


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda: ndbridge.from_dlpack(object()), AttributeError),
        (lambda: ndbridge.from_dlpack(b"bytes", copy=True), AttributeError),
        (lambda: ndbridge.from_dlpack([1.0]), AttributeError),
        (lambda: ndbridge.empty(1).__dlpack__(stream=object()), BufferError),
        (lambda: ndbridge.empty(1).__dlpack__(stream="1"), BufferError),
    ],
)
def test_an_error_has_the_standards_type(call, kind):
    with pytest.raises(kind):
        call()


@needs(HAS_BCOMPLEX, "bcomplex32")
def test_bcomplex32_has_its_name_and_its_values():
    x = np.array([1 + 2j, -3j]).astype(ml_dtypes.bcomplex32)
    a = ndbridge.asarray(x)
    assert (a.dtype, complex(a[1])) == ("bcomplex32", -3j)
    assert a.numpy().dtype == x.dtype and a.astype("complex64").numpy().tolist() == [1 + 2j, -3j]
    assert ndbridge.empty(1, torch.bcomplex32).dtype == "bcomplex32"


@pytest.mark.parametrize(("number", "name"), [(19, "tpu"), (21, "ascend"), (77, "device77")])
def test_new_devices_pass_through(number, name):
    producer = raw.Producer(device=[number, 2])
    with ndbridge.from_dlpack(producer) as a:
        assert (a.device, a[1].__dlpack_device__()) == (f"{name}:2", (number, 2))


def test_a_later_dtype_passes_through_and_fails_when_read(tmp_path):
    producer = raw.Producer(dtype=[200, 32, 1], minor=9)
    with ndbridge.from_dlpack(producer) as a:
        assert a.dtype == "dtype(code=200, bits=32, lanes=1)" and a.dtype in repr(a)
        back = ndbridge.from_dlpack(probe.transposed(a[:1]), writable=False)
        assert (back.dtype, back.shape, back.data_ptr()) == (a.dtype, (3, 1), a.data_ptr())
        assert raw.peek(back.to_dlpack(versioned=True)).tensor.code == 200
        readers = [
            *(memoryview, np.asarray, pickle.dumps, ndbridge.to_shared),
            *(ndbridge.Array.numpy, ndbridge.Array.torch, ndbridge.Array.jax),
            lambda a: float(a[0, 0]),
            lambda a: a.astype("int32"),
            lambda a: probe.address(a),
            lambda a: ndbridge.save(tmp_path / "x.npy", a),
        ]
        for read in readers:
            with pytest.raises((TypeError, BufferError), match="dtype"):
                read(a)
