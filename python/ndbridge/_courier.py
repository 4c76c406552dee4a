"""Passes file descriptors to other processes of the same user.

multiprocessing's own service listens on a path, which a killed process leaves
behind. This one uses the abstract namespace, which has no files.

This file also runs as a program, so it imports only the standard library.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import select
import socket
import struct
import sys
import threading
import time
from typing import NamedTuple

_TIMEOUT_SECONDS = 30
_LINGER_SECONDS = 0.1  # Enough for a receiver that is already waiting.
_PARENT_CHECK_MS = 250
_AFTER_QUEUES = -100  # A finalizer's priority. Queues are flushed at -5.
_KEY_BYTES = 16
_CREDENTIALS = struct.Struct("iII")  # struct ucred: pid, uid and gid.


def _is_same_user(connection: socket.socket) -> bool:
    """Any user can connect to an abstract address, or take one that has become free."""
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    user: int = _CREDENTIALS.unpack(peer)[1]
    return user == os.geteuid()


class Ticket(NamedTuple):
    """A picklable claim on a descriptor."""

    address: bytes
    key: bytes

    def fetch(self) -> int:
        """Get the descriptor. It works once, and the caller closes the result."""
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
            # Python's own timeout would make connect fail at once on a full backlog.
            for option in socket.SO_SNDTIMEO, socket.SO_RCVTIMEO:
                timeval = struct.pack("ll", _TIMEOUT_SECONDS, 0)
                connection.setsockopt(socket.SOL_SOCKET, option, timeval)
            try:
                connection.connect(self.address)
                if trusted := _is_same_user(connection):
                    connection.send(self.key, socket.MSG_NOSIGNAL)
                    reply, descriptors, _, _ = socket.recv_fds(connection, 1, 1)
            except OSError as error:
                raise ConnectionError(
                    "cannot fetch a shared array: its sender was killed, or has ended"
                ) from error
        if not trusted:
            raise ConnectionError("cannot fetch a shared array: its sender is another user")
        if not descriptors:
            reason = "too many open files" if reply else "it was already received"
            raise ConnectionError(f"cannot fetch a shared array: {reason}")
        os.set_inheritable(descriptors[0], False)
        return descriptors[0]


class _Desk:
    """A listening socket, and the descriptors that wait there by key."""

    def __init__(self, listener: socket.socket, waiting: dict[bytes, int]) -> None:
        self.listener, self.waiting = listener, waiting
        self.answering = threading.Lock()

    def serve(self) -> None:
        while True:
            self.answer(None)

    def answer(self, timeout_ms: int | None) -> None:
        """Serve the next caller, if one comes in time."""
        callers = select.poll()
        callers.register(self.listener, select.POLLIN)
        if not callers.poll(timeout_ms):
            return
        with self.answering:
            try:
                connection, _ = self.listener.accept()
            except OSError:  # Out of descriptors, for now.
                time.sleep(0.1)
                return
            # A receiver that dies must not end the service.
            with connection, contextlib.suppress(OSError):
                self._hand_over(connection)

    def _hand_over(self, connection: socket.socket) -> None:
        if not _is_same_user(connection):
            return
        connection.settimeout(_TIMEOUT_SECONDS)
        descriptor = self.waiting.pop(connection.recv(_KEY_BYTES), None)
        if descriptor is not None:
            try:
                socket.send_fds(connection, [b"\0"], [descriptor])
            finally:
                os.close(descriptor)

    def close(self) -> None:
        while self.waiting:
            os.close(self.waiting.popitem()[1])
        self.listener.close()


class _Courier:
    """Holds descriptors until they are fetched."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._desk: _Desk | None = None
        self._keeper: object = None
        self._plan_exit()

    def send(self, descriptor: int) -> Ticket:
        """Return a claim on a copy of `descriptor`."""
        with self._lock:
            if self._desk is None:
                listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
                listener.bind(f"\0ndbridge-{os.urandom(_KEY_BYTES).hex()}")
                listener.listen()
                desk = _Desk(listener, {})
                threading.Thread(target=desk.serve, name="ndbridge-courier", daemon=True).start()
                self._desk = desk
            key = os.urandom(_KEY_BYTES)
            self._desk.waiting[key] = os.dup(descriptor)
            return Ticket(self._desk.listener.getsockname(), key)

    def restart_in_child(self) -> None:
        """Drop what belongs to the parent, whose thread did not survive the fork."""
        if self._desk is not None:
            self._desk.close()
        self._lock, self._desk = threading.Lock(), None
        self._plan_exit()

    def _plan_exit(self) -> None:
        """Have a worker call _leave. The first send is too late: it may come during the exit."""
        if (util := sys.modules.get("multiprocessing.util")) is None:
            return  # Every worker has it.

        def plan(courier: _Courier) -> None:
            util.Finalize(None, courier._leave, exitpriority=_AFTER_QUEUES)

        plan(self)
        util.register_after_fork(self, plan)  # A forked worker starts by dropping all finalizers.

    def _leave(self) -> None:
        """Leave what is still unclaimed with a keeper, so that the worker can end."""
        parent = sys.modules["multiprocessing"].parent_process()
        if parent is None or self._desk is None or _in_data_loader():
            return
        deadline = time.monotonic() + _LINGER_SECONDS
        while self._desk.waiting and time.monotonic() < deadline:
            time.sleep(0.001)
        with self._lock:
            desk, self._desk = self._desk, None
        desk.answering.acquire()  # For good: later callers queue for the keeper.
        with contextlib.closing(desk):
            if desk.waiting and not getattr(sys, "frozen", False):
                self._keeper = _start_keeper(desk, parent.pid)


def _in_data_loader() -> bool:
    """Such a worker ends only once its remaining batches are unwanted."""
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


def _start_keeper(desk: _Desk, parent: int) -> object:
    """Run this file in a new interpreter. A fork would hold all of the worker's memory."""
    import subprocess

    keeper = subprocess.Popen(
        [sys.executable, "-I", "-S", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[desk.listener.fileno(), *desk.waiting.values()],
        start_new_session=True,  # The parent may survive Ctrl-C.
    )
    assert keeper.stdin is not None
    with keeper.stdin as orders:
        orders.write(marshal.dumps((desk.listener.fileno(), desk.waiting, parent)))
    return keeper


def _keep() -> None:
    """Serve a worker's descriptors until all are fetched, or its parent has ended."""
    listener, waiting, parent = marshal.load(sys.stdin.buffer)
    desk = _Desk(socket.socket(fileno=listener), waiting)
    with contextlib.suppress(ProcessLookupError):
        while desk.waiting:
            os.kill(parent, 0)
            desk.answer(_PARENT_CHECK_MS)


if __name__ == "__main__":
    _keep()
else:
    _courier = _Courier()
    os.register_at_fork(after_in_child=_courier.restart_in_child)
    send = _courier.send
