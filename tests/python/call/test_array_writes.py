"""Autograd hears of what Go may write through an *ndarray.Array."""

import pytest
import torch

import built
import ndbridge

probe = built.Lazy("probe")
pytestmark = pytest.mark.usefixtures("no_leaks")


def holder(source, *arrays):
    return {"source": source, "arrays": {"all": arrays}}


def product():
    """Returns a tensor that a backward pass needs, that pass, and the weight."""
    weight, x = torch.ones(2, requires_grad=True), torch.ones(2)
    return x, (weight * x).sum().backward, weight


WRITERS = {
    "parameter": lambda x: probe.fill_array(x, 5),
    "import": lambda x: probe.fill_array(ndbridge.from_dlpack(x), 5),
    "nested": lambda x: probe.fill_all(holder(None, x)),
    "callback's result": lambda x: probe.fill_all(holder(None), lambda: x),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_write_stops_the_backward_pass(writer):
    x, backward, _ = product()
    WRITERS[writer](x)
    assert x.tolist() == [5, 5]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        backward()


def test_an_in_beside_an_array_is_not_written():
    x, backward, weight = product()
    probe.fill_all(holder(x, torch.ones(1)))
    backward()
    assert weight.grad.tolist() == [1, 1]


def test_go_cannot_write_to_what_is_declared_read_only():
    x, backward, weight = product()
    for arguments in [holder(None, x)], [holder(None), lambda: x]:
        with pytest.raises(ValueError, match="read-only"):
            probe.fill_read_only(*arguments)
    backward()
    assert x.tolist() == weight.grad.tolist() == [1, 1]
