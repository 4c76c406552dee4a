"""Operators under CUDA autocast."""

import os

import driver
import pytest
import torch
from libraries import TORCH
from torch._subclasses import FakeTensorMode

if not os.environ.get("NDBRIDGE_HAS_EXAMPLE"):
    pytest.skip("the example's wheel is not installed", allow_module_level=True)

import affine
import bodies


def test_autocast_widens_for_a_body_that_wants_float32():
    with FakeTensorMode(), torch.autocast("cuda", torch.bfloat16):
        x = torch.empty(2, dtype=torch.bfloat16, device="cuda")
        results = affine.transform(x), bodies.add(x, x), bodies.negate(x)
    assert [y.dtype for y in results] == [torch.float32, torch.float32, torch.bfloat16]
    assert all(y.is_cuda for y in results)


def compiled(module, name):
    torch.compiler.reset()
    function = getattr(module, name)
    return torch.compile(lambda *values: function(*values), backend="aot_eager", fullgraph=True)


ROADS = {
    "function": getattr,
    "torch.ops": lambda module, name: getattr(getattr(torch.ops, module.__name__), name),
    "compiled": compiled,
}


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("road", ROADS)
def test_forward_and_backward(half, road, side):
    values = torch.tensor([1.01, -255, 40000], dtype=half)  # Tripled, they need float32.
    for module, name, arguments, factor, dtype in [
        (affine, "transform", [3], 3, torch.float32),
        (bodies, "triple", [], 3, torch.float32),
        (bodies, "negate", [], -1, half if half == torch.bfloat16 else torch.float32),
    ]:
        function, seed = ROADS[road](module, name), torch.tensor([1, 0.3, -7], dtype=dtype)
        with TORCH.on(side):
            source, x = values.cuda(), torch.zeros_like(values).cuda()
            driver.delay(TORCH.stream())
            with torch.autocast("cuda", half):
                y = function(x.copy_(source).requires_grad_(), *arguments)
            y.backward(seed.cuda())
            want = factor * values.to(dtype), (factor * seed).to(half)
            torch.testing.assert_close((y.detach().cpu(), x.grad.cpu()), want, rtol=0, atol=0)


def test_only_the_gpus_autocast_widens_its_tensors():
    x = torch.ones(2, dtype=torch.bfloat16).cuda()
    with torch.autocast("cpu", torch.bfloat16):
        assert bodies.add(x, x).dtype == torch.bfloat16
    with torch.autocast("cuda", torch.bfloat16):
        y = bodies.add(x, x)
    assert (y.dtype, y.tolist()) == (torch.float32, [2, 2])
