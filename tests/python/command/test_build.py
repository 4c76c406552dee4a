"""What `ndbridge build` writes, as its users meet it."""

import base64
import csv
import hashlib
import os
import platform
import re
import sys
import zipfile

import pytest
from packaging.requirements import Requirement

import built
import ndbridge
from support import ROOT, run

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def test_the_wheel_is_well_formed():
    dist = built.probe_dist()
    (wheel,) = dist.glob("*.whl")
    versions = re.findall(r"GLIBC_2\.(\d+)", run("objdump", "-T", dist / "libprobe.so").stdout)
    tag = f"py3-none-manylinux_2_{max(17, *map(int, versions))}_{platform.machine()}"
    assert wheel.name == f"probe-0.1.0-{tag}.whl"
    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    info = "probe-0.1.0.dist-info/"
    assert f"Tag: {tag}\n".encode() in files[info + "WHEEL"]
    (required,) = re.findall("Requires-Dist: (.*)", files[info + "METADATA"].decode())
    fitting = Requirement(required).specifier.filter(["0.1.0", ndbridge.__version__, "0.99"])
    assert list(fitting) == [ndbridge.__version__]
    assert {"plain/libprobe.so", "tally/__init__.pyi", "tally/py.typed"} < set(files)
    for name, digest, size in csv.reader(files.pop(info + "RECORD").decode().splitlines()[:-1]):
        data = files.pop(name)
        actual = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        assert (digest, int(size)) == (f"sha256={actual}", len(data))
    assert not files


def test_only_the_api_is_exported():
    listing = run("nm", "-D", "--defined-only", built.probe_dist() / "libprobe.so").stdout
    names = {line.split()[-1] for line in listing.splitlines()}
    assert {"ndb_array_empty", "probe_add", "tally_counter_close"} < names
    packages = {folder.name for folder in (ROOT / "tests/python/testdata/usermodule").rglob("*/")}
    assert {name.partition("_")[0] for name in names} <= {"ndb", *packages}


def test_linker_flags_are_passed_on():
    assert built.load("probe").stamp() == "a b"


def test_stubs_give_types():
    """Each wrong line of the program ignores its error, and mypy reports an unused ignore."""
    built.probe_dist()
    path = os.pathsep.join([str(ROOT / "python"), str(built.workspace() / "site")])
    flags = ["--strict", "--config-file=", f"--cache-dir={ROOT}/build/stubs-cache"]
    program = ROOT / "tests/python/command/typed_use.py"
    options = {"cwd": built.workspace(), "env": {**os.environ, "MYPYPATH": path}}
    run(sys.executable, "-m", "mypy", *flags, program, **options)


@pytest.mark.parametrize("order", [("probe", "vision"), ("vision", "probe")], ids="-".join)
def test_c_program_with_two_libraries(tmp_path, order):
    folders = [built.probe_dist(), built.vision_dist()]
    flags = [flag + str(folder) for folder in folders for flag in ("-I", "-L", "-Wl,-rpath,")]
    source = ROOT / "tests/python/testdata/use_probe.c"
    program, libraries = tmp_path / "program", [f"-l{name}" for name in order]
    run("cc", "-std=gnu99", "-pthread", *WARNINGS, source, *flags, *libraries, "-o", program)
    run(program, timeout=60)


def test_c_program_with_maps_structs_and_callbacks(tmp_path):
    flags = [flag + str(built.probe_dist()) for flag in ("-I", "-L", "-Wl,-rpath,")]
    source, program = ROOT / "tests/python/testdata/use_kinds.c", tmp_path / "program"
    run("cc", "-std=gnu99", *WARNINGS, source, *flags, "-lprobe", "-o", program)
    run(program, timeout=60)
    header = (built.probe_dist() / "probe.h").read_text()
    assert "There is no kinds_run: from C, a callback must be a parameter of its own" in header


def test_the_header_is_cpp_too():
    run("c++", *WARNINGS, "-fsyntax-only", "-xc++", built.probe_dist() / "probe.h")


def test_an_unsupported_signature_writes_nothing(tmp_path):
    built.new_module(tmp_path)
    (tmp_path / "bad.go").write_text("package bad\n\n//ndbridge:export\nfunc F(c chan int) {}\n")
    done = run("go", "tool", "ndbridge", "build", cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert "bad.go:4:1: F: parameter c: chan int is not supported: take a slice" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.go", "go.mod", "go.sum"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("-name=ndbridge_cuda", "the name ndbridge_cuda is taken"),
        ("-ldflags=-extldflags=-lm", "put flags for the C linker in CGO_LDFLAGS"),
    ],
)
def test_a_flag_that_would_be_overridden_is_refused(tmp_path, flag, message):
    built.new_module(tmp_path)
    (tmp_path / "good.go").write_text("package good\n\n//ndbridge:export\nfunc F() {}\n")
    done = run("go", "tool", "ndbridge", "build", flag, cwd=tmp_path, check=False)
    assert done.returncode == 1 and message in done.stderr


def test_an_installed_command_hands_over_to_the_release_that_the_module_has(tmp_path):
    other = {
        "go.mod": f"module {built.MODULE}\n",
        "include/include.go": "package include\n",
        "include/ndbridge.h": '#define NDB_VERSION "0.0.1"\n',
        "cmd/ndbridge/main.go": 'package main\nimport "os"\nfunc main() { println(os.Args[2]) }\n',
    }
    for name, text in other.items():
        (tmp_path / "other" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "other" / name).write_text(text)
    command = tmp_path / "ndbridge"
    run("go", "build", "-o", command, "./cmd/ndbridge", cwd=ROOT)

    run("go", "mod", "init", "example.com/user", cwd=tmp_path)
    done = run(command, "build", cwd=tmp_path, check=False)
    assert done.returncode == 1 and f"whose go.mod requires {built.MODULE}" in done.stderr
    edits = [f"-require={built.MODULE}@v0.0.1", f"-replace={built.MODULE}=./other"]
    run("go", "mod", "edit", *edits, cwd=tmp_path)
    assert run(command, "build", "./mine", cwd=tmp_path).stderr == "./mine\n"
