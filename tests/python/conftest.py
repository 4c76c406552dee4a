import gc
import os
import shlex
import sys
from types import SimpleNamespace

import pytest

import ndbridge
from support import ROOT, locked, run

os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_ENABLE_X64", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Or tvm_ffi would give an old torch an exchange table, which users do not have.
os.environ.setdefault("TVM_FFI_DISABLE_TORCH_C_DLPACK", "1")
# Or each of hundreds of child interpreters would compile ndbridge and the tests again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False


def live():
    stats = ndbridge.stats()
    return stats.live_bytes, stats.live_buffers, stats.live_imports, stats.live_exports


def live_without_garbage(expected):
    """A caught exception keeps its frames in a cycle. Collecting is slow, so only if need be."""
    if live() != expected:
        gc.collect()
    return live()


@pytest.fixture(scope="session")
def last_count():
    return SimpleNamespace(live=None)


@pytest.fixture
def no_leaks(last_count):
    """Fails a test that changes the number of live bytes, buffers, imports or exports."""
    before = last_count.live = live_without_garbage(last_count.live)
    yield
    assert live_without_garbage(before) == before


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The prefix of a `make install`, and the flags that pkg-config gives for it."""
    prefix = tmp_path_factory.mktemp("prefix")
    with locked("lib"):
        run("make", "-C", ROOT, "install", f"PREFIX={prefix}")
    env = {**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = run(ROOT / ".venv/bin/pkgconf-pypi", "--cflags", "--libs", "ndbridge", env=env).stdout
    return SimpleNamespace(prefix=prefix, flags=[*shlex.split(flags), f"-Wl,-rpath,{prefix}/lib"])
