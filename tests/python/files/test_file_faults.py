"""Files that are too large, cut short or damaged. Each test could crash, so it has a process."""

import contextlib
import errno
import io
import json
import os
import random
import resource
import signal
import struct
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from file_samples import values

import ndbridge
from support import own_process, resident_bytes


@own_process
def test_a_save_that_runs_out_of_space_leaves_the_old_file(tmp_path):
    array = ndbridge.zeros(1 << 20)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16))
    for name, data in [("a.npy", array), ("a.npz", {"a": array})]:
        path = tmp_path / name
        path.write_text("old")
        with pytest.raises(OSError) as caught:
            ndbridge.save(path, data)
        assert caught.value.errno == errno.EFBIG
        assert path.read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["a.npy", "a.npz"]


def test_a_process_that_is_killed_during_a_save_leaves_nothing(tmp_path):
    code = "import ndbridge; ndbridge.save('x.npz', {'a': a}, format='npz-compressed')"
    endless = "import numpy as np; a = np.zeros(1 << 32, 'u1'); "
    with subprocess.Popen([sys.executable, "-c", endless + code], cwd=tmp_path) as child:
        try:
            while child.poll() is None and not has_a_file_open_in(child.pid, tmp_path):
                time.sleep(0.01)
        finally:
            child.kill()
    assert (child.returncode, os.listdir(tmp_path)) == (-signal.SIGKILL, [])


def has_a_file_open_in(pid, folder):
    links = Path(f"/proc/{pid}/fd").iterdir()
    with contextlib.suppress(FileNotFoundError):  # It has closed one meanwhile.
        return any(link.readlink().parent == folder for link in links)


@pytest.mark.parametrize("length", [120, 121])
@own_process
def test_a_file_larger_than_memory_opens_without_using_any(tmp_path, length):
    path, size = tmp_path / "data", 8 << 40
    header = json.dumps({"a": {"dtype": "F32", "shape": [size // 4], "data_offsets": [0, size]}})
    path.write_bytes(struct.pack("<Q", length) + header.ljust(length).encode())
    os.truncate(path, 8 + length + size)
    ndbridge.zeros(1)
    before = resident_bytes()
    with pytest.raises(MemoryError, match="mmap=True"):
        ndbridge.load(path)
    loaded = ndbridge.load(path, mmap=True)
    assert memoryview(loaded["a"])[-1] == 0
    assert resident_bytes() - before < 16 << 20
    path.unlink()


@own_process
def test_a_file_cut_short_under_its_mapping_gives_errors(tmp_path):
    path = tmp_path / "data"
    ndbridge.save(path, np.ones((1024, 1024)))
    a, other = ndbridge.load(path, mmap=True), ndbridge.empty((1024, 1024))
    os.truncate(path, 1 << 20)
    for use in (
        lambda: ndbridge.copy(other, a),
        lambda: ndbridge.copy(a, other),
        lambda: a.transpose().contiguous(),
        lambda: ndbridge.save(path, a),
        lambda: ndbridge.save(path, a[::2]),
        lambda: ndbridge.save(path, {"a": a}, format="npz"),
        lambda: ndbridge.save(path, {"a": a}, format="npz-compressed"),
        lambda: ndbridge.save(io.BytesIO(), a),
    ):
        with pytest.raises(OSError, match=r"(?i)bad address"):
            use()
    assert "unreadable" in repr(a)


@own_process
def test_a_damaged_archive_is_refused_or_loads(tmp_path):
    generator, path = random.Random(0), tmp_path / "data"
    for write in (np.savez, np.savez_compressed):
        write(file := io.BytesIO(), a=np.arange(5), b="text")
        whole = file.getvalue()
        for place in range(len(whole)):
            with pytest.raises(ValueError, match="truncated" if place else "empty"):
                ndbridge.load(io.BufferedReader(io.BytesIO(whole[:place])))
            damaged = bytearray(whole)
            damaged[place] ^= generator.randrange(1, 256)
            path.write_bytes(damaged)
            for source in (path, io.BytesIO(damaged)):
                try:
                    loaded = ndbridge.load(source)
                except ValueError:
                    continue
                assert (values(loaded), loaded.metadata) == ({"a": [0, 1, 2, 3, 4]}, {"b": "text"})
                del loaded
    assert ndbridge.stats().live_buffers == 0


@own_process
def test_a_damaged_pickle_is_refused_or_loads():
    import torch

    generator, base, loaded = random.Random(0), torch.arange(6.0), 0
    saved = {"w": torch.nn.Parameter(base.view(2, 3).T), 1: [np.ones(2), b"x", {2.5}]}
    saved["z"] = torch.tensor([1j]).conj()
    for protocol in (0, 2, 5):
        torch.save(saved, file := io.BytesIO(), pickle_protocol=protocol)
        with zipfile.ZipFile(file) as archive:
            members = {name: archive.read(name) for name in archive.namelist() if "/data" in name}
        whole = members["archive/data.pkl"]
        for place in range(len(whole)):
            damaged = bytearray(whole)
            damaged[place] = generator.choice([generator.randrange(256), generator.choice(whole)])
            with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
                for name, data in (members | {"archive/data.pkl": damaged}).items():
                    archive.writestr(name, data)
            file.seek(0)
            with contextlib.suppress(ValueError):
                loaded += bool(repr(ndbridge.load(file)))
    assert loaded > 0
    assert ndbridge.stats().live_buffers == 0
