"""Values, tensors and errors on their way through a Go function."""

import array
import errno
import gc
import inspect
import pickle
import random
import sys
import weakref
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import built
import ndbridge
from ndbridge import _calls


@pytest.fixture
def probe():
    probe = built.load("probe")
    before = probe.live_buffers()
    yield probe
    gc.collect()
    assert probe.live_buffers() == before


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


SCALARS = (True, -128, 65535, 0.5, -(2**63), 1 + 2j, 2**64 - 1, -7, 1e300, 1e300 - 4j)


def test_scalars_round_trip(probe):
    results = probe.scalars(*SCALARS)
    assert results == SCALARS
    assert list(map(type, results)) == list(map(type, SCALARS))
    from_numpy = [np.array(value)[()] for value in SCALARS]
    assert probe.scalars(*from_numpy) == SCALARS
    assert probe.scalars(*SCALARS[:3], 2, 0, 3, *SCALARS[6:])[3:6] == (2.0, 0, 3 + 0j)


@pytest.mark.parametrize(
    ("index", "value", "error", "message"),
    [
        (0, "yes", TypeError, r"scalars\(on\): want bool, got str"),
        (1, 128, OverflowError, r"scalars\(i8\): 128 does not fit in int8"),
        (2, -1, OverflowError, "-1 does not fit in uint16"),
        (2, 65536, OverflowError, "uint16"),
        (3, 1e39, OverflowError, "float32"),
        (3, "1", TypeError, r"scalars\(f32\): want float, got str"),
        (4, 1.5, TypeError, r"scalars\(i\): want int, got float"),
        (4, 2**63, OverflowError, "int64"),
        (5, "1j", TypeError, "want complex"),
        (6, 2**64, OverflowError, "uint64"),
        (6, -1, OverflowError, "uint64"),
    ],
)
def test_bad_scalar(probe, index, value, error, message):
    with pytest.raises(error, match=message):
        probe.scalars(*SCALARS[:index], value, *SCALARS[index + 1 :])


def test_text_bytes_and_lists_round_trip(probe):
    rng = random.Random(0)

    def text():
        return "".join(rng.choices("a\0é€😀\udcff", k=rng.randrange(40)))

    for _ in range(200):
        words = [text() for _ in range(rng.randrange(60))]
        values = (text(), rng.randbytes(9), words, [rng.randbytes(i) for i in range(3)])
        assert probe.texts(*values) == values
    results = probe.texts(Path("a/b"), bytearray(b"x"), (w for w in "ab"), [memoryview(b"yz")])
    assert results == ("a/b", b"x", ["a", "b"], [b"yz"])
    results = probe.lists((True, False), [[1], [], floats(2)], range(5000))
    assert results == ([True, False], [[1.0], [], [0.0, 1.0]], list(range(5000)))
    assert probe.list() == []
    with pytest.raises(TypeError, match=r"texts\(words\): want a sequence, got str"):
        probe.texts("", b"", "word", [])
    with pytest.raises(TypeError, match=r"texts\(blobs\): want bytes, got int"):
        probe.texts("", b"", [], [b"", 3])


def test_names_and_keywords(probe):
    join = probe.join_http_words
    assert join("a", **{"".join(["sep", "_char"]): "-"}, class_="b") == "a-b"
    assert str(inspect.signature(join)) == "(from_, class_, sep_char)"
    assert str(inspect.signature(probe.ones)) == "(n, *, framework=None)"
    assert probe.__doc__ == "Package probe exports one of everything."
    assert 'may hold """, a \\ and */.' in probe.scalars.__doc__
    assert "sum: float32[n,m], written in place" in probe.add.__doc__
    assert pickle.loads(pickle.dumps(join)) is join
    for args, kwargs, message in [
        ("ab", {}, "missing .* 'sep_char'"),
        ("abcd", {}, "takes 3 arguments, got 4"),
        ("abc", {"from_": "a"}, "multiple values for .* 'from_'"),
        ("abc", {"framework": "torch"}, "unexpected .* 'framework'"),
    ]:
        with pytest.raises(TypeError, match=message):
            join(*args, **kwargs)


def test_structs_are_named_tuples(probe):
    first, second = probe.reports(2, framework="numpy")
    assert first == (True, [(0, 0)], (-3, 0.5), None)
    assert first._fields == ("ok", "corners", "inner", "data")
    assert isinstance(second, probe.Report)
    assert (second.corners[0].y, second.inner.large, second.data.tolist()) == (-1, 0.5, [1])
    assert pickle.loads(pickle.dumps(first)) == first


