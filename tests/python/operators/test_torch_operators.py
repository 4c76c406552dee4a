"""Operators in torch: the dispatcher, autograd, the transforms and the compiler."""

import functools
import importlib
import io

import numpy as np
import operator_library
import pytest
import torch
from torch.autograd import forward_ad, gradcheck
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def variable(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def reference_norm(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * weight


def compiled(function, backend="aot_eager"):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, fullgraph=True, dynamic=True)


def test_schemas(ops):
    def schema(name):
        return str(getattr(torch.ops.ops, name).default._schema).removeprefix(f"ops::{name}")

    assert schema("exp") == "(Tensor x, Tensor(a1!)? calls=None) -> Tensor"
    assert schema("accumulate") == "(Tensor(a0!) total, Tensor x, Scalar? times=None) -> ()"
    assert schema("largest") == "(SymInt k, Tensor x) -> (Tensor, Tensor)"
    assert schema("pool") == (
        "(Tensor x, SymInt? size=None, SymInt? stride=None, str? mode=None, Scalar[]? taps=None, "
        "Scalar? bias=None, bool? negate=None) -> Tensor"
    )


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (3, 2), (1 << 16,)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_values_and_gradients(either, shape, dtype):
    a, b = variable(*shape, dtype=dtype), variable(*shape[::-1], dtype=dtype).detach()
    b = b.permute([*reversed(range(b.ndim))])
    for _ in range(2):  # The first call of all takes the long way.
        c = either.mul(a.detach(), b)
        assert_close(c, a.detach() * b, rtol=0, atol=0)
        assert c.is_contiguous() and c.untyped_storage().resizable()
    either.mul(a, b).sum().backward()
    assert_close(a.grad, b)
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            assert not either.mul(a, b).requires_grad


def test_arguments_are_taken_as_go_takes_them(ops):
    x = variable(4)
    want = ops.pool(x.detach(), taps=[1, 2])
    for taps in (1, 2), range(1, 3), np.arange(1, 3), torch.tensor([1.0, 2.0]):
        assert_close(ops.pool(x, np.int8(2), taps=taps, negate=0, bias=np.float32(0)), want)
    assert_close(ops.mul(x, np.ones(4)), x)
    assert ops.ramp(2, framework="torch").tolist() == torch.ops.ops.ramp(2).tolist() == [0, 1]
    with pytest.raises(TypeError, match=r"pool\(bias\): want float, got str"):
        ops.pool(x, bias="1")
    with pytest.raises(BufferError, match=r"pool\(bias\).*lose its gradient"):
        ops.pool(x, bias=variable())
    with ops.Scaler() as scaler, pytest.raises(BufferError, match="requires grad"):
        scaler.scale(variable(2, dtype=torch.float32))


def test_pending_negation(either):
    x = torch.ones(2)
    assert either.mul(x._neg_view(), x).tolist() == [-1, -1]


SAMPLES = {
    "mul": lambda: (variable(2, 3), variable(3, 2).t()),
    "rms_norm": lambda: (variable(2, 3, 4), variable(4)),
    "rms_norm without a weight": lambda: (variable(2, 4), None, 0.1),
    "cube": lambda: (variable(3), 2.0),
    "log_sums": lambda: (variable(2, 3),),
    "moments": lambda: (variable(5),),
    "pool": lambda: (variable(7), 3, 2, "mean", [1.0, 2.0, 3.0], 0.5, True),
    "take": lambda: (variable(4), torch.tensor([1, 1, 3]), variable().detach()),
}
WITHOUT_GRADCHECK = {
    "exp": lambda: (variable(3, dtype=torch.float32), torch.tensor(0)),
    "accumulate": lambda: (torch.ones(3), torch.ones(3), 2.0),
    "add_all": lambda: (torch.ones(3), [torch.ones(3), torch.ones(3)]),
    "largest": lambda: (2, torch.randn(5)),
    "positive": lambda: (variable(5, dtype=torch.float32),),
    "same": lambda: (torch.ones(3),),
    "convert": lambda: (torch.ones(2, 3).t(),),
}


# opcheck's loss depends on every result, and rms_norm has one that takes no gradient.
@pytest.mark.parametrize("case", [c for c in SAMPLES | WITHOUT_GRADCHECK if "rms_norm" not in c])
def test_opcheck(ops, case):
    overload = getattr(torch.ops.ops, case.split()[0]).default
    torch.library.opcheck(overload, (SAMPLES | WITHOUT_GRADCHECK)[case]())


@pytest.mark.parametrize("case", SAMPLES)
def test_gradcheck(either, case):
    def seeded_results(*arguments):
        results = getattr(either, case.split()[0])(*arguments)
        return results[0] if "rms_norm" in case else results

    assert gradcheck(seeded_results, SAMPLES[case](), check_batched_grad=True)


@pytest.mark.oldest
def test_unused_results_and_constants(either):
    x = variable(3)
    _, squares, count = either.moments(x)
    squares.backward()
    assert_close(x.grad, 2 * x)
    assert not count.requires_grad


def test_only_what_is_named_is_saved(either):
    x = variable(4, dtype=torch.float32)
    assert either.pool(x).grad_fn.saved_tensors == ()
    y = either.exp(x)
    assert [saved.data_ptr() for saved in y.grad_fn.saved_tensors] == [y.data_ptr()]
    y.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.oldest
def test_writes(either):
    calls, x = torch.tensor(0), variable(2, dtype=torch.float32)
    either.exp(x, calls).sum().backward()
    assert calls == 1 and calls._version > 0
    assert_close(x.grad, x.exp())
    for arguments in (x, torch.ones(2)), (torch.ones(2), x):
        with pytest.raises(RuntimeError, match="cannot follow what Go writes in place"):
            either.accumulate(*arguments)
    with torch.no_grad():
        either.accumulate(x, x.clone(), -1)
    assert x.tolist() == [0, 0]


def test_what_has_no_derivative_is_an_error(either):
    x = variable(3)
    with pytest.raises(NotImplementedError, match=r"add_all has no backward.*ndbridge:backward"):
        either.add_all(x.detach(), [x]).sum().backward()
    with pytest.raises(NotImplementedError, match="take has no gradient for gain"):
        either.take(x, torch.tensor([0]), variable()).sum().backward()

    def loss(x):
        return either.mul(x, x).sum()

    (first,) = torch.autograd.grad(loss(x), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="mul has no second derivative"):
        first.sum().backward()
    with pytest.raises(NotImplementedError, match="mul has no second derivative"):
        torch.func.grad(lambda x: torch.func.grad(loss)(x).sum())(x.detach())
    for transform in torch.func.jacfwd, torch.func.hessian:
        with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
            transform(loss)(x.detach())
    with forward_ad.dual_level():
        assert_close(loss(x), x.square().sum())
        dual = forward_ad.make_dual(torch.ones(2), torch.ones(2))
        assert either.positive(dual).tolist() == [0, 1]
        with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
            loss(dual)
        with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
            either.accumulate(torch.ones(2), dual)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_go_errors_keep_their_type(either, requires_grad):
    x = torch.ones(1, requires_grad=requires_grad)
    with pytest.raises(ValueError, match="told to fail"):
        either.fail(x, "error")
    with pytest.raises(RuntimeError, match="told to panic"):
        either.fail(x, "panic")
    with pytest.raises(ValueError, match=r"mul\(b\).*batch... is \[1\] in a"):
        either.mul(x, torch.ones(2))
    with pytest.raises(RuntimeError, match="the gradient failed"):
        either.fail(x.requires_grad_(), "").backward()


def test_autocast(either):
    x, weight = torch.randn(3, 4), variable(4, dtype=torch.float32)
    linear = torch.nn.Linear(4, 4)
    with torch.autocast("cpu", torch.bfloat16):
        hidden = linear(x)
        y, exponential = either.rms_norm(hidden, weight)[0], either.exp(hidden)
    assert_close(y, reference_norm(hidden.float(), weight))
    assert_close(exponential, hidden.float().exp())
    y.sum().backward()
    assert linear.weight.grad.dtype == weight.grad.dtype == torch.float32


def test_each_gradient_has_its_arguments_dtype(either):
    a, b = variable(3, dtype=torch.bfloat16), variable(3, dtype=torch.float32)
    either.mul(a, b).sum().backward()
    assert_close((a.grad, b.grad), (b.bfloat16(), a.float()))


@pytest.mark.parametrize("axes", [(0, 0), (1, None), (None, 1), (2, 1)])
def test_vmap(either, axes):
    shapes = [[2, 4], [4]]
    for shape, axis in zip(shapes, axes, strict=True):
        if axis is not None:
            shape.insert(axis, 3)
    arguments = [variable(*shape) for shape in shapes]

    def transformed(norm):
        def loss(x, weight):
            return norm(x, weight).sin().sum()

        mapped = torch.vmap(norm, axes)
        return (
            mapped(*arguments),
            torch.autograd.grad(mapped(*arguments).sin().sum(), arguments),
            torch.vmap(torch.func.grad(loss, (0, 1)), axes)(*arguments),
            torch.func.grad(lambda *both: mapped(*both).sin().sum(), (0, 1))(*arguments),
        )

    assert_close(transformed(lambda *both: either.rms_norm(*both)[0]), transformed(reference_norm))


def test_an_optional_list_of_tensors_may_be_left_out(ops):
    x = torch.ones(2)
    for add_all in ops.add_all, torch.compile(ops.add_all, fullgraph=True, backend="aot_eager"):
        assert add_all(x).tolist() == add_all(x, None).tolist() == [1, 1]
        assert add_all(x, rest=[x]).tolist() == [2, 2]
    assert torch.vmap(ops.add_all)(torch.ones(3, 2)).shape == (3, 2)
    assert torch.ops.ops.add_all(x, []).tolist() == [1, 1]


def test_vmap_corners(either):
    x = torch.randn(2, 3, 4)
    assert_close(torch.vmap(torch.vmap(either.pool))(x), x[..., 1:] + x[..., :-1])
    assert torch.vmap(either.pool)(torch.ones(0, 4)).shape == (0, 3)
    assert_close(
        torch.vmap(lambda row: either.add_all(x[0, 0], [row, x[0, 1]]))(x[1]),
        x[1] + x[0, 0] + x[0, 1],
    )
    assert_close(torch.func.jacrev(either.pool)(x[0, 0, :2]), torch.ones(1, 2))
    total = torch.zeros(3, 4)
    torch.vmap(lambda *both: either.accumulate(*both) or both[1], 1)(total, x[0])
    assert_close(total, x[0])
    with pytest.raises(RuntimeError, match=r"exp\(calls\): every item would write"):
        torch.vmap(either.exp, (0, None))(x, torch.tensor(0))
    with pytest.raises(RuntimeError, match="lengths depend on the data"):
        torch.vmap(either.positive)(x[0])


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoint(either, reentrant):
    x = variable(3)
    checkpoint(lambda x: either.mul(x.sin(), x), x, use_reentrant=reentrant).sum().backward()
    assert_close(x.grad, x.cos() * x + x.sin())


def test_modes_and_tracers_see_the_call(either):
    x = torch.ones(2)
    either.mul(x, x)
    for trace in (
        make_fx(lambda x: either.mul(x, x))(x),
        torch.fx.symbolic_trace(lambda x: either.mul(x, x)),
    ):
        assert trace(x + 1).tolist() == [4, 4]
    with torch.profiler.profile() as profile:
        either.mul(x, x)
    assert "ops::mul" in [event.name for event in profile.events()]
    assert either.pool(torch.empty(5, device="meta")).shape == (4,)
    with torch.device("meta"):
        assert either.mul(x, x).device.type == either.mul(x[:0], x[:0]).device.type == "cpu"


def model_of(ops):
    def model(x, weight, calls):
        y = ops.rms_norm(x, weight=weight)[0]
        pooled = ops.pool(y.flatten(), x.shape[0], mode="mean")
        return (
            ops.exp(pooled, calls)[ops.positive(pooled)].sum()
            + ops.largest(x=pooled.detach())[0].sum()
        )

    return model


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_one_compiled_graph_serves_every_shape(ops, backend, request):
    config = importlib.import_module("torch._dynamo.config")  # Newer releases need no telling.
    request.addfinalizer(
        functools.partial(setattr, config, "capture_dynamic_output_shape_ops", False)
    )
    config.capture_dynamic_output_shape_ops = True
    model, calls = model_of(ops), torch.tensor(0)
    if backend == "inductor":  # Nothing for the C++ compiler, which is slow.

        def model(x, weight, calls):
            return ops.exp(ops.rms_norm(x, weight)[0], calls)

    fast = compiled(model, backend)
    for shape in (3, 5), (4, 7):
        x, weight = variable(*shape, dtype=torch.float32), variable(shape[1], dtype=torch.float32)
        with torch.compiler.set_stance("default" if calls == 0 else "fail_on_recompile"):
            got, want = fast(x, weight, calls), model(x, weight, calls)
        assert_close(got, want)
        assert_close(
            *(torch.autograd.grad(y, (x, weight), torch.ones_like(y)) for y in (got, want))
        )
    assert calls == 4


@pytest.mark.oldest
def test_compiling_the_function_itself_and_transforms(ops):
    x = torch.randn(2, 3)
    assert_close(compiled(ops.mul)(x, x), x * x)
    per_row = torch.vmap(torch.func.grad(lambda row: ops.mul(row, row).sum()))
    assert_close(compiled(per_row)(x), 2 * x)
    with pytest.raises(Exception, match=r"mul\(b\): want float32\[batch...\]"):
        compiled(ops.mul)(x, x.t())


@pytest.mark.parametrize("strict", [False, True])
def test_export(ops, strict):
    class Model(torch.nn.Module):
        def forward(self, x):
            return ops.positive(ops.pool(x, 3))

    shapes = [{0: torch.export.Dim("n", min=5)}]
    program = torch.export.export(Model(), (torch.randn(8),), dynamic_shapes=shapes, strict=strict)
    assert torch.ops.ops.pool.default in [node.target for node in program.graph.nodes]
    torch.export.save(program.run_decompositions({}), file := io.BytesIO())
    x = torch.randn(20)
    assert_close(torch.export.load(file).module()(x), Model()(x))


def train_one_rank(rank, store):
    ops = operator_library.load()
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)

    class Scale(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(2))

        def forward(self, x):
            return ops.mul(x, self.weight)

    model = torch.nn.parallel.DistributedDataParallel(Scale())
    model(torch.full((2,), rank + 1.0)).sum().backward()
    assert model.module.weight.grad.tolist() == [1.5, 1.5]
    torch.distributed.destroy_process_group()


@operator_library.own_process(GLOO_SOCKET_IFNAME="lo")
def test_forked_workers_and_ranks(tmp_path):
    ops = operator_library.load()
    x = torch.arange(4.0)
    ops.mul(x, x)

    def collate(batch):
        return ops.mul(x, x) + torch.ops.ops.mul(x, batch[0])

    loader = torch.utils.data.DataLoader(
        [x, x], num_workers=1, collate_fn=collate, multiprocessing_context="fork"
    )
    assert [batch.tolist() for batch in loader] == [[0, 2, 8, 18]] * 2
    torch.multiprocessing.start_processes(
        train_one_rank, (tmp_path / "store",), 2, start_method="fork"
    )


def test_the_package_may_be_imported_before_torch():
    done = operator_library.isolated("""
        import importlib, ops, torch
        x = torch.ones(1, requires_grad=True)
        torch.ops.ops.mul(x, x).backward()
        importlib.reload(ops).mul(x, x).backward()
        print(x.grad.item())
    """)
    assert (done.stdout, done.stderr) == ("4.0\n", "")
