"""JAX with its CUDA plugin, which the simulator has under `simulate --jax`."""

import os

import driver
import numpy as np
import pytest
from libraries import CUPY, TORCH, filled, filled_late, read

import ndbridge

jax = pytest.importorskip("jax")
if jax.default_backend() != "gpu":
    pytest.skip("JAX has no GPU", allow_module_level=True)


@pytest.mark.parametrize("kind", ["cuda", "cuda_managed"])
@pytest.mark.parametrize("start", [1, 2, 4])
def test_jax_gets_gpu_memory_aligned(kind, start):
    view = filled_late(14, kind)[0][start:]
    shared = view.jax()
    assert shared.unsafe_buffer_pointer() % 16 == 0
    assert (shared.unsafe_buffer_pointer() == view.data_ptr()) == (start == 4)
    assert read(ndbridge.from_dlpack(shared)) == {14}


@pytest.mark.parametrize("kind", ["cuda", "cuda_host", "cuda_managed"])
def test_a_round_trip_through_jax(kind):
    array, stream = filled_late(9, kind)
    shared = array.jax().block_until_ready()
    assert stream.is_done()
    assert shared.unsafe_buffer_pointer() == array.data_ptr()
    back = ndbridge.from_dlpack(shared)
    assert (back.readonly, read(back)) == (True, {9})


@pytest.mark.parametrize("ordinal", [0, -1], ids=["first gpu", "last gpu"])
def test_jaxs_upload_comes_before_our_copy(ordinal):
    device = jax.devices()[ordinal]
    uploaded = jax.device_put(np.full(driver.LENGTH, 5, np.int32), device)
    array = ndbridge.from_dlpack(uploaded)
    assert (array.device, read(array[::-1].contiguous())) == (f"cuda:{device.id}", {5})


def test_a_librarys_work_comes_before_jaxs_download(library, side):
    with library.on(side):
        tensor = library.filled(0)
        library.write_late(tensor, 6)
        shared = ndbridge.from_dlpack(tensor).jax()
    assert set(np.asarray(shared).tolist()) == {6}


@pytest.mark.parametrize("consumer", [TORCH, CUPY], ids=["torch", "cupy"])
def test_a_library_that_would_write_gets_a_copy(consumer):
    shared = filled(7).jax()
    tensor = consumer.convert(ndbridge.from_dlpack(shared))
    assert consumer.address(tensor) != shared.unsafe_buffer_pointer()
    assert consumer.read(tensor) == {7}


@pytest.mark.skipif(driver.SIMULATED, reason="needs a real GPU")
@pytest.mark.parametrize("start", [0, 1, 4])
def test_jax_computes_on_a_view(start):
    array, _ = filled_late(3)
    assert read(ndbridge.from_dlpack(jax.jit(lambda x: x + 1)(array[start:].jax()))) == {4}


needs_wheel = pytest.mark.skipif(
    not os.environ.get("NDBRIDGE_HAS_EXAMPLE"), reason="the example's wheel is not installed"
)


def put(values, ordinal=0):
    return jax.device_put(np.asarray(values, np.float32), jax.devices()[ordinal])


@pytest.fixture
def eager_zeros(monkeypatch):
    """An eager vjp makes zeros with a kernel of XLA's, which the simulator cannot run."""
    if driver.SIMULATED:
        monkeypatch.setattr(
            jax.numpy,
            "zeros_like",
            lambda like, device=None: jax.device_put(np.zeros(like.shape, like.dtype), device),
        )


@needs_wheel
@pytest.mark.parametrize("ordinal", [0, -1], ids=["first gpu", "last gpu"])
@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("kind", ["gpu body", "default stream", "staged"])
def test_an_operator_and_its_gradient(kind, transform, ordinal, eager_zeros):
    import affine
    import bodies

    function, want = {
        "gpu body": (lambda x: affine.transform(affine.transform(x, 2, 1), 3), [[9, 15], [6, 60]]),
        "default stream": (lambda x: bodies.double(bodies.double(x)), [[4, 8], [4, 40]]),
        "staged": (lambda x: bodies.running_sum(x)[0], [[1, 3], [11, 10]]),
    }[kind]

    def both(x, seed):
        y, pull_back = jax.vjp(function, x)
        return y, *pull_back(seed)

    results = transform(both)(put([1, 2], ordinal), put([1, 10], ordinal))
    assert [np.asarray(result).tolist() for result in results] == want
    assert {result.device for result in results} == {jax.devices()[ordinal]}


@needs_wheel
@pytest.mark.parametrize("platform", ["gpu", "cpu"])
def test_an_uncommitted_array_follows_a_committed_one(platform, eager_zeros):
    import affine
    import bodies

    home = jax.devices(platform)[-1]
    x, free = jax.device_put(np.float32([1, 2]), home), jax.device_put(np.float32([1, 10]))
    _, pull_back = jax.vjp(lambda x: affine.transform(x, 2), x)
    results = bodies.add(free, x), *pull_back(free)
    assert [np.asarray(result).tolist() for result in results] == [[2, 12], [2, 20]]
    assert {result.device for result in results} == {home}


@needs_wheel
def test_an_argument_for_the_host_stays_there():
    import bodies

    repeats = jax.device_put(np.int64(2), jax.devices("cpu")[0])
    y = bodies.sum(repeats, jax.device_put(np.float32([1])), [put([3], -1)])
    assert (np.asarray(y).tolist(), y.device) == ([7], jax.devices()[-1])


@needs_wheel
def test_xla_calls_with_scratch_memory_batches_and_errors():
    import bodies

    x = put([[1, 2], [3, 4]])
    assert np.asarray(jax.jit(bodies.triple)(x)).tolist() == [[3, 6], [9, 12]]
    assert np.asarray(jax.jit(jax.vmap(bodies.add))(x, x)).tolist() == [[2, 4], [6, 8]]
    with pytest.raises(Exception, match="//ndbridge:staged"):
        jax.jit(bodies.host_only)(put([1])).block_until_ready()
