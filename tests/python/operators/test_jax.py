"""Go's operators under JAX's transforms."""

import array
import runpy
from importlib import import_module

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.ad_checkpoint import print_saved_residuals
from operator_library import load

import ndbridge
from support import ROOT

equal = np.testing.assert_array_equal
enable_x64 = (jax if hasattr(jax, "enable_x64") else import_module("jax.experimental")).enable_x64
both_ways = pytest.mark.parametrize("wrap", [lambda f, **_: f, jax.jit], ids=["eager", "jit"])


def close(got, want):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


@pytest.fixture(scope="module")
def go():
    return load("traced")


@pytest.fixture(scope="module")
def norms():
    """RMSNorm in Go, and in JAX."""
    reference = runpy.run_path(ROOT / "examples/operators/python/jax_layers.py")
    return load("operators").rms_norm, reference["rms_norm"]


def random(*shape, dtype="float32"):
    return jax.device_put(np.random.default_rng(shape).normal(size=shape).astype(dtype))


def floats(*values):
    return jax.device_put(np.array(values, np.float32))


def loss_of(f):
    return lambda *arguments: jnp.sin(f(*arguments)).sum()


def grads_of(f):
    return jax.value_and_grad(loss_of(f), (0, 1))


def scanned(f):
    return lambda x, w: jax.lax.scan(lambda state, row: (f(row + state, w),) * 2, x[0], x)[1]


TRANSFORMS = {
    "plain": (lambda f: f, (2, 3, 5), (5,)),
    "grad": (grads_of, (2, 3, 5), (5,)),
    "grad of the second": (lambda f: jax.grad(loss_of(f), 1), (5,), (5,)),
    "grad of jit": (lambda f: grads_of(jax.jit(f)), (3, 5), (5,)),
    "vmap": (jax.vmap, (2, 3, 5), (2, 5)),
    "vmap of moved axes": (lambda f: jax.vmap(f, (2, 1), 1), (3, 5, 2), (5, 2)),
    "vmap of the second": (lambda f: jax.vmap(f, (None, 0)), (3, 5), (2, 5)),
    "two vmaps": (lambda f: jax.vmap(jax.vmap(f, (0, None)), (None, 0)), (3, 5), (2, 5)),
    "vmap of grad": (lambda f: jax.vmap(grads_of(f), (0, None)), (2, 3, 5), (5,)),
    "grad of vmap": (lambda f: grads_of(jax.vmap(f, (0, None))), (2, 3, 5), (5,)),
    "jacrev": (lambda f: jax.jacrev(f, (0, 1)), (2, 5), (5,)),
    "grad of scan": (lambda f: grads_of(scanned(f)), (3, 5), (5,)),
    "checkpoint": (lambda f: grads_of(jax.checkpoint(f)), (3, 5), (5,)),
    "no rows": (grads_of, (0, 5), (5,)),
    "no columns": (grads_of, (3, 0), (0,)),
    "no examples": (lambda f: jax.vmap(f, (0, None)), (0, 5), (5,)),
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.oldest] * (name == "vmap of grad"))
        for name in TRANSFORMS
    ],
)
def test_a_transform_gives_what_it_does_for_jax_code(norms, name):
    transform, *shapes = TRANSFORMS[name]
    ours, theirs = map(transform, norms)
    arguments = [random(*shape, dtype="float64") for shape in shapes]
    compiled, want = jax.jit(lambda *values: (ours(*values), theirs(*values)))(*arguments)
    jax.tree.map(close, compiled, want)
    jax.tree.map(close, ours(*arguments), want)


def test_a_compiled_call_needs_no_python_and_holds_no_address(go):
    first, second = (jax.jit(lambda x: go.affine(x)).lower(floats(1)).as_text() for _ in "12")
    assert "custom_call @ndbridge" in first and "callback" not in first
    assert first == second


def test_an_eager_call_compiles_nothing(go, caplog):
    x = random(17)
    with jax.log_compiles():
        y = go.affine(x, scale=5)
    assert isinstance(y, jax.Array) and not caplog.records
    close(y, 5 * np.asarray(x))


def test_vmap_calls_go_for_each_item_of_a_bare_ellipsis(go):
    close(jax.vmap(go.shares)(floats([1, 3], [1, 1])), floats([0.25, 0.75], [0.5, 0.5]))


