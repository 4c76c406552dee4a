"""Checksums, choosing tensors, suffixes, and the advice that errors give."""

import contextlib
import copy
import gzip
import io
import json
import pickle
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import torch
from file_samples import Watched, assert_same, every_way, values

import ndbridge
import projects

pytestmark = pytest.mark.usefixtures("no_leaks")

NOISE = np.random.default_rng(0).random(100_000)
ARRAYS = {"a.big": NOISE, "b.x": np.arange(2), "b.y": np.ones(1), "c.big": NOISE + 1}


def torch_save(file, arrays, **options):
    torch.save({name: torch.tensor(a) for name, a in arrays.items()}, file, **options)


WRITERS = {
    "safetensors": lambda file, arrays: file.write(safetensors.numpy.save(arrays)),
    "npz": lambda file, arrays: np.savez(file, **arrays),
    "npz-compressed": lambda file, arrays: np.savez_compressed(file, **arrays),
    "checkpoint": torch_save,
    "legacy": lambda file, arrays: torch_save(file, arrays, _use_new_zipfile_serialization=False),
}


def write(path, format, arrays=ARRAYS):
    with path.open("wb") as file:
        WRITERS[format](file, arrays)


@pytest.mark.parametrize("format", WRITERS)
def test_arrays_are_aligned_and_outlast_their_file(path, format):
    write(path, format)
    results = [load() for load in every_way(path)]
    write(path, format, {name: a * 0 for name, a in ARRAYS.items()})
    path.write_bytes(b"")
    for got in results:
        for name, want in ARRAYS.items():
            assert_same(got[name].numpy(), want)
            assert got[name].data_ptr() % 64 == 0


def test_np_save_over_a_loaded_file(tmp_path):
    np.save(path := tmp_path / "x.npy", NOISE)
    got = ndbridge.load(path)
    np.save(path, NOISE * 0)
    assert_same(got.numpy(), NOISE)


@pytest.mark.parametrize("format", ["npz", "npz-compressed", "checkpoint"])
def test_damage_is_found_in_what_is_read(path, format):
    write(path, format)
    damaged = bytearray(path.read_bytes())
    damaged[50_000] ^= 1
    path.write_bytes(damaged)
    for load in every_way(path):
        with pytest.raises(ValueError, match=r"member .* damaged"):
            load()
    assert list(ndbridge.load(path, only="c.")) == ["c.big"]


@pytest.mark.parametrize("format", WRITERS)
def test_only_reads_nothing_else(path, format):
    write(path, format)
    for only in ("b.", ["b.y", "b.x"], ("b.x", "b.y", "b.x"), {"b.x": 0, "b.y": 0}.keys()):
        assert list(ndbridge.load(path, only=only, mmap=True)) == ["b.x", "b.y"]
        for load in every_way(path, only=only):
            assert values(load()) == {"b.x": [0, 1], "b.y": [1]}
    file = Watched(path.read_bytes())
    assert list(ndbridge.load(file, only=["b.x"])) == ["b.x"]
    assert (file.count < 50_000, file.tell()) == (True, path.stat().st_size)
    assert ndbridge.load(path, only=[]) == {}
    assert len(ndbridge.load(path, only="")) == len(ARRAYS)
    for only, cause in [("d", 'starts with "d"'), (["b.x", "b."], 'has the name "b."')]:
        with pytest.raises(ValueError, match=cause):
            ndbridge.load(path, only=only)


@pytest.mark.parametrize("format", ["safetensors", "legacy"])
def test_only_through_a_decompressor_that_cannot_go_back(path, format):
    write(path, format)
    for end, outcome in [(None, contextlib.nullcontext()), (-9, pytest.raises(ValueError))]:
        packed = gzip.compress(path.read_bytes()[:end], 0)
        with gzip.open(Watched(packed, seekable=False)) as file, outcome:
            assert values(ndbridge.load(file, only=["b.y"])) == {"b.y": [1]}


def test_only_keeps_the_metadata_and_shared_storage(reload):
    base = torch.arange(4)
    got = reload({"m": {"a": base, "b": base[2:]}, "other": base, "epoch": 3}, only="m.")
    assert (list(got), got.metadata) == (["m.a", "m.b"], {"epoch": "3"})
    assert got["m.b"].data_ptr() == got["m.a"].data_ptr() + 16
    assert reload({"a": base, "epoch": 3}, only=["epoch"]) == {}


def test_only_passes_over_an_unknown_dtype(path):
    header = {"a": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]}}
    text = json.dumps(header | {"b": {"dtype": "F3", "shape": [], "data_offsets": [1, 2]}}).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + b"\7\0")
    with pytest.raises(ValueError, match=r'"b".*unknown dtype.*only='):
        ndbridge.load(path)
    assert values(ndbridge.load(path, only=["a"])) == {"a": 7}


def test_only_needs_names(path):
    ndbridge.save(path, NOISE)
    with pytest.raises(ValueError, match="no name"):
        ndbridge.load(path, only="a")
    for only in (b"a", 1, [1]):
        with pytest.raises(TypeError, match="a prefix or a list of names"):
            ndbridge.load(path, only=only)


