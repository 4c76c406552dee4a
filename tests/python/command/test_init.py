"""`ndbridge init`, the tutorial that starts with it, and building its project again."""

import os
import re

import pytest

import projects
from support import ROOT, run

TUTORIAL = (ROOT / "docs/functions.md").read_text().partition("## Ship it")[0]
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", TUTORIAL, re.DOTALL)
INIT, INSTALL, BUILD_AND_RUN_C = [text for kind, text in BLOCKS if kind == "sh"]
(GO,), (PYTHON,), (C,) = ([t for k, t in BLOCKS if k == kind] for kind in ("go", "python", "c"))


def shell(commands, folder):
    environment = projects.CLEAN | {"NDBRIDGE": str(ROOT)}
    return run("/bin/sh", "-ec", commands, cwd=folder, env=environment).stdout


def ndbridge(*arguments, **options):
    return run("go", "tool", "ndbridge", *arguments, **options)


@pytest.fixture(scope="module")
def hello():
    folder = projects.empty_folder("a tutorial")
    shell(INIT, folder)
    return folder / "hello"


def test_the_project_names_the_clone_and_passes_its_test(hello, tmp_path):
    assert GO in (hello / "hello/functions.go").read_text()
    assert (hello / "pyproject.toml").read_text().count(f'"ndbridge @ {ROOT.as_uri()}"') == 2
    environment = projects.Environment(tmp_path)
    environment.install("-e", hello)
    assert environment.run("-c", PYTHON, cwd=hello).stdout == "[2. 4. 6.]\n"
    assert "1 passed" in environment.run("-m", "pytest", cwd=hello).stdout


@projects.full_only
def test_the_tutorials_own_install(hello):
    shell(INSTALL, hello)
    assert run(hello / ".venv/bin/python", "-I", "-c", PYTHON).stdout == "[2. 4. 6.]\n"


def test_init_overwrites_nothing(hello):
    done = ndbridge("init", cwd=hello, check=False)
    assert done.returncode == 1 and "exists already" in done.stderr


def build(hello, **environment):
    done = ndbridge("build", "./hello", cwd=hello, env=projects.CLEAN | environment)
    return done.stdout, (hello / "dist/libhello.so").stat().st_mtime_ns


def test_the_c_program_and_a_rebuild_only_after_a_change(hello):
    (hello / "use.c").write_text(C)
    printed = shell(BUILD_AND_RUN_C, hello)
    built_at = (hello / "dist/libhello.so").stat().st_mtime_ns
    os.utime(hello / "hello/functions.go")
    paths, rebuilt_at = build(hello)
    assert printed == paths + "2 4 6\n" and rebuilt_at == built_at

    projects.edit(hello / "hello/functions.go", "value * factor", "value + factor")
    build(hello)
    assert run(hello / "use").stdout == "3 4 5\n"


def test_the_commands_wheel_needs_no_go(hello, tmp_path):
    build(hello)
    environment = projects.Environment(tmp_path)
    environment.install(*hello.glob("dist/*.whl"))
    code = "import hello, numpy; print(hello.scale(numpy.array([2], 'f'), 2))"
    assert environment.run("-c", code, env={"PATH": ""}).stdout == "[4.]\n"


def test_a_change_of_gos_settings_rebuilds(hello):
    assert build(hello) != build(hello, GOFLAGS="-tags=other")


@projects.full_only
def test_a_library_with_the_race_detector(hello):
    build(hello, GOFLAGS="-race")
    assert "-race=true" in run("go", "version", "-m", hello / "dist/libhello.so").stdout


def test_a_platform_needs_a_known_tag_and_zig(hello):
    done = ndbridge("build", "-platform=win_amd64", cwd=hello, check=False)
    assert done.returncode == 2 and "want manylinux_2_17_x86_64 or" in done.stderr
    only_go = os.environ | {"PATH": run("go", "env", "GOROOT").stdout.strip() + "/bin"}
    command = run("go", "tool", "-n", "ndbridge", cwd=hello).stdout
    flag = "-platform=manylinux_2_17_x86_64"
    done = run(command.strip(), "build", flag, "./hello", cwd=hello, env=only_go, check=False)
    assert done.returncode == 1 and "-platform needs zig" in done.stderr
