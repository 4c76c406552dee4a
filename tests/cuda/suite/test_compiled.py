"""torch.compile with mode="reduce-overhead", which records CUDA graphs and replays them."""

import os

import driver
import pytest
import torch
import torch._inductor.config
from libraries import TORCH

if not os.environ.get("NDBRIDGE_HAS_EXAMPLE"):
    pytest.skip("the example's wheel is not installed", allow_module_level=True)

import affine
import bodies


def copy_each(targets, sources):
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


@pytest.fixture(autouse=True)
def fresh_compiler(monkeypatch):
    if driver.SIMULATED:  # torch brings a graph its inputs with a kernel that is not simulated.
        monkeypatch.setattr(torch, "_foreach_copy_", copy_each)
    # A cached graph would hide a change in what ndbridge has the compiler trace.
    with torch._inductor.config.patch(fx_graph_cache=False, compile_threads=1):
        yield
    torch.compiler.reset()


def train(function, slope, shift):
    """Check each step of a linear function, and return the launches that Go made in the last."""
    step = torch.compile(function, mode="reduce-overhead", fullgraph=True)
    for start in range(5):
        torch.compiler.cudagraph_mark_step_begin()
        values, seed = torch.arange(start, start + 8.0), torch.full((8,), start + 1.0)
        source, x, before = values.cuda(), torch.zeros(8).cuda(), bodies.launches()
        driver.delay(TORCH.stream())
        y = step(x.copy_(source).requires_grad_())
        (gradient,) = torch.autograd.grad(y, x, seed.cuda())
        assert y.tolist() == (slope * values + shift).tolist()
        assert gradient.tolist() == (slope * seed).tolist()
    return bodies.launches() - before


def test_a_replay_runs_no_go(side):
    with TORCH.on(side):
        assert train(lambda x: bodies.triple(affine.transform(bodies.negate(x), 2, 1)), -6, 3) == 0


@pytest.mark.skipif(driver.SIMULATED, reason="needs a real GPU")
def test_the_compilers_kernels_share_the_graph():
    assert train(lambda x: 2 * bodies.triple(x + 1) - x, 5, 6) == 0


def test_an_unsafe_operator_runs_between_the_graphs():
    assert train(lambda x: bodies.negate(bodies.double(bodies.triple(x))), -6, 0) == 2


def test_a_staged_operator_runs_between_the_graphs():
    step = torch.compile(
        lambda x: bodies.negate(bodies.running_sum(bodies.triple(x))[0]), mode="reduce-overhead"
    )
    for start in range(5):
        values, before = torch.arange(start, start + 8.0), bodies.launches()
        assert step(values.cuda()).tolist() == (-3 * values.cumsum(0)).tolist()
    assert bodies.launches() == before
