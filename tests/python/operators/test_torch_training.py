"""What real training needs of an operator in torch, and the ways in which a gradient went wrong."""

import importlib.util
import io
import re
import shutil
from pathlib import Path

import numpy as np
import operator_library
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import projects


@pytest.fixture(params=["eager", "compiled"])
def wrap(request):
    return compiled if request.param == "compiled" else lambda function: function


def compiled(function, backend="aot_eager"):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, fullgraph=True)


def variable(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(len(shape))
    return torch.randn(shape, dtype=dtype, generator=generator).requires_grad_()


@pytest.mark.oldest
def test_a_saved_value_is_hidden_from_the_caller(either):
    x = variable(2, 3)
    assert_close(either.log_sums(x), x.logsumexp(-1))
    assert_close(either.log_sums(x.detach()), x.logsumexp(-1))
    assert gradcheck(either.log_sums, x, check_batched_grad=True)
    assert_close(torch.func.grad(lambda x: either.log_sums(x).sum())(x), x.softmax(-1))
    assert_close(torch.vmap(torch.func.grad(either.log_sums))(x), x.softmax(-1))


@pytest.mark.parametrize("name", ["log_sum_exp", "log_sums"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_saved_result_is_not_rounded(either, wrap, name, dtype):
    x = torch.tensor([70.0, 70.5, 69.0], dtype=dtype, requires_grad=True)
    y = wrap(lambda x: getattr(either, name)(x))(x)
    y.backward()
    assert_close(y, x.float().logsumexp(0).to(dtype), rtol=0, atol=0)
    assert_close(x.grad, x.float().softmax(0).to(dtype), rtol=0, atol=0)
    batch = x.detach().expand(2, 3)
    assert_close(torch.vmap(getattr(either, name))(batch), y.expand(2))
    assert_close(torch.vmap(torch.func.grad(getattr(either, name)))(batch), x.grad.expand(2, 3))


@pytest.mark.oldest
def test_second_derivatives(either):
    x = variable(3)
    assert gradgradcheck(lambda x: either.cube(x, 2.0), x)
    assert gradcheck(lambda *both: either.cube_backward(*both, 2.0), (x, variable(1, 3)[0]))
    assert_close(
        torch.func.jacrev(torch.func.grad(lambda x: either.cube(x).sum()))(x), 6 * x.diag()
    )
    (first,) = torch.autograd.grad(either.cube(x).sum(), x, create_graph=True)
    (second,) = torch.autograd.grad(first.square().sum(), x, create_graph=True)
    assert_close(second, 36 * x**3)
    with pytest.raises(NotImplementedError, match="cube has no higher derivative"):
        second.sum().backward()


def test_complex_gradients(either):
    assert gradcheck(either.square, variable(3, dtype=torch.complex128))


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_parameter_is_refused_for_a_number(ops, requires_grad):
    x, k = torch.ones(2, requires_grad=requires_grad), torch.nn.Parameter(torch.tensor(2.0))
    assert ops.cube(x, 2.0).tolist() == ops.cube(x, k.detach()).tolist() == [2, 2]
    for cube in ops.cube, torch.compile(lambda x, k: ops.cube(x, k), backend="aot_eager"):
        with pytest.raises(BufferError, match=r"cube\(k\).*lose its gradient"):
            cube(x, k)
    with pytest.raises(BufferError, match=r"pool\(taps\).*lose its gradient"):
        ops.pool(x, taps=[k, k])
    for call in lambda: torch.ops.ops.cube(x, k), lambda: torch.ops.ops.pool(x, taps=[k, k]):
        with pytest.raises(RuntimeError, match="Parameter"):
            call()
    with torch.no_grad():
        assert ops.cube(x, k).tolist() == [2, 2]


def test_a_loss_may_not_depend_on_a_result_that_has_no_seed(either, wrap):
    x, norm = variable(3), wrap(lambda x: either.rms_norm(x))
    norm(x)[0][0].backward()
    assert_close(x.grad, torch.autograd.grad((x * (x.square().mean() + 1e-6).rsqrt())[0], x)[0])
    for loss in lambda y, scale: y[0] + scale, lambda y, scale: scale:
        with pytest.raises(NotImplementedError, match="rms_norm takes no gradient of scale"):
            loss(*norm(x)).backward()
        with pytest.raises(NotImplementedError, match="rms_norm takes no gradient of scale"):
            wrap(lambda x, loss=loss: loss(*either.rms_norm(x)))(x).backward()


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
@pytest.mark.parametrize("inside", [False, True])
def test_autograd_sees_a_compiled_write(ops, backend, inside):
    def write(total):
        ops.accumulate(total, total.new_ones(1), 9.0)

    def both(w, total):
        y = ops.mul(w, total)
        write(total)
        return y

    w, total = torch.ones(1, requires_grad=True), torch.ones(1)
    try:
        y = compiled(both, backend)(w, total) if inside else w * total
        if not inside:
            compiled(write, backend)(total)
        y.backward()
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)
    else:
        assert w.grad == 1 and total == 10


def test_an_edit_of_a_numpy_argument_does_not_reach_the_gradient(ops, wrap):
    x, other = variable(2), np.full(2, 3.0)
    y = wrap(lambda x, other: ops.mul(x, other))(x, other)
    other[:] = 10
    y.sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_numpy_and_scalar_tensors_are_compiled(ops):
    x = np.float32([1, 2])
    result = compiled(lambda x: ops.mul(x, x))(x)
    assert type(result) is np.ndarray and result.tolist() == [1, 4]
    torch.compiler.reset()
    cube = torch.compile(lambda x, k: ops.cube(x, k), backend="aot_eager")
    for k in torch.tensor(2.0), torch.tensor(3.0), np.float32(4):
        assert cube(torch.ones(1), k) == float(k)


def test_a_float_may_change_at_each_step(either):
    step, x = compiled(lambda x, k: either.cube(x, k)), variable(2)
    for k in np.linspace(0.1, 3, 12).tolist():
        y = step(x, k)
        assert_close((y, *torch.autograd.grad(y.sum(), x)), (k * x**3, 3 * k * x**2))
        assert_close(step(x.detach(), k), y)


def test_a_nested_tensor_is_refused_by_name(either):
    jagged = torch.nested.nested_tensor([torch.ones(1), torch.ones(2)], layout=torch.jagged)
    with pytest.raises(BufferError, match=r"cube\(x\): a nested tensor has no one shape"):
        either.cube(jagged)


def test_a_kernel_of_the_users_is_always_obeyed(ops, either):
    x = torch.ones(2, 1)
    library = torch.library.Library("ops", "FRAGMENT")
    try:
        assert either.cube(x).sum() == 2
        torch.library.register_kernel("ops::cube", "cpu", lambda x, k=None: x * 7, lib=library)
        for y in either.cube(x), torch.vmap(either.cube)(x), either.cube(x.requires_grad_()):
            assert y.tolist() == [[7], [7]]
    finally:
        library._destroy()
    assert either.cube(x).sum() == 2


@pytest.mark.oldest
def test_vmap_makes_one_call_where_the_patterns_take_a_batch(ops, either):
    x = variable(4, 2, 3, dtype=torch.float32)
    for name, want, calls in [
        ("log_sums", x.logsumexp(-1), 1),
        ("cube", x**3, 1),
        ("center", x - x.mean(1, keepdim=True), 4),
    ]:
        ops.calls()
        assert_close(torch.vmap(getattr(either, name))(x), want)
        assert ops.calls() == calls
    assert_close(torch.vmap(torch.vmap(either.log_sums), 1)(x), x.logsumexp(-1).T)
    assert ops.calls() == 1


def test_an_operators_arrays_are_read_only(either):
    x = torch.zeros((), requires_grad=True)
    y = either.writable(x)
    y.backward()
    assert y == x.grad == 0


def test_a_saved_program_keeps_an_argument_that_equals_the_default(either):
    class Model(torch.nn.Module):
        def forward(self, x):
            return either.cube(x, 1.0)

    program = torch.export.export(Model(), (torch.ones(1),)).run_decompositions({})
    torch.export.save(program, file := io.BytesIO())
    (node,) = torch.export.load(file).graph.find_nodes(
        op="call_function", target=torch.ops.ops.cube.default
    )
    assert [*node.args[1:], *node.kwargs.values()] == [1.0]


def load_copy(ops, folder, name):
    """Imports the module again under a name, with a Go library of its own."""
    shutil.copytree(Path(ops.__file__).parent, folder / "ops")
    file = folder / "ops/__init__.py"
    spec = importlib.util.spec_from_file_location(name, file)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@operator_library.own_process
def test_modules_of_one_name_keep_their_own_operators(tmp_path):
    ops, x = operator_library.load(), variable(1)
    pending = ops.cube(x)
    ops.calls()
    first, second = load_copy(ops, tmp_path / "a", "a.ops"), load_copy(ops, tmp_path / "b", "ops")
    importlib.reload(ops)
    torch.ops.a_ops.cube(x), torch.ops.ops.cube(x), torch.ops.ops.cube(x)
    for _ in range(3):
        torch.vmap(second.cube)(x)
    assert (first.calls(), ops.calls(), second.calls()) == (1, 2, 3)
    pending.backward()
    assert_close(x.grad, 3 * x**2)


WARM_CACHE = """
    import sys, torch
    sys.path.insert(0, sys.argv[1])
    import ops
    a, b = torch.full((1,), 2.0, requires_grad=True), torch.full((1,), 3.0, requires_grad=True)
    torch.compile(lambda a, b: ops.mul(a, b), fullgraph=True)(a, b).backward(torch.ones(1))
    hits = torch._dynamo.utils.counters["inductor"]["fxgraph_cache_hit"]
    print(a.grad.item(), b.grad.item(), hits)
"""


@projects.full_only
def test_a_warm_cache_sees_a_changed_declaration(ops, tmp_path):
    def gradients(folder):
        cache = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
        return operator_library.isolated(WARM_CACHE, folder, **cache).stdout.split()

    # As if the backward function's parameters had been reordered, and the wheel built again.
    file = shutil.copytree(Path(ops.__file__).parent, tmp_path / "new/ops") / "__init__.py"
    swapped = {"a": '"source": "b"}', "b": '"source": "a"}'}
    text = re.sub(r'"source": "([ab])"}', lambda match: swapped[match[1]], file.read_text())
    file.write_text(text.replace('"digest": "', '"digest": "new'))
    assert gradients(tmp_path) == ["3.0", "2.0", "0"]
    assert gradients(tmp_path) == ["3.0", "2.0", "2"]
    assert gradients(tmp_path / "new") == ["2.0", "3.0", "0"]
