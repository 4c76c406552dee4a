"""Calls that borrow their caller's stream: tests/cuda/testdata/bodies, and the example."""

import asyncio
import os

import cupy
import driver
import numpy as np
import pytest
import torch
from libraries import CUPY, TORCH, OnlyDLPack, read
from torch._subclasses import FakeTensorMode

import ndbridge

if not os.environ.get("NDBRIDGE_HAS_EXAMPLE"):
    pytest.skip("the example's wheel is not installed", allow_module_level=True)

import affine
import bodies

ONE, TWO, THREE = 0x3F800000, 0x40000000, 0x40400000
counts_calls = pytest.mark.skipif(not driver.SIMULATED, reason="counts the simulator's calls")


def on_gpu(values, dtype=torch.float32):
    return torch.as_tensor(values, dtype=dtype).cuda()


def driver_calls(work):
    """It leaves out a question that torch itself asks for each tensor that it allocates."""

    def count():
        return driver.count("calls") - driver.count("cuDevicePrimaryCtxGetState")

    work()  # The first call loads the kernel.
    before = count()
    work()
    return count() - before


@counts_calls
@pytest.mark.parametrize("ordinal", [0, 1])
def test_a_launch_makes_three_driver_calls(library, side, ordinal):
    with library.on_gpu(ordinal), library.on(side):
        x = library.empty("float32")
        with library.on_gpu(0):
            assert driver_calls(lambda: affine.transform(x)) == 3
            assert driver_calls(lambda: affine.apply(x, 1, 0)) == 3


@counts_calls
def test_training_makes_three_driver_calls_each_way(side):
    with TORCH.on(side):
        x, seed = torch.nn.Parameter(TORCH.empty("float32")), TORCH.empty("float32")
        assert driver_calls(lambda: torch.ops.affine.transform(x)) == 3
        assert driver_calls(lambda: torch.autograd.grad(affine.transform(x), x, seed)) == 6
        with torch.no_grad():
            assert driver_calls(lambda: bodies.where(x)) == 2


def test_the_stream_is_the_frameworks_current_one(library, side):
    with library.on(side):
        assert bodies.where(library.empty("float32")) == ("cuda:0", library.stream() or 1)
    with TORCH.on(side):
        assert bodies.where() == ("cuda:0", TORCH.stream() or 1)


def test_an_awaited_call_stays_on_the_callers_stream(library):
    async def work():
        with library.side_stream():
            x = library.empty("float32")
            library.write_late(x, ONE)
            await ndbridge.to_goroutine(affine.apply, x, 2, 0)
            return library.read(await ndbridge.to_goroutine(affine.transform, x, shift=1))

    assert asyncio.run(work()) == {THREE}


def test_calls_tie_no_streams_together():
    slow, quick = torch.cuda.Stream(), torch.cuda.Stream()
    x, y = on_gpu([1]), on_gpu([2])
    for stream in slow, quick:  # A first launch or allocation may wait for the GPU.
        with torch.cuda.stream(stream):
            affine.transform(x)
    with driver.holding():
        driver.delay(slow.cuda_stream)
        with torch.cuda.stream(slow):
            affine.transform(x)
        with torch.cuda.stream(quick):
            assert affine.transform(y, 2).tolist() == [4]
        assert not driver.is_done(slow.cuda_stream)


def test_a_chain_of_calls_holds_nothing():
    x = on_gpu([0])
    before = torch.cuda.memory_allocated()
    for _ in range(200):
        x = affine.transform(x, shift=1)
    stats = ndbridge.stats()
    assert (torch.cuda.memory_allocated(), stats.live_imports, stats.pending_bytes) == (
        before,
        0,
        0,
    )
    assert x.tolist() == [200]


def test_calls_are_captured_and_replayed():
    graph, x, seed = torch.cuda.CUDAGraph(), on_gpu([[1, 2], [3, 4]]), on_gpu(1).expand(2, 2)
    half = on_gpu([1, 2], torch.float16)
    with torch.cuda.graph(graph):
        leaf = x.detach().requires_grad_()
        y = affine.transform(leaf, 2, 1)
        (gradient,) = torch.autograd.grad(y, leaf, seed)
        tripled, doubled = bodies.triple(x.t()), bodies.add(half, half)
    for start in 10, 20:
        x.copy_(torch.arange(start, start + 4.0).reshape(2, 2))
        graph.replay()
        want = x.cpu()
        assert (y.tolist(), tripled.tolist()) == ((2 * want + 1).tolist(), (3 * want.t()).tolist())
        assert (gradient.tolist(), doubled.tolist()) == ([[2, 2], [2, 2]], [2, 4])


