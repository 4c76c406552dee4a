"""A Go []byte gets the same from a tensor, whichever library it is of."""

import array

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import built
import ndbridge

kinds = built.Lazy("kinds")
pytestmark = pytest.mark.usefixtures("no_leaks")

LIBRARIES = [np.asarray, torch.from_numpy, jnp.array, ndbridge.asarray]


def as_bytes(x):
    return kinds.echo_lists(data=x).data


@pytest.mark.parametrize("convert", LIBRARIES)
@pytest.mark.parametrize("dtype", ["uint8", "int8", "bool"])
def test_a_tensor_of_bytes_gives_them_in_row_major_order(convert, dtype):
    values = np.random.default_rng(0).integers(-128, 128, (3, 4)).astype(dtype)
    for x in values, values.T, values[1, ::2], values[:0], values[0, 0, ...]:
        assert as_bytes(convert(x)) == x.tobytes()


@pytest.mark.parametrize("convert", LIBRARIES)
@pytest.mark.parametrize("dtype", ["int16", "int32", "float32", "complex64"])
def test_any_other_is_refused_with_advice_that_works(convert, dtype):
    values = np.array([1, 2], dtype)
    x = convert(values)
    with pytest.raises(TypeError, match=rf"got {dtype}.*uint8.*memoryview\(ndbridge.asarray"):
        as_bytes(x)
    assert as_bytes(memoryview(ndbridge.asarray(x))) == values.tobytes()


def test_a_buffer_that_is_no_tensor_of_numbers_gives_its_raw_bytes():
    for x in array.array("h", [1, 2]), memoryview(b"abcd")[::2], np.array([b"ab"]), bytearray():
        assert as_bytes(x) == bytes(x)
