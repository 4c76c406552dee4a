"""Declared results, with no framework watching."""

import inspect
import pickle
import random

import ml_dtypes
import numpy as np
import operator_library
import pytest

import ndbridge

pytestmark = pytest.mark.usefixtures("no_leaks")


def floats(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 0, 3), (2, 3), (1,) * 9 + (2,), (1 << 16,)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
def test_numpy_allocates_the_result(ops, shape, dtype):
    a = floats(*shape, dtype=dtype)
    for _ in range(2):  # The first call of all takes the long way.
        c = ops.mul(a, a)
        assert type(c) is np.ndarray and c.flags.owndata and c.dtype == dtype
        np.testing.assert_array_equal(c, np.asarray(a * a), strict=True)


def test_any_layout_and_any_tensor(ops):
    a = floats(4, 6)
    np.testing.assert_array_equal(ops.mul(a.T[::-2], a.T[::2]), a.T[::-2] * a.T[::2])
    for first in ndbridge.asarray(a), memoryview(a):
        c = ops.mul(first, a)
        assert type(c) is ndbridge.Array
        np.testing.assert_array_equal(c.numpy(), a * a)
    assert type(ops.mul(a, ndbridge.asarray(a))) is np.ndarray
    assert type(ops.mul(a, a, framework="ndbridge")) is ndbridge.Array
    with pytest.raises(ValueError, match="framework is 'tf'"):
        ops.mul(a, a, framework="tf")


def test_mixed_widths_give_float32(ops):
    half, single = floats(3, dtype=np.float16), floats(3)
    np.testing.assert_array_equal(ops.mul(half, single), half * single, strict=True)
    with pytest.raises(TypeError, match=r"mul\(b\): want float16, got float64"):
        ops.mul(half, single.astype(np.float64))
    with pytest.raises(TypeError, match=r"exp\(x\): want float32\[...\] on cpu, got float16\[3\]"):
        ops.exp(half)


def test_results_come_in_the_directives_order(ops):
    x, weight = floats(2, 3, 4), floats(4)
    scale = 1 / np.sqrt((x * x).mean(-1) + 1e-6)
    for given, factor in [((weight,), weight), ((), 1), ((None,), 1)]:
        y, got = ops.rms_norm(x, *given)
        np.testing.assert_allclose(got, scale, rtol=1e-5)
        np.testing.assert_allclose(y, x * scale[..., None] * factor, rtol=1e-5)


def test_the_signature_leaves_out_the_results(ops):
    assert str(inspect.signature(ops.rms_norm)) == "(x, weight=None, eps=1e-06, *, framework=None)"
    assert "y: (float32 | float64)[...,d], a result" in ops.rms_norm.__doc__
    assert pickle.loads(pickle.dumps(ops.rms_norm)) is ops.rms_norm
    assert "rms_norm_backward" not in dir(ops)
    with pytest.raises(TypeError, match="missing the argument 'x'"):
        ops.largest(3)
    with pytest.raises(TypeError, match="unexpected keyword argument 'c'"):
        ops.mul(floats(1), floats(1), c=floats(1))


