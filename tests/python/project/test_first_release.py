"""What users built with the first release, against today's library and package.

The release is taken from the repository's history. Its pickle is in memory/test_pickle.py.
"""

import re

import pytest

import projects
import support
from support import ROOT, run

pytestmark = projects.full_only

RELEASE = "a6317e5"


@pytest.fixture(scope="module")
def release():
    folder = ROOT / "build" / f"release-{RELEASE}"  # A fixed place, for Go's cache.
    folder.mkdir(parents=True, exist_ok=True)
    run("git", "archive", "-o", folder / "source.tar", RELEASE, cwd=ROOT)
    run("tar", "-xf", "source.tar", cwd=folder)
    # Its own test wants the library's version to be that of the header.
    check = "strcmp(ndb_version(), NDB_VERSION)"
    projects.edit(folder / "tests/c/api.c", f"{check} == 0", f"{check} != 0")
    return folder


@pytest.mark.parametrize("source", ["tests/c/api.c", "tests/c/raii.cpp", "examples/c/main.c"])
def test_its_c_programs_run_with_todays_library(release, source, tmp_path):
    compiler = ["cc"] if source.endswith(".c") else ["c++", "-std=c++17"]
    library = [f"-L{ROOT}/build/lib", "-lndbridge", f"-Wl,-rpath,{ROOT}/build/lib"]
    run(*compiler, "-pthread", "-Iinclude", source, *library, "-o", tmp_path / "a.out", cwd=release)
    run(tmp_path / "a.out")


def test_its_wheel_says_to_rebuild(release, tmp_path):
    run("go", "run", "./cmd/ndbridge", "build", "-o", tmp_path, "./examples/vision", cwd=release)
    support.python("-m", "zipfile", "-e", *tmp_path.glob("*.whl"), tmp_path / "site")
    done = support.python("-c", "import vision", path=[tmp_path / "site"], check=False)
    assert re.search("^ImportError: .*rebuild", done.stderr, re.M | re.I), done.stderr