@pytest.mark.parametrize(
    "name", ["c.pt", "C.PTH", "c.ckpt", "model.bin", "c.pth.tar", "c.h5", "c.onnx", "index.json"]
)
def test_the_suffix_of_another_format_is_refused(tmp_path, name):
    torch.save({"a": torch.ones(1)}, path := tmp_path / name)
    (link := tmp_path / "latest").symlink_to(name)
    old, loaded = path.read_bytes(), ndbridge.load(path)
    with path.open("r+b") as file:
        for target in (path, link, file):
            for content, format in [(loaded, "safetensors"), (loaded["a"], "npy")]:
                with pytest.raises(ValueError, match=f'suffix.*format="{format}"'):
                    ndbridge.save(target, content)
    assert path.read_bytes() == old
    ndbridge.save(path, loaded, format="safetensors")
    assert safetensors.numpy.load_file(path)["a"] == 1


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("name", ["best.th", "c.ckpt-100", "c.pt.bak", "checkpoint"])
def test_a_checkpoint_of_any_name_is_not_replaced(tmp_path, name, zipped):
    torch.save({"a": torch.ones(1)}, path := tmp_path / name, _use_new_zipfile_serialization=zipped)
    (link := tmp_path / "latest").symlink_to(name)
    old, loaded = path.read_bytes(), ndbridge.load(path)
    for target in (path, link):
        for content in (loaded, loaded["a"]):
            with pytest.raises(ValueError, match=r"checkpoint from torch\.save.*format="):
                ndbridge.save(target, content)
    assert path.read_bytes() == old
    ndbridge.save(path, loaded, format="npz")
    ndbridge.save(path, loaded)
    assert safetensors.numpy.load_file(path)["a"] == 1


def test_our_own_suffixes_must_fit(tmp_path):
    for name, content in [("x.npy", ARRAYS), ("x.safetensors", NOISE), ("x.npy.gz", NOISE)]:
        with pytest.raises(ValueError, match="suffix"):
            ndbridge.save(tmp_path / name, content)
    assert not list(tmp_path.iterdir())
    with gzip.open(tmp_path / "x.npz.gz", "wb") as file:
        ndbridge.save(file, {"a": np.arange(2)})
    with gzip.open(tmp_path / "x.npz.gz") as file:
        assert np.load(file)["a"].tolist() == [0, 1]


def test_copies_of_a_loaded_dict_keep_its_metadata(path):
    ndbridge.save(path, {"a": np.ones(1)}, metadata={"epoch": "3"})
    got, more = ndbridge.load(path), {"b": np.ones(1)}
    copies = [got.copy(), got | more, more | got, copy.copy(got), copy.deepcopy(got)]
    for other in [*copies, pickle.loads(pickle.dumps(got))]:
        ndbridge.save(path, other)
        assert ndbridge.load(path).metadata == {"epoch": "3"}


def test_scalars_of_ml_dtypes_are_saved(path):
    ndbridge.save(path, {"a": ml_dtypes.bfloat16(1.5), "b": ml_dtypes.float8_e5m2(2)})
    assert values(got := ndbridge.load(path)) == {"a": 1.5, "b": 2}
    assert got["a"].dtype == "bfloat16"


def test_saving_leaves_a_pending_backward_pass_alone(path):
    x = torch.ones(2, requires_grad=True)
    loss = (x * x).sum()
    for target in (path, io.BytesIO()):
        ndbridge.save(target, {"x": x})
    loss.backward()
    assert x.grad.tolist() == [2, 2]


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_the_advice_for_a_plain_pickle(path, protocol):
    path.write_bytes(pickle.dumps({"a": torch.ones(1)}, protocol))
    with pytest.raises(ValueError, match=r"with pickle\.load, and .* with torch\.save$"):
        ndbridge.load(path)
    with path.open("rb") as file:
        content = pickle.load(file)
    torch.save(content, path)
    assert values(ndbridge.load(path)) == {"a": [1]}


def test_the_advice_for_torchscript(path):
    """torch 2.16 can neither write nor load it. This member is what torch.load knows it by."""
    torch.save(model := torch.nn.Linear(1, 1), path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(f"{path.name}/constants.pkl", pickle.dumps(()))
    with pytest.raises(ValueError, match=r"TorchScript.* its state_dict\(\) with torch\.save$"):
        ndbridge.load(path)
    torch.save(model.state_dict(), path)
    assert list(ndbridge.load(path)) == ["bias", "weight"]


@projects.full_only
def test_the_advice_for_an_exported_program(tmp_path):
    program = torch.export.export(torch.nn.Linear(1, 1), (torch.ones(1),))
    torch.export.save(program, path := tmp_path / "model.pt2")
    with pytest.raises(ValueError, match=r"save torch\.export\.load\(path\)\.state_dict with"):
        ndbridge.load(path)
    torch.save(torch.export.load(path).state_dict, tmp_path / "weights.pt")
    assert list(ndbridge.load(tmp_path / "weights.pt")) == ["bias", "weight"]


def test_the_advice_for_a_gzip_file(path):
    with gzip.open(path, "wb") as file:
        torch_save(file, {"a": 1})
    with pytest.raises(ValueError, match="through a gzip reader"):
        ndbridge.load(path)
    with gzip.open(path) as file:
        assert values(ndbridge.load(file)) == {"a": 1}
