"""The Python operations that starve.py runs, in groups by what they need.

Each group is a function. It returns its operations by name, the main ones first, and a
function that lists the objects which they borrow. It leaves all first uses to them.
"""

import contextvars
import functools
import importlib.util
import os
import pickle
import shutil
import tempfile

import kinds
import numpy as np
import probe
import tally

import ndbridge

SHAPE = (260, 260)  # Too large for the library to recycle.


def ours(device="cpu"):
    return ndbridge.zeros(SHAPE, device=device)


def sparing_bytecode(operations):
    """Marks operations that run much Python, in which only what our C and Go allocate fails.

    CPython itself leaks, loses the exception or crashes at some of its other allocations.
    """
    for operation in operations.values():
        operation.spares_bytecode = True
    return operations


def refused(kind, operation, *arguments):
    try:
        operation(*arguments)
    except kind:
        return
    raise AssertionError(f"no {kind.__name__}")


class OldProducer:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def exchanges():
    theirs, data = np.zeros(SHAPE, "float32"), bytearray(1600)
    transposed = theirs.T
    endless = np.lib.stride_tricks.as_strided(theirs, (2,), (1 << 62,))
    take, asarray = ndbridge.from_dlpack, ndbridge.asarray
    return {
        "empty": lambda: ndbridge.empty(SHAPE, "int8"),
        "import": lambda: take(theirs),
        "zeros": lambda: ndbridge.zeros(list(SHAPE)),
        "full": lambda: ndbridge.full(SHAPE, 1.5),
        "shared": lambda: ndbridge.empty_shared(SHAPE, "int8"),
        "import a copy": lambda: take(theirs, copy=True, device="cpu"),
        "import read-only": lambda: take(theirs, writable=False),
        "import from an old producer": lambda: take(OldProducer(ours()), copy=True),
        "import a capsule": lambda: take(ours().to_dlpack(), writable=True),
        "import a buffer": lambda: asarray(data),
        "export": lambda: take(theirs).__dlpack__(max_version=(1, 0)),
        "export a copy": lambda: ours()[::-1].__dlpack__(),
        "export a buffer": lambda: memoryview(asarray(data)),
        "export a buffer of two axes": lambda: memoryview(asarray(theirs)),
        "views": lambda: asarray(theirs).view(1600).reshape(2, -1).transpose()[1:, 0, None],
        "convert": lambda: asarray(theirs).astype("float64"),
        "contiguous": lambda: asarray(transposed).contiguous(),
        "overlapping copy": lambda: ndbridge.copy(theirs, transposed),
        "describe": lambda: (repr(a := ours()), a.shape, a.stride(), a.dtype, a.data_ptr()),
        "refuse a shape": lambda: refused(ValueError, ours().reshape, 7),
        "refuse a malformed tensor": lambda: refused(BufferError, take, endless),
        "statistics": ndbridge.stats,
        "split": lambda: ndbridge._core._split(asarray(theirs)),
    }, lambda: (theirs, transposed, endless, data)


def calls():
    theirs, total = np.zeros(SHAPE, "float32"), np.zeros(3, "int64")
    transposed, vector = theirs.T, np.ones(3, "int64")
    with_handles = {
        "object": lambda: tally.Counter(1).add(1).value(),
        "iterator": lambda: list(probe.repeat(ndbridge.asarray(theirs), 2)),
        "prefetch": lambda: list(probe.prefetched(3, -1, "")),
        "callback with tensors": lambda: kinds.apply(theirs, 2, lambda a: a, framework="ndbridge"),
        "callback with values": lambda: kinds.relay(stride=1, f=lambda *got: (*got[:3], vector)),
    }
    return {
        "call with a copied argument": lambda: probe.address(transposed),
        "call that returns arrays": lambda: probe.twice(ndbridge.asarray(theirs)),
        "call that returns its argument": lambda: probe.echo(theirs, framework="ndbridge"),
        "call that allocates": lambda: probe.ones(SHAPE[0] * SHAPE[1]),
        "call with many tensors": lambda: probe.sum_all([vector] * 20, total),
        "call with texts": lambda: probe.texts("a" * 23, b"b", ["c"] * 9, [b"d"] * 9),
        "call that returns structs": lambda: probe.reports(3),
        "call with maps": lambda: kinds.maps({"a": 1}, {1: {True: vector}}, {}),
        "call that fails": lambda: refused(OSError, probe.read_file, "/no such file"),
        "call with a context": lambda: probe.wait(0, False),
        **sparing_bytecode(with_handles),
    }, lambda: (theirs, transposed, total, vector)


