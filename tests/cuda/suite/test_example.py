"""CUDA arguments of an exported Go function, in a library of its own: examples/cuda."""

import functools
import os
import runpy

import driver
import pytest
import torch
from libraries import TORCH, read
from torch.utils.checkpoint import checkpoint

import ndbridge

if not os.environ.get("NDBRIDGE_HAS_EXAMPLE"):
    pytest.skip("the example's wheel is not installed", allow_module_level=True)

import affine

ONE, THREE = 0x3F800000, 0x40400000


def test_a_launch_lies_between_the_callers_work(library, side):
    with library.on(side):
        tensor = library.empty("float32")
        affine.apply(tensor, scale=0, shift=0)  # Loading a kernel may wait for the GPU.
        with driver.holding():
            library.write_late(tensor, ONE)
            affine.apply(tensor, scale=2, shift=1)
            assert not driver.is_done(library.stream()), "a call does not block"
        assert library.read(tensor) == {THREE}


def test_a_result_is_the_callers_own_and_is_ordered_on_its_stream(library, side):
    with library.on(side):
        x = library.empty("float32")
        affine.transform(x)  # Loading a kernel, or a first allocation, may wait for the GPU.
        ndbridge.cuda.trim()
        with driver.holding():
            library.write_late(x, ONE)
            y = affine.transform(x, scale=2, shift=1)
            assert not driver.is_done(library.stream()), "a call does not block"
        assert (type(y), library.read(y), library.read(x)) == (type(x), {THREE}, {ONE})
        assert ndbridge.stats().live_exports == 0


def test_a_result_is_on_the_arguments_gpu(library, two_gpus):
    with library.on_gpu(1):
        x = library.empty("float32")
        library.write_late(x, ONE)
    y = affine.transform(x, scale=3)
    with library.on_gpu(1):
        assert (y.device, library.read(y)) == (x.device, {THREE})


def test_an_array_gives_an_array():
    y = affine.transform(ndbridge.full(driver.LENGTH, 1, "float32", "cuda"), 2, 1)
    assert (y.device, read(y)) == ("cuda:0", {3})


def twice(x):
    return affine.transform(torch.ops.affine.transform(x, 2, 1), scale=3)


class Twice(torch.nn.Module):
    def forward(self, x):
        return twice(x)


WAYS = {
    "eager": lambda x: twice,
    "checkpoint": lambda x: functools.partial(checkpoint, twice, use_reentrant=False),
    "compile": lambda x: torch.compile(twice, backend="aot_eager", fullgraph=True, dynamic=True),
    "export": lambda x: torch.export.export(Twice(), (x,)).module(),
}


@pytest.mark.parametrize("way", WAYS)
def test_torch_takes_the_gradient_on_the_forwards_stream(way, side):
    with TORCH.on(side):
        x, seed = TORCH.empty("float32").requires_grad_(), TORCH.empty("float32")
        function = WAYS[way](x)
        TORCH.write_late(x, ONE)
        y = function(x)
        TORCH.write_late(seed, THREE)
        (gradient,) = torch.autograd.grad(y, x, seed)
        assert (set(y.tolist()), set(gradient.tolist())) == ({9}, {18})


def test_an_argument_and_a_gradient_may_have_any_strides():
    x = torch.arange(6.0).reshape(2, 3).cuda().t().requires_grad_()
    y = affine.transform(x, 2)
    (gradient,) = torch.autograd.grad(y, x, torch.ones(()).cuda().expand(3, 2))
    assert (y.tolist(), gradient.tolist()) == ([[0, 6], [2, 8], [4, 10]], [[2, 2]] * 3)
    assert affine.transform(x[:0]).shape == (0, 2)


def test_the_demo(capsys):
    runpy.run_module("demo")
    assert (
        capsys.readouterr().out
        == "[1.0, 3.0, 5.0, 7.0, 9.0, 11.0, 13.0, 15.0]\n" + f"{[2.0] * 8}\n"
    )


def test_two_libraries_share_the_order_of_an_array():
    array = ndbridge.empty(driver.LENGTH, "float32", "cuda")
    driver.delay(ndbridge.cuda.default_stream().handle)
    ndbridge.copy(array, ndbridge.full(driver.LENGTH, 1, "float32", "cuda"))
    affine.apply(array, scale=2, shift=1)
    assert read(array) == {3}


def test_trim_frees_what_another_library_was_holding():
    array = ndbridge.zeros(driver.LENGTH, "float32", "cuda")
    array.__dlpack__()
    affine.apply(array, scale=2, shift=1)
    del array
    ndbridge.cuda.trim()
    assert ndbridge.stats().pending_bytes == 0


def test_a_wrong_argument_is_refused():
    with pytest.raises(TypeError, match="want float32"):
        affine.apply(TORCH.empty(), scale=2, shift=1)
    with pytest.raises(Exception, match="on cpu"):
        affine.apply(ndbridge.zeros(1, "float32"), scale=2, shift=1)