@both_ways
def test_defaults_keywords_and_optional_tensors(go, wrap):
    x, bias = floats(1, 2), floats(10, 20)
    calls = wrap(
        lambda x: [
            go.affine(x),
            go.affine(x, bias, 3),
            go.affine(mode="negate", x=x),
            go.affine(x, np.ones(2, np.float32)),
            go.affine(x[0]),
            jax.grad(lambda x: go.affine(x, None, 4).sum())(x),
            jax.grad(lambda bias: go.affine(x, bias).sum())(x),
        ]
    )
    got = calls(x)
    assert all(isinstance(result, jax.Array) for result in got)
    assert [y.tolist() for y in got] == [[2, 4], [13, 26], [-2, -4], [3, 5], 2, [4, 4], [1, 1]]


@both_ways
def test_every_kind_of_parameter_reaches_go(go, wrap):
    def text(**more):
        settings = {"label": "é", "steps": [1, -2]}
        rest = ["a", "", "b\0"], {"w": 0.5}, settings
        result = wrap(lambda x: go.describe([x, x[:1]], *rest, raw=b"\0\xff", flag=True, **more))
        return np.asarray(result(floats(1, 2))).tobytes().rstrip(b"\0").decode()

    start = '[[1 2] [1]] ["a" "" "b\\x00"] map[w:0.5] {é [1 -2]}'
    assert text() == f"{start} nil []/true [0 255] true"
    assert text(limit=0, sizes=[]) == f"{start} 0 []/false [0 255] true"
    assert text(limit=-3, sizes=np.int32([7])) == f"{start} -3 [7]/false [0 255] true"
    with pytest.raises(OverflowError, match=r"describe\(limit\): 300 does not fit in int8"):
        text(limit=300)


@both_ways
def test_several_results_and_a_saved_one(go, wrap):
    def loss(x):
        top, index, low = go.peak(x, np.float32(1)[...])
        return 3 * top, (index, low)

    (value, (index, low)), grad = wrap(jax.value_and_grad(loss, has_aux=True))(floats(1, 5, -2))
    assert (value, index, index.dtype, low, grad.tolist()) == (12, 1, "int64", -2, [0, 3, 0])


def test_a_seed_may_be_a_number_and_an_unused_one_may_be_zero(go):
    pull_back = jax.vjp(lambda x: go.peak(x, floats(0)[0])[::2], floats(1, 5))[1]
    with enable_x64(False):
        assert pull_back((2.0, 0.0))[0].tolist() == [0, 2]


def test_only_what_the_backward_names_is_saved(go, capsys):
    print_saved_residuals(go.affine, floats(1, 2), floats(3, 4))
    assert capsys.readouterr().out == ""


@both_ways
def test_a_result_starts_as_zeros_and_takes_a_length_from_a_parameter(go, wrap):
    histogram = wrap(go.histogram, static_argnames="bins")
    for _ in range(3):
        assert histogram(np.float64([0, 2, 9]) + jnp.zeros(3), bins=2).tolist() == [1, 0, 2]


@both_ways
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_computed_in_float32(norms, wrap, dtype):
    def results(x, weight):
        y, pull_back = jax.vjp(norms[0], x, weight)
        return y, *pull_back(y)

    x, weight = random(3, 8, dtype=dtype) * 200, random(8, dtype=dtype)  # Squares overflow float16.
    got = wrap(results)(x, weight)
    wide = [jax.device_put(np.asarray(value, np.float32)) for value in (x, weight, got[0])]
    y, pull_back = jax.vjp(norms[0], *wide[:2])
    for result, want in zip(got, (y, *pull_back(wide[2])), strict=True):
        equal(result, np.asarray(want).astype(dtype), strict=True)
    assert [r.dtype for r in wrap(results)(x, wide[1])] == ["float32", dtype, "float32"]


@pytest.mark.parametrize("dtype", ["bool", "uint16", "bfloat16", "complex64", "float8_e5m2"])
def test_an_array_parameter_takes_any_dtype(go, dtype):
    x = jax.device_put(np.array([[0, 1, 2]]).astype(dtype))
    equal(jax.jit(go.same)(x), x, strict=True)


@both_ways
def test_without_x64_integers_are_widened_results_narrowed_and_float64_gets_a_hint(go, wrap):
    with enable_x64(False):
        assert wrap(go.affine)(jnp.asarray(np.ones(2))).dtype == "float32"
        index = wrap(go.peak)(floats(1, 5), floats(0)[0])[1]
        assert (index, index.dtype) == (1, "int32")
        grad = wrap(jax.grad(lambda x: go.peak(x, floats(0)[0])[0]))(floats(1, 5))
        assert grad.tolist() == [0, 1]
        assert wrap(go.pick)(floats(4, 5, 6), jnp.array([2, 0])).tolist() == [6, 4]
        with pytest.raises(TypeError, match=r"want float64.*got float32.*jax_enable_x64"):
            wrap(lambda x: go.histogram(x, 2))(floats(1))


