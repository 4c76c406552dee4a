"""An operator under asyncio."""

import asyncio
import threading

import jax.numpy as jnp
import numpy as np
import pytest
import torch

from ndbridge import to_goroutine

pytestmark = pytest.mark.usefixtures("no_leaks")


@pytest.mark.parametrize("library", [np, torch, jnp])
def test_it_gives_what_a_call_does(ops, library):
    x = library.asarray([1, 0, 3], dtype=library.float32)
    for operator in ops.moments, ops.positive, ops.rms_norm:
        np.testing.assert_equal(
            *map(as_numpy, (asyncio.run(to_goroutine(operator, x)), operator(x)))
        )


def as_numpy(results):
    return [np.asarray(x) for x in (results if isinstance(results, tuple) else [results])]


def test_one_that_no_framework_has_to_see_takes_no_thread(ops):
    async def main():
        threads, xs = threading.active_count(), np.arange(500.0).reshape(-1, 1)
        squares = await asyncio.gather(*(to_goroutine(ops.mul, x, x) for x in xs))
        assert threading.active_count() <= threads and (squares == xs**2).all()

    asyncio.run(main())


def test_gradients_follow_the_awaiting_threads_mode(ops):
    x = torch.full((1,), 3.0, requires_grad=True)
    asyncio.run(to_goroutine(ops.mul, x, x)).backward()
    assert x.grad == 6
    for options in {}, {"framework": "torch"}:
        with torch.no_grad():
            assert not asyncio.run(to_goroutine(ops.mul, x, x, **options)).requires_grad
