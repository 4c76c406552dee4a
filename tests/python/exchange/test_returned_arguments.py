"""A result that lies in an argument's memory holds that memory, and no earlier result."""

import weakref

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch

import built
import ndbridge

probe = built.Lazy("probe")
kinds = built.Lazy("kinds")
pytestmark = pytest.mark.usefixtures("no_leaks")

VALUES = np.arange(6, dtype="f4").reshape(2, 3)


def inference_tensor():
    with torch.inference_mode():
        return torch.tensor(VALUES)


MAKERS = {
    "numpy": VALUES.copy,
    "numpy with gaps": lambda: VALUES.copy()[::-1, ::2],
    "numpy, read-only": lambda: np.frombuffer(VALUES.tobytes(), "f4"),
    "numpy, bfloat16": lambda: VALUES.astype(ml_dtypes.bfloat16),
    "numpy, many axes": lambda: VALUES.reshape([6] + [1] * 9),
    "numpy, empty": lambda: np.ones((0, 2)),
    "numpy, 0-d": lambda: np.array(3),
    "torch": lambda: torch.tensor(VALUES),
    "torch with gaps": lambda: torch.tensor(VALUES)[1:, ::2],
    "torch, empty": lambda: torch.ones(0, 2),
    "torch, inference": inference_tensor,
    "torch, parameter": lambda: torch.nn.Parameter(torch.tensor(VALUES), requires_grad=False),
    "ndbridge": lambda: ndbridge.asarray(VALUES),
}


def check_stays_flat(x, step):
    before = ndbridge.asarray(x)
    x = step(step(x))
    live, early = ndbridge.stats().live_buffers, weakref.ref(x := step(x))
    for _ in range(101):
        x = step(x)
    assert ndbridge.stats().live_buffers <= live
    after = ndbridge.asarray(x)
    assert early() is None or isinstance(x, jnp.ndarray)  # JAX's is the same object.
    assert (after.dtype, after.readonly) == (before.dtype, before.readonly)
    assert after.data_ptr() == before.data_ptr() or not before.nbytes
    assert np.array_equal(after.numpy(), before.numpy())


@pytest.mark.parametrize("kind", MAKERS)
def test_feeding_a_result_back_stays_flat(kind):
    check_stays_flat(MAKERS[kind](), lambda x: probe.twice(x)[1])
    check_stays_flat(MAKERS[kind](), lambda x: probe.transposed(x))


def through_a_kept_array(x):
    probe.keep(x)
    return probe.take_kept(framework=type(x).__module__.partition(".")[0].removesuffix("lib"))


def through_both(x):
    a = ndbridge.asarray(ndbridge.asarray(x).torch())
    return ndbridge.asarray(ndbridge.asarray(a.numpy()).torch()).numpy()


STEPS = {
    "callback": lambda x: kinds.apply(x, 2, lambda same: same),
    "iterator": lambda x: next(probe.repeat(x, 1)),
    "kept": through_a_kept_array,
    "numpy": lambda x: ndbridge.asarray(x).numpy(),
    "a view of numpy": lambda x: ndbridge.asarray(x)[...].numpy().T.T,
    "np.asarray": lambda x: np.asarray(ndbridge.asarray(x)),
    "memoryview": lambda x: ndbridge.asarray(memoryview(ndbridge.asarray(x))).numpy(),
    "np.from_dlpack": lambda x: np.from_dlpack(ndbridge.asarray(x)),
    "torch": lambda x: ndbridge.asarray(x).torch(),
    "a view of torch": lambda x: ndbridge.asarray(x).transpose().torch(),
    "jax": lambda x: ndbridge.asarray(x).jax(),
    "two frameworks": through_both,
}
STARTS = {
    **{kind: MAKERS[kind] for kind in ("numpy", "torch", "torch with gaps", "torch, inference")},
    "numpy, many axes": MAKERS["numpy, many axes"],
    "memmap": lambda: VALUES.copy().view(np.memmap),
    "Go's, in NumPy": lambda: ndbridge.asarray(VALUES).astype("float32").numpy(),
    "Go's, in torch": lambda: ndbridge.asarray(VALUES).astype("float32").torch(),
    "jax": lambda: jnp.asarray(VALUES),
}


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("step", STEPS)
def test_every_way_back_stays_flat(step, start):
    x, live = STARTS[start](), []
    total = float(x.sum())
    for _ in range(2):
        for _ in range(20):
            x = STEPS[step](x)
        stats = ndbridge.stats()
        live.append((stats.live_buffers, stats.live_imports, stats.live_exports))
    assert live[0] == live[1] and float(x.sum()) == total


def test_a_memoryview_of_an_array_is_no_new_import():
    a = ndbridge.zeros((2, 3))
    before, view = ndbridge.stats().live_imports, memoryview(a)
    again = ndbridge.asarray(view.toreadonly())
    assert ndbridge.stats().live_imports == before
    assert (again.data_ptr(), again.shape, again.readonly) == (a.data_ptr(), (2, 3), True)


def test_a_returned_input_stays_flat_and_read_only():
    check_stays_flat(probe.echo(VALUES), lambda x: probe.echo(x))
    assert not probe.echo(VALUES).flags.writeable


def test_jax_stays_flat_too():
    check_stays_flat(jnp.asarray(VALUES), lambda x: probe.echo(x))
    square = jnp.asarray(VALUES[:, :2])
    assert probe.transposed(square).tolist() == square.T.tolist()


@pytest.mark.parametrize("make", [np.full, lambda n, value: torch.full((n,), value)])
def test_each_result_holds_its_own_argument(make):
    arguments = [make(1000, i) for i in range(30)]
    results = probe.backwards(arguments)
    assert all(result is not argument for result in results for argument in arguments)
    del arguments
    overwriters = [make(1000, -1) for _ in range(30)]
    assert [int(x[-1]) for x in results] == list(range(30))[::-1] and overwriters


def test_a_tensor_that_requires_grad_comes_back_as_a_copy():
    weights = torch.ones(2, requires_grad=True)
    with torch.no_grad():
        probe.transposed(weights).zero_()
    assert weights.tolist() == [1, 1]
