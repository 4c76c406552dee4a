"""ndbridge.load and save, checked in both directions against NumPy and safetensors."""

import errno
import gc
import gzip
import io
import json
import os
import struct
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import safetensors.torch
import torch
from file_samples import (
    NUMPY_TYPES,
    SHAPES,
    assert_same,
    content,
    is_mapped,
    mapped_ranges,
    sample,
    torch_samples,
)

import ndbridge


@pytest.fixture
def path(tmp_path, no_leaks):
    """A name that says nothing of the format."""
    return tmp_path / "data"


def write_safetensors(path, header, data, padding=0):
    text = (header if isinstance(header, str) else json.dumps(header)).encode() + b" " * padding
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def info(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


@pytest.mark.parametrize("code", NUMPY_TYPES.split())
def test_loads_what_numpy_writes(path, code):
    for version in [(1, 0), (2, 0), (3, 0)]:
        for shape in SHAPES:
            for byte_order, order in ["<C", "<F", ">C", ">F"]:
                want = sample(shape, byte_order + code).copy(order)
                with path.open("wb") as file:
                    np.lib.format.write_array(file, want, version)
                assert_same(ndbridge.load(path).numpy(), want)
                with ndbridge.load(path, mmap=True) as got:
                    assert_same(got.numpy(), want)
                    if want.size:
                        assert got.numpy().strides == want.strides
                        mapped = is_mapped(got, path)
                        assert mapped == want.dtype.isnative
                path.unlink()


@pytest.mark.parametrize("code", NUMPY_TYPES.split())
def test_numpy_loads_what_is_saved(path, code):
    cube = sample((2, 3, 4), code)
    views = [cube.T, cube[::-1, :, ::2], np.broadcast_to(cube[0, 0], (3, 4))]
    views += [sample((3,), ">" + code), cube[0, 0, 0]]
    for want in [sample(shape, code) for shape in SHAPES] + views:
        ndbridge.save(path, want)
        got = np.load(path)
        assert_same(got, want)
        assert got.flags.fnc == want.flags.fnc


def test_saves_views_that_dlpack_cannot_describe(path):
    lazy, field = torch.tensor([1 + 2j]).conj(), np.array([(1, 2), (3, 4)], "u1,f4")["f1"]
    for view, want in [(lazy, [1 - 2j]), (lazy.imag, [-2]), (field, [2, 4])]:
        ndbridge.save(path, view)
        assert np.load(path).tolist() == want


def test_every_spelling_of_a_dtype_means_what_it_does_to_numpy(path):
    names = [n for n, kind in np.sctypeDict.items() if n != "a" and kind.__module__ == "numpy"]
    codes = [order + code for order in ["", *"<>=|"] for code in np.typecodes["All"]]
    for descr in names + codes:
        dtype = np.dtype(descr)
        header = repr({"descr": descr, "fortran_order": False, "shape": (2,)}).encode()
        data = b"\1\0" * dtype.itemsize
        path.write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + data)
        if dtype.kind in "biufc" and dtype.char not in "gG":
            assert_same(ndbridge.load(path).numpy(), np.load(path))
        else:
            with pytest.raises(ValueError, match="dtype"):
                ndbridge.load(path)


def test_loads_what_safetensors_writes(path):
    want, metadata = torch_samples(), {"format": "pt", 'naïve "\n\0': "<😀>", "": ""}
    safetensors.torch.save_file(want, path, metadata)
    got = ndbridge.load(path)
    assert got.metadata == metadata
    assert {k: content(a.torch()) for k, a in got.items()} == {k: content(want[k]) for k in want}


def test_safetensors_loads_what_is_saved(path):
    want, metadata = torch_samples(), {'naïve "\n\0': "<😀>"}
    want |= {"strided 😀": torch.arange(12.0).reshape(3, 4).T[::2], "": torch.ones(2)}
    want["tied"] = want[""]
    ndbridge.save(path, want, metadata=metadata)
    with safetensors.safe_open(path, "pt") as file:
        assert file.metadata() == metadata
        assert sorted(file.keys()) == sorted(want)
        for name, tensor in want.items():
            assert content(file.get_tensor(name)) == content(tensor.contiguous())


