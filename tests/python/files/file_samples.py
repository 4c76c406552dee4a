"""What the tests of several file formats share."""

import functools
import io
from pathlib import Path

import numpy as np

import ndbridge

NUMPY_TYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16"
TORCH_TYPES = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32
float64 complex64 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu"""
SHAPES = [(), (0,), (5,), (2, 0, 3), (2, 3, 4)]


def sample(shape, dtype):
    values = np.random.default_rng(0).uniform(0, 100, shape)
    return np.asarray(values * (1 + 2j) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def assert_same(array, want):
    np.testing.assert_array_equal(array, want.astype(want.dtype.newbyteorder("=")), strict=True)


def mapped_ranges(path):
    lines = Path("/proc/self/maps").read_text().splitlines()
    bounds = [line.split()[0].split("-") for line in lines if str(path) in line]
    return [range(int(start, 16), int(end, 16)) for start, end in bounds]


def is_mapped(array, path):
    return any(array.data_ptr() in mapping for mapping in mapped_ranges(path))


def values(tensors):
    return {name: array.numpy().tolist() for name, array in tensors.items()}


def torch_samples():
    import torch

    generator = torch.Generator().manual_seed(0)
    return {
        f"{name} {shape}": (torch.rand(shape, generator=generator) * 9).to(getattr(torch, name))
        for name in TORCH_TYPES.split()
        for shape in SHAPES
    }


def content(tensor):
    import torch

    elements = tensor.flatten().clone(memory_format=torch.contiguous_format)
    return tensor.dtype, tensor.shape, elements.view(torch.uint8).tolist()


def assert_tensors(got, want):
    assert got.keys() == want.keys()
    for name, tensor in want.items():
        tensor = tensor.detach().resolve_conj().resolve_neg()
        assert content(got[name].torch()) == content(tensor), name


class Watched(io.RawIOBase):
    """A stream that ndbridge knows nothing of. It counts what is read."""

    def __init__(self, data, seekable=True):
        self.file, self.can_seek, self.count = io.BytesIO(data), seekable, 0

    def readinto(self, buffer):
        self.count += (count := self.file.readinto(buffer))
        return count

    def seekable(self):
        return self.can_seek

    def seek(self, *arguments):
        return (self.file if self.can_seek else super()).seek(*arguments)


def every_way(path, **options):
    """Load a file by its path, and through each kind of stream."""
    data = path.read_bytes()
    with path.open("rb") as file:
        for source in (path, file, io.BytesIO(data), Watched(data), Watched(data, False)):
            yield functools.partial(ndbridge.load, source, **options)