def services():
    folder = tempfile.TemporaryDirectory()
    contextvars.copy_context()  # Python 3.11 crashes if it cannot make a thread's first context.

    def through_file(name, content):
        ndbridge.save(path := os.path.join(folder.name, name), content)
        return ndbridge.load(path)

    def in_scope():
        with ndbridge.scope() as scope:
            return scope.detach(ours().transpose())

    def under_limit():
        ndbridge.set_memory_limit(1 << 20)
        refused(MemoryError, ndbridge.empty, 1 << 20)

    operations = {
        "limit": under_limit,
        "npy": lambda: through_file("a.npy", ours()),
        "safetensors": lambda: through_file("a.safetensors", {"a": ours()}),
        "pickle": lambda: pickle.loads(pickle.dumps(ours(), 5)),
        "scope": in_scope,
        "leak report": lambda: (ours(), ndbridge.leak_report()),
    }
    return sparing_bytecode(operations), tuple


def start_up():
    """A second copy of the extension, and Go in a child of a process where it runs."""
    folder = tempfile.TemporaryDirectory()
    shutil.copy(ndbridge._core.__file__, folder.name)

    def import_extension():
        path = os.path.join(folder.name, "_core.abi3.so")
        spec = importlib.util.spec_from_file_location("ndbridge._core", path)
        try:
            core = importlib.util.module_from_spec(spec)
        except SystemError:  # PyType_FromSpec of Python 3.11 forgets to raise MemoryError.
            raise MemoryError from None
        assert core.asarray(b"abc").shape == (3,)

    def under_limit():
        refused(MemoryError, ndbridge.empty, 1 << 20)

    ndbridge.set_memory_limit(1 << 20)
    return sparing_bytecode({"import": import_extension, "restart": under_limit}), tuple


def torch():
    import torch

    torch.set_num_threads(1)  # Its OpenMP threads do not survive a fork.
    tensor, total = torch.zeros(SHAPE), torch.zeros(SHAPE)
    transposed, deep = tensor.T, torch.zeros((1,) * 9)
    negated, tracked = torch.tensor([1j]).conj().imag, torch.zeros(1, requires_grad=True)
    subclassed = tensor.as_subclass(type("Subclass", (torch.Tensor,), {}))
    take = ndbridge.from_dlpack
    return {
        "refuse a lazy tensor": lambda: refused(BufferError, take, negated),
        "call that returns tensors": lambda: probe.twice(tensor),
        "import from torch": lambda: take(tensor),
        "import a copy from torch": lambda: take(transposed, copy=True),
        "refuse a gradient": lambda: refused(BufferError, probe.address, tracked),
        "export to torch": lambda: ours().torch(),
        "export a copy to torch": lambda: ours()[::-1].torch(),
        "export to torch.from_dlpack": lambda: torch.from_dlpack(ours()),
        "round trip": lambda: take(take(tensor).torch()).torch(),
        "copy between tensors": lambda: ndbridge.copy(tensor, transposed),
        "call that borrows tensors": lambda: probe.add(tensor, transposed, total),
        "call that imports a tensor": lambda: probe.address(deep),
        **sparing_bytecode({"import a subclass": lambda: take(subclassed)}),
    }, lambda: (tensor, total, transposed, deep, negated, tracked, subclassed)


def cuda():
    """On the simulated GPU."""
    import driver  # noqa: F401  (starve.py checks the GPU if this is loaded)
    import torch

    # Not yet, since CUDA does not survive a fork.
    tensor = functools.cache(lambda: torch.empty(64, dtype=torch.int32, device="cuda"))
    host = np.zeros(SHAPE, "float32")

    class Interface:
        def __init__(self, array):
            self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

    def on_stream():
        with ndbridge.cuda.Stream() as stream, stream.use(array := ours("cuda")):
            stream.copy(ours("cuda_host"), array)
            stream.record().synchronize()

    take = ndbridge.from_dlpack
    operations = {
        "allocate on a GPU": lambda: ours("cuda"),
        "import from a GPU": lambda: take(tensor()),
        "pinned and managed": lambda: (ours("cuda_host").numpy(), ours("cuda_managed")),
        "upload and convert": lambda: take(host, device="cuda:1").astype("int8"),
        "strided download": lambda: ndbridge.copy(host, ours("cuda").transpose()),
        "import a copy from a GPU": lambda: take(tensor(), copy=True),
        "import a GPU's capsule": lambda: take(ours("cuda").to_dlpack(), writable=True),
        "import with a stream": lambda: take(OldProducer(ours("cuda")), writable=False),
        "export from a GPU": lambda: ndbridge.zeros(64, "int32", "cuda").torch(),
        "array interface": lambda: ndbridge.asarray(Interface(ours("cuda"))),
        "call with a GPU's tensor": lambda: probe.twice(tensor()),
        "stream": on_stream,
        "describe a GPU": ndbridge.cuda.device_info,
    }
    return sparing_bytecode(operations), lambda: (tensor(), host)
