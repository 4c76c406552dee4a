"""File objects, pipes, and paths that name a descriptor."""

import contextlib
import ctypes
import errno
import gzip
import io
import os
import signal
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from file_samples import values

import ndbridge
from support import own_process

pytestmark = pytest.mark.usefixtures("no_leaks")

LARGE = np.arange(150_000)  # More than a pipe holds, and than is read at once.
every_format = pytest.mark.parametrize("format", ["npy", "safetensors", "npz", "npz-compressed"])


def save(file, format, array=LARGE):
    ndbridge.save(file, array if format == "npy" else {"a": array}, format=format)


def load(file):
    loaded = ndbridge.load(file)
    return (loaded["a"] if isinstance(loaded, dict) else loaded).numpy()


@contextlib.contextmanager
def meanwhile(work):
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(work)
        yield
        done.result()


@every_format
@pytest.mark.parametrize(
    "new_file",
    [
        io.BytesIO,
        tempfile.TemporaryFile,
        tempfile.NamedTemporaryFile,
        tempfile.SpooledTemporaryFile,
        lambda: tempfile.TemporaryFile(buffering=0),  # noqa: SIM115
    ],
)
def test_files_in_a_row_between_other_data(new_file, format):
    with new_file() as file:
        file.write(b"before")
        for array in (LARGE, LARGE[:3], LARGE[:0]):
            save(file, format, array)
        file.write(b"after")
        file.seek(0)
        assert file.read(6) == b"before"
        for array in (LARGE, LARGE[:3], LARGE[:0]):
            assert np.array_equal(load(file), array)
        assert file.read() == b"after"
        with pytest.raises(ValueError, match="empty"):
            load(file)


@pytest.mark.parametrize("before", [b"", b"before"])
def test_a_bytes_io_is_neither_shared_nor_held(before):
    (file := io.BytesIO()).write(before)
    save(file, "npy", LARGE[:3])
    file.seek(len(before))
    loaded = load(file)
    file.getbuffer()[-1] = 1
    file.truncate(len(before) + 20)  # It would fail while anything held the buffer.
    file.seek(len(before))
    with pytest.raises(ValueError, match="truncated") as caught:
        load(file)
    file.close()
    assert caught.tb is not None and loaded.tolist() == [0, 1, 2]


def test_numpy_shares_a_file_object(tmp_path):
    nested = io.BytesIO()
    np.savez(nested, x=1)
    archive = np.frombuffer(nested.getvalue(), np.uint8)  # Its end is not the outer one's.
    with (tmp_path / "data").open("w+b") as file:
        ndbridge.save(file, LARGE)
        np.savez(file, a=archive)
        np.save(file, LARGE)
        file.seek(0)
        assert np.array_equal(np.load(file), LARGE)
        assert np.array_equal(load(file), archive)
        assert np.array_equal(load(file), LARGE)


def test_a_file_object_is_flushed_and_its_name_chooses_npz(tmp_path):
    with (tmp_path / "x.npz").open("wb") as file:
        ndbridge.save(file, {"a": np.arange(2)})
        with np.load(file.name) as got:
            assert got["a"].tolist() == [0, 1]


@every_format
def test_compressed_files_and_members_of_archives(tmp_path, format):
    with gzip.open(tmp_path / "gz", "wb", compresslevel=1) as file:
        save(file, format)
    with gzip.open(tmp_path / "gz") as file:
        assert np.array_equal(load(file), LARGE)
    with zipfile.ZipFile(tmp_path / "zip", "w") as archive, archive.open("member", "w") as file:
        save(file, format)
    with zipfile.ZipFile(tmp_path / "zip") as archive, archive.open("member") as file:
        assert np.array_equal(load(file), LARGE)
    save(tmp_path / "member", format)
    with tarfile.open(tmp_path / "tar", "w") as archive:
        archive.add(tmp_path / "member")
    with tarfile.open(tmp_path / "tar", "r|") as archive:
        assert np.array_equal(load(archive.extractfile(archive.next())), LARGE)


@every_format
@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize("wrap", [lambda file: file, io.BufferedReader])
def test_a_pipe_that_stays_open(format, blocking, wrap):
    reader, writer = (io.FileIO(fd, mode) for fd, mode in zip(os.pipe(), "rw", strict=True))
    os.set_blocking(reader.fileno(), blocking)
    os.set_blocking(writer.fileno(), blocking)
    with reader, writer, meanwhile(lambda: save(writer, format)):
        assert np.array_equal(load(wrap(reader)), LARGE)


class Minimal:
    """A file with nothing but the two methods. It keeps what it is given, and reads little."""

    def __init__(self):
        self.pieces = []

    def write(self, data):
        self.pieces.append(data)

    def read(self, size):
        whole = b"".join(self.pieces)
        self.pieces = [whole[min(size, 7) :]]
        return whole[: min(size, 7)]


@every_format
def test_the_least_that_a_file_object_needs(format):
    save(file := Minimal(), format, LARGE[:5])
    assert load(file).tolist() == [0, 1, 2, 3, 4]


@every_format
def test_readinto_is_used_only_if_it_gives_what_read_does(format):
    class Decrypting(io.BytesIO):
        def read(self, size):
            return (~np.frombuffer(super().read(size), "u1")).tobytes()

    class Keeping(io.BytesIO):
        def readinto(self, room):
            kept.append(room)
            return super().readinto(room)

    kept = []
    save(file := io.BytesIO(), format)
    assert np.array_equal(load(Decrypting(Decrypting(file.getvalue()).read(-1))), LARGE)
    assert np.array_equal(load(Keeping(file.getvalue())), LARGE)
    assert ndbridge.stats().live_bytes > 0  # What the file has kept is still memory.
    assert sum(len(bytes(room)) for room in kept) >= len(file.getvalue())
    kept.clear()