def test_a_refused_call_leaves_a_capture_valid():
    graph, x, y = torch.cuda.CUDAGraph(), on_gpu([[1, 2], [3, 4]]), on_gpu([0])
    shared = ndbridge.full(2, 5, "float32", "cuda").torch()
    with torch.cuda.graph(graph):
        with pytest.raises(Exception, match="on purpose"):
            bodies.misbehave("panic", x.t(), y)  # It has taken scratch memory.
        for unsafe in bodies.double, bodies.running_sum:
            with pytest.raises(BufferError, match="being captured"):
                unsafe(x[0])
        total = bodies.add(x[:, 0], shared)
    graph.replay()
    assert total.tolist() == [6, 8]


def test_cupy_captures_a_call():
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.asarray(np.float32([1, 2]))
        stream.begin_capture()
        affine.apply(x, 2, 0)
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        assert x.get().tolist() == [4, 8]


def test_only_what_cannot_be_captured_is_tagged():
    names = "add", "triple", "sum", "double", "running_sum"
    tags = [getattr(torch.ops.bodies, name).default.tags for name in names]
    assert [torch.Tag.cudagraph_unsafe in each for each in tags] == [False, False, True, True, True]


OTHERS = {
    "cupy": lambda x: x,
    "no stream of its own": OnlyDLPack,
    "array": ndbridge.from_dlpack,
}


@pytest.mark.parametrize("other", OTHERS)
@pytest.mark.parametrize("is_written", [False, True], ids=["read", "written"])
def test_another_librarys_tensor_keeps_its_own_order(other, is_written):
    with TORCH.side_stream(), CUPY.side_stream():
        ours, theirs = TORCH.empty("float32"), CUPY.empty("float32")
        TORCH.write_late(ours, ONE)
        CUPY.write_late(theirs, TWO)
        argument = OTHERS[other](theirs)
        if not is_written:
            assert TORCH.read(bodies.add(ours, argument)) == {THREE}
            return
        bodies.misbehave("launch in a goroutine, and close", ours, argument)
        assert read(argument) == {2} if other == "array" else CUPY.read(theirs) == {TWO}


@pytest.mark.parametrize("other", ["cupy", "array", "freed"])
@pytest.mark.parametrize("needs_gradient", [False, True])
def test_another_librarys_tensor_is_read_before_it_changes(other, needs_gradient):
    with TORCH.side_stream(), CUPY.side_stream():
        ours, theirs = TORCH.empty("float32"), CUPY.empty("float32")
        CUPY.write_late(theirs, TWO)
        argument = ndbridge.from_dlpack(theirs) if other == "array" else theirs
        TORCH.write_late(ours, ONE)
        y = bodies.add(ours.requires_grad_(needs_gradient), argument)
        if other == "array":
            ndbridge.copy(argument, np.zeros(driver.LENGTH, np.float32))
        else:
            if other == "freed":
                del argument, theirs
                theirs = CUPY.empty("float32")
            driver.write(CUPY.stream(), CUPY.address(theirs), 0)
            assert CUPY.read(theirs) == {0}
        assert TORCH.read(y) == {THREE}


def test_a_per_thread_stream_refuses_another_goroutine(library):
    with library.per_thread_stream():
        x = library.empty("float32")
        library.write_late(x, ONE)
        y = bodies.triple(x)
        with pytest.raises(BufferError, match="only on the goroutine that got it"):
            bodies.misbehave("launch in a goroutine, and close", x, y)
        assert library.read(y) == {THREE}


def test_one_function_serves_both_devices():
    for dtype in torch.float32, torch.float64:
        x = torch.arange(5, dtype=dtype)
        assert (
            bodies.add(x, x).tolist() == bodies.add(x.cuda(), x.cuda()).tolist() == [0, 2, 4, 6, 8]
        )
    assert affine.transform(np.float32([1]), 2, 1).tolist() == [3]
    with pytest.raises(TypeError, match="add: it has no GPU body for int32"):
        bodies.add(*[on_gpu([1], torch.int32)] * 2)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sixteen_bit_floats_are_computed_in_float32(dtype):
    bits = torch.randint(-(1 << 15), 1 << 15, (2, 3000), generator=torch.manual_seed(1))
    a, b = bits.short().view(dtype)
    a[:4] = torch.tensor([float("inf"), -0.0, torch.finfo(dtype).max, 1])
    b[:4] = torch.tensor([1, -0.0, torch.finfo(dtype).max, torch.finfo(dtype).eps / 2])
    got = bodies.add(a.cuda(), b.cuda()).cpu()
    torch.testing.assert_close(
        got, (a.float() + b.float()).to(dtype), rtol=0, atol=0, equal_nan=True
    )
    assert bodies.add(a.cuda()[::2], b.float().cuda()[::2]).dtype == torch.float32


