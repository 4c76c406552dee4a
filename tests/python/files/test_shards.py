"""Models that are saved as several files and an index."""

import io
import json
import os

import numpy as np
import pytest
import safetensors.numpy
from file_samples import is_mapped, values

import ndbridge

pytestmark = pytest.mark.usefixtures("no_leaks")

INDEX = "model.safetensors.index.json"
FIRST, SECOND = (f"model-0000{i}-of-00002.safetensors" for i in (1, 2))
WEIGHT_MAP = {"a": FIRST, "b": FIRST, "c": SECOND}
WANT = {"a": [1], "b": [2], "c": [3]}


def write_shard(path, metadata=None, **numbers):
    arrays = {name: np.array([number]) for name, number in numbers.items()}
    safetensors.numpy.save_file(arrays, path, metadata or {"format": "pt"})


def write_index(folder, weight_map, name=INDEX):
    index = {"metadata": {"total_size": 24}, "weight_map": weight_map}
    (folder / name).write_text(json.dumps(index, indent=2))


@pytest.fixture
def model(tmp_path):
    (folder := tmp_path / "model").mkdir()
    write_shard(folder / FIRST, a=1, b=2)
    write_shard(folder / SECOND, c=3)
    write_index(folder, WEIGHT_MAP)
    (folder / "config.json").write_text('{"hidden_size": 1}')
    return folder


def test_loads_from_the_index_or_its_folder(model, monkeypatch):
    monkeypatch.chdir(model)
    (model / f"._{INDEX}").write_bytes(b"\0\5\26\7")  # As macOS leaves on other file systems.
    (model / "renamed").write_bytes(b"\xef\xbb\xbf\r\n" + (model / INDEX).read_bytes())
    for path in (model, f"{model}/", model / INDEX, INDEX, ".", "renamed"):
        assert values(ndbridge.load(path)) == WANT
        got = ndbridge.load(path, mmap=True)
        assert values(got) == WANT
        assert got.metadata == {"total_size": "24", "format": "pt"}
        assert all(is_mapped(got[name], model / shard) for name, shard in WEIGHT_MAP.items())


def test_only_the_shards_that_are_needed_are_opened(model):
    write_shard(model / SECOND, c=3, unlisted=4)
    assert values(ndbridge.load(model, only=["a", "unlisted"])) == {"a": [1], "unlisted": [4]}
    with pytest.raises(ValueError, match='has the name "d"'):
        ndbridge.load(model, only=["a", "d"])
    (model / SECOND).unlink()
    assert values(ndbridge.load(model, only=["b"])) == {"b": [2]}
    assert values(ndbridge.load(model / INDEX, only="a")) == {"a": [1]}


def test_a_model_cache_of_symbolic_links(model, tmp_path):
    (snapshot := tmp_path / "snapshots/main").mkdir(parents=True)
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(list(model.iterdir())):
        file.rename(tmp_path / f"blobs/{number}")
        (snapshot / file.name).symlink_to(f"../../blobs/{number}")
    (tmp_path / "latest").symlink_to(snapshot)
    for path in (snapshot, snapshot / INDEX, tmp_path / "latest", tmp_path / "latest/../main"):
        assert values(ndbridge.load(path)) == WANT


def test_which_file_stands_for_a_folder(model):
    write_index(model, {"c": SECOND}, "pytorch_model.bin.index.json")
    write_index(model, {"c": SECOND}, "model.safetensors.index.fp16.json")
    assert values(ndbridge.load(model)) == WANT
    write_index(model, {"c": SECOND}, "other.safetensors.index.json")
    with pytest.raises(ValueError, match=r"several indexes.*other"):
        ndbridge.load(model)
    for index in model.glob("*index*"):
        index.unlink()
    with pytest.raises(IsADirectoryError):
        ndbridge.load(model)
    write_shard(model / "model.safetensors", d=4)
    assert values(ndbridge.load(model)) == {"d": [4]}


def test_shards_from_torch_save_in_a_subfolder(tmp_path):
    import torch

    (tmp_path / "parts").mkdir()
    torch.save({"a": torch.tensor([1])}, tmp_path / "parts/1.bin")
    write_index(tmp_path, {"a": "./parts/1.bin"}, "pytorch_model.bin.index.json")
    assert values(ndbridge.load(tmp_path)) == {"a": [1]}


def test_shards_that_hold_more_than_the_index_lists(model):
    write_shard(model / SECOND, {"format": "np"}, a=-1, c=3, extra=4)
    got = ndbridge.load(model)
    assert values(got) == WANT | {"extra": [4]}
    assert got.metadata == {"total_size": "24", "format": "pt", f"{SECOND}.format": "np"}
    write_shard(model / FIRST, a=1, b=2, extra=5)
    with pytest.raises(ValueError, match='"extra" is in another shard too'):
        ndbridge.load(model)


@pytest.mark.parametrize("name", ["../outside", "sub/../../outside", "{tmp}/outside", "", "a\0"])
def test_a_shard_must_be_in_the_folder(model, tmp_path, name):
    write_shard(tmp_path / "outside", c=3)
    write_index(model, WEIGHT_MAP | {"c": name.format(tmp=tmp_path)})
    with pytest.raises(ValueError, match="outside the index's folder"):
        ndbridge.load(model)


@pytest.mark.parametrize(
    ("shard", "error", "cause"),
    [
        ("missing", FileNotFoundError, "missing"),
        (FIRST, ValueError, 'lacks the tensor "c"'),
        (INDEX, ValueError, "JSON"),
        (".", ValueError, "not a regular file"),
        ("pipe", ValueError, "not a regular file"),
        ("pointer", ValueError, '"pointer".*Git LFS'),
        (7, ValueError, "want a string"),
    ],
)
def test_a_bad_shard_is_named(model, shard, error, cause):
    os.mkfifo(model / "pipe")
    (model / "pointer").write_text("version 1")
    write_index(model, WEIGHT_MAP | {"c": shard})
    with pytest.raises(error, match=cause):
        ndbridge.load(model)


def test_what_is_not_an_index(model):
    with pytest.raises(ValueError, match='no "weight_map"'):
        ndbridge.load(model / "config.json")
    (model / "edited.json").write_text("\n// A comment.\n{}")
    with pytest.raises(ValueError, match="invalid JSON in line 2"):
        ndbridge.load(model / "edited.json")
    with pytest.raises(ValueError, match="only by its own path"):
        ndbridge.load(io.BytesIO((model / INDEX).read_bytes()))
