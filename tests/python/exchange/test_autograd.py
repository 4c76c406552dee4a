"""What torch's autograd learns of our writes, and when a tensor may require grad."""

import weakref

import numpy as np
import pytest
import torch
from peers import ReadOnlyTensorWrapper

import built
import ndbridge
from ndbridge._frameworks import torch as torch_module

probe = built.Lazy("probe")
kinds = built.Lazy("kinds")
pytestmark = pytest.mark.usefixtures("no_leaks")


class Subclass(torch.Tensor):
    pass


def write_and_fail(x):
    with pytest.raises(RuntimeError, match="failed after writing"):
        probe.increment(x, True)


WRITERS = {
    "call": lambda x: probe.increment(x, False),
    "failed call": write_and_fail,
    "iterator": lambda x: next(probe.increments(x)),
    "copy": lambda x: ndbridge.copy(x, np.full(x.shape, 2.0)),
}
WAYS = {
    "itself": lambda x: x,
    "view": lambda x: x[1:],
    "detached": torch.Tensor.detach,
    "many axes": lambda x: x.view([4] + [1] * 9),
    "subclass": lambda x: x.as_subclass(Subclass),
    "frozen parameter": lambda x: torch.nn.Parameter(x, requires_grad=False),
    "import": ndbridge.from_dlpack,
    "view of an import": lambda x: ndbridge.asarray(x.as_subclass(Subclass))[1:],
    "returned by Go": lambda x: probe.transposed(x),
    "array returned by Go": lambda x: probe.transposed(x, framework="ndbridge"),
}


def loss_that_saves(x):
    return (torch.ones(x.shape, requires_grad=True) * x).sum()


def assert_is_stale(loss):
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.oldest
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("writer", WRITERS)
def test_backward_raises_after_a_write(writer, way):
    x = torch.ones(4)
    target, loss = WAYS[way](x), loss_that_saves(x)
    WRITERS[writer](target)
    assert x[-1] >= 2
    assert_is_stale(loss)


def test_each_tensor_in_a_list_is_marked_and_no_input_is():
    read, written = torch.ones(2, dtype=torch.int64), [torch.ones(2).long() for _ in range(20)]
    probe.number([read], written)
    ndbridge.copy(np.empty(2), read)
    assert read._version == 0 and all(x._version == 1 for x in written)


@pytest.mark.parametrize("step", [next, lambda items: items.close(), lambda items: None])
def test_an_iterator_marks_its_later_writes_and_lets_go_at_the_end(step):
    x = torch.zeros(2)
    items = probe.increments(x)
    next(items)
    loss = loss_that_saves(x)
    step(items)
    if step is not next:
        del items
    assert x[0] == 2
    assert_is_stale(loss)
    alive = weakref.ref(x)
    items = x = loss = None
    ndbridge.stats()
    assert alive() is None


def test_a_callback_learns_of_the_writes_before_it():
    x = torch.ones(2)
    losses = [loss_that_saves(x)]

    def callback(a):
        assert_is_stale(losses.pop())
        loss_that_saves(x).backward()  # Go writes nothing meanwhile.
        losses.append(loss_that_saves(x))
        return np.ones(1)

    kinds.apply(x, 2, callback)


def test_a_refused_copy_marks_nothing():
    x = torch.ones(4)
    with pytest.raises(ValueError, match="shape"):
        ndbridge.copy(x, np.ones(3))
    assert x._version == 0


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("way", ["itself", "subclass", "import"])
def test_inference_tensors_can_be_written(writer, way):
    with torch.inference_mode():
        inside, outside = WAYS[way](torch.ones(2)), WAYS[way](torch.ones(2))
        WRITERS[writer](inside)
    WRITERS[writer](outside)
    assert float(inside[0]) == float(outside[0]) >= 2


def test_an_ordinary_tensor_is_marked_in_inference_mode_too():
    x = torch.ones(2)
    loss = loss_that_saves(x)
    with torch.inference_mode():
        probe.increment(x, False)
    assert_is_stale(loss)


def test_the_way_through_python_marks_the_same_tensors():
    with torch.inference_mode():
        inference = torch.ones(1)
    x = torch.ones(1)
    for tensor in inference, x, x.as_subclass(Subclass):
        torch_module.note_writes([tensor])
    assert x._version == 2


TRACKED = {
    "leaf": lambda: torch.ones(1, 2, requires_grad=True),
    "parameter": lambda: torch.nn.Parameter(torch.ones(1, 2)),
    "result": lambda: torch.ones(1, 2, requires_grad=True) * 1,
    "strided": lambda: torch.ones(1, 4, requires_grad=True)[:, ::2],
    "subclass": lambda: torch.ones(1, 2).as_subclass(Subclass).requires_grad_(),
}
if ReadOnlyTensorWrapper:
    TRACKED["read-only"] = lambda: ReadOnlyTensorWrapper(torch.ones(1, 2, requires_grad=True))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("kind", TRACKED)
def test_an_input_may_require_grad_only_while_gradients_are_off(kind, mode, tmp_path):
    x, sums, copied = TRACKED[kind](), np.zeros((1, 2), "f4"), np.zeros((1, 2))
    with pytest.raises(BufferError, match=r"requires grad.*detach.*no_grad"):
        probe.add(x, x, sums)
    with mode():
        probe.add(x, x, sums)
        ndbridge.copy(copied, x)
        ndbridge.save(tmp_path / "x.npy", x)
        writers = WRITERS["call"], lambda x: ndbridge.copy(x, sums)
        for refused in ndbridge.from_dlpack, ndbridge.asarray, *writers:
            with pytest.raises(BufferError, match="requires grad"):
                refused(x)
        with pytest.raises(ValueError, match="read-only"):
            probe.fill_array(x, 5)
    assert sums.tolist() == [[2, 2]]
    assert copied.tolist() == np.load(tmp_path / "x.npy").tolist() == [[1, 1]]


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
def test_an_autograd_function_needs_no_detach():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            y = torch.empty_like(x)
            probe.add(x, x, y)
            return y

        @staticmethod
        def backward(context, gradient):
            return Double.apply(gradient)

        @staticmethod
        def jvp(context, tangent):
            return Double.apply(tangent)

    x = torch.ones(1, 3, requires_grad=True)
    Double.apply(x).square().sum().backward()
    assert x.grad.tolist() == [[8, 8, 8]]
    with torch.autograd.forward_ad.dual_level():
        y = Double.apply(torch.autograd.forward_ad.make_dual(x, x.grad))
        assert torch.autograd.forward_ad.unpack_dual(y).tangent.tolist() == [[16, 16, 16]]


def test_a_subclass_that_requires_grad_keeps_its_own_dlpack():
    class Scaled(torch.Tensor):
        def __dlpack__(self, **keywords):
            return (self.as_subclass(torch.Tensor) * self.scale).__dlpack__(**keywords)

    x, copied = torch.ones(1).as_subclass(Scaled).requires_grad_(), np.zeros(1)
    x.scale = 3
    with torch.no_grad():
        ndbridge.copy(copied, x)
    assert copied[0] == 3
