"""CUDA devices, streams and events.

Memory comes from the ordinary functions: ndbridge.empty(shape, device="cuda:0"), or
"cuda_host" for pinned memory and "cuda_managed". Exchanges and copies order themselves,
so a stream is needed only to overlap copies, or to run other code on an address.

A `device` is a GPU's ordinal, a name such as "cuda:0", or a torch.device.
"""

import operator
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from . import _core
from ._array import names
from ._go import cuda as go
from ._go.cuda import DeviceInfo, Event

__all__ = [
    "DeviceInfo",
    "Event",
    "Stream",
    "default_stream",
    "device_count",
    "device_info",
    "external_stream",
    "trim",
]


def _ordinal(device: object) -> int:
    code = names.device_code(f"cuda:{device}" if isinstance(device, int) else device)
    if not names.device_name(code).startswith("cuda:"):
        raise ValueError(f"want a device such as 'cuda:0', got {device!r}")
    return code >> 32


def device_count() -> int:
    """Return the number of GPUs, which is 0 on a machine without CUDA."""
    return go.device_count()


def device_info(device: object = 0) -> DeviceInfo:
    """Describe a GPU. Pooled and pending memory does not count as free: see trim."""
    return go.read_device_info(_ordinal(device))


def trim() -> None:
    """Wait for all pending memory and free it, then empty the pools of every Go library."""
    _core._cuda_trim()


class Stream:
    """A queue of work on one GPU. Stream(device) makes a new, non-blocking one.

    Any thread may use it. It is closed by `close`, by `with`, or when it is collected.
    While it is being captured into a graph, its methods raise and leave the capture intact.
    """

    def __init__(self, device: object = 0) -> None:
        self._ordinal = _ordinal(device)
        self._stream = go.new_stream(self._ordinal)

    @property
    def device(self) -> str:
        """The name of the GPU."""
        return f"cuda:{self._ordinal}"

    @property
    def handle(self) -> int:
        """The CUstream, which is also the stream's number in DLPack."""
        return self._stream.handle()

    def __cuda_stream__(self) -> tuple[int, int]:
        """Serve the protocol by which CUDA libraries accept one another's streams."""
        return 0, self.handle

    def copy(self, dst: Any, src: Any) -> None:
        """Queue ndbridge.copy on this stream, without waiting for pinned or managed memory.

        dst must be on this GPU, or else in host memory with src on this GPU.
        """
        self._stream.copy(dst, src)

    @contextmanager
    def use(self, *arrays: Any) -> Iterator[None]:
        """Let other code work on arrays in device, pinned or managed memory.

        What the block queues on this stream comes after the arrays' earlier work, and before
        their later work, exports and reuse, even if the block closes them or raises.
        """
        with ExitStack() as views:
            held = [views.enter_context(a[...]) if type(a) is _core.Array else a for a in arrays]
            self._stream.use(held)
            try:
                yield
            finally:
                self._stream.use(held)

    def record(self) -> Event:
        """Return an event after the work so far."""
        return self._stream.record()

    def wait(self, event: Event) -> None:
        """Make later work wait for an event of any GPU, without blocking."""
        self._stream.wait(event)

    def synchronize(self) -> None:
        """Wait for the work so far."""
        self._stream.synchronize()

    def is_done(self) -> bool:
        """Return whether all the work has ended."""
        return self._stream.is_done()

    def close(self) -> None:
        """End the use of the stream. Queued work still runs. Later calls do nothing."""
        self._stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _borrowed(ordinal: int, stream: go.Stream) -> Stream:
    borrowed = Stream.__new__(Stream)
    borrowed._ordinal, borrowed._stream = ordinal, stream
    return borrowed


def default_stream(device: object = 0) -> Stream:
    """Return the stream of the copies and fills that name none. It is never destroyed.

    It is not CUDA's legacy default stream, which is external_stream(device, 1).
    """
    ordinal = _ordinal(device)
    return _borrowed(ordinal, go.default_stream(ordinal))


def external_stream(device: object, handle: int) -> Stream:
    """Borrow another library's stream, which must outlive its use.

    The handle is torch's stream.cuda_stream or CuPy's stream.ptr. 0 and 1 are the legacy
    default stream, and 2 is the calling thread's own.
    """
    ordinal = _ordinal(device)
    return _borrowed(ordinal, go.external_stream(ordinal, operator.index(handle)))
