"""Builds the Go libraries that tests call, each once in a run."""

import atexit
import functools
import importlib
import os
import shutil
import sys
import tempfile
import textwrap
import zipfile
from pathlib import Path

import ndbridge
import support
from support import ROOT, run

MODULE = "github.com/ndbridge/ndbridge"
SYMBOLIZER = "github.com/ianlancetaylor/cgosymbolizer"


@functools.cache
def workspace():
    folder = Path(tempfile.mkdtemp(prefix="ndbridge-test-"))
    owner = os.getpid()
    atexit.register(lambda: os.getpid() == owner and shutil.rmtree(folder))
    return folder


def new_module(folder):
    """Makes `folder` a Go module that uses this checkout, and needs no network."""
    own = (ROOT / "go.mod").read_text().replace(MODULE, "example.com/user", 1)
    own = "\n".join(line for line in own.splitlines() if not line.startswith("tool "))
    lines = f"require {MODULE} v0.0.0\nreplace {MODULE} => {ROOT}\ntool {MODULE}/cmd/ndbridge\n"
    (folder / "go.mod").write_text(f"{own}\n{lines}")
    shutil.copy(ROOT / "go.sum", folder)


def unpack(dist):
    (wheel,) = dist.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(workspace() / "site")
    return dist


@functools.cache
def probe_dist():
    """Builds four packages of a vendored module into one library, with -symbolize."""
    module = shutil.copytree(Path(__file__).parent / "testdata/usermodule", workspace() / "a user")
    new_module(module)
    (module / "symbolizer/go.mod").write_text(f"module {SYMBOLIZER}\n")
    edits = [f"-require={SYMBOLIZER}@v0.0.0", f"-replace={SYMBOLIZER}=./symbolizer"]
    run("go", "mod", "edit", *edits, "-tool=" + SYMBOLIZER, cwd=module)
    run("go", "mod", "vendor", cwd=module)
    flags = ["-symbolize", "-name=probe", "-ldflags=-X 'example.com/user/probe.stamp=a b'"]
    run("go", "tool", "ndbridge", "build", *flags, "./plain", "./probe/...", "./first", cwd=module)
    return unpack(module / "dist")


@functools.cache
def vision_dist():
    dist = workspace() / "vision"
    run("go", "run", "./cmd/ndbridge", "build", "-o", dist, "./examples/vision", cwd=ROOT)
    return unpack(dist)


def load(name):
    """Imports probe, tally, first or vision."""
    vision_dist() if name == "vision" else probe_dist()
    if (site := str(workspace() / "site")) not in sys.path:
        sys.path.append(site)
    importlib.invalidate_caches()
    return importlib.import_module(name)


def python(*arguments, **options):
    """Runs Python where it can import what has been built."""
    return support.python(*arguments, path=[workspace() / "site"], **options)


def script(source, check=True):
    """Runs code that could crash or hang, with probe imported."""
    probe_dist()
    return python("-c", "import probe\n" + textwrap.dedent(source), check=check, timeout=90)


def lend_packages(site):
    """Puts ndbridge and NumPy in another environment, as if they were installed there."""
    shutil.copytree(Path(ndbridge.__file__).parent, site / "ndbridge")
    info = site / f"ndbridge-{ndbridge.__version__}.dist-info"
    info.mkdir()
    metadata = f"Metadata-Version: 2.1\nName: ndbridge\nVersion: {ndbridge.__version__}\n"
    (info / "METADATA").write_text(metadata)
    for folder in Path(importlib.import_module("numpy").__file__).parents[1].glob("numpy*"):
        (site / folder.name).symlink_to(folder)
