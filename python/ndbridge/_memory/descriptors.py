"""Passes file descriptors to other processes of the same user.

multiprocessing's own service listens on a path, which a killed process leaves behind, and
needs a free descriptor for each offer and each connection. This one uses the abstract
namespace, which has no files, and datagrams, so that it works when no descriptor is left.

This file also runs as a program, so it imports only the standard library.
"""

from __future__ import annotations

import contextlib
import io
import marshal
import os
import select
import socket
import struct
import sys
import threading
import time
from typing import Any, NamedTuple

_TIMEOUT_SECONDS = 30
_CHECK_SECONDS = 0.25  # Between looks at whether another process has ended.
_EXIT_WAIT_SECONDS = 0.1  # Enough for a receiver that is already waiting.
_AFTER_QUEUES = -100  # A finalizer's priority. Queues are flushed at -5.
_KEY_BYTES = 16
_CREDENTIALS = struct.Struct("iII")  # struct ucred: pid, uid and gid.
_DESCRIPTOR = struct.Struct("i")
_FOUND, _MISSING = b"y", b"n"


class _Message(NamedTuple):
    data: bytes
    descriptor: int | None
    address: Any
    # Any user can send to an abstract address, or take one that has become free.
    is_from_same_user: bool


def _bind(address: str) -> socket.socket:
    """For "", the kernel picks an abstract address."""
    endpoint = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    endpoint.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, True)
    endpoint.bind(address)
    return endpoint


def _write(endpoint: socket.socket, data: bytes, to: Any, descriptor: int | None = None) -> None:
    effective = _CREDENTIALS.pack(os.getpid(), os.getresuid()[1], os.getresgid()[1])
    control = [(socket.SOL_SOCKET, socket.SCM_CREDENTIALS, effective)]
    if descriptor is not None:
        control.append((socket.SOL_SOCKET, socket.SCM_RIGHTS, _DESCRIPTOR.pack(descriptor)))
    endpoint.sendmsg([data], control, 0, to)


def _read(endpoint: socket.socket, *, with_descriptor: bool) -> _Message:
    room = socket.CMSG_SPACE(_CREDENTIALS.size)
    # Without its padding, a Python that was built for an old glibc misses the last part.
    room += socket.CMSG_SPACE(_DESCRIPTOR.size) if with_descriptor else 0
    data, control, _, address = endpoint.recvmsg(_KEY_BYTES, room, socket.MSG_CMSG_CLOEXEC)
    parts = {kind: part for _, kind, part in control}
    descriptors = memoryview(parts.get(socket.SCM_RIGHTS, b"")).cast("i")
    for unwanted in descriptors[1:]:  # The padding has room for one more.
        os.close(unwanted)
    user = _CREDENTIALS.unpack(parts[socket.SCM_CREDENTIALS])[1]
    return _Message(data, descriptors[0] if descriptors else None, address, user == os.geteuid())


class Offer(NamedTuple):
    """Where a descriptor waits to be fetched. It can be pickled."""

    address: bytes
    key: bytes

    def fetch(self) -> int:
        """Get the descriptor. It works once, and the caller closes the result."""
        with _bind("") as endpoint:
            try:
                reply = self._ask(endpoint)
            except OSError as error:
                raise ConnectionError(
                    "cannot fetch a shared array: its sender was killed, or has ended"
                ) from error
        if not reply.is_from_same_user:
            if reply.descriptor is not None:
                os.close(reply.descriptor)
            raise ConnectionError("cannot fetch a shared array: its sender is another user")
        if reply.descriptor is None:
            reason = "too many open files" if reply.data == _FOUND else "it was already received"
            raise ConnectionError(f"cannot fetch a shared array: {reason}")
        return reply.descriptor

    def _ask(self, endpoint: socket.socket) -> _Message:
        endpoint.settimeout(_TIMEOUT_SECONDS)
        endpoint.connect(self.address)
        _write(endpoint, self.key, self.address)
        endpoint.settimeout(_CHECK_SECONDS)
        for _ in range(int(_TIMEOUT_SECONDS / _CHECK_SECONDS)):
            with contextlib.suppress(TimeoutError):
                return _read(endpoint, with_descriptor=True)
            if endpoint.connect_ex(self.address) != 0:
                break  # The sender has ended, perhaps just after it answered.
        return _read(endpoint, with_descriptor=True)