def test_sub_byte_dtypes_keep_their_bytes(path):
    header = {
        "four": info("F4", [2, 2], 0, 2),
        "six": info("F6_E2M3", [4], 2, 5),
        "other six": info("F6_E3M2", [4], 5, 8),
        "__metadata__": {"kept": "too"},
    }
    write_safetensors(path, header, b"\x21\x43abcdef")
    want = dict(safetensors.deserialize(path.read_bytes()))
    got = ndbridge.load(path)
    assert got["four"].astype("float32").numpy().tolist() == [[0.5, 1], [1.5, 2]]
    ndbridge.save(path, got)
    assert dict(safetensors.deserialize(path.read_bytes())) == want
    assert ndbridge.load(path).metadata == {"kept": "too"}

    pairs = torch.tensor([[0x21], [0x43]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    ndbridge.save(path, {"four": pairs})
    assert dict(safetensors.deserialize(path.read_bytes())) == {"four": want["four"]}
    assert content(got["four"].view((2, 1), "float4_e2m1fnx2").torch()) == content(pairs)


@pytest.mark.parametrize("padding", range(8))
def test_tensors_at_unaligned_offsets_are_aligned_unless_mapped(path, padding):
    header = {
        "b": info("U8", [3], 0, 3),
        "d": info("F64", [2], 3, 19),
        "h": info("I16", [], 19, 21),
    }
    write_safetensors(path, header, struct.pack("<3B2dh", 1, 2, 3, 0.5, -4, 7), padding)
    want = safetensors.numpy.load_file(path)
    for name, array in ndbridge.load(path).items():
        assert_same(array.numpy(), want[name])
        assert array.data_ptr() % 64 == 0
    for name, array in ndbridge.load(path, mmap=True).items():
        assert_same(array.numpy(), want[name])
        assert is_mapped(array, path)
        assert (array.torch() * 2).tolist() == (want[name] * 2).tolist()
        assert array.astype(array.dtype).numpy().flags.aligned


ONE = json.dumps(info("U8", [1], 0, 1))


@pytest.mark.parametrize(
    ("header", "data"),
    [
        ("{}", b""),
        ("{}", b"x"),
        ("[]", b""),
        ('{"__metadata__":{}}', b""),
        ('{"__metadata__":null}', b""),
        ('{"__metadata__":{"a":1}}', b""),
        (f' \n{{"a":{ONE}}}\r\n', b"x"),
        (f'{{"a":{ONE}}}\0', b"x"),
        (f'{{"a":{ONE},}}', b"x"),
        (f'{{"a":{ONE}}}', b"xy"),
        (f'{{"a":{ONE},"b":{ONE}}}', b"x"),
        ({"a": info("U8", [1], 0, 1) | {"note": [1]}}, b"x"),
        ({"a": info("U8", [1.0], 0, 1)}, b"x"),
        ({"a": info("U8", [1], 1, 2)}, b"xy"),
        ({"a": info("u8", [1], 0, 1)}, b"x"),
        ({"a": info("U8", [2], 0, 2), "b": info("U8", [0], 1, 1)}, b"xy"),
        ({"a": info("U8", [2], 0, 2), "b": info("U8", [0], 0, 0)}, b"xy"),
        ({"a": None}, b""),
        (f'{{"a":{ONE.replace("dtype", "DType")}}}', b"x"),
        ({"a": info("U8", [1], 0, 1) | {"Shape": [2]}}, b"x"),
        (f'{{"a":{ONE[:-1]},"dtype":"I8"}}}}', b"x"),
        ('{"__metadata__":{"a":null}}', b""),
        ('{"__metadata__":{},"__metadata__":{}}', b""),
        ({"\ud800": info("U8", [1], 0, 1)}, b"x"),
        ({'\ufffd😀 ,:}]"\\': info("U8", [1], 0, 1)}, b"x"),
    ],
)
def test_accepts_the_headers_that_safetensors_accepts(path, header, data):
    write_safetensors(path, header, data)
    try:
        want = safetensors.numpy.load_file(path)
    except safetensors.SafetensorError:
        with pytest.raises(ValueError, match="bad file"):
            ndbridge.load(path)
    else:
        got = {name: array.numpy().tolist() for name, array in ndbridge.load(path).items()}
        assert got == {name: array.tolist() for name, array in want.items()}


def test_a_torch_model_runs_on_the_mapping(path):
    def model():
        return torch.nn.Sequential(torch.nn.Linear(8, 5), torch.nn.ReLU(), torch.nn.Linear(5, 2))

    trained, inputs = model(), torch.rand(4, 8)
    safetensors.torch.save_file(trained.state_dict(), path)
    with torch.device("meta"):
        served = model()
    weights = {k: a.torch() for k, a in ndbridge.load(path, mmap=True).items()}
    served.load_state_dict(weights, assign=True)
    (mapping,) = mapped_ranges(path)
    assert all(parameter.data_ptr() in mapping for parameter in served.parameters())
    torch.testing.assert_close(served(inputs), trained(inputs))

    ndbridge.save(path, dict(served.named_parameters()))
    assert torch.equal(safetensors.torch.load_file(path)["0.weight"], trained[0].weight)
    del served, weights
    gc.collect()
    ndbridge.stats()
    assert not mapped_ranges(path)


def test_a_mapped_file_is_neither_changed_by_writes_nor_disturbed_by_saves(path):
    ndbridge.save(path, np.arange(100_000))
    old = ndbridge.load(path, mmap=True).numpy()
    old[0] = -1
    assert np.load(path)[0] == 0
    ndbridge.save(path, old[:2])
    assert np.load(path).tolist() == [-1, 1]
    assert old[-1] == 99_999


def test_every_truncation_is_an_error(path):
    npy = io.BytesIO()
    np.save(npy, np.arange(3))
    for whole in [npy.getvalue(), safetensors.numpy.save({"a": np.arange(3)})]:
        for length in range(len(whole)):
            path.write_bytes(whole[:length])
            with pytest.raises(ValueError, match="truncated" if length else "empty"):
                ndbridge.load(path)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: np.save(file, np.array([{}])), "object dtype"),
        (lambda file: np.save(file, np.zeros(1, "i4,f4")), "structured dtype"),
        (lambda file: file.write(gzip.compress(b"\x93NUMPY", mtime=1)), "gzip"),
        (lambda file: file.write(b'{"weight_map": {}}'), "JSON, such as the index"),
        (lambda file: file.write(b"<!DOCTYPE html>"), "web page"),
    ],
)
def test_unsupported_files_are_named(path, write, cause):
    with path.open("wb") as file:
        write(file)
    with pytest.raises(ValueError, match=cause):
        ndbridge.load(path)


