"""Every quick path gives the verdict and the array that the general import gives."""

import contextlib
import random
import re

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import as_strided

import built
import ndbridge

probe = built.Lazy("probe")
pytestmark = pytest.mark.usefixtures("no_leaks")

ROUNDS = 3000
WAYS = {
    "from_dlpack": ndbridge.from_dlpack,
    "asarray": ndbridge.asarray,
    "argument": lambda x: probe.twice(x, framework="ndbridge")[0],
}


# A subclass has no quick path.
class GeneralArray(np.ndarray):
    pass


class GeneralTensor(torch.Tensor):
    pass


def verdict(way, x):
    try:
        a = way(x)
    except BufferError as refusal:
        return str(refusal)
    if not a.nbytes:
        return a.dtype, a.shape, a.readonly
    steps = [stride for stride, length in zip(a.stride(), a.shape, strict=True) if length > 1]
    return a.dtype, a.shape, a.readonly, a.device, a.data_ptr(), a.nbytes, steps


def random_array(rng):
    """Most of these reach far outside their memory, so they are described and never read."""
    dtype = np.dtype(rng.choice([*"?bBhHiIlLqQefdgFDG", ">f4", ">i1", "M8[s]", "S4", "i1,i1"]))
    ndim = rng.choice([0, 1, 1, 2, 3, 5, 8, 9])
    sizes = [0, 1, 1, 2, 3, 7, *(rng.getrandbits(rng.choice([14, 20, 27, 31])) for _ in range(3))]
    steps = [0, 0, 1, -1, 2, 5, 1 << 24, -(1 << 40), 1 << 58]
    unit = rng.choice([dtype.itemsize] * 5 + [1])
    shape = [rng.choice(sizes) for _ in range(ndim)]
    strides = [rng.choice(steps) * unit for _ in range(ndim)]
    base = np.zeros(80, "u1")[rng.choice([0, 0, 1]) :][: 2 * dtype.itemsize].view(dtype)
    try:
        x = as_strided(base, shape, strides, writeable=rng.random() < 0.8)
    except (ValueError, OverflowError):  # Too large even for NumPy.
        return random_array(rng)
    if ndim == 1 and x.size < 9 and rng.random() < 0.3:
        return np.broadcast_arrays(x, np.zeros((2, 1)))[0]  # It warns when written.
    return x


@pytest.mark.parametrize("way", WAYS)
def test_numpy(way):
    rng, refusals = random.Random(13), 0
    for _ in range(ROUNDS):
        x = random_array(rng)
        quick, general = verdict(WAYS[way], x), verdict(WAYS[way], x.view(GeneralArray))
        assert quick == general, (x.dtype, x.shape, x.strides)
        refusals += "overflows" in quick
    assert ROUNDS / 100 < refusals < ROUNDS / 2


@pytest.mark.parametrize("way", WAYS)
def test_a_size_that_overflows_although_each_length_is_small(way):
    x = np.broadcast_to(np.uint8(7), (5, 5581, 8681, 49477, 384773))
    WAYS[way](np.ones(1))  # The first array of a process takes the general import.
    assert "overflows" in verdict(WAYS[way], x)


def random_tensor(rng):
    dtypes = "float32 float64 bfloat16 int8 int64 bool complex64 float8_e5m2"
    dtype = getattr(torch, rng.choice(dtypes.split()))
    shape = [rng.choice([0, 1, 1, 1, 2, 2, 3]) for _ in range(rng.choice([0, 1, 2, 3, 8, 9]))]
    x = torch.empty(shape, dtype=dtype)
    if (x.is_floating_point() or x.is_complex()) and rng.random() < 0.3:
        x.requires_grad_()
    changes = [
        lambda x: x.permute(rng.sample(range(x.ndim), x.ndim)),
        lambda x: x[..., 1::2],
        lambda x: x.expand(rng.choice([2, 1 << 30, 1 << 59]), *x.shape),
        lambda x: x.conj(),
        lambda x: x.conj().imag,
        lambda x: x._neg_view(),
        lambda x: x.detach(),
    ]
    for change in rng.sample(changes, rng.randrange(3)):
        with contextlib.suppress(RuntimeError, IndexError, TypeError):
            x = change(x)
    return x


@pytest.mark.parametrize("way", WAYS)
def test_torch(way):
    rng, verdicts = random.Random(14), []
    for _ in range(ROUNDS):
        x = random_tensor(rng)
        twin = x.as_subclass(GeneralTensor)
        if rng.random() < 0.2 and x.is_leaf:
            x = torch.nn.Parameter(x, x.requires_grad)
        if rng.random() < 0.05:
            x.untyped_storage().resize_(0)
        with torch.set_grad_enabled(rng.random() < 0.5):
            verdicts.append(verdict(WAYS[way], x))
            assert verdicts[-1] == verdict(WAYS[way], twin), (x.dtype, x.shape, x.stride())
    for cause in "requires grad", "conjugated", "negated", "overflows", "data is NULL|of size 0":
        assert any(re.search(cause, str(found)) for found in verdicts), cause


def test_a_written_argument_does_not_reach_its_lazy_clone():
    original = torch.ones(4)
    probe.increment(original._lazy_clone(), False)
    assert original.sum() == 4
