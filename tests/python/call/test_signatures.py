"""Defaults, optionals, structs, maps, generics, constants and lists of numbers."""

import array
import collections
import gc
import inspect
import pickle
import random
import runpy
import types
from pathlib import Path

import numpy as np
import pytest
import torch

import built
import ndbridge
from ndbridge import _calls


@pytest.fixture
def kinds(no_leaks):
    kinds, probe = built.load("kinds"), built.load("probe")
    before = probe.live_buffers()
    yield kinds
    if probe.live_buffers() != before:
        gc.collect()
    assert probe.live_buffers() == before


def refusal(error, function, *args, **kwargs):
    with pytest.raises(error) as caught:
        function(*args, **kwargs)
    return str(caught.value)


def test_constants_are_attributes(kinds):
    constants = {name: getattr(kinds, name) for name in kinds.__all__ if name.isupper()}
    want = {
        **{"MAX_LEN": 128, "SUM": 0, "MEAN": 1, "GREETING": 'hé "??/" \udcff', "EPS": 1e-6},
        **{"WHOLE": 2.0, "ON": True, "HUGE": 2**80, "LOWEST": -(2**63), "WIDEST": 2**64 - 1},
        **{"TURN": 1 - 2j, "WAIT": 2_000_000_000},
    }
    assert repr(constants) == repr(want)


def test_defaults(kinds):
    assert kinds.defaults(0) == '0 128 1e-06 a "b" é true -3 2 (1-2i) "\\n" 1'
    assert kinds.defaults(0, 1, how=0, mode="") == '0 1 1e-06  true -3 2 (1-2i) "\\n" 0'
    assert str(inspect.signature(kinds.defaults)) == (
        "(first, limit=128, eps=1e-06, mode='a \"b\" é', on=True, shift=-3, scale=2.0, "
        "z=(1-2j), sep=b'\\n', how=1)"
    )
    assert "missing the argument 'first'" in refusal(TypeError, kinds.defaults, limit=1)
    assert "want int, got NoneType" in refusal(TypeError, kinds.defaults, 0, None)
    assert (kinds.Box().size(), kinds.Box(5).size(times=3)) == (6, 15)
    assert inspect.signature(kinds.Box).parameters["size"].default == 3
    assert [kinds.limit(), kinds.limit(0), kinds.limit(None)] == [5, 0, -1]


def test_a_required_parameter_may_follow_a_default(kinds):
    x, out = np.ones(1, "f"), np.zeros(1, "f")
    kinds.offset(x, out=out)
    assert out == 2
    kinds.offset(x, 5, out)
    assert out == 6
    assert str(inspect.signature(kinds.offset)) == "(x, by=1.0, *, out)"
    assert "missing the argument 'out'" in refusal(TypeError, kinds.offset, x, 5)


def test_none_is_nil_and_empty_is_not(kinds):
    empty = {
        **{"limit": 0, "name": "", "ids": [], "words": [], "data": b"", "table": {}, "f": print},
        **{"box": kinds.Box(), "mask": np.zeros(0, bool), "out": np.zeros(0, "b"), "a": b""},
    }
    assert kinds.given() == kinds.given(**dict.fromkeys(empty)) == {}
    assert {p.default for p in inspect.signature(kinds.given).parameters.values()} == {None}
    for name, value in empty.items():
        assert list(kinds.given(**{name: value})) == [name]
    assert list(kinds.given(ids=torch.zeros(0))) == ["ids"]
    assert kinds.given(-7, "é") == {"limit": "-7", "name": "é"}
    message = refusal(ValueError, kinds.given, mask=np.zeros(2, bool), out=np.zeros(3, "b"))
    assert message.endswith("(n is 2 in mask)")
    assert "__init__" in refusal(ValueError, kinds.given, box=kinds.Box.__new__(kinds.Box))