def test_a_body_for_bfloat16_gets_it_as_it_is():
    x = on_gpu([1, -2], torch.bfloat16)
    assert (bodies.negate(x).tolist(), bodies.negate(x).dtype) == ([-1, 2], torch.bfloat16)
    assert bodies.negate(on_gpu([3], torch.float16)).tolist() == [-3]
    assert not driver.SIMULATED or driver_calls(lambda: bodies.negate(x)) == 3


def test_an_eager_call_is_seen_by_a_users_kernel():
    library = torch.library.Library("bodies", "FRAGMENT")
    torch.library.register_kernel("bodies::triple", "cuda", torch.clone, lib=library)
    try:
        assert bodies.triple(on_gpu([1])).tolist() == [1]
    finally:
        library._destroy()


def test_vmap():
    x = torch.arange(6.0).reshape(2, 3)
    for axis in 0, 1:
        got = torch.vmap(bodies.add, (axis, None))(x.cuda(), x.select(axis, 0).cuda())
        assert got.tolist() == torch.vmap(torch.add, (axis, None))(x, x.select(axis, 0)).tolist()
    assert torch.vmap(affine.transform)(x.cuda(), scale=2).tolist() == (2 * x).tolist()


def test_a_list_and_an_argument_on_the_host():
    x = on_gpu([1, 2])
    assert bodies.sum(torch.tensor(2), x, [x, x]).tolist() == [5, 10]
    with FakeTensorMode() as mode:
        assert bodies.sum(torch.tensor(2), mode.from_tensor(x), []).is_cuda


def test_arrays_work_on_any_stream(library, side):
    with library.on(side):
        x, y = library.empty("float32"), library.empty("float32")
        library.write_late(x, ONE)
        assert library.read(bodies.double(x)) == {TWO}
        library.write_late(x, TWO)
        bodies.double_on(x, y)
        assert library.read(y) == {0x40800000}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_staged_operator_goes_through_the_host(side, dtype):
    with TORCH.on(side):
        source, x = on_gpu([1, 2, 3], dtype), on_gpu([0, 0, 0], dtype)
        driver.delay(TORCH.stream())
        y, count = bodies.running_sum(x.copy_(source).requires_grad_())
        (gradient,) = torch.autograd.grad(y, x, on_gpu(1, dtype).expand(3))
        assert (y.tolist(), count.item(), gradient.tolist()) == ([1, 3, 6], 3, [3, 2, 1])
        assert (y.is_cuda, count.is_cuda, gradient.is_cuda, y.dtype) == (True, True, True, dtype)


def test_wrong_arguments_are_refused(two_gpus):
    x, y, far = on_gpu([1, 2]), on_gpu([1, 2, 3, 4]), torch.ones(2).to("cuda:1")
    for says, call in {
        r"add\(b\): want float32 on cuda:0, got float32\[2\] on cuda:1": lambda: bodies.add(x, far),
        r"add\(a\): want float32 on a GPU, got .* on cpu": lambda: bodies.add(x.cpu(), x),
        r"triple\(x\): want float32 on a GPU, got .* on cpu": lambda: bodies.triple(x.cpu()),
        r"add\(b\): want .*\[n\].*got float32\[4\]": lambda: bodies.add(x, y),
        "want a contiguous, aligned tensor": lambda: affine.apply(y[::2], 1, 0),
        "overlaps x": lambda: bodies.misbehave("", y[:2], y[1:3]),
        "//ndbridge:staged": lambda: bodies.host_only(x),
    }.items():
        with pytest.raises((TypeError, ValueError, BufferError), match=says):
            call()


def test_what_is_lent_ends_with_the_call():
    x, y = on_gpu([1]), on_gpu([2])
    bodies.misbehave("keep", x, y)
    context = driver.current_context()
    for how, says in {
        "use the kept tensor": "after the function that got it had returned",
        "use the kept stream": "stream is closed",
        "use another stream": "only on the stream that it came with",
        "panic": "on purpose",
    }.items():
        with pytest.raises(Exception, match=says):
            bodies.misbehave(how, x, y)
    assert (y.tolist(), driver.current_context()) == ([2], context)


@pytest.mark.skipif(not driver.SIMULATED, reason="needs the simulated driver")
def test_a_fault_at_every_driver_call_of_a_call():
    x, array = cupy.asarray(np.float16([1, 2, 3, 4]))[::2], ndbridge.full(2, 1, "float16", "cuda")
    calls = driver_calls(lambda: bodies.add(x, array))
    for call in range(1, calls + 1):
        driver.fail(call, 719)
        try:
            y = bodies.add(x, array)
        except BufferError as error:
            assert "(719)" in str(error)
        else:
            driver.fail(0, 0)
            assert y.tolist() == [2, 4]
        driver.fail(0, 0)
        assert (driver.violations(), driver.count("contexts")) == ("", 0), call
