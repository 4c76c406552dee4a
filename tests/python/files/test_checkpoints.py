"""What torch.save writes, checked against what torch.load reads."""

import collections
import io
import json
import pickle
import random
import sys
import zipfile

import numpy as np
import pytest
import torch
from file_samples import (
    assert_same,
    assert_tensors,
    is_mapped,
    mapped_ranges,
    torch_samples,
    values,
)

import ndbridge

pytestmark = pytest.mark.usefixtures("no_leaks")
every_protocol = pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))


def rewrite(path, change, method=zipfile.ZIP_STORED):
    """Packs a checkpoint again. change gets each member's name and bytes."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, change(name.partition("/")[2], data))


def new_model():
    return torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3))


@every_protocol
@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_every_dtype_and_shape(path, reload, protocol):
    want = torch_samples() | {
        "complex128": torch.tensor([1 + 2j], dtype=torch.complex128),
        "complex32": torch.arange(4, dtype=torch.int32).view(torch.complex32),
        "float4": torch.arange(4, dtype=torch.uint8).view(torch.float4_e2m1fn_x2),
    }
    assert_tensors(reload(want, protocol), want)
    got = ndbridge.load(path, mmap=True)
    assert_tensors(got, want)
    assert got.metadata == {}
    (mapping,) = mapped_ranges(path)
    assert all(got[name].data_ptr() in mapping for name in want if want[name].numel())
    assert_tensors(ndbridge.load(io.BytesIO(path.read_bytes())), want)


def test_a_dtype_that_torch_saves_but_cannot_import(reload):
    got = reload(torch.tensor([1, 2], dtype=torch.bfloat16).view(torch.bcomplex32))
    assert got.dtype == "bcomplex32"
    assert got.view((2,), "bfloat16").torch().tolist() == [1, 2]


def test_a_model_runs_on_the_mapping(path, reload):
    trained, served, inputs = new_model().eval(), new_model().eval(), torch.rand(2, 4)
    weights = reload(trained.state_dict(), mmap=True)
    served.load_state_dict({name: a.torch() for name, a in weights.items()}, assign=True)
    assert all(is_mapped(parameter, path) for parameter in served.parameters())
    assert torch.equal(served(inputs), trained(inputs))


@every_protocol
def test_a_training_checkpoint(path, reload, protocol):
    model = new_model()
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [30, 60])
    model(torch.rand(2, 4)).sum().backward()
    optimizer.step()
    saved = {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "scheduler": scheduler.state_dict(),
        "epoch": 3,
        "rng": {"torch": torch.get_rng_state(), "python": random.getstate()},
        "history": [torch.tensor(0.5), "skipped", {"loss": 0.25}],
    }
    got = reload(saved, protocol)
    want = {f"model.{name}": tensor for name, tensor in model.state_dict().items()}
    for index, state in saved["optimizer"]["state"].items():
        want |= {f"optimizer.state.{index}.{name}": tensor for name, tensor in state.items()}
    want |= {"rng.torch": saved["rng"]["torch"], "history.0": torch.tensor(0.5)}
    assert_tensors(got, want)
    plain = {"epoch": "3", "history.1": "skipped", "history.2.loss": "0.25"}
    plain |= {"scheduler.milestones.30": "1", "rng.python": json.dumps(saved["rng"]["python"])}
    for name, value in saved["optimizer"]["param_groups"][0].items():
        plain[f"optimizer.param_groups.0.{name}"] = json.dumps(value)
    assert got.metadata.items() >= plain.items()

    ndbridge.save(path, got, format="safetensors")
    assert_tensors(again := ndbridge.load(path), want)
    assert again.metadata == got.metadata


@every_protocol
def test_plain_values_become_metadata(reload, protocol):
    numbers = [0, -1, 255, 65536, -(2**31), 2**63, -(2**200), 1.0, -0.0, 1e-8, 1e22, 1234567.5]
    as_json = [*numbers, float("inf"), float("nan"), True, False, None, [], {}, (1, ["a", None])]
    others = [
        ('naïve 😀 \\u0041 "\n\0', 'naïve 😀 \\u0041 "\n\0'),
        (b"\xff\0a", "/wBh"),
        (bytearray(b"a"), "YQ=="),
        (b"", ""),
        ({7}, "[7]"),
        (frozenset([7]), "[7]"),
        (collections.deque([1, 2], maxlen=5), "[1, 2]"),
        (collections.defaultdict(list), "{}"),
        (1 + 2j, "[1.0, 2.0]"),
        (torch.Size([2, 3]), "[2, 3]"),
        (torch.bfloat16, "torch.bfloat16"),
        (torch.device("cuda", 1), "cuda:1"),
        (torch.__version__, str(torch.__version__)),
    ]
    pairs = [(value, json.dumps(value)) for value in as_json] + others
    got = reload({i: value for i, (value, _) in enumerate(pairs)}, protocol)
    assert got == {}
    assert got.metadata == {str(i): text for i, (_, text) in enumerate(pairs)}


@every_protocol
def test_numpy_values_become_arrays(reload, protocol):
    cube = np.arange(24.0).reshape(2, 3, 4)
    want = {"best": np.float64(0.5), "flag": np.True_, "empty": np.zeros((0, 2), np.int8)}
    want |= {"c": cube, "f": cube.T, "k": cube.transpose(1, 2, 0), "big": cube.astype(">i4")}
    got = reload(want, protocol)
    assert got.keys() == want.keys()
    for name, array in want.items():
        assert_same(got[name].numpy(), np.asarray(array))


def test_what_the_top_may_be(reload):
    one = torch.arange(2)
    assert reload(one).numpy().tolist() == [0, 1]
    assert reload(torch.nn.Parameter(one.float())).numpy().tolist() == [0, 1]
    assert values(reload((one, [one]))) == {"0": [0, 1], "1.0": [0, 1]}
    assert values(reload({(1, "a"): one, None: one})) == {'[1, "a"]': [0, 1], "null": [0, 1]}
    assert (reload({}), reload({}).metadata) == ({}, {})
    assert reload(3).metadata == {"": "3"}


def test_attributes_of_tensors_are_kept(reload):
    weight, buffer = torch.nn.Parameter(torch.ones(1)), torch.zeros(1)
    weight.no_decay, buffer.scale = True, torch.tensor(2)
    got = reload({"weight": weight, "buffer": buffer})
    assert values(got) == {"weight": [1], "buffer": [0], "buffer.scale": 2}
    assert got.metadata == {"weight.no_decay": "true"}


def test_views_and_tied_weights_share_their_storage(reload):
    base, generator = torch.arange(120.0), random.Random(0)
    want = {"base": base, "tied": base, "expanded": base[5:8].expand(4, 3), "last": base[119]}
    want["past the end"] = base[120:]
    for i in range(50):
        axes = range(generator.randrange(4))
        shape, strides = ([generator.randrange(limit) for _ in axes] for limit in (5, 9))
        want[str(i)] = base.as_strided(shape, strides, generator.randrange(40))
    got = reload(want)
    assert_tensors(got, want)
    start = got.pop("base").data_ptr()
    for name, array in got.items():
        assert array.data_ptr() == start + 4 * want[name].storage_offset() or not want[name].numel()
    only = got["expanded"]
    del got, array
    assert only.numpy().tolist() == [[5, 6, 7]] * 4


def test_conjugated_and_negated_views_are_resolved(reload):
    z = torch.tensor([1 + 2j, -3 - 4j])
    want = {"z": z, "conj": z.conj(), "neg": z._neg_view(), "both": z.conj()._neg_view()}
    want["imag"] = z.clone().conj().imag
    assert_tensors(reload(want), want)


def test_tensors_from_a_gpu_load_on_the_cpu(path, reload, monkeypatch):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:1")
    got = reload(torch.arange(3))
    assert b"cuda:1" in path.read_bytes()
    assert (got.device, got.numpy().tolist()) == ("cpu", [0, 1, 2])


def test_a_checkpoint_from_a_big_endian_machine(path, monkeypatch):
    want = {"f": torch.arange(6.0)[1::2], "z": torch.tensor([1 + 2j]), "b": torch.tensor([True])}
    with monkeypatch.context() as patch:
        patch.setattr(sys, "byteorder", "big")
        torch.save(want, path)
    swap = {"data/0", "data/1"}
    rewrite(path, lambda n, b: np.frombuffer(b, "u4").byteswap().tobytes() if n in swap else b)
    assert_tensors(ndbridge.load(path), torch.load(path))
    assert_tensors(ndbridge.load(path), want)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_checkpoint_that_was_packed_again_as_zip64(path, monkeypatch, method):
    torch.save(want := new_model().state_dict(), path)
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    rewrite(path, lambda name, data: data, method)
    assert_tensors(ndbridge.load(path), want)


def test_a_checkpoint_without_checksums(path):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(want := new_model().state_dict(), path)
    finally:
        torch.serialization.set_crc32_options(True)
    assert_tensors(ndbridge.load(path), want)
    assert_tensors(ndbridge.load(io.BytesIO(path.read_bytes())), want)


def test_a_checkpoint_over_4_gib_is_mapped(path):
    with torch.serialization.skip_data():  # The file is sparse.
        torch.save({"big": torch.empty(5 << 30, dtype=torch.uint8), "next": torch.ones(2)}, path)
    assert ndbridge.load(path, only=["next"])["next"].shape == (2,)
    got = ndbridge.load(path, mmap=True)
    assert got["next"].data_ptr() - got["big"].data_ptr() > got["big"].shape[0] == 5 << 30
    assert is_mapped(got["next"], path)
    path.unlink()


@pytest.mark.parametrize("wrap", [lambda file: file, io.BufferedReader])
def test_checkpoints_in_a_row_in_one_file(wrap):
    file = io.BytesIO()
    for i in range(4):
        torch.save(torch.tensor(i), file, _use_new_zipfile_serialization=i % 2 == 0)
    file.seek(0)
    file = wrap(file)
    assert [ndbridge.load(file).numpy().item() for _ in range(4)] == [0, 1, 2, 3]


def test_resuming_and_saving_over_the_checkpoint(path, reload):
    model = torch.nn.Linear(300, 300)
    want = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    model.load_state_dict({k: a.torch() for k, a in reload(want).items()}, assign=True)
    assert_tensors(reload(model.state_dict()), want)
    path.write_bytes(b"")
    torch.testing.assert_close(model.state_dict(), want)


@pytest.mark.parametrize("value", [{"a.b": 1, "a": {"b": torch.ones(1)}}, {1: 1, "1": 2}])
def test_two_values_with_one_name_are_refused(reload, value):
    with pytest.raises(ValueError, match="two values have the dotted name"):
        reload(value)


def test_nesting_and_expansion_are_limited(reload):
    def nested(value, depth, wrap):
        for _ in range(depth):
            value = wrap(value)
        return value

    one, cycle = torch.ones(1), {}
    cycle["self"] = cycle
    assert list(reload(nested(one, 100, lambda v: {"a": v}))) == [".".join("a" * 100)]
    for value, cause in [
        (nested(one, 101, lambda v: {"a": v}), "100 levels"),
        (cycle, "contains itself"),
        (nested(one, 60, lambda v: [v, v]), "limit of"),
        ([[one] * 1001] * 1000, "limit of 1000000 names"),
        (nested("text", 60, lambda v: [v, v]), "limit of 100000000 bytes"),
        ({"k" * (1 << 20): [one] * 100}, "limit of 100000000 bytes"),
    ]:
        with pytest.raises(ValueError, match=cause):
            reload(value)