def test_a_struct_comes_by_keyword_as_a_dict_or_as_its_named_tuple(kinds):
    assert kinds.configure("a") == (False, 16, "a", None, (0, 0), [])
    fields = {"lower": True, "stride": 0, "window": {"end": 2}, "stop": ["x"]}
    want = kinds.Options(True, 16, "a", 0, kinds.Span(0, 2), ["x"])
    assert kinds.configure("a", **fields) == want
    assert kinds.configure("a", fields) == kinds.configure(opts=fields, text="a") == want
    assert kinds.configure("a", types.MappingProxyType(fields)) == want
    assert kinds.configure("", want) == kinds.configure("", **want) == want
    assert kinds.configure("", tuple(want)) == want
    assert kinds.configure("", want, max_len=3) == want._replace(max_len=3)
    assert kinds.configure("", kinds.Options(lower=True))[:2] == (True, 0)
    assert (kinds.maybe(), kinds.maybe({}), kinds.maybe(lower=False)) == (False, True, True)
    assert kinds.gap({"end": 1}, kinds.Span(start=5)) == 4
    assert kinds.grow(times=4, box=kinds.Box()) == kinds.grow({"times": 4}, kinds.Box()) == 12
    parameters = inspect.signature(kinds.configure).parameters
    assert list(parameters) == ["text", "opts", *kinds.Options._fields]
    assert parameters["max_len"].default == 16
    assert pickle.loads(pickle.dumps(kinds.configure)) is kinds.configure


def test_a_bad_struct_is_refused(kinds):
    backwards = collections.namedtuple("Span", "end start")(1, 2)
    for arguments, keywords, words in [
        ([], {"loud": True}, "unexpected keyword argument 'loud'"),
        ([{"secret": 1}], {}, "configure(opts): got the field 'secret', want only ('lower',"),
        ([3], {}, "want a dict or the struct's named tuple, got int"),
        ([(1, 2)], {}, "want a value for each of"),
        ([(True, 1, "", None, None, None)], {"lower": False}, "named tuple, got tuple"),
        ([], {"window": {"end": "x"}}, "want int, got str, at opts.window.end"),
        ([], {"window": backwards}, "got Span, at opts.window"),
        ([], {"stop": ["a", 1]}, "want str, got int, at opts.stop[1]"),
        ([{}], {"opts": {}}, "multiple values"),
    ]:
        assert words in refusal(TypeError, kinds.configure, "", *arguments, **keywords)
    assert "unexpected keyword" in refusal(TypeError, kinds.gap, start=1)
    assert "got NoneType" in refusal(TypeError, kinds.gap, None, {})


def test_a_struct_of_tensors_works_with_two_stars(kinds):
    ids = torch.arange(3)
    batch = kinds.collate(ids=ids, mask=ids > 0)
    assert isinstance(batch, tuple) and batch[0] is batch.ids is batch["ids"] is batch[-2]
    assert batch[1:] == (batch.mask,) and list(dict(**batch)) == ["ids", "mask"]
    assert kinds.collate(**batch).mask.tolist() == [False, True, True]
    assert kinds.collate(kinds.collate(ids=ids)).mask is None
    stacked = torch.utils.data.default_collate([batch, batch])
    assert isinstance(stacked, kinds.Batch) and stacked.ids.shape == (2, 3)
    message = refusal(ValueError, kinds.collate, ids=ids, mask=ids[:2])
    assert message.endswith("want shape [n], got int64[2] (n is 3 in batch), at batch.mask")
    assert kinds.new_cache().keys == 1


def test_maps_round_trip_in_the_order_of_their_keys(kinds):
    rng = random.Random(0)
    for _ in range(50):
        counts = {str(rng.random()): rng.randrange(99) for _ in range(rng.randrange(30))}
        nested = {rng.randrange(-99, 99): {bool(i % 2): [0.5] * i} for i in range(rng.randrange(5))}
        merges = {(i, -i): (0, i) for i in range(rng.randrange(5))}
        results = kinds.maps(counts, nested, merges)
        assert results == (counts, nested, merges)
        assert (list(results[0]), list(results[1])) == (sorted(counts), sorted(nested))
    assert kinds.maps({Path("a"): 1}, {}, {})[0] == {"a": 1}
    for arguments, error, ending in [
        (([("a", 1)], {}, {}), TypeError, "maps(counts): want a dict, got list"),
        (({1: 1}, {}, {}), TypeError, "want str, got int, at counts's key 1"),
        (({}, {1: {True: [0, "x"]}}, {}), TypeError, "got str, at nested[1][True][1]"),
        (({}, {2**15: {}}, {}), OverflowError, "int16, at nested's key 32768"),
    ]:
        assert refusal(error, kinds.maps, *arguments).endswith(ending)