def test_embedded_fields_are_promoted_as_in_go(probe):
    numbers, texts = probe.options(size_t=1, ndb_results=2, static_cast=3, arg3=[])
    assert numbers._asdict() == {"id": 1, "default": 2, "case": 3}
    assert texts == (0, "", "")


def test_zero_values(probe):
    assert probe.nothing() == (None, None, [], "")
    assert list(probe.repeat(floats(2), 0)) == []


def test_an_iterator_may_yield_its_argument(probe):
    assert [x.tolist() for x in probe.repeat(floats(2), 3)] == [[0, 1]] * 3


def test_constructors_and_promoted_methods(probe):
    tally, two = built.load("tally"), np.float32(2)[...]
    assert (tally.Gauge(scale=3).read(two), tally.Meter().read(two)) == (6, 20)
    assert tally.Meter.read.__doc__ == tally.Gauge.read.__doc__
    with pytest.raises(ValueError, match=r"Meter.read\(x\): want float32\[\] on cpu"):
        tally.Meter().read(floats(0))
    assert isinstance(tally.Meter().dial(), tally.Dial)
    with pytest.raises(TypeError, match="Dial has no constructor"):
        tally.Dial()


def test_results_are_closed_on_error(probe):
    with pytest.raises(RuntimeError, match="too many reports"):
        probe.reports(9)
    with pytest.raises(ValueError, match="cannot return an array"):
        probe.open_and_closed()