def test_data_after_an_archive_is_not_lost_silently(tmp_path):
    file = io.BytesIO()
    save(file, "npz", LARGE[:2])
    save(file, "npz", LARGE[:3])
    (tmp_path / "two").write_bytes(file.getvalue())
    with pytest.raises(ValueError, match="another follows"):
        load(tmp_path / "two")
    file = io.BufferedReader(io.BytesIO(file.getvalue()))
    file.seekable = lambda: False
    with pytest.raises(ValueError, match="must come last"):
        load(file)


@every_format
def test_a_file_objects_own_errors_come_through(format):
    class Failing(io.BytesIO):
        def read(self, size):
            return super().read(size) if self.tell() < 100_000 else 1 / 0

        def write(self, data):
            return super().write(data) if self.tell() < 100_000 else 1 / 0

    with pytest.raises(ZeroDivisionError):
        save(Failing(), format)
    save(whole := io.BytesIO(), format, np.random.default_rng(0).random(LARGE.size))
    with pytest.raises(ZeroDivisionError):
        load(Failing(whole.getvalue()))


def test_files_of_the_wrong_kind(tmp_path):
    (path := tmp_path / "data").touch()
    for use in (load, lambda file: save(file, "npy")):
        with path.open("r+") as text, pytest.raises(TypeError, match="binary"):
            use(text)
        with pytest.raises(TypeError, match="want a path or a binary file"):
            use(None)
    with path.open("rb") as file, pytest.raises(io.UnsupportedOperation):
        save(file, "npy")
    with pytest.raises(ValueError, match="closed file"):
        load(file)


@pytest.mark.parametrize(
    "pattern",
    ["/dev/fd/{}", "/proc/self/fd/{}", "/proc/thread-self/fd/{}", "/proc/{pid}/fd/{}", "link"],
)
@pytest.mark.parametrize("new_file", [tempfile.TemporaryFile, tempfile.NamedTemporaryFile])
def test_saving_to_a_descriptor_writes_at_its_position(tmp_path, monkeypatch, pattern, new_file):
    monkeypatch.chdir(tmp_path)
    with new_file(dir=tmp_path, buffering=0) as file:
        os.symlink(f"/dev/fd/{file.fileno()}", "link")
        file.write(b"before")
        ndbridge.save(pattern.format(file.fileno(), pid=os.getpid()), LARGE)
        file.write(b"after")
        file.seek(6)
        assert np.array_equal(np.load(file), LARGE)
        assert file.read() == b"after"
    assert os.listdir() == ["link"]


def test_descriptors_of_other_kinds(tmp_path):
    # conda-forge's Python has no os.memfd_create.
    with io.FileIO(ctypes.CDLL(None).memfd_create(b"tensors", 0), "r+") as file:
        ndbridge.save(f"/dev/fd/{file.fileno()}", {"a": np.arange(2)})
        assert values(ndbridge.load(f"/dev/fd/{file.fileno()}")) == {"a": [0, 1]}
    near, far = socket.socketpair()
    with near, far, meanwhile(lambda: save(f"/dev/fd/{far.fileno()}", "npy")):
        assert np.array_equal(load(f"/dev/fd/{near.fileno()}"), LARGE)
    (tmp_path / "old").write_text("old")
    with (tmp_path / "old").open("rb") as file, pytest.raises(OSError) as caught:
        save(f"/dev/fd/{file.fileno()}", "npy")
    assert (caught.value.errno, (tmp_path / "old").read_text()) == (errno.EBADF, "old")


def test_a_descriptor_of_another_process_is_appended_to(tmp_path):
    (log := tmp_path / "log").write_bytes(b"before")
    with log.open("ab") as file, subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=file) as cat:
        save(f"/proc/{cat.pid}/fd/1", "npy")
    with log.open("rb") as file:
        assert file.read(6) == b"before"
        assert np.array_equal(np.load(file), LARGE)


@own_process
def test_saving_to_standard_output_keeps_the_log(tmp_path):
    (log := tmp_path / "log").write_bytes(b"before")
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), sys.stdout.fileno())
    save("/dev/stdout", "npy")
    print("after", flush=True)
    with log.open("rb") as file:
        assert file.read(6) == b"before"
        assert np.array_equal(np.load(file), LARGE)
        assert file.read() == b"after\n"


@own_process
def test_a_pipe_whose_reader_has_gone():
    reader, writer = os.pipe()
    os.close(reader)
    with pytest.raises(BrokenPipeError):
        save(f"/dev/fd/{writer}", "npy")


@own_process
def test_waiting_for_a_fifo_heeds_ctrl_c(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    save(tmp_path / "starts Go", "npy")

    def interrupt(call, *arguments):
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            call(fifo, *arguments)

    interrupt(load)
    interrupt(save, "npy")
    with io.FileIO(fifo, "r+"):  # Now the other end is there, but idle.
        interrupt(load)
        interrupt(save, "npy")
    # Nothing that was interrupted still reads or writes.
    with meanwhile(lambda: save(fifo, "npz")):
        assert np.array_equal(load(fifo), LARGE)
    assert ndbridge.stats().live_buffers == 0
