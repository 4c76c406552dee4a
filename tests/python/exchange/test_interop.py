"""Other libraries, and their own tests, through ndbridge."""

import os
from importlib.metadata import version
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pyarrow as pa
import pytest
import torch
from peers import NEW_NUMPY, needs

import ndbridge
from support import FULL_PYTHON, ROOT, isolated, python

pytestmark = pytest.mark.usefixtures("no_leaks")

HERE = Path(__file__).parent
PINS = (ROOT / "ci/requirements.txt").read_text()
MATRIX = ["numpy", "torch", "jax", "pyarrow"]
NUMPY_DTYPES = sorted({np.dtype(letter).name for letter in "?bhilBHILefdFD"})
TORCH_DTYPES = [*NUMPY_DTYPES, "bfloat16", "complex32"]
if torch.__version__ >= "2.10":  # DLPack had no such types before.
    FLOAT8 = "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"
    TORCH_DTYPES += ["float4_e2m1fn_x2", *(f"float8_{kind}" for kind in FLOAT8)]


def check_writes_both_ways(a, their_bytes):
    our_bytes = memoryview(a.view(a.nbytes, "uint8"))
    our_bytes[0], their_bytes[1] = 1, 1
    assert (their_bytes[0], our_bytes[1]) == (1, 1)


@pytest.mark.oldest
@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_numpy_and_ndbridge_see_each_others_writes(dtype):
    ours, theirs = ndbridge.zeros(4, dtype), np.zeros(4, dtype)
    pairs = [(ours, ours.numpy()), (ndbridge.from_dlpack(theirs), theirs)]
    for a, x in pairs + [(ours, np.from_dlpack(ours))] * NEW_NUMPY:
        assert (a.data_ptr(), a.dtype) == (x.ctypes.data, x.dtype.name)
        check_writes_both_ways(a, x.view("u1"))


@pytest.mark.oldest
@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("name", TORCH_DTYPES)
def test_torch_and_ndbridge_see_each_others_writes(name):
    dtype = getattr(torch, name)
    theirs = torch.zeros(64, dtype=torch.uint8).view(dtype)
    first, second = ndbridge.zeros(4, dtype), ndbridge.zeros(4, dtype)
    pairs = [(first, first.torch()), (second, torch.from_dlpack(second))]
    for a, x in (*pairs, (ndbridge.from_dlpack(theirs), theirs)):
        assert (a.data_ptr(), dtype) == (x.data_ptr(), x.dtype)
        check_writes_both_ways(a, x.view(torch.uint8))


PRODUCERS = [np.arange, torch.arange, jnp.arange, lambda n: pa.array(range(n))]
CONSUMERS = {"numpy": np.from_dlpack, "torch": torch.from_dlpack, "jax": jnp.from_dlpack}
if hasattr(pa.Array, "from_dlpack"):
    CONSUMERS["pyarrow"] = pa.Array.from_dlpack


@pytest.mark.parametrize("produce", PRODUCERS, ids=["numpy", "torch", "jax", "pyarrow"])
@pytest.mark.parametrize("consume", CONSUMERS.values(), ids=CONSUMERS)
def test_the_exporter_may_go_out_of_scope(produce, consume):
    count = 1 << 20  # Large enough to be unmapped when freed.
    theirs = consume(ndbridge.from_dlpack(produce(count)))
    ours = consume(ndbridge.from_dlpack(produce(count), copy=True))
    for _ in range(4):
        ndbridge.full(count, -1, "int64")
    for survivor in (theirs, ours):
        np.testing.assert_array_equal(np.asarray(survivor), np.arange(count))


def test_every_cell_of_the_matrix_is_right_and_the_docs_show_it():
    script = HERE / "matrix.py"
    is_pinned = all(f"{name}=={version(name).partition('+')[0]}\n" in PINS for name in MATRIX)
    if is_pinned and os.environ.get("NDBRIDGE_FULL"):
        done = python(script, "--tensorflow", executable=FULL_PYTHON, check=False)
    else:
        done = python(script, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    if not is_pinned:
        return  # Each cell has been checked, but the counts differ between releases.
    documented = (ROOT / "docs/interop.md").read_text().splitlines()
    for row in done.stdout.splitlines():  # Without TensorFlow, each row is shorter.
        assert any(line.startswith(row) for line in documented), done.stdout


@needs(NEW_NUMPY, "tests of versioned capsules")
def test_numpys_own_dlpack_tests_pass_through_ndbridge():
    assert " passed" in isolated("import numpy_suite; numpy_suite.main()", path=[HERE]).stdout
