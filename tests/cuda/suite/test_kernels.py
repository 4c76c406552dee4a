"""The libraries' own kernels. The simulator runs CuPy's PTX, and stand-ins for torch's."""

import cupy
import driver
import numpy as np
import torch
from libraries import CUPY, TORCH, filled, read

import ndbridge


def test_kernels_on_both_sides_of_an_exchange(side):
    with TORCH.on(side):
        tensor = TORCH.filled(1)
        driver.delay(TORCH.stream())
        array = ndbridge.from_dlpack(tensor.add_(1))
    with CUPY.on(side):
        shared = array.cupy()
        driver.delay(CUPY.stream())
        shared *= 3
        back = ndbridge.from_dlpack(shared)
    assert (read(back), set((back.torch() * 2).tolist())) == ({6}, {12})


def test_our_strided_copy_follows_cupys_kernel(side):
    def view(library):
        return library.arange(24, dtype="int32").reshape(2, 3, 4).transpose(2, 0, 1)[::-1]

    with CUPY.on(side):
        driver.delay(CUPY.stream())
        assert np.array_equal(ndbridge.from_dlpack(view(cupy)).contiguous().cupy().get(), view(np))


def test_our_memory_outlives_a_kernel_on_a_side_stream():
    tensor = filled(2).torch()
    with TORCH.side_stream():
        driver.delay(TORCH.stream())
        doubled = tensor * 2
        del tensor
        for _ in range(600):
            ndbridge.full(driver.LENGTH, -1, "int32", "cuda").__dlpack__(stream=-1)
        assert set(doubled.tolist()) == {4}


def test_a_captured_kernel_survives_a_reclaim():
    graph, tensor = torch.cuda.CUDAGraph(), TORCH.filled(1).add_(1)
    filled(0).torch()
    with torch.cuda.graph(graph):
        ndbridge.cuda.trim()
        tensor.add_(1)
    graph.replay()
    assert TORCH.read(tensor) == {3}