def test_a_go_object_works_under_jit(go):
    with go.Gain(3) as gain:
        assert jax.jit(gain.apply)(floats(1, 2)).tolist() == [3, 6]


def test_a_returned_array_of_known_shape_works_under_jit_and_vmap(go):
    assert jax.jit(jax.vmap(go.sorted))(floats([3, 1], [0, 2])).tolist() == [[1, 3], [0, 2]]


def test_a_length_that_depends_on_the_data_needs_values(go):
    x = floats(1, -1, 2)
    assert go.positive(x).tolist() == [0, 2]
    assert jax.grad(lambda x: x[go.positive(x)].sum())(x).tolist() == [1, 0, 1]
    for transform in jax.jit, lambda f: lambda x: jax.vmap(f)(x[None]):
        with pytest.raises(TypeError, match="positive: the length of its result depends on the d"):
            transform(go.positive)(x)


@both_ways
def test_a_wrong_argument_is_refused_before_anything_runs(go, norms, wrap):
    x = floats(1, 2)
    with pytest.raises(ValueError, match=r"rms_norm\(weight\): .*got float32\[3\] \(d is 2 in x"):
        wrap(norms[0])(x, floats(1, 2, 3))
    with pytest.raises(TypeError, match=r"affine\(x\): want float32.*got int32"):
        wrap(go.affine)(x.astype("int32"))
    with pytest.raises(TypeError, match=r"affine\(mode\): want str, got int"):
        wrap(lambda x: go.affine(x, mode=1))(x)
    with pytest.raises(TypeError, match=r"affine\(bias\): .*str"):
        wrap(lambda x: go.affine(x, "none"))(x)
    with pytest.raises(TypeError, match=r"accumulate\(total\): .*JAX's arrays are immutable"):
        wrap(go.accumulate)(x, x)


def test_a_traced_number_is_refused(go):
    with pytest.raises(TypeError, match=r"affine\(scale\): JAX is tracing.*static_argnames"):
        jax.jit(go.affine)(floats(1), None, 3.0)
    with pytest.raises(TypeError, match=r"affine\(scale\): JAX is tracing"):
        jax.grad(lambda scale: go.affine(np.ones(()), scale=scale))(3.0)


def test_a_traced_call_has_results_only_in_jax(go):
    with pytest.raises(TypeError, match="affine: JAX traces this call, so its results cannot"):
        jax.jit(lambda x: go.affine(x, framework="numpy"))(floats(1))


def test_a_function_without_declared_results_says_what_it_lacks(go):
    with pytest.raises(TypeError, match=r"clear\(x\): JAX is tracing.*declares its results"):
        jax.jit(go.clear)(floats(1))


@both_ways
def test_a_gradient_that_go_cannot_give_is_an_error(go, norms, wrap):
    x, zero = floats(1, 2), floats(0)[0]
    norm = loss_of(lambda x: norms[0](x, floats(1, 1)))
    for message, loss in {
        "shares has no backward function": lambda x: go.shares(x)[0],
        "peak gives no gradient for floor": lambda x: go.peak(x, x[0])[0],
        "peak takes no gradient of low": lambda x: go.peak(x, zero)[2],
        "rms_norm has no second derivative": lambda x: jax.grad(norm)(x)[0],
    }.items():
        with pytest.raises(NotImplementedError, match=message):
            wrap(jax.grad(loss))(x)
    for forward_mode in jax.jacfwd(norm), jax.hessian(norm), lambda x: jax.jvp(norm, (x,), (x,)):
        with pytest.raises(TypeError, match="forward-mode"):
            wrap(forward_mode)(x)


@both_ways
def test_no_backward_is_needed_where_no_gradient_flows(go, wrap):
    def loss(x):
        counts = go.histogram(x.astype("float64"), 1)
        return (x * go.shares(jax.lax.stop_gradient(x)) * counts).sum(), go.shares(x)

    grad, shares = wrap(jax.grad(loss, has_aux=True))(floats(0, 4))
    assert (grad.tolist(), shares.tolist()) == ([0, 1], [0, 1])


@both_ways
def test_an_error_in_go_is_an_exception(go, wrap):
    with pytest.raises(RuntimeError, match="no such luck"):
        wrap(lambda x: go.affine(x, mode="fail"))(floats(1)).block_until_ready()


@pytest.mark.usefixtures("no_leaks")
def test_go_keeps_a_copy_of_an_argument_and_may_not_keep_a_result(go):
    jax.jit(lambda x: go.keep(x + 1))(floats(1, 2)).block_until_ready()
    jax.jit(lambda x: go.affine(x + 5))(floats(1, 2)).block_until_ready()
    assert go.take().numpy().tolist() == [2, 3]
    with pytest.raises(RuntimeError, match="keep: Go kept a tensor"):
        jax.jit(lambda x: go.keep(x, True))(floats(1)).block_until_ready()
    go.drop()


