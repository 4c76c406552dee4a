"""Users' projects, and environments to install them in."""

import os
import shutil
import site
import sys
from pathlib import Path

import pytest

import built
from support import ROOT, run

TESTDATA = ROOT / "tests/python/backend/testdata"
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
full_only = pytest.mark.skipif(not os.environ.get("NDBRIDGE_FULL"), reason="in make test-full")


def empty_folder(name):
    """This worker's, and the same in every run: Go's cache knows cgo packages by their folder."""
    folder = ROOT / "build/test-modules" / os.environ.get("PYTEST_XDIST_WORKER", "gw0") / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def mixed():
    """Returns a fresh copy of testdata/mixed."""
    folder = shutil.copytree(
        TESTDATA / "mixed", empty_folder("a mixed project"), dirs_exist_ok=True
    )
    built.new_module(folder)
    (folder / ".gitignore").touch()  # Or the checkout's would apply.
    return folder


def edit(path, old, new):
    """Keeps the file's time, which a rebuild must not rely on."""
    text, before = path.read_text(), path.stat()
    assert old in text
    path.write_text(text.replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


class Environment:
    """A virtual environment. Unless it is bare, it sees ndbridge and the tests' packages."""

    def __init__(self, folder, bare=False):
        run(sys.executable, "-m", "venv", *([] if bare else ["--without-pip"]), folder)
        self.folder, self.python = folder, folder / "bin/python"
        if not bare:
            (packages,) = folder.glob("lib/*/site-packages")
            lent = [str(ROOT / "python"), *site.getsitepackages()]
            (packages / "zz_lent.pth").write_text("\n".join(lent))

    def run(self, *arguments, env=None, **options):
        options = {"cwd": self.folder, "env": CLEAN | (env or {}), **options}
        return run(self.python, *arguments, **options)

    def install(self, *arguments):
        """Fetches nothing."""
        self.run(
            "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", *arguments
        )

    def use_mixed(self):
        self.run("-I", TESTDATA / "use_mixed.py", env={"PATH": ""})
        assert run(Path(self.folder, "bin/greet"), env={}).stdout == "hello world a b 1\n"
