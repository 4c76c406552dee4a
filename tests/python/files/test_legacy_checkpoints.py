"""What only old releases of torch and Python wrote. Today's torch.save is made to write it."""

import collections
import datetime
import functools
import io
import pickle
import struct
import tarfile
import types

import numpy as np
import pytest
import torch
from file_samples import Watched, assert_tensors, every_way, values

import ndbridge

pytestmark = pytest.mark.usefixtures("no_leaks")


class Name(str):
    """Is pickled as the class or function of that name, which need not exist any more."""


class Call:
    def __init__(self, function, *args, state=None):
        self.function, self.args, self.state = Name(function), args, state


class Python2Pickler(pickle._Pickler):
    """Writes one kind of string for text and bytes, and an OrderedDict as a list of pairs."""

    def save(self, value, save_persistent_id=True):
        if isinstance(value, Name):
            self.write(pickle.GLOBAL + "{0}\n{2}\n".format(*value.rpartition(".")).encode())
        elif isinstance(value, Call):
            self.save(value.function)
            self.save(value.args)
            self.write(pickle.REDUCE if value.state is None else pickle.NEWOBJ)
            if value.state is not None:
                self.save(value.state)
                self.write(pickle.BUILD)
        elif type(value) in (str, bytes):
            data = value.encode() if isinstance(value, str) else value
            if self.proto == 0:
                self.write(pickle.STRING + repr(data)[1:].encode() + b"\n")
            elif len(data) < 256:
                self.write(pickle.SHORT_BINSTRING + bytes([len(data)]) + data)
            else:
                self.write(pickle.BINSTRING + len(data).to_bytes(4, "little") + data)
        elif type(value) is collections.OrderedDict:
            self.save_reduce(type(value), ([list(pair) for pair in value.items()],))
        else:
            super().save(value, save_persistent_id)


def old_save(value, path, pickler=Python2Pickler, protocol=2):
    module = types.ModuleType("python2")
    module.Pickler = pickler
    module.dump = lambda value, file, protocol: pickler(file, protocol).dump(value)
    torch.save(value, path, module, protocol, _use_new_zipfile_serialization=False)


@pytest.mark.parametrize("protocol", [1, 2])
def test_a_checkpoint_from_python_2_and_a_gpu(path, monkeypatch, protocol):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
    weights = torch.nn.BatchNorm1d(3).state_dict()
    saved = {"model": weights, "name": "naïve", "day": datetime.date(2017, 1, 2)}
    saved |= {"ascii": np.zeros(100), "binary": np.arange(200.0), "best": np.float32(0.5)}
    old_save(saved, path, protocol=protocol)
    theirs = torch.load(path, "cpu", weights_only=False, encoding="latin1")
    want = {f"model.{name}": tensor for name, tensor in theirs["model"].items()}
    want |= {name: torch.tensor(theirs[name]) for name in ("ascii", "binary", "best")}
    for load in every_way(path):
        assert_tensors(got := load(), want)
        day = '{"class": "datetime.date", "args": ["2017-01-02"]}'
        assert got.metadata == {"name": "naïve", "day": day}


def test_the_strings_of_protocol_0(path):
    old_save({"a'\"\\\n": "naïve", "b": b"\xff"}, path, protocol=0)
    assert ndbridge.load(path).metadata == {"a'\"\\\n": "naïve", "b": "/w=="}


@pytest.mark.filterwarnings("ignore:TypedStorage")
def test_variables_and_tensors_from_before_torch_1(path):
    storage, nothing = torch.arange(6.0).storage(), torch.empty(0).storage()
    fields = (storage, 1, (2,), (2,))
    tensor = Call("torch._utils._rebuild_tensor", *fields)
    variable, parameter = "torch.autograd.variable.Variable", "torch.nn.parameter.Parameter"
    saved = {
        "tensor": tensor,
        "class": Call("torch.cuda.FloatTensor", state=fields),
        "variable": Call(variable, tensor, state=(True, False, None)),
        "older variable": Call(variable, state=(tensor, None, None, True, False)),
        "protocol 1": Call("copy_reg.__newobj__", Name(parameter), tensor),
        "parameter": Call(parameter, tensor, True),
    }
    old_save(saved | {"empty": Call("torch._utils._rebuild_tensor", nothing, 0, (), ())}, path)
    got = ndbridge.load(path)
    assert (values(got), got.metadata) == ({name: [1, 3] for name in saved} | {"empty": []}, {})
    assert len({got[name].data_ptr() for name in saved}) == 1


def test_a_part_of_a_cuda_storage(path):
    class Pickler(Python2Pickler):
        def save_pers(self, id):
            word, _, key, _, length, _ = id
            part = ("part", 2, 3)
            super().save_pers((word, Name("torch.cuda.LongStorage"), key, "cuda:0", length, part))

    old_save(torch.arange(6)[1:3], path, Pickler)
    assert torch.load(path, "cpu", weights_only=False).tolist() == [3, 4]
    assert ndbridge.load(path).numpy().tolist() == [3, 4]


def test_the_tar_archive_of_the_first_releases(path):
    """Nothing writes it any more, but torch.load still reads it."""

    def dumps(*values):
        for value in values:
            Pickler(file := io.BytesIO(), 2).dump(value)
            yield file.getvalue()

    class Pickler(Python2Pickler):
        def persistent_id(self, value):
            return str(value.real)[0] if isinstance(value, complex) else None

    def tensor(number, storage, *fields):
        head = dumps((number, storage, Name("torch.FloatTensor")))
        return *head, struct.pack(f"<ii{len(fields)}q", len(fields) // 2, -1, *fields)

    def storage(number, name, array):
        head = dumps((number, "cuda:0", Name(f"torch.{name}Storage")))
        return *head, struct.pack("<q", array.size), array.tobytes()

    weight = Call("torch.nn.parameter.Parameter", 4 + 0j)  # A complex number stands for an ID.
    floats, longs = storage(1, "Float", np.arange(6, dtype="f4")), storage(2, "Long", np.arange(9))
    members = {
        "sys_info": dumps({}),
        "pickle": dumps(collections.OrderedDict(weight=weight, part=5 + 0j)),
        "tensors": [*dumps(2), *tensor(4, 1, 3, 2, 1, 3, 0), *tensor(5, 3, 2, 2, 1)],
        "storages": [*dumps(2), *floats, *longs, *dumps([(3, 2, 4, 5)])],
    }
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as archive:
        for name, parts in members.items():
            member, data = tarfile.TarInfo(name), b"".join(parts)
            member.size, member.mtime = len(data), 0.5
            archive.addfile(member, io.BytesIO(data))
    want = torch.load(path, "cpu", weights_only=False)
    assert want["part"].tolist() == [5, 7]
    for load in every_way(path):
        assert_tensors(load(), want)
    for load in every_way(path, only=["part"]):
        assert values(load()) == {"part": [5, 7]}
    file = Watched(path.read_bytes() + b"after", seekable=False)
    assert (len(ndbridge.load(file)), file.read()) == (2, b"after")


def test_every_truncation_is_an_error(path):
    save = functools.partial(torch.save, _use_new_zipfile_serialization=False)
    save({"a": torch.ones(2), "b": torch.arange(2)}, path)
    whole = path.read_bytes()
    for length in range(1, len(whole), 3):
        path.write_bytes(whole[:length])
        for load in every_way(path):
            with pytest.raises(ValueError, match="truncated"):
                load()
