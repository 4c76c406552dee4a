"""Sends every producer, dtype and layout through ndbridge to every consumer.

Run as a script, it prints a summary for docs/interop.md, and exits with an error at
the first cell that has a wrong value or an undocumented copy. Its last line on stderr
names the cell, should that crash. --tensorflow adds a sixth library.
"""

import ctypes
import faulthandler
import gc
import os
import sys
from collections import Counter
from itertools import product

os.environ.update(JAX_PLATFORMS="cpu", JAX_ENABLE_X64="1", TF_CPP_MIN_LOG_LEVEL="3")

import jax
import ml_dtypes
import numpy as np
import pyarrow as pa
import torch
import tvm_ffi

import ndbridge
import raw

STANDARD = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
STANDARD += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOAT8 = ["e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]
DTYPES = [np.dtype(name) for name in STANDARD]
DTYPES += [np.dtype(getattr(ml_dtypes, n)) for n in ["bfloat16", *(f"float8_{k}" for k in FLOAT8)]]


def read_only(x):
    x.flags.writeable = False
    return x


LAYOUTS = {
    "vector": lambda x: x.reshape(-1),
    "contiguous": lambda x: x,
    "transposed": lambda x: x.T,
    "stepped": lambda x: x[::2, ::3],
    "offset": lambda x: x.reshape(-1)[1:],
    "reversed": lambda x: x[::-1],
    "broadcast": lambda x: np.ndarray(x.shape, x.dtype, x.view("u1"), strides=(0, x.itemsize)),
    "read-only": lambda x: read_only(x.view()),
    "scalar": lambda x: x[0, 0, ...],
    "empty": lambda x: x[:0],
}


def source(dtype, layout):
    memory = np.zeros(24 * dtype.itemsize + 64, np.uint8)
    base = memory[-memory.ctypes.data % 64 :][: 24 * dtype.itemsize].view(dtype).reshape(4, 6)
    values = np.random.default_rng(0).integers(0, 9, (2, 4, 6))
    base[:] = values[0] + 1j * values[1] if dtype.kind == "c" else values[0].astype(dtype)
    return LAYOUTS[layout](base)


class Library:
    """make(x) gives the library's tensor of a NumPy array, or None if it has no such tensor.

    read(t) gives the values of one and its address, without the help of ndbridge.
    """

    legacy_only = False
    alignment = 1  # It copies what is aligned to less.


class NumPy(Library):
    take = staticmethod(np.from_dlpack)
    legacy_only = np.lib.NumpyVersion(np.__version__) < "2.1.0"

    def make(self, x):
        return x if x.dtype.name in STANDARD else None

    def read(self, t):
        return t, t.ctypes.data


class Torch(Library):
    take = staticmethod(torch.from_dlpack)

    def make(self, x):
        if not hasattr(torch, x.dtype.name) or not x.flags.writeable or min((0, *x.strides)) < 0:
            return None
        bits = x if x.dtype.name in STANDARD else x.view(f"i{x.itemsize}")
        return torch.from_numpy(bits).view(getattr(torch, x.dtype.name))

    def read(self, t):
        name = str(t.dtype).removeprefix("torch.")
        bits = t if name in STANDARD else t.view(getattr(torch, f"int{8 * t.itemsize}"))
        return bits.numpy().view(name), t.data_ptr()


class Jax(Library):
    legacy_only, alignment = True, 64

    def take(self, a):
        if jax.__version_info__ < (0, 8, 1) and not a.is_contiguous():
            raise BufferError("this JAX misreads any other layout, so only a.jax() is safe")
        return jax.dlpack.from_dlpack(a)

    def make(self, x):
        return jax.device_put(x.copy()) if x.flags.c_contiguous and x.flags.writeable else None

    def read(self, t):
        return np.asarray(t), t.unsafe_buffer_pointer()


class Arrow(Library):
    def take(self, a):
        return pa.Tensor.from_dlpack(a)

    def make(self, x):
        if x.dtype.name not in STANDARD or x.dtype.kind in "bc" or min((0, *x.strides)) < 0:
            return None
        return pa.array(x) if x.ndim == 1 else pa.Tensor.from_numpy(x)

    def read(self, t):
        values = t.to_numpy()
        return values, values.ctypes.data


class TvmFfi(Library):
    take = staticmethod(tvm_ffi.from_dlpack)

    def make(self, x):
        tensor = Torch().make(x)
        return None if tensor is None or refuses_directly(tensor) else tvm_ffi.from_dlpack(tensor)

    def read(self, t):
        tensor = raw.peek(t.__dlpack__()).tensor  # It cannot name a complex dtype.
        dtype = np.dtype(f"complex{tensor.bits}" if tensor.code == 5 else str(t.dtype))
        span = 1 + sum((n - 1) * stride for n, stride in zip(t.shape, t.strides, strict=True))
        memory = ctypes.string_at(t.data_ptr(), span * dtype.itemsize if t.numel() else 0)
        strides = [stride * dtype.itemsize for stride in t.strides]
        return np.ndarray(t.shape, dtype, memory, strides=strides), t.data_ptr()


class TensorFlow(Library):
    """It exchanges only raw legacy capsules."""

    legacy_only, alignment = True, 64

    def __init__(self):
        import tensorflow

        self.tf = tensorflow

    def take(self, a):
        return self.tf.experimental.dlpack.from_dlpack(a.to_dlpack())

    def make(self, x):
        if x.dtype.name not in [*STANDARD, "bfloat16"] or not x.flags.c_contiguous:
            return None
        return self.tf.constant(x)

    def read(self, t):
        capsule = self.tf.experimental.dlpack.to_dlpack(t)
        return np.asarray(t.numpy()), raw.peek(capsule).tensor.data or 0


def may_copy(a, consumer):
    """The documented reasons for a copy."""
    return (
        min((0, *a.stride())) < 0
        or (a.readonly and (consumer.legacy_only or isinstance(consumer, Torch)))
        or a.data_ptr() % consumer.alignment != 0
    )


def refuses_directly(tensor):
    try:
        try:
            tensor.__dlpack__(max_version=(1, 0))
        except TypeError:
            tensor.__dlpack__()
    except Exception:
        return True
    return False


def verdict(producer, consumer, want):
    tensor = producer.make(want)
    if tensor is None:
        return None
    try:
        a = ndbridge.from_dlpack(tensor)
    except Exception:
        assert refuses_directly(tensor), "ndbridge refused what the producer offers"
        return "refused"
    assert not want.size or a.data_ptr() == producer.read(tensor)[1], "the import is a copy"
    try:
        taken = consumer.take(a)
    except Exception:
        a.__dlpack__()  # The refusal is the consumer's own.
        assert want.dtype != "float32" or want.shape != (24,), "the plainest tensor was refused"
        return "refused"
    got, address = consumer.read(taken)
    assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())
    if address == a.data_ptr() or not want.size:
        return "shared"
    assert may_copy(a, consumer), "no rule calls for this copy"
    return "copied"


def main():
    faulthandler.enable()
    libraries = {
        "NumPy": NumPy(),
        "torch": Torch(),
        "JAX": Jax(),
        "pyarrow": Arrow(),
        "tvm-ffi": TvmFfi(),
    }
    if not hasattr(pa.Tensor, "from_dlpack"):
        del libraries["pyarrow"]
    if "--tensorflow" in sys.argv:
        libraries["TensorFlow"] = TensorFlow()
    print("| From \\ to | " + " | ".join(libraries) + " |")
    print("| --- " * (len(libraries) + 1) + "|")
    for name, producer in libraries.items():
        cells = []
        for other, consumer in libraries.items():
            counts = Counter()
            for dtype, layout in product(DTYPES, LAYOUTS):
                print(name, other, dtype, layout, file=sys.stderr)
                counts[verdict(producer, consumer, source(dtype, layout))] += 1
            cells.append(" / ".join(str(counts[v]) for v in ("shared", "copied", "refused")))
        print(f"| {name} | " + " | ".join(cells) + " |")
    jax.clear_caches()
    gc.collect()
    assert ndbridge.stats().live_buffers == 0, ndbridge.stats()


if __name__ == "__main__":
    main()
