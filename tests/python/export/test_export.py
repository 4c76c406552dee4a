"""export_model, short of compiling. contrib/model's tests compile models, and run them from Go."""

import math
import os

import numpy as np
import onnxruntime
import pytest
import torch
from torch.export import Dim

from ndbridge import export_model
from ndbridge._export import guards
from ndbridge._export.aoti import passes
from ndbridge._export.conditions import Conditions
from ndbridge._export.lengths import Lengths
from ndbridge._export.source import Source
from support import python


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, i=None):
        return self.function(x) if i is None else self.function(x, i)


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        layers = torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout()
        self.layers = torch.nn.Sequential(*layers)

    def forward(self, features, state, double):
        y = self.layers(features.add_(1)) * (2 if double else 1)
        return {"linear": y, "again": y, "next": [state[0], None, state[1].sum()]}


def test_onnx_keeps_the_names_and_leaves_the_module_alone(tmp_path):
    module, x = Network(), torch.randn(5, 3)
    module.layers[0].eval()
    inputs = {"features": x.clone(), "state": [np.ones(2, np.int64), x], "double": True}
    export_model(module, tmp_path / "m.onnx", inputs, dynamic_shapes={"features": {0: Dim("n")}})
    assert [part.training for part in module.layers] == [False, True, True]
    assert torch.equal(inputs["features"], x) and module.layers[1].num_batches_tracked == 0
    assert [file.name for file in tmp_path.iterdir()] == ["m.onnx"]

    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert [value.name for value in session.get_inputs()] == ["features", "state.0", "state.1"]
    assert [v.name for v in session.get_outputs()] == ["linear", "again", "next.0", "next.2"]
    feed = {"features": x[:1].numpy(), "state.0": np.array([3, 4]), "state.1": x.numpy()}
    linear, again, first, _ = session.run(None, feed)
    want = module.eval().layers(x[:1] + 1).detach() * 2
    assert np.allclose(linear, want, atol=1e-6) and (again == linear).all()
    assert first.tolist() == [3, 4]


def test_a_wrong_answer_writes_nothing(tmp_path):
    (path := tmp_path / "m.onnx").write_text("the last good model")
    noisy, inputs = Function(lambda x: x + torch.rand_like(x)), {"x": torch.ones(9)}
    with pytest.raises(ValueError, match="output 'output0' differs from the module's"):
        export_model(noisy, path, inputs)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "the last good model"
    export_model(noisy, path, inputs, tolerance=math.inf)
    assert onnxruntime.InferenceSession(path).get_outputs()[0].name == "output0"


