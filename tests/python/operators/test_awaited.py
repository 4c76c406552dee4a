"""An operator under asyncio."""

import asyncio

import operator_library
import torch

import ndbridge


def test_an_awaited_operator_keeps_its_gradient():
    x = torch.full((1,), 3.0, requires_grad=True)
    asyncio.run(ndbridge.to_goroutine(operator_library.load().mul, x, x)).backward()
    assert x.grad == 6