def test_arithmetic_agrees_with_pythons(ops):
    choose = random.Random(0).randint
    for _ in range(300):
        n, size, stride, k = choose(0, 9), choose(1, 12), choose(1, 4), choose(0, 12)
        x, length = floats(n), (n - size) // stride + 1
        if length < 0:
            with pytest.raises(ValueError, match=f"result y would have the length {length}"):
                ops.pool(x, size, stride)
        else:
            want = [x[i * stride :][:size].sum() for i in range(length)]
            np.testing.assert_allclose(ops.pool(x, size, np.int64(stride)), want, atol=1e-5)
            np.testing.assert_allclose(ops.pool(x, size, stride), want, atol=1e-5)
        top, padding = ops.largest(k, x)
        assert top.tolist() == sorted(x, reverse=True)[:k]
        assert padding.shape == (6, n % 4, max(n // 2, 1)) and not padding.any()


def test_plain_parameters(ops):
    x = np.arange(4.0)
    assert ops.pool(x, mode="mean", taps=[2, 4], bias=1, negate=True).tolist() == [-1, -4, -7]


def test_outs_are_written_in_place(ops):
    calls = np.zeros((), np.int64)
    assert ops.exp(np.zeros(1, np.float32), calls).tolist() == [1] and calls == 1
    for dtype in np.int64, np.float32, np.float16:
        total = np.ones(2, dtype)
        assert ops.accumulate(total, np.arange(2).astype(dtype), times=3) is None
        assert total.tolist() == [1, 4]


def test_a_list_of_tensors(ops):
    x = np.ones(2, np.float16)
    assert ops.add_all(x, (x for _ in range(3))).tolist() == [4, 4]
    assert ops.add_all(x).tolist() == [1, 1]
    with pytest.raises(ValueError, match=r"add_all\(rest\).*n is 2 in first"):
        ops.add_all(x, [x, x[:1]])


def test_no_tensor_argument(ops):
    assert type(ops.ramp(3)) is ndbridge.Array
    assert ops.ramp(3, framework="numpy").tolist() == [0, 1, 2]


def test_array_results(ops):
    x = np.arange(6, dtype=np.int16).reshape(2, 3).T
    same, wide = ops.convert(x)
    np.testing.assert_array_equal(same, x, strict=True)
    np.testing.assert_array_equal(wide, x.astype(np.float64), strict=True)


def test_returned_arrays_are_held_to_the_directive(ops):
    assert ops.positive(np.float32([1, -1, 2])).tolist() == [0, 2]
    assert ops.positive(np.float32([])).shape == (0,)
    assert ops.same(np.ones(2, np.float16)).dtype == np.float16
    with pytest.raises(
        RuntimeError, match=r"declares float32\[_\], but Go returned float32\[2,2\]"
    ):
        ops.same(floats(2, 2))


def test_a_method(ops):
    with ops.Scaler() as scaler:
        assert scaler.scale(np.float32([1, 2])).tolist() == [2, 4]
        assert scaler.scale(np.float32([1, 2]), by=3).tolist() == [3, 6]


@pytest.mark.parametrize(
    ("name", "arguments", "error", "words"),
    [
        ("mul", (floats(2), floats(3)), ValueError, r"mul\(b\).*batch... is \[2\] in a"),
        ("mul", (np.ones(1, int),) * 2, TypeError, r"mul\(a\): want float32.* got int64"),
        ("mul", (None, floats(1)), TypeError, r"mul\(a\).*NoneType"),
        ("mul", (floats(1), "text"), TypeError, r"mul\(b\).*str"),
        ("mul", (np.ma.masked_all(1), np.ones(1)), BufferError, "mask"),
        ("rms_norm", (floats(),), ValueError, r"rms_norm\(x\): want float32\[...,d\]"),
        ("rms_norm", (floats(2, 3), floats(2)), ValueError, "d is 3 in x"),
        ("pool", (floats(4), 2, 0), ValueError, "divides by 0"),
        ("pool", (floats(4), 2.0), TypeError, r"pool\(size\): want int, got float"),
        ("pool", (floats(4), -(2**62)), ValueError, "too big"),
        ("ramp", (-1,), ValueError, "length -1"),
        ("fail", (floats(1), "error"), ValueError, "told to fail"),
        ("fail", (floats(1), "panic"), RuntimeError, "told to panic"),
    ],
)
def test_refusals(ops, name, arguments, error, words):
    with pytest.raises(error, match=words):
        getattr(ops, name)(*arguments)


@operator_library.own_process
def test_no_framework_is_imported():
    import sys

    ops = operator_library.load()
    assert ops.mul(floats(1), floats(1)).shape == (1,)
    assert not {"torch", "jax", "cupy"} & set(sys.modules)


def test_arithmetic_that_overflows_is_refused(ops):
    with pytest.raises(ValueError, match="axis 0 of the result y is too big"):
        ops.pool(floats(4), -(2**63))


def test_a_saved_value_is_not_a_result(ops):
    assert ops.log_sums(np.zeros((2, 1))).tolist() == [0, 0]


@operator_library.own_process(NDBRIDGE_CHECK="1")
def test_the_checked_mode_finds_an_element_that_is_not_overwritten():
    ops = operator_library.load()
    written = ops.fill(3, 256, framework="numpy")
    assert [result.tolist() for result in written] == [[1, 1, 1], list(range(256))]
    assert ops.cube(np.float16([2])).tolist() == [8]
    with pytest.raises(RuntimeError, match=r"fill: .*overwrites.*element 2 of floats"):
        ops.fill(2, 256)
    with pytest.raises(RuntimeError, match="element 255 of bytes"):
        ops.fill(3, 255)


@operator_library.own_process
def test_an_old_framework_is_imported_and_then_told_which_version_is_needed():
    import jax
    import torch

    torch.__version__, jax.__version__ = "2.4.0", "0.4.30"
    ops = operator_library.load()
    with pytest.raises(ImportError, match=r"needs torch 2\.6 or later"):
        ops.mul(torch.ones(1), torch.ones(1))
    with pytest.raises(ImportError, match=r"needs jax 0\.6\.2 or later"):
        jax.jit(ops.mul)(floats(1), floats(1))