class _Server:
    """A socket, and by key each descriptor that waits there with the object that keeps it open."""

    def __init__(self, endpoint: socket.socket) -> None:
        endpoint.setblocking(False)  # No receiver can hold up the others.
        self.endpoint = endpoint
        self.waiting: dict[bytes, tuple[int, object]] = {}
        self.answering = threading.Lock()

    def serve(self) -> None:
        while True:
            self.answer(None)

    def answer(self, timeout_ms: float | None) -> None:
        """Answer the next request, if one comes in time."""
        requests = select.poll()
        requests.register(self.endpoint, select.POLLIN)
        if requests.poll(timeout_ms):
            # A receiver that dies must not end the service.
            with self.answering, contextlib.suppress(OSError):
                self._reply(_read(self.endpoint, with_descriptor=False))

    def _reply(self, request: _Message) -> None:
        is_waiting = request.data in self.waiting
        if request.address is None or not (is_waiting or request.is_from_same_user):
            return
        if is_waiting and request.is_from_same_user:
            descriptor, owner = self.waiting.pop(request.data)
            # Free-threaded Python would leave a dropped view to its own thread, which may sleep.
            with owner if isinstance(owner, memoryview) else contextlib.nullcontext():
                _write(self.endpoint, _FOUND, request.address, descriptor)
        else:
            _write(self.endpoint, _MISSING, request.address)

    def close(self) -> None:
        self.waiting.clear()
        self.endpoint.close()


class _Sender:
    """This process's server, which starts at the first offer."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._server: _Server | None = None
        self._helper: object = None
        self._plan_exit()

    def offer(self, descriptor: int, owner: object) -> Offer:
        """Hold `owner`, which keeps `descriptor` open, until the result has been fetched."""
        with self._lock:
            if self._server is None:
                server = _Server(_bind(f"\0ndbridge-{os.urandom(_KEY_BYTES).hex()}"))
                threading.Thread(target=server.serve, name="ndbridge-sender", daemon=True).start()
                self._server = server
            key = os.urandom(_KEY_BYTES)
            self._server.waiting[key] = descriptor, owner
            return Offer(self._server.endpoint.getsockname(), key)

    def restart_in_child(self) -> None:
        """Drop what belongs to the parent, whose thread did not survive the fork."""
        if self._server is not None:
            self._server.close()
        self._lock, self._server = threading.Lock(), None
        self._plan_exit()

    def _plan_exit(self) -> None:
        """Have a worker call _leave. The first offer is too late: it may come during the exit."""
        if (util := sys.modules.get("multiprocessing.util")) is None:
            return  # Every worker has it.

        def plan(sender: _Sender) -> None:
            util.Finalize(None, sender._leave, exitpriority=_AFTER_QUEUES)

        plan(self)
        util.register_after_fork(self, plan)  # A forked worker starts by dropping all finalizers.

    def _leave(self) -> None:
        """Leave what has not been fetched with a helper process, so that the worker can end."""
        parent = sys.modules["multiprocessing"].parent_process()
        if parent is None or self._server is None or _in_data_loader():
            return
        deadline = time.monotonic() + _EXIT_WAIT_SECONDS
        while self._server.waiting and time.monotonic() < deadline:
            time.sleep(0.001)
        with self._lock:
            server, self._server = self._server, None
        server.answering.acquire()  # For good: later requests queue for the helper.
        with contextlib.closing(server):
            if server.waiting and not getattr(sys, "frozen", False):
                self._helper = _start_helper(server, parent.pid)


def _in_data_loader() -> bool:
    """Such a worker ends only once its remaining batches are unwanted."""
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


def _start_helper(server: _Server, parent: int) -> object:
    """Run this file in a new interpreter. A fork would hold all of the worker's memory."""
    import subprocess

    descriptors = {key: descriptor for key, (descriptor, _) in server.waiting.items()}
    helper = subprocess.Popen(
        [sys.executable, "-I", "-S", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[server.endpoint.fileno(), *descriptors.values()],
        start_new_session=True,  # The parent may survive Ctrl-C.
    )
    assert helper.stdin is not None
    with helper.stdin as pipe:
        pipe.write(marshal.dumps((server.endpoint.fileno(), descriptors, parent)))
    return helper


def _run_helper() -> None:
    """Serve a worker's descriptors until all are fetched, or its parent has ended."""
    endpoint, descriptors, parent = marshal.load(sys.stdin.buffer)
    server = _Server(socket.socket(fileno=endpoint))
    files = {descriptor: io.FileIO(descriptor) for descriptor in set(descriptors.values())}
    server.waiting = {key: (number, files[number]) for key, number in descriptors.items()}
    files.clear()  # Each now closes with the last offer of it.
    with contextlib.suppress(ProcessLookupError):
        while server.waiting:
            os.kill(parent, 0)
            server.answer(_CHECK_SECONDS * 1000)


if __name__ == "__main__":
    _run_helper()
else:
    _sender = _Sender()
    os.register_at_fork(after_in_child=_sender.restart_in_child)
    offer = _sender.offer