def test_a_failed_conversion_frees_the_other_results(probe, monkeypatch):
    monkeypatch.setattr(probe.Point, "__new__", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        probe.reports(3)


@pytest.mark.parametrize(
    ("kind", "error"),
    [
        ("shape", ValueError),
        ("closed", ValueError),
        ("dtype", TypeError),
        ("memory", MemoryError),
        ("malformed", BufferError),
        ("exists", FileExistsError),
        ("permission", PermissionError),
        ("timeout", TimeoutError),
        ("two", FileExistsError),
        ("other", RuntimeError),
    ],
)
def test_errors_are_pythons_own(probe, kind, error):
    with pytest.raises(error, match="failed: "):
        probe.fail(kind)


def test_file_errors(probe, tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        probe.read_file(tmp_path / "absent")
    assert (caught.value.errno, caught.value.filename) == (errno.ENOENT, str(tmp_path / "absent"))
    with pytest.raises(IsADirectoryError):
        probe.read_file(tmp_path)
    with pytest.raises(OSError, match=r"open a\\x00b: invalid argument$"):
        probe.read_file("a\0b")


@pytest.mark.parametrize(
    "make",
    [np.asarray, torch.from_numpy, ndbridge.from_dlpack, memoryview],
    ids=lambda f: f.__name__,
)
def test_in_and_out_share_memory(probe, make):
    a, total = floats(2, 3), np.zeros((2, 3), np.float32)
    assert probe.address(make(a)) == (a.ctypes.data, [2, 3])
    probe.add(make(a), make(a), sum=make(total))
    np.testing.assert_array_equal(total, 2 * a)


def test_in_takes_any_layout_and_library(probe):
    class OnlyDLPack:
        def __dlpack__(self, **options):
            return a.__dlpack__(**options)

        def __dlpack_device__(self):
            return a.__dlpack_device__()

    a = floats(4, 6)
    misaligned = np.ndarray(a.shape, a.dtype, bytearray(a.nbytes + 1), 1)
    misaligned[:] = a
    views = [a.T, a[::-1, ::2], a[:0], a[1, 2, ...], np.broadcast_to(a, (2, 4, 6)), misaligned]
    for x in [*views, a.reshape(*[1] * 20, 24), torch.from_numpy(a).T, jnp.asarray(a)]:
        np.testing.assert_array_equal(probe.echo(x, framework="numpy"), x, strict=True)
    assert probe.address(misaligned)[0] % 4 == 0
    assert probe.address(OnlyDLPack()) == (a.ctypes.data, [4, 6])
    assert probe.address(array.array("f", [1, 2]))[1] == [2]


def test_go_never_gets_an_address_in_the_first_page(probe):
    class Dangling:
        @property
        def __array_interface__(self):
            return {"version": 3, "shape": (0,), "typestr": "<f4", "data": (4, False)}

    empty = np.asarray(Dangling())
    probe.address(floats(1))  # From now on NumPy is known.
    assert empty.ctypes.data == 4 and probe.address(empty) == (0, [0])


def test_every_dtype_arrives_as_itself(probe):
    for code in "?bBhHiIlLqQefdFD":
        x = np.arange(6).astype(code)[::-2]
        np.testing.assert_array_equal(probe.twice(x)[0], x, strict=True)
    float8 = [torch.float8_e4m3fn] * (torch.__version__ >= "2.10")  # Older ones cannot export it.
    for dtype in (torch.bool, torch.bfloat16, *float8, torch.complex64):
        x = torch.ones(3, 2, dtype=dtype).T
        result = probe.twice(x)[0]
        assert (result.dtype, result.stride(), result.data_ptr()) == (dtype, (1, 2), x.data_ptr())


def test_tensors_that_would_give_wrong_values_are_refused(probe):
    closed = ndbridge.from_dlpack(floats(2))
    closed.close()
    for x, error in [
        (torch.ones(2, dtype=torch.complex64).conj().imag, BufferError),
        (torch.ones(2, dtype=torch.complex64).conj(), BufferError),
        (torch.ones(2, requires_grad=True), BufferError),
        (torch.ones(2, requires_grad=True)[:1], BufferError),
        (torch.ones(2).to_sparse(), BufferError),
        (torch._efficientzerotensor(2), BufferError),
        (torch._efficientzerotensor(3)[1:], BufferError),
        (floats(2).astype(">f4"), BufferError),
        (closed, ValueError),
        ([1.0, 2.0], TypeError),
        (None, TypeError),
    ]:
        with pytest.raises(error, match=r"^address\(x\): "):
            probe.address(x)


def test_mismatches_say_what_was_wanted(probe):
    a, out = floats(2, 3), floats(2, 3)
    with pytest.raises(TypeError) as caught:
        probe.add(a.astype(np.float64), a, out)
    assert str(caught.value) == "add(a): want float32[n,m] on cpu, got float64[2,3]"
    with pytest.raises(ValueError) as caught:
        probe.add(a, floats(2, 4), out)
    assert str(caught.value) == "add(b): want float32[n,m] on cpu, got float32[2,4] (m is 3 in a)"
    with pytest.raises(ValueError, match=r"add\(a\): .* got float32\[6\]"):
        probe.add(a.ravel(), a, out)


def test_patterns(probe):
    half = np.array(1.5, np.float16)
    for shape in [(3,), (0, 3), (4, 5, 3)]:
        assert probe.patterns(half, np.zeros(shape, np.uint8), np.zeros((7, 2))) == 1.5
    for scalar, rows, other, message in [
        (half[None], (3,), (1, 2), r"\(scalar\): want float16\[\] on cpu, got float16\[1\]"),
        (half, (), (1, 2), r"\(rows\): want uint8\[...,3\]"),
        (half, (3, 2), (1, 2), r"\(rows\)"),
        (half, (3,), (2,), r"\(any\): want shape \[_,2\], got float64\[2\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            probe.patterns(scalar, np.zeros(rows, np.uint8), np.zeros(other))


def test_list_of_tensors(probe):
    total = torch.zeros(3, dtype=torch.int64)
    probe.sum_all([np.arange(3), torch.arange(3)] * 100, total)
    assert total.tolist() == [0, 200, 400]
    with pytest.raises(ValueError, match="n is 3 in vectors"):
        probe.sum_all([np.arange(3), np.arange(2)], total)
    with pytest.raises(ValueError, match="overlaps vectors"):
        probe.sum_all([total], total)


@pytest.mark.parametrize("count", [4, 40])
def test_overlap_among_few_and_many_tensors(probe, count):
    rng, memory, outcomes = random.Random(count), np.zeros(2 * count**2, np.int64), set()
    for _ in range(300):
        starts = [rng.randrange(len(memory)) for _ in range(count)]
        views = [memory[start : start + rng.randrange(6)] for start in starts]
        ins, outs = views[: count // 2], views[count // 2 :]
        overlap = any(np.shares_memory(out, v) for out in outs for v in views if v is not out)
        outcomes.add(overlap)
        if overlap:
            with pytest.raises(ValueError, match=r"number\(vectors\): the output overlaps"):
                probe.number(ins, outs)
        else:
            probe.number(ins, outs)
            assert all((out == i).all() for i, out in enumerate(outs))
    assert outcomes == {False, True}


def test_a_long_list_of_outputs(probe):
    rows = np.zeros((100_000, 1), np.int64)
    probe.number([], rows)
    np.testing.assert_array_equal(rows[:, 0], np.arange(len(rows)))


def test_out_is_never_copied_and_overlaps_nothing(probe):
    a, whole, frozen = floats(2, 2), floats(4, 2), floats(2, 2)
    frozen.flags.writeable = False
    for x, out, message in [
        (a, whole[::2], "contiguous"),
        (a, torch.zeros(1, 2).expand(2, 2), "contiguous"),
        (a, frozen, "read-only"),
        (a, jnp.asarray(a), "read-only"),
        (a, a, "overlaps a"),
        (whole[1:3], whole[2:], "overlaps a"),
        (whole[2:0:-1], torch.from_numpy(whole)[:2], "overlaps a"),
    ]:
        with pytest.raises(ValueError, match=rf"add\(sum\): .*{message}"):
            probe.add(x, x, out)
    np.testing.assert_array_equal(whole, floats(4, 2))
    probe.add(whole[:2], a, whole[2:])
    np.testing.assert_array_equal(whole[2:], 2 * a)


def test_out_refuses_a_producer_that_would_copy(probe):
    class Copies:
        def __dlpack__(self, **options):
            if options.get("copy") is False:
                raise BufferError("cannot share")
            return floats(2, 2).__dlpack__(**options)

        def __dlpack_device__(self):
            return (1, 0)

    probe.add(Copies(), Copies(), floats(2, 2))
    with pytest.raises(BufferError, match=r"add\(sum\): cannot share"):
        probe.add(Copies(), Copies(), Copies())


def test_results_follow_the_first_tensor(probe):
    a = floats(3)
    for x, kind in [
        (a, np.ndarray),
        (torch.nn.Parameter(torch.ones(3), requires_grad=False), torch.Tensor),
        (jnp.asarray(a), jax.Array),
        (memoryview(a), ndbridge.Array),
        (ndbridge.from_dlpack(a), ndbridge.Array),
    ]:
        assert all(isinstance(result, kind) for result in probe.twice(x))
    assert isinstance(probe.ones(2), ndbridge.Array)
    assert isinstance(probe.twice(a, framework="ndbridge")[0], ndbridge.Array)
    assert [t.data_ptr() for t in probe.twice(a, framework="torch")] == [a.ctypes.data] * 2
    with pytest.raises(ValueError, match="framework is 'caffe', want one of"):
        probe.ones(2, framework="caffe")


@pytest.mark.parametrize("make", [floats, torch.ones], ids=["numpy", "torch"])
def test_arguments_are_borrowed_unless_shared(probe, make):
    x = make(4)
    references, values = sys.getrefcount(x), x.tolist()
    probe.address(x)
    with pytest.raises(ValueError):
        probe.add(x, x, x)
    assert sys.getrefcount(x) == references
    probe.keep(x)
    alive = weakref.ref(x)
    del x
    probe.address(make(9))
    kept = probe.take_kept()
    assert kept.readonly and kept.numpy().tolist() == values
    del kept
    assert alive() is None


def test_an_array_argument_is_closed_and_never_recycled(probe):
    assert all(probe.stash(floats(2)) for _ in range(3))


def test_in_and_out_allocate_nothing_in_go(probe):
    a, out = floats(2, 3), torch.zeros(2, 3)
    probe.add(a, a, out)
    before = probe.mallocs()
    for _ in range(10_000):
        probe.add(a, a, out)
    assert probe.mallocs() - before < 100  # The runtime makes a few of its own.


@pytest.mark.parametrize(("step", "age"), [(-2, "an older"), (-1, "an older"), (1, "a newer")])
def test_a_wheel_of_another_call_version_is_refused(step, age):
    with pytest.raises(ImportError, match=f"{age} ndbridge.*rebuild"):
        _calls.library(__file__, "libother.so", version=_calls.libraries.CALL_VERSION + step)


def test_the_header_has_the_same_call_version():
    header = (built.ROOT / "include/private/call.h").read_text()
    assert f"NDB_CALL_VERSION = {_calls.libraries.CALL_VERSION} " in header
