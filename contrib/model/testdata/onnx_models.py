"""The ONNX models of the tests."""

import json

import numpy as np
import onnx.parser
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

GRAPHS = {
    "common": """(float[batch, 3] x, float[batch] y, int64 k)
        => (float[batch, 2] sum, float[batch, 3] same, float[3, 2] weights, int64 twice)
        <float[3, 2] weights = {1, 2, 3, 4, 5, 6}, int64[1] axis = {1}, float one = {1}> {
            product = MatMul(x, weights)
            next = Add(y, one)
            column = Unsqueeze(next, axis)
            sum = Add(product, column)
            same = Identity(x)
            twice = Add(k, k)
        }""",
    # An input of unknown rank that is also an output, one with a default, and lengths
    # that depend on values.
    "corners": """(float[] x, float bias) => (float[] x, float16[] half, int64[?, ?] where)
        <float bias = {0.5}> {
            moved = Add(x, bias)
            half = Cast<to = 10>(moved)
            where = NonZero(x)
        }""",
    "second": "(float[?] a, float[?] b) => (float[?] b, float[?] c) { c = Identity(a) }",
    "loop": """(int64 n) => (int64 total) <bool go = {1}, int64 zero = {0}> {
            total = Loop(n, go, zero) <body = step (int64 i, bool more, int64 before)
                => (bool again, int64 after) { again = Identity(more) after = Add(before, i) }>
        }""",
    "strings": "(string[] words) => (string[] same) { same = Identity(words) }",
    "optional": """(float[2] x, optional(float[2]) extra, optional(seq(float[2])) list)
        => (bool given, optional(float[2]) again, seq(float[2]) pair) {
            given = OptionalHasElement(extra)
            again = Identity(extra)
            pair = SequenceConstruct(x, x)
        }""",
    "listed": "(seq(float[2]) list) => (int64 n) { n = SequenceLength(list) }",
    "spread": """(int64[1] n, int64 index) => (float picked, float[?] all) <float one = {1}> {
            ones = Expand(one, n)
            twos = Add(ones, ones)
            all = Mul(twos, twos)
            picked = Gather(all, index)
        }""",
}
# ONNX numbers these types 24 and 25, and ONNX Runtime's C API 26 and 24.
NARROW = """<ir_version: 13, opset_import: ["" : 25]> narrow (float[8] x)
    => (float8e8m0[8] scale, uint2[8] tiny) { scale = Cast<to = 24>(x) tiny = Cast<to = 25>(x) }"""


def write_classifiers(folder):
    """Writes scikit-learn's default exports, and the answers of its own models."""
    numbers = np.array([[0, 1], [1, 0], [3, 3], [4, 1]], np.float32)
    towns = np.array([["Oslo"], ["Zürich"], ["Oslo"], ["Rome"]])
    by_number = LogisticRegression().fit(numbers, [7, -2, 30, 7])
    by_town = make_pipeline(OneHotEncoder(), LogisticRegression())
    by_town.fit(towns, ["stay", "leave", "stay", "go on"])
    onnx.save(to_onnx(by_number, numbers), folder / "numbers.onnx")
    text = [("X", StringTensorType([None, 1]))]
    onnx.save(to_onnx(by_town, initial_types=text), folder / "towns.onnx")
    answers = {"numbers": by_number.predict_proba(numbers), "towns": by_town.predict_proba(towns)}
    flat = {name: matrix.ravel().tolist() for name, matrix in answers.items()}
    (folder / "probabilities.json").write_text(json.dumps(flat))


def write(folder):
    header = """<ir_version: 9, opset_import: ["" : 19], producer_name: "tests", model_version: 7,
        doc_string: "A fixture", metadata_props: ["classes": "cat, dog", "empty": ""]>"""
    for name, graph in GRAPHS.items():
        onnx.save(onnx.parser.parse_model(f"{header} {name} {graph}"), folder / f"{name}.onnx")
    onnx.save(onnx.parser.parse_model(NARROW), folder / "narrow.onnx")
    write_classifiers(folder)
