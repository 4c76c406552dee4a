"""Direct calls into libcuda.so.1, real or simulated. Nothing here orders anything."""

import contextlib
import ctypes
import functools
import itertools
from ctypes import byref, c_char_p, c_int, c_long, c_size_t, c_uint, c_void_p
from pathlib import Path

LENGTH = 64
SIZE = 4 * LENGTH
LEGACY, PER_THREAD = 1, 2
KERNELS = "delay", "gate"

library = ctypes.CDLL("libcuda.so.1")
SIMULATED = hasattr(library, "cudasim_finish")


def _check(name, *args):
    if code := getattr(library, name)(*args):
        raise RuntimeError(f"{name} failed with {code}")


@functools.cache
def _context(device):
    context = c_void_p()
    _check("cuInit", 0)
    _check("cuDevicePrimaryCtxRetain", byref(context), device)
    return context


@contextlib.contextmanager
def _entered(context):
    _check("cuCtxPushCurrent_v2", context)
    try:
        yield
    finally:
        _check("cuCtxPopCurrent_v2", byref(c_void_p()))


def _current_device():
    device = c_int()
    return 0 if library.cuCtxGetDevice(byref(device)) else device.value


def on_device(device):
    return _entered(_context(device))


def call(name, *args):
    """Call on the current device, which is 0 by default. A bare int is passed as 64 bits."""
    with on_device(_current_device()):
        _check(name, *(c_void_p(arg) if isinstance(arg, int) else arg for arg in args))


def make(name, *args):
    """Call a function whose first parameter is its result."""
    result = c_void_p()
    call(name, byref(result), *args)
    return result.value


def current_context():
    context = c_void_p()
    _check("cuCtxGetCurrent", byref(context))
    return context.value


def is_active(device):
    active = c_int()
    _check("cuDevicePrimaryCtxGetState", device, byref(c_uint()), byref(active))
    return bool(active.value)


def free_bytes():
    free = c_size_t()
    call("cuMemGetInfo_v2", byref(free), byref(c_size_t()))
    return free.value


def new_stream():
    return make("cuStreamCreate", 1)


def is_done(stream):
    try:
        call("cuStreamQuery", stream)
    except RuntimeError as error:
        assert str(error).endswith(" 600"), error
        return False
    return True


def wait(stream, other):
    event = make("cuEventCreate", 2)
    call("cuEventRecord", event, other)
    call("cuStreamWaitEvent", stream, event, 0)
    call("cuEventDestroy_v2", event)


@functools.cache
def _kernels(device):
    here = Path(__file__).parent
    source = next(p for p in (here / "kernels.ptx", here.parent / "sim/kernels.ptx") if p.exists())
    with on_device(device):
        module = make("cuModuleLoadDataEx", source.read_bytes(), 0, None, None)
        return {name: make("cuModuleGetFunction", module, name.encode()) for name in KERNELS}


@functools.cache
def _pinned_slots():
    start = make("cuMemHostAlloc", 256 * SIZE, 1)
    return itertools.cycle(range(start, start + 256 * SIZE, SIZE))


def prepare(device=0):
    """Do ahead of time what may wait for all queued work on a real GPU."""
    _kernels(device)
    _pinned_slots()


def _launch(kernel, stream, argument):
    params = (c_void_p * 1)(ctypes.addressof(argument))
    kernel = _kernels(_current_device())[kernel]
    call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, stream, params, None)


_gates = []


@contextlib.contextmanager
def holding():
    """A delay that is queued in the block lasts until it ends, however slow the host is."""
    gate = c_uint.from_address(next(_pinned_slots()))
    gate.value = 1
    _gates.append(gate)
    try:
        yield
    finally:
        _gates.pop().value = 0


def delay(stream):
    """Hold up a stream, as the simulated driver does by itself, so that a missing wait shows."""
    for gate in _gates:
        _launch("gate", stream, c_void_p(ctypes.addressof(gate)))
    _launch("delay", stream, c_uint(250))


def write(stream, address, value):
    call("cuMemsetD32Async", address, value, LENGTH, stream)


def write_late(stream, address, value):
    delay(stream)
    write(stream, address, value)


def queue_read(stream, address):
    """Return a function that waits for the set of the values."""
    slot = next(_pinned_slots())
    call("cuMemcpyDtoHAsync_v2", slot, address, SIZE, stream)

    def result():
        call("cuStreamSynchronize", stream)
        return set((c_int * LENGTH).from_address(slot))

    return result


def read(stream, address):
    return queue_read(stream, address)()


def count(what):
    """Simulated only: see cudasim_count."""
    library.cudasim_count.restype = c_long
    return library.cudasim_count(what.encode())


def violations():
    """Simulated only: run all work, and return what went wrong."""
    library.cudasim_finish.restype = c_char_p
    return library.cudasim_finish().decode()


def fail(nth, code):
    """Simulated only: see cudasim_fail."""
    library.cudasim_fail(c_long(nth), code)
