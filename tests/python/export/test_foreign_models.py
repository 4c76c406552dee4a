"""ONNX models that other tools wrote, run by a Go program."""

import zipfile

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx.backend.test.loader import load_model_tests
from services import WITH_RUNTIME, new_module
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.cluster import KMeans
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import ndbridge
import projects
from support import python, run


def packed(array):
    """Returns strings as model.FromStrings packs them, and numbers as they are."""
    if array.dtype.kind not in "OU":
        return array
    texts = np.char.encode(array.astype(str), "utf-8")
    return np.frombuffer(texts.tobytes(), np.uint8).reshape(*array.shape, texts.itemsize)


@pytest.fixture(scope="module")
def in_go(tmp_path_factory):
    """Returns a function that runs models on their inputs, and gives outputs or errors."""
    module = new_module("cases")
    run("go", "build", "-o", "cases", cwd=module)

    def outcome(folder):
        if (folder / "error.txt").exists():
            return (folder / "error.txt").read_text()
        return {name: a.numpy() for name, a in ndbridge.load(folder / "out.safetensors").items()}

    def run_all(cases):
        home = tmp_path_factory.mktemp("cases")
        for name, (model, inputs) in cases.items():
            (home / name).mkdir()
            onnx.save(model, home / name / "model.onnx")
            ndbridge.save(
                home / name / "in.safetensors", {key: packed(x) for key, x in inputs.items()}
            )
        assert run(module / "cases", home, env=WITH_RUNTIME).stdout == "0 live buffers\n"
        return {name: outcome(home / name) for name in cases}

    return run_all


def test_default_exports_of_scikit_learn(in_go):
    random = np.random.default_rng(1)
    numbers = random.normal(size=(60, 4)).astype(np.float32)
    towns = random.choice(["Oslo", "Zürich", "Rome"], (60, 1))
    notes = np.array([" ".join(words) for words in random.choice(["red", "tan", "big"], (60, 4))])
    classes = random.choice([30, -2, 7], 60)
    names = np.array(["stay", "leave", "go on"])[classes % 3]
    problems = {
        "linear": (LinearRegression(), numbers, classes),
        "clusters": (KMeans(3, random_state=1), numbers, None),
        "scaled": (make_pipeline(StandardScaler(), LogisticRegression()), numbers, classes),
        "forest": (RandomForestClassifier(5, random_state=1), numbers, names),
        "boosted": (GradientBoostingClassifier(n_estimators=5, random_state=1), numbers, classes),
        "towns": (make_pipeline(OneHotEncoder(), LogisticRegression()), towns, names),
        "notes": (
            make_pipeline(TfidfVectorizer(lowercase=False), LogisticRegression()),
            notes,
            names,
        ),
    }
    cases = {}
    for name, (estimator, x, y) in problems.items():
        texts = [("X", StringTensorType([None, *x.shape[1:]]))] if x.dtype.kind == "U" else None
        cases[name] = to_onnx(estimator.fit(x, y), x, initial_types=texts), {"X": x}
    for name, outputs in in_go(cases).items():
        estimator, x, _ = problems[name]
        assert isinstance(outputs, dict), outputs
        first = outputs[cases[name][0].graph.output[0].name]
        want = packed(estimator.predict(x))
        np.testing.assert_allclose(first.reshape(want.shape), want, atol=1e-4, err_msg=name)
        if hasattr(estimator, "predict_proba"):
            assert np.allclose(outputs["output_probability"], estimator.predict_proba(x), atol=1e-5)
            assert np.array_equal(outputs["output_probability.labels"], packed(estimator.classes_))


def array_of(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def is_right(got, want, case):
    want = packed(np.asarray(want))
    if got.dtype != want.dtype or got.shape != want.shape:
        return False
    wide = [array.astype(np.complex128) for array in (got, want)]
    return np.allclose(*wide, rtol=case.rtol, atol=case.atol, equal_nan=True)


def fits_an_array(value):
    narrow = ("int2", "int4", "float4", "float6")
    is_tensor = isinstance(value, np.ndarray | np.generic)
    return is_tensor and not any(name in value.dtype.name for name in narrow)


@projects.full_only
@pytest.mark.filterwarnings("ignore")  # The cases overflow on purpose.
def test_backend_cases_of_onnx(in_go):
    """Go gives the standard's answer wherever ONNX Runtime does from Python."""
    cases, wanted = {}, {}
    for case in load_model_tests(kind="node"):
        inputs, outputs = ([array_of(value) for value in side] for side in case.data_sets[0])
        if all(map(fits_an_array, inputs + outputs)):
            names = [port.name for port in case.model.graph.input]
            feed = dict(zip(names, map(np.asarray, inputs), strict=True))
            cases[case.name], wanted[case.name] = (case.model, feed), (case, outputs)
    passed, failed = 0, {}
    for name, got in in_go(cases).items():
        case, outputs = wanted[name]
        ports = [port.name for port in case.model.graph.output]

        def are_right(values, case=case, outputs=outputs):
            return all(is_right(x, want, case) for x, want in zip(values, outputs, strict=True))

        if isinstance(got, dict) and are_right(got[port] for port in ports):
            passed += 1
            continue
        try:
            session = onnxruntime.InferenceSession(case.model.SerializeToString())
            peer = session.run(None, cases[name][1])
        except Exception:  # It has no kernel for this case, and each cause has its own class.
            continue
        if are_right(map(packed, peer)):
            failed[name] = got
    print(passed, "of", len(cases), "cases pass")
    assert not failed and passed > len(cases) * 0.8


@projects.full_only
def test_session_options_in_a_library(tmp_path):
    module = new_module("tuned")
    run("go", "tool", "ndbridge", "build", "-name=tuned", "-o", tmp_path, ".", cwd=module)
    zipfile.ZipFile(*tmp_path.glob("*.whl")).extractall(tmp_path)
    graph = '<ir_version: 9, opset_import: ["" : 19]> g (float x) => (float y) { y = Neg(x) }'
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "a.onnx")
    program = "import tuned; tuned.optimize('a.onnx', 'b.onnx')"
    python("-c", program, path=[tmp_path], env={"PATH": WITH_RUNTIME["PATH"]}, cwd=tmp_path)
    assert onnx.load(tmp_path / "b.onnx").graph.node[0].op_type == "Neg"