def test_maps_of_tensors(kinds):
    weight = torch.ones(2)
    state = kinds.tensors({"w": weight}, False)
    assert list(state) == ["new", "w"] and state["w"].data_ptr() == weight.data_ptr()
    assert refusal(RuntimeError, kinds.tensors, {"w": weight}, True) == "failed"
    assert refusal(ValueError, kinds.tensors, {"w": weight[0]}, False).endswith('at state["w"]')


def test_a_named_run_of_axes_must_agree(kinds):
    def rows(*shapes):
        kinds.rows(*(np.zeros(shape, "f") for shape in shapes))

    rows((2, 3, 8), (2, 3, 8), (3, 2, 8))
    rows((8,), (8,), (1, 8))
    assert refusal(ValueError, rows, (2, 3, 8), (3, 2, 8), (8,)) == (
        "rows(x): want float32[batch...,d] on cpu, got float32[3,2,8] (batch... is [2,3] in g)"
    )
    assert "batch... is [] in g" in refusal(ValueError, rows, (8,), (1, 8), (8,))


def test_a_dtype_picks_the_instance(kinds):
    for dtype, kind in [("int32", int), ("float32", float), ("float64", float)]:
        for x in np.arange(4, dtype=dtype), torch.arange(4, dtype=getattr(torch, dtype)):
            assert kinds.total(x) == 6 and type(kinds.total(x=x)) is kind
    assert refusal(TypeError, kinds.total, np.zeros(1, "b")) == (
        "total(x): want int32, float32 or float64, got int8"
    )
    assert "x: (int32 | float32 | float64)" in kinds.total.__doc__
    for index in "int32", "int64":
        for table in np.array([5, 6], "f"), np.array([5, 6], "d"):
            picked = kinds.gather(np.array([1], index), table)
            np.testing.assert_array_equal(picked, table[1:], strict=True)
    assert list(kinds.elements(np.full(1, i, "h") for i in range(3))) == [0, 1, 2]
    assert list(kinds.elements([np.array([0.5])])) == [0.5] and not list(kinds.elements([]))
    mixed = [np.zeros(1, "h"), np.zeros(1)]
    assert refusal(TypeError, kinds.elements, mixed).endswith("got float64[1], at vectors[1]")


def test_a_number_has_the_type_of_its_instance(kinds):
    for dtype, by in [("B", 100), ("q", 2**61 + 1), ("f", 0.5)]:
        x, out = np.array([2], dtype), np.zeros(1, dtype)
        kinds.scale(out, by, x)
        assert out.item() == 2 * by
        kinds.scale(out, x=x)
        assert out.item() == 4
    assert "uint8" in refusal(OverflowError, kinds.scale, np.zeros(1, "B"), 256)
    assert "want int" in refusal(TypeError, kinds.scale, np.zeros(1, "q"), 0.5)
    assert "want float32[n]" in refusal(TypeError, kinds.scale, out, 1, np.zeros(1, "q"))


def test_every_element_type_has_an_instance(kinds):
    names = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16"
    for name in [*names.split(), "float32", "float64", "complex64", "complex128"]:
        x = torch.zeros(1, dtype=getattr(torch, name))
        everything, ends = kinds.append(1, x, np.ones(1, "b"))
        assert everything == [1, 0, 1] and type(everything[1]) is type(x.item())
        assert type(ends) is kinds.Ends and ends == (1, 1)
    assert "does not fit" in refusal(OverflowError, kinds.append, 1e6, np.zeros(1, "e"), [])
    assert "more[1]" in refusal(OverflowError, kinds.append, 0, np.zeros(1, "e"), [0, 1e6])


def test_a_generic_function_imports_each_tensor_once(kinds):
    class Counted:
        exports = 0

        def __dlpack__(self, **options):
            self.exports += 1
            return np.ones(2).__dlpack__()

        def __dlpack_device__(self):
            return (1, 0)

    x = Counted()
    assert (kinds.total(x), x.exports) == (2, 1)


@pytest.mark.parametrize("empty", [(), np.empty(0, "i8"), np.empty(0, "i4"), torch.empty(0)])
def test_an_empty_list_of_numbers_is_not_nil(kinds, empty):
    array, is_nil = kinds.reshaped(empty, b"")
    assert (array.shape, is_nil) == ((), False)