def test_onnx_guards_integer_division(tmp_path):
    module = Function(lambda x, i: torch.div(x, i, rounding_mode="trunc") + x % i + x // 3)
    export_model(
        module, tmp_path / "m.onnx", {"x": torch.tensor([7, -7]), "i": torch.tensor([2, -1])}
    )
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    for x, i in (7, 0), (-(2**63), -1):
        with pytest.raises(Exception, match="is by zero, or overflows"):
            session.run(None, {"x": np.array([1, x]), "i": np.array([1, i])})


def test_onnx_divides_large_integers_exactly(tmp_path):
    def quotients(x, i):
        pairs = (x, i), (x, -7), (x.int(), 3), (i.float(), 2)
        return [torch.div(a, b, rounding_mode="trunc") for a, b in pairs]

    x, i = torch.tensor([2**24 + 1, 2**63 - 1, -(2**62) - 5]), torch.tensor([1, -10, 3])
    export_model(Function(quotients), tmp_path / "m.onnx", {"x": i + 20, "i": i})
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    got = session.run(None, {"x": x.numpy(), "i": i.numpy()})
    assert [each.tolist() for each in got] == [each.tolist() for each in quotients(x, i)]


def test_onnx_guards_a_constant_divisor_that_overflows(tmp_path):
    export_model(Function(lambda x: x // -1), tmp_path / "m.onnx", {"x": torch.tensor([7, -7])})
    with pytest.raises(Exception, match="overflows"):
        onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": np.array([1, -(2**63)])})


@pytest.mark.parametrize("layer", [torch.nn.LSTM, torch.nn.GRU])
def test_onnx_refuses_a_recurrent_layer_an_empty_batch(layer, tmp_path):
    module, path = Function(layer(3, 2, batch_first=True)), tmp_path / "m.onnx"
    export_model(module, path, {"x": torch.randn(4, 2, 3)}, dynamic_shapes={"x": {0: Dim.DYNAMIC}})
    with pytest.raises(Exception, match="has an empty input"):
        onnxruntime.InferenceSession(path).run(None, {"x": np.ones((0, 2, 3), np.float32)})


def test_a_parameter_that_the_module_writes_is_left_as_it_was(tmp_path):
    module = torch.nn.Embedding.from_pretrained(torch.full((3, 2), 9.0), max_norm=1.0)
    export_model(module, tmp_path / "m.onnx", {"input": torch.tensor([1, 2])})
    assert (module.weight == 9).all()


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("runs", torch.zeros(1))

    def forward(self, x):
        return x + self.runs.add_(1)


@torch.library.custom_op("export_tests::halve", mutates_args=())
def halve(x: torch.Tensor) -> torch.Tensor:
    return x / 2


halve.register_fake(torch.empty_like)
X = {"x": torch.ones(2)}


@pytest.mark.parametrize(
    ("module", "name", "inputs", "message"),
    [
        (Counter(), "m.pt", X, "ends in .onnx or .pt2"),
        (Counter(), "absent/m.onnx", X, "no folder"),
        (Counter(), "m.onnx", (torch.ones(2),), "as a dict"),
        (Counter(), "m.onnx", {"x": torch.ones(2, device="meta")}, "on the cpu"),
        (Counter(), "m.onnx", X, "buffer 'runs', and ONNX keeps no state"),
        (torch.sin, "m.onnx", X, "want a torch.nn.Module"),
        (Function(lambda x: {"x": x}), "m.onnx", X, "an input and an output named 'x'"),
        (Function(lambda x: {"a.0": x, "a": [x]}), "m.onnx", X, "would be named 'a.0'"),
        (Function(halve), "m.pt2", X, "export_tests::halve.*onnx"),
    ],
)
def test_refusals(module, name, inputs, message, tmp_path):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        export_model(module, tmp_path / name, inputs)
    assert not list(tmp_path.iterdir()) and getattr(module, "runs", 0) == 0


def test_importing_it_imports_no_torch():
    python("-c", "import sys, ndbridge._export; assert 'torch' not in sys.modules")


F = torch.nn.functional
INDEXED = {
    "embedding": lambda x, i: F.embedding(i, x),
    "index": lambda x, i: x[i, i],
    "index after a slice": lambda x, i: x[:, i],
    "index_put": lambda x, i: x.index_put((i,), x[0]),
    "index_select": lambda x, i: x.index_select(-1, i),
    "index_copy": lambda x, i: x.index_copy(0, i, x[:1].expand(3, 4)),
    "index_fill": lambda x, i: x.index_fill(1, i, 5),
    "take": lambda x, i: x.take(i * 4),
    "scatter": lambda x, i: x.scatter(1, i[None], 1.0),
    "scatter_reduce": lambda x, i: x.scatter_reduce(0, i[None], x, "amax"),
    "cross_entropy": lambda x, i: F.cross_entropy(x[:3], i),
    "one_hot": lambda x, i: F.one_hot(i, 4),
    "masked_scatter": lambda x, i: x[0, :3].masked_scatter(i > 1, x[1, :2]),
    "division": lambda x, i: 9 // (i - 99) + i.fmod(i - 99) + i.div(i - 99, rounding_mode="trunc"),
    "division by an item": lambda x, i: i % (i[0] - 99).item(),
    "a number by an item": lambda x, i: x * (7 % (i[0] - 99).item()),
    "a number by a count": lambda x, i: x * (7 % i[i == 0].shape[0]),
    "an item as an index": lambda x, i: x[i[0].item()],
    "a branch": lambda x, i: torch.cond(x.sum() > 0, lambda: x[i], lambda: -x[i]),
}


@pytest.mark.parametrize("name", INDEXED)
def test_a_guard_fails_before_the_operator_does(name):
    x, good, module = (
        torch.arange(16.0).view(4, 4),
        torch.tensor([0, 3, 2]),
        Function(INDEXED[name]),
    )
    program = guards.decomposed(torch.export.export(module, (x, good)))
    assert guards.guard(program.graph_module)[0] == []
    graph = program.module()
    assert torch.equal(graph(x, good), module(x, good))
    with pytest.raises(RuntimeError, match=r"out of range in|by zero|too few|one_hot"):
        graph(x, torch.tensor([99, 3, 2]))


@pytest.mark.parametrize("function", [torch.quantile, torch.nanquantile, F.binary_cross_entropy])
def test_a_float_that_the_compiler_would_check_is_guarded(function):
    x, good, module = torch.rand(3), torch.tensor([0, 0.3, 1]), Function(function)
    program = guards.decomposed(torch.export.export(module, (x, good)))
    unguarded, failures = guards.guard(program.graph_module)
    assert not unguarded and torch.allclose(program.module()(x, good), module(x, good))
    with pytest.raises(RuntimeError) as raised:
        program.module()(x, torch.tensor([0, 9.0, 1]))
    assert str(raised.value) in failures.values()


@pytest.mark.parametrize(
    "function", [lambda x: x // (x.numel() - 3), lambda x: x * (7 % (x.numel() - 3))]
)
def test_a_divisor_that_comes_from_a_length_is_guarded(function):
    x, module = torch.arange(5), Function(function)
    program = guards.decomposed(
        torch.export.export(module, (x,), dynamic_shapes=[{0: Dim.DYNAMIC}])
    )
    guards.guard(program.graph_module)
    assert torch.equal(program.module()(x), module(x))
    with pytest.raises(RuntimeError, match="is by zero"):
        program.module()(x[:3])


@pytest.mark.parametrize("name", ["index_add", "index_add_", "index_copy", "index_copy_"])
def test_a_negative_index_is_refused_where_torch_refuses_it(name):
    module = Function(lambda x, i: getattr(x * 2, name)(0, i, x[:2]))
    x, good = torch.arange(4.0), torch.tensor([3, 0])
    program = guards.decomposed(torch.export.export(module, (x, good)))
    assert guards.guard(program.graph_module)[0] == []
    assert torch.equal(program.module()(x, good), module(x, good))
    with pytest.raises(RuntimeError, match="out of range in"):
        program.module()(x, torch.tensor([-1, 0]))


def test_a_trial_that_crashes_only_fails():
    def check(inputs, answers):
        assert torch.equal(inputs[0] + 1, answers[0])
        if not len(inputs[0]):
            os.abort()

    with Source.of(Function(lambda x: x + 1), X, {"x": {0: Dim("n")}}, None) as source:
        lengths = Lengths(source, source.program)
        verdicts = [passes(check, lengths, {lengths.symbols[0]: n}) for n in (0, 1, 100_000)]
    assert verdicts == [False, True, True]


def test_what_cannot_be_guarded_is_named():
    module = Function(lambda x, i: x[x > 0][i])
    program = guards.decomposed(torch.export.export(module, (torch.ones(4), torch.tensor([0, 1]))))
    assert guards.guard(program.graph_module)[0] == ["aten.index.Tensor"]


def test_what_tracing_assumed_becomes_a_condition():
    module, inputs = (
        Function(lambda x, i: x.view(-1, 4).sum() + i[5]),
        {"x": torch.ones(12), "i": torch.ones(9)},
    )
    with Source.of(
        module, inputs, {"x": {0: Dim.AUTO}, "i": {0: 3 * Dim("n", min=2)}}, None
    ) as source:
        lengths = Lengths(source, source.program)
    conditions = Conditions(lengths)
    wanted = [condition["want"] for condition in conditions.found]
    assert 'axis 0 of "i"/3 to be a whole number' in wanted
    assert 'lengths such that Eq(Mod(axis 0 of "x", 4), 0)' in wanted
