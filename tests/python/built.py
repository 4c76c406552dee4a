"""Builds the Go libraries that tests call, and keeps them until their sources change."""

import atexit
import functools
import hashlib
import importlib
import importlib.util
import os
import shutil
import sys
import tempfile
import textwrap
import zipfile
from pathlib import Path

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
def fingerprint():
    """A hash of all that a test library is built from."""
    others = ["docs", "contrib", "python", "tests", "ci", "*.md", "*.py", "*_test.go"]
    listing = ["git", "ls-files", "-zco", "--exclude-standard", "--"]
    names = run(*listing, *(f":!{name}" for name in others), cwd=ROOT).stdout
    names += run(*listing, "tests/python/testdata", __file__, cwd=ROOT).stdout
    settings = ["GOVERSION", "GOARCH", "GOFLAGS", "CC", "CGO_CFLAGS", "CGO_LDFLAGS"]
    digest = hashlib.sha256((names + run("go", "env", *settings, cwd=ROOT).stdout).encode())
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            digest.update((ROOT / name).read_bytes())
    return digest.hexdigest()[:16]


def kept(build):
    """Decorates a function that builds a wheel and returns its folder.

    The folder is kept under build/ for other processes, and the wheel is unpacked for this one.
    """

    @functools.cache
    @functools.wraps(build)
    def dist():
        home = ROOT / "build/test-libraries" / build.__name__
        folder = home / fingerprint()
        with support.locked(build.__name__):
            if not folder.exists():
                made = build()
                shutil.rmtree(home, ignore_errors=True)
                shutil.copytree(made, home / "partial").rename(folder)
        return unpack(folder)

    return dist


@kept
def probe_dist():
    """Builds the packages of a vendored module into one library, with -symbolize."""
    module = ROOT / "build/test-modules/a user"  # Go's cache knows cgo packages by their folder.
    shutil.rmtree(module, ignore_errors=True)
    shutil.copytree(Path(__file__).parent / "testdata/usermodule", module)
    new_module(module)
    (module / "symbolizer/go.mod").write_text(f"module {SYMBOLIZER}\n")
    edits = [f"-require={SYMBOLIZER}@v0.0.0", f"-replace={SYMBOLIZER}=./symbolizer"]
    run("go", "mod", "edit", *edits, "-tool=" + SYMBOLIZER, cwd=module)
    run("go", "mod", "vendor", cwd=module)
    flags = ["-symbolize", "-name=probe", "-ldflags=-X 'example.com/user/probe.stamp=a b'"]
    run("go", "tool", "ndbridge", "build", *flags, "./plain", "./probe/...", cwd=module)
    return module / "dist"


@kept
def vision_dist():
    dist = workspace() / "vision"
    run("go", "run", "./cmd/ndbridge", "build", "-o", dist, "./examples/vision", cwd=ROOT)
    return dist


def load(name, dist=None):
    """Imports a module of probe, vision or the wheel that dist builds. A child finds them built."""
    if importlib.util.find_spec(name) is None:
        (dist or (vision_dist if name == "vision" else probe_dist))()
        if (site := str(workspace() / "site")) not in sys.path:
            sys.path.append(site)
        importlib.invalidate_caches()
    return importlib.import_module(name)


def second_copy(name, folder):
    """Imports a module of the probe library again, with a Go runtime of its own."""
    site = Path(load(name).__file__).parents[1]
    for package in "plain", name:
        shutil.copytree(site / package, folder / package)
    spec = importlib.util.spec_from_file_location(name, folder / name / "__init__.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Lazy:
    """Stands for a module that is loaded when a test first uses it."""

    def __init__(self, name):
        self._name = name

    def __getattr__(self, attribute):
        if attribute.startswith("_") or attribute == "pytestmark":  # pytest looks at every global.
            raise AttributeError(attribute)
        return getattr(load(self._name), attribute)


def python(*arguments, **options):
    """Runs Python where it can import what has been built."""
    return support.python(*arguments, path=[workspace() / "site"], **options)


def isolated(program, *arguments, **options):
    """As support.isolated, where probe, and whatever else has been built, can be imported."""
    probe_dist()
    return support.isolated(program, *arguments, path=[workspace() / "site"], **options)


own_process = functools.partial(support.own_process, runner=isolated)


def script(source, check=True):
    """Runs a line or two that could crash or hang, with probe imported."""
    return isolated("import probe\n" + textwrap.dedent(source), check=check)