@pytest.mark.oldest
@both_ways
def test_a_python_number_has_first_and_second_derivatives(ops, wrap):
    assert wrap(jax.grad(ops.cube))(2.0) == wrap(jax.grad(jax.grad(ops.cube)))(2.0) == 12
    with pytest.raises(NotImplementedError, match="cube has no higher derivative"):
        wrap(jax.grad(jax.grad(jax.grad(ops.cube))))(2.0)


@both_ways
@pytest.mark.parametrize("name", ["log_sum_exp", "log_sums"])
def test_a_saved_result_is_not_rounded_and_may_be_hidden(ops, wrap, name):
    x = floats(70, 70.5, 69)
    y, grad = wrap(jax.value_and_grad(getattr(ops, name)))(x.astype("bfloat16"))
    equal(y, jax.nn.logsumexp(x).astype("bfloat16"), strict=True)
    equal(wrap(getattr(ops, name))(x.astype("bfloat16")), y, strict=True)
    equal(grad, jax.nn.softmax(x).astype("bfloat16"), strict=True)


@both_ways
def test_a_complex_gradient_follows_jaxs_convention(ops, wrap):
    z, seed = jnp.array([1 + 2j, -3j]), jnp.array([2 - 1j, 1 + 1j])
    close(*wrap(lambda z: jax.vjp(ops.square, z)[1](seed))(z), *jax.vjp(jnp.square, z)[1](seed))


def test_vmap_makes_one_call_where_the_patterns_take_a_batch(ops):
    x = random(4, 2, 3)
    for function, want, calls in [
        (ops.log_sums, jax.nn.logsumexp(x, -1), 1),
        (jax.vmap(ops.cube), x**3, 1),
        (ops.center, x - x.mean(1, keepdims=True), 4),
    ]:
        ops.calls()
        close(jax.vmap(function)(x), want)
        assert ops.calls() == calls


@both_ways
def test_without_x64_a_value_that_does_not_fit_is_an_error(go, ops, wrap):
    with enable_x64(False):
        assert [y.item() for y in wrap(ops.widen)(floats(-2)[0])] == [-2, 256]
        for call, words in [
            (lambda x: ops.widen(x[0] * 3e9), "whole holds 3000000000"),
            (lambda x: ops.widen(x[0] * 1e6), "power holds 1e.48"),
            (lambda x: ops.bits(x, -1), "holds 3212836864"),
        ]:
            with pytest.raises(
                (OverflowError, RuntimeError, ValueError), match=f"{words}.*jax_enable_x64"
            ):
                jax.block_until_ready(wrap(call)(floats(1)))


def test_without_x64_a_numpy_index_is_not_wrapped(go):
    with enable_x64(False):
        assert jax.jit(lambda x: go.pick(x, np.int64([1])))(floats(4, 5)) == 5
        with pytest.raises(OverflowError, match=r"pick\(indices\): 4294967297.*jax_enable_x64"):
            jax.jit(lambda x: go.pick(x, np.int64([2**32 + 1])))(floats(4, 5))


@both_ways
def test_go_keeps_subnormals(ops, wrap):
    x = np.full(1 << 16, 2.0**-126, np.float32)
    assert wrap(lambda x: ops.bits(x, 0.5))(jax.device_put(x))[0] == 1 << 22


def test_an_edit_of_a_numpy_argument_does_not_reach_the_gradient(ops):
    other = ndbridge.full((64,), 3, "float32").numpy()  # So aligned that JAX would share it.
    pull_back = jax.vjp(lambda x: ops.mul(x, other), jnp.ones(64, "float32"))[1]
    other[:] = 10
    assert pull_back(jnp.ones(64, "float32"))[0].tolist() == [3] * 64


@both_ways
@pytest.mark.parametrize("kind", [list, np.array, lambda taps: array.array("d", taps)])
def test_an_edit_of_a_list_or_a_number_does_not_reach_the_gradient(ops, wrap, kind):
    def loss(x):
        taps, k = kind([1.0, 2.0]), np.array(1.0)
        total = (
            ops.pool(x, taps=taps).sum()
            + ops.cube(x, k).sum()
            + ops.pool(x, taps=iter([1, 1])).sum()
        )
        taps[0], k[...] = 7, 7
        return total

    assert wrap(jax.grad(loss))(floats(1, 1)).tolist() == [5, 6]
