"""A model with Go operators, exported as ONNX and run by a Go program that links them."""

import sys

import numpy as np
import onnx
import pytest
import torch
from services import WITH_RUNTIME, new_module
from torch.export import Dim

import projects
from ndbridge import export_model
from support import ROOT, run

sys.path.append(str(ROOT / "tests/python/operators"))
from operator_library import load


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, short):
        return self.function(load(), x, short)


def everything(ops, x, short):
    row = x[0]
    positive = ops.positive(row)
    normal, scale = ops.rms_norm(x)
    return {
        "normal": normal @ normal.T + scale,
        "count": ops.moments(row)[2],
        # float32 would round this bias to 1.
        "pooled": ops.pool(row.double() * 0, size=3, taps=[1, 2, 3], bias=1 + 1e-12, negate=True),
        "sum": ops.add_all(row, [x[1], row]) + ops.add_all(row),
        "top": ops.largest(x.shape[0], row)[0],
        "ramp": ops.ramp(x.shape[1], framework="torch"),
        "positive": positive,
        "gathered": ops.take(row, positive, x[1, 1]) * 2,
        "logs": ops.log_sums(x),
        "halves": ops.mul(short, row.half()),
        "same": ops.same(short),
    }


def inputs(rows, columns):
    random = torch.Generator().manual_seed(rows)
    x = torch.randn(rows, columns, generator=random)
    return {"x": x, "short": x[0].half()}


@pytest.fixture(scope="module")
def service():
    """Returns a function that runs a model in a Go program."""
    folder = new_module("service")
    link = ["go", "tool", "ndbridge", "link"]
    run(*link, "github.com/ndbridge/ndbridge/tests/python/testdata/ops", cwd=folder)
    refused = run(*link, "github.com/ndbridge/ndbridge/python/go/files", cwd=folder, check=False)
    assert "hold no operator" in refused.stderr
    run("go", "build", "-o", "service", cwd=folder)

    def serve(path, tensors):
        np.savez(folder / "in.npz", **tensors)
        command = [folder / "service", path, folder / "in.npz", folder / "out.npz"]
        done = run(*command, env=WITH_RUNTIME, check=False)
        if done.returncode:
            assert done.returncode == 1
            raise RuntimeError(done.stderr)
        assert done.stdout == "0 live buffers\n"
        return dict(np.load(folder / "out.npz"))

    return serve


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "model.onnx"
    shapes = {"x": {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}, "short": {0: Dim.DYNAMIC}}
    export_model(Model(everything), path, inputs(3, 8), dynamic_shapes=shapes)
    return path


def test_go_gives_pythons_answers(service, exported):
    for given in inputs(3, 8), inputs(5, 1000):
        got, want = service(exported, given), Model(everything)(**given)
        assert got.keys() == want.keys()
        for name, tensor in want.items():
            torch.testing.assert_close(torch.from_numpy(got[name]), tensor, rtol=1e-3, atol=1e-3)
        assert got["pooled"].tolist() == want["pooled"].tolist() and abs(got["pooled"][0]) != 1


def edited(path, operator, attribute, value):
    model = onnx.load(path)
    for node in model.graph.node:
        attributes = {a.name: a for a in node.attribute}
        if node.domain == "ndbridge" and operator.encode() in attributes["key"].s:
            attributes[attribute].s = value.encode()
    onnx.save(model, result := path.with_name("edited.onnx"))
    return result


@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [
        ("key", "other.ramp(qW)()", "open .*lacks the Go operator other.ramp.*ndbridge link"),
        ("key", "ops.ramp(iW)()", "open .*ops.ramp has another signature or directive"),
        ("digest", "0123", "open .*ops.ramp has another signature or directive"),
        ("counts", "1 1", "open .*does not fit its parameters"),
        ("counts", "many", "open .*invalid syntax"),
    ],
)
def test_a_missing_or_changed_operator_fails_to_open(service, exported, attribute, value, message):
    with pytest.raises(RuntimeError, match=message):
        service(edited(exported, "ramp", attribute, value), inputs(3, 8))


def test_an_operators_refusal_fails_the_run(service, exported):
    with pytest.raises(RuntimeError, match=r"onnx: run: .*mul\(b\): want .*batch"):
        service(exported, inputs(3, 8) | {"short": torch.ones(2).half()})


@pytest.mark.parametrize(
    ("suffix", "function", "message"),
    [
        (".pt2", lambda ops, x, _: ops.mul(x, x), "ops::mul.*as .onnx"),
        (".onnx", lambda ops, x, _: ops.accumulate(x[0], x[1]) or x + 1, "writes to an argument"),
    ],
)
def test_what_cannot_be_served_is_not_exported(suffix, function, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        export_model(Model(function), tmp_path / f"model{suffix}", inputs(2, 4))


@projects.full_only
def test_the_example():
    printed = run("make", "demo-service", cwd=ROOT).stdout.splitlines()
    losses = [line.split()[1:] for line in printed if line.startswith(("Python:", "Go:"))]
    in_python, in_go = np.array(losses, float)
    assert len(in_go) == 3 and np.allclose(in_python, in_go, atol=0.002)