def test_a_file_with_converted_line_ends_is_refused(path):
    ndbridge.save(path, np.arange(3.0))
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(ValueError, match="line ends"):
        ndbridge.load(path)


def test_paths_and_their_errors_are_pythons_own(path):
    with pytest.raises(FileNotFoundError) as caught:
        ndbridge.load(path)
    assert (caught.value.errno, caught.value.filename) == (errno.ENOENT, str(path))
    with pytest.raises(FileNotFoundError):
        ndbridge.save(path / "below", np.ones(1))
    with pytest.raises(IsADirectoryError):
        ndbridge.load(path.parent)
    with pytest.raises(ValueError, match="null"):
        ndbridge.load("a\0b")
    with pytest.raises(TypeError):
        ndbridge.load(3)
    latin1 = os.fsencode(path) + b"\xe9" * 251
    ndbridge.save(latin1, np.ones(1))
    assert ndbridge.load(os.fsdecode(latin1)).shape == (1,)
    Path(os.fsdecode(latin1)).write_text("no tensor here")
    with pytest.raises(ValueError, match="neither"):
        ndbridge.load(latin1)


@pytest.mark.parametrize(
    ("data", "metadata", "error", "cause"),
    [
        (torch.ones(1, dtype=torch.bfloat16), None, TypeError, "no bfloat16"),
        ({"a": np.ones(1, complex)}, None, TypeError, "no complex128"),
        ({"a": np.ones(1), "b": "text"}, None, TypeError, "'b'"),
        (np.ma.array([1, 2], mask=[0, 1]), None, TypeError, "mask"),
        ({1: np.ones(1)}, None, TypeError, "str"),
        ({}, {"epoch": 3}, TypeError, "str"),
        ({}, ["epoch"], TypeError, "dict of str"),
        ({"__metadata__": np.ones(1)}, None, ValueError, "__metadata__"),
        (np.ones(1), {"a": "b"}, ValueError, "metadata"),
    ],
)
def test_a_refused_save_leaves_the_old_file(path, data, metadata, error, cause):
    path.write_text("old")
    with pytest.raises(error, match=cause):
        ndbridge.save(path, data, metadata=metadata)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]
