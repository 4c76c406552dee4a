"""What lies beside the tensors becomes metadata, and nothing is imported or run."""

import argparse
import collections
import dataclasses
import datetime
import decimal
import enum
import json
import os
import pathlib
import pickle

import ml_dtypes
import numpy as np
import pytest
import torch
from file_samples import assert_tensors, every_way, values

import ndbridge

pytestmark = pytest.mark.usefixtures("no_leaks")
every_protocol = pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))

Point = collections.namedtuple("Point", "x y")


class Mode(enum.Enum):
    FAST = "fast"


@dataclasses.dataclass(slots=True)
class Slotted:
    rate: float


class AttributeDict(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__.update(items, a="another")


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


class Subclass(torch.Tensor):
    pass


def made(name, *args):
    return json.dumps({"class": name} | ({"args": args} if args else {}))


@every_protocol
def test_an_object_becomes_its_class_and_state(path, reload, protocol):
    folder = path.with_name("made")
    noon = datetime.datetime(2024, 1, 2, 12, 0, 1, 5)
    cases = [
        (pathlib.Path("/runs/../7"), made("pathlib.PosixPath", "/runs/../7")),
        (pathlib.PureWindowsPath(r"C:\a\b"), made("pathlib.PureWindowsPath", r"C:\a\b")),
        (noon, made("datetime.datetime", noon.isoformat())),
        (noon.date(), made("datetime.date", "2024-01-02")),
        (datetime.time(1, 2), made("datetime.time", "01:02:00")),
        (datetime.timedelta(1, 2), made("datetime.timedelta", 1, 2, 0)),
        (decimal.Decimal("0.1"), made("decimal.Decimal", "0.1")),
        (Point(1, "a"), made(f"{__name__}.Point", 1, "a")),
        (range(3), made("builtins.range", 0, 3, 1)),
        ([pathlib.Path("a"), 1], f"[{made('pathlib.PosixPath', 'a')}, 1]"),
        (MakesAFolder(folder), made("posix.mkdir", str(folder))),
        (print, "builtins.print"),
        (np.dtype("u1"), made("numpy.dtype", "|u1")),
        ("é\udcff\ud800.", r"é\udcff\ud800."),
        (pathlib.Path("\udce9"), made("pathlib.PosixPath", r"\udce9")),
        (np.str_("cat"), "cat"),
        (np.array([["a", "bc"], ["d", ""]]).T, '[["a", "d"], ["bc", ""]]'),
        (np.array([["a", 1], [None, 2]], object).T, '[["a", null], [1, 2]]'),
        (np.datetime64("2024-01-02"), made("numpy.datetime64", "2024-01-02", "D")),
    ]
    saved = {str(i): value for i, (value, _) in enumerate(cases)}
    want = {str(i): text for i, (_, text) in enumerate(cases)}
    saved["args"] = argparse.Namespace(lr=0.1, betas=(1, 2), inner=argparse.Namespace(name="x"))
    want |= {"args": made("argparse.Namespace"), "args.lr": "0.1", "args.betas": "[1, 2]"}
    want |= {"args.inner": made("argparse.Namespace"), "args.inner.name": "x"}
    saved["both"] = AttributeDict(a=1, b=2)
    want |= {"both": made(f"{__name__}.AttributeDict"), "both.a": "1", "both.b": "2"}
    want["both.__dict__.a"] = "another"
    if protocol >= 2:
        saved["slots"] = Slotted(0.5)
        want |= {"slots": made(f"{__name__}.Slotted"), "slots.rate": "0.5"}
    got = reload(saved | {"w": torch.ones(1), "mode": Mode.FAST}, protocol)
    assert "Mode" in (mode := got.metadata.pop("mode")) and "fast" in mode.lower()
    assert (values(got), got.metadata) == ({"w": [1]}, want)
    assert not folder.exists()


@every_protocol
def test_tensors_inside_objects_are_loaded(reload, protocol):
    model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3))
    got = reload(model, protocol)
    assert_tensors(got, model.state_dict())
    assert got.metadata["1"] == made("torch.nn.modules.batchnorm.BatchNorm1d")

    one = torch.ones(1)
    got = reload({"p": Point(one, 2), "n": argparse.Namespace(mean=one), "k": {one: 3}}, protocol)
    assert values(got) == {"p.0": [1], "n.mean": [1], "k.0.key": [1]}
    assert got.metadata.items() >= {"p.1": "2", "k.0.value": "3"}.items()


def test_an_object_may_refer_to_its_parent(reload):
    parent = argparse.Namespace()
    parent.children = {"a": argparse.Namespace(parent=parent, value=1)}
    got = reload({"config": parent}).metadata
    assert (got["config.children.a.parent"], got["config.children.a.value"]) == ("<cycle>", "1")


def test_numpy_values_of_ml_dtypes(reload):
    got = reload({"a": np.array([1.5], ml_dtypes.bfloat16), "s": ml_dtypes.float8_e4m3fn(2)})
    assert (got["a"].dtype, got["s"].dtype) == ("bfloat16", "float8_e4m3fn")
    assert values(got) == {"a": [1.5], "s": 2}


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.filterwarnings("ignore")
def test_a_tensor_that_cannot_be_represented_is_an_error_until_left_out(reload, protocol):
    one = torch.ones(2)
    for value, cause in [
        (one.to_sparse(), "_rebuild_sparse_tensor"),
        (torch.nn.Parameter(one.to_sparse()), "_rebuild_sparse_tensor"),
        (one.to("meta"), "_rebuild_meta_tensor"),
        (torch.quantize_per_tensor(one, 0.1, 0, torch.qint32), "_rebuild_qtensor"),
        (torch.nested.nested_tensor([one, one[:1]]), "_rebuild_nested_tensor"),
        (one.as_subclass(Subclass), "Subclass"),
        (np.ma.array([1], mask=[1]), "_mareconstruct"),
        (np.zeros(1, "i4,f4"), "structured"),
        (np.ones(1, np.longdouble), "not a dtype that DLPack has"),
    ]:
        saved = {"model": {"w": one}, "extra": argparse.Namespace(x=value)}
        with pytest.raises(ValueError, match=f'"extra.x".*{cause}.*only='):
            reload(saved, protocol)
        assert values(reload(saved, protocol, only="model.")) == {"model.w": [1, 1]}


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_labels_and_objects_in_npz(tmp_path, write):
    labels = np.array([["cat", "naïve 😀"], ["", "dog"]])
    lists = {"u": labels, "f": labels.T, "big": labels.astype(">U9"), "o": labels.astype(object)}
    lists |= {"empty": labels[:0]}
    times = np.array(["2024-01-02T03:04:05.006", "NaT"], "M8[ms]")
    others = {"s": np.array([b"a", b"\xff"]), "times": times, "step": np.timedelta64(3, "h")}
    others |= {"config": {"lr": 0.1, "mean": np.ones(1)}, "none": None}
    write(path := tmp_path / "x.npz", x=np.arange(2), **lists, **others)
    for load in every_way(path):
        got = load()
        assert values(got) == {"x": [0, 1], "config.mean": [1]}
        for name, array in lists.items():
            assert json.loads(got.metadata.pop(name)) == array.tolist()
        assert got.metadata == {
            "s": '["a", "/w=="]',
            "times": made("numpy.datetime64", times.astype(str).tolist(), "ms"),
            "step": made("numpy.timedelta64", 3, "h"),
            "config.lr": "0.1",
            "none": "null",
        }
    assert ndbridge.load(path, only=["x", "none"]).metadata == {"none": "null"}
