"""What Python works out while a framework traces is what Go and the extension do in a real call."""

import ml_dtypes
import numpy as np
import operator_library
import pytest
import torch

from ndbridge._operators import inference, torch_registry


def f(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


HALF, BRAIN = np.float16, ml_dtypes.bfloat16
CASES = [
    *[("mul", f(*shape), f(*shape)) for shape in [(), (0,), (2, 3), (1,) * 9]],
    *[
        ("mul", f(2, dtype=a), f(2, dtype=b))
        for a in (HALF, BRAIN, np.float32, np.float64, np.int32)
        for b in (HALF, np.float32, np.float64)
    ],
    ("mul", f(2), f(3)),
    ("mul", f(2), f(2, 1)),
    ("mul", f(2), None),
    ("rms_norm", f(2, 3, 4), f(4), 0.1),
    ("rms_norm", f(4, dtype=HALF), None, 0.1),
    ("rms_norm", f(), None, 0.1),
    ("rms_norm", f(2, 3), f(2), 0.1),
    ("log_sums", f(2, 3, dtype=BRAIN)),
    ("log_sum_exp", f(3, dtype=HALF)),
    ("moments", f(3, dtype=np.float64)),
    ("exp", f(2, dtype=HALF), None),
    ("convert", f(2, 3, dtype=np.int16)),
    ("bits", f(3), 1.0),
    ("add_all", f(2, dtype=HALF), [f(2), f(2, dtype=HALF)]),
    ("add_all", f(2), [f(2), f(3)]),
    ("ramp", 3),
    ("ramp", -1),
    *[("largest", k, f(n)) for k in (-1, 0, 3) for n in (0, 2, 7)],
    *[
        ("pool", f(5), size, stride, "", None, None, False)
        for size, stride in [(2, 1), (2, 2), (6, 1), (6, 3), (9, 3), (2, -1), (2, 0)]
    ],
]


def spec_of(array):
    return inference.Spec(array.shape, str(array.dtype))


def outcome(work):
    try:
        return work()
    except (TypeError, ValueError) as refusal:
        return type(refusal), str(refusal).partition(":")[0]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("is_whole", [False, True])
def test_python_agrees_with_a_real_call(case, is_whole):
    name, *values = case
    operator_library.load()
    go = torch_registry.operator_of(getattr(torch.ops.ops, name).default)

    def real():
        results = go.run(values, "numpy", is_whole=is_whole)
        return list(map(spec_of, results if isinstance(results, tuple) else [results]))

    def traced():
        inferred = inference.infer(go, values, spec_of)
        pairs = zip(inferred.results, go.declared, strict=True)
        return inferred.whole if is_whole else [s for s, result in pairs if not result.get("saved")]

    assert outcome(traced) == outcome(real)