def test_the_module_describes_each_function(kinds, monkeypatch):
    described = {}

    def define(_, description):
        return lambda stub: described.setdefault(stub.__name__, description)

    monkeypatch.setattr(_calls.Library, "define", define)
    runpy.run_path(kinds.__file__)
    scale = described["scale"]
    assert scale["type_parameters"] == {"T": ["int64", "uint8", "float32"]}
    assert [key for key, _ in scale["instances"]][-1] == "kinds.scale[float32](WfA)()"
    out, by, x = scale["parameters"]
    assert out == {"name": "out", "kind": "out", "type_parameter": "T", "pattern": ["n"]}
    assert (by["default"], by["varies"], x["default"], x["optional"]) == (2, True, None, True)
    assert described["pair"]["parameters"] == [{"name": "x", "kind": "in", "dtype": "int64"}]


FIELDS = ["i8", "u16", "i32", "i64", "u64", "f32", "f64", "c64", "bits"]


def outcome(kinds, field, value):
    try:
        return getattr(kinds.echo_lists(**{field: value}), field)
    except TypeError:
        return "TypeError"
    except OverflowError as error:
        return str(error).rpartition(" at ")[2]


def test_a_tensor_gives_what_its_list_gives(kinds):
    rng = np.random.default_rng(0)
    edges = [0, 1, -1, 127, 128, -129, 65536, 2**31, -(2**31), 2**63 - 1, -(2**63)]
    for dtype in "?bBhHiIqQefdFD":
        for _ in range(12):
            x = rng.choice(edges, rng.integers(1, 7) * 2)
            if dtype in "dD":
                x = x * rng.choice([1.0, 1e30])
            with np.errstate(over="ignore"):
                x = x.astype(dtype)[:: rng.choice([1, -2])]
            for field in FIELDS:
                want = outcome(kinds, field, x.tolist())
                assert outcome(kinds, field, x) == want, (field, x)


def test_a_list_of_numbers_takes_a_tensor_of_any_library(kinds):
    class NotIterable:
        def __dlpack__(self, **options):
            return x.__dlpack__(**options)

        def __dlpack_device__(self):
            return (1, 0)

    x = np.arange(3, dtype="f")
    tensor, misaligned = torch.from_numpy(x), np.ndarray(3, "f", bytearray(13), 1)
    misaligned[:] = x
    for value in [
        *(tensor, tensor.bfloat16(), tensor[:, None], tensor.clone().requires_grad_()),
        *(ndbridge.from_dlpack(x), NotIterable(), misaligned, x.astype(">f4"), x.astype(object)),
        *(array.array("h", [0, 1, 2]), b"\0\1\2"),
    ]:
        assert kinds.echo_lists(f32=value, f64=value)[5:7] == ([0, 1, 2], [0, 1, 2])
    for rows in torch.eye(2), ndbridge.from_dlpack(np.eye(2)):
        assert kinds.echo_lists(rows=rows).rows == [[1, 0], [0, 1]]
    assert "one axis, got 2 axes" in refusal(TypeError, kinds.echo_lists, f32=np.eye(2))
    endless = np.broadcast_to(np.float32(0), 1 << 50)
    assert "cannot allocate" in refusal(MemoryError, kinds.echo_lists, f32=endless)


def test_a_list_is_a_copy_and_chooses_no_framework(kinds):
    x = torch.ones(3)
    assert isinstance(kinds.overwrite(x), ndbridge.Array) and x.all()


def test_an_error_in_a_list_names_the_index(kinds):
    probe, good, memory = built.load("probe"), np.arange(2), np.arange(4)
    for error, function, arguments, ending in [
        (TypeError, probe.lists, ([], [[0], [0, 1, "x"]], []), "got str, at rows[1][2]"),
        (TypeError, probe.sum_all, ([good, None], good), "at vectors[1]"),
        (TypeError, probe.sum_all, ([good, good, good * 1.0], memory), "float64[2], at vectors[2]"),
        (ValueError, probe.number, ([memory], [good, memory[1:]]), "them, at vectors[1]"),
    ]:
        assert refusal(error, function, *arguments).endswith(ending)


def test_a_closed_result_names_the_function_and_the_remedy():
    message = refusal(ValueError, built.load("probe").open_and_closed)
    assert message.startswith("open_and_closed: cannot return an array: array is closed: ")
    assert "do not Close it" in message and "Detach" in message and "Share" in message
