"""An editable install rebuilds its Go when it is imported."""

import platform
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import projects
from projects import edit
from support import run

GREET = "import mypkg; print(mypkg.greet())"


@pytest.fixture(scope="module")
def project():
    return projects.mixed()


@pytest.fixture(scope="module")
def environment(project, tmp_path_factory):
    environment = projects.Environment(tmp_path_factory.mktemp("an environment"))
    environment.install("-e", project)
    return environment


@pytest.fixture(autouse=True)
def undo_edits(project):
    files = [path for path in project.rglob("*") if path.is_file()]
    saved = {
        path: path.read_bytes() for path in files if not path.is_relative_to(project / "build")
    }
    yield
    for path, data in saved.items():
        path.write_bytes(data)


def test_without_a_change_it_needs_no_go(project, environment):
    environment.use_mixed()
    # From here, Python could take a Go package's folder for a module.
    code = "import importlib, shapes; print(importlib.reload(shapes).area(shapes.Box(2)))"
    assert environment.run("-c", code, cwd=project, env={"PATH": ""}).stdout == "4\n"


@pytest.mark.parametrize(
    "file",
    [
        "shapes/shapes.go",
        "shapes/new.go",
        "helper/helper.go",
        "src/mypkg/_go/texts/greeting.txt",
        "src/mypkg/_go/texts/new.txt",
        "go.mod",
        "pyproject.toml",
    ],
)
def test_a_change_to_any_input_is_noticed(project, environment, file):
    with (project / file).open("a") as opened:
        opened.write("\n")
    done = environment.run("-c", GREET, env={"PATH": ""}, check=False)
    if "new" in file:
        (project / file).unlink()
    assert "ImportError: cannot rebuild mypkg._go:\nbuilding needs Go" in done.stderr


@pytest.mark.parametrize(
    "name", ["GOEXPERIMENT", "GOAMD64", "GOFLAGS", "CC", "CGO_CFLAGS", "GOENV"]
)
def test_a_change_to_a_variable_of_the_build_is_noticed(environment, name):
    done = environment.run("-c", GREET, env={"PATH": "", name: "another"}, check=False)
    assert "ImportError: cannot rebuild mypkg._go:\nbuilding needs Go" in done.stderr


def test_another_go_is_noticed_but_not_a_variable_of_the_run(environment, tmp_path):
    environment.run("-c", GREET, env={"PATH": "", "GOMAXPROCS": "1", "GODEBUG": "panicnil=1"})
    (tmp_path / "go").write_text("#!/bin/sh\necho another Go >&2; exit 1\n")
    (tmp_path / "go").chmod(0o755)
    done = environment.run("-c", GREET, env={"PATH": str(tmp_path)}, check=False)
    assert done.stderr.endswith("another Go\n")


def test_a_header_in_another_folder_and_new_settings_reach_the_library(project, environment):
    edit(project / "c/sides.h", "4", "5")
    code = "import shapes; print(*shapes.sides())"
    assert environment.run("-c", code).stdout == "5 5\n"
    # Unlike GOEXPERIMENT, a tag does not have the standard library compiled again.
    edit(project / "pyproject.toml", 'tags = ["tagged"]', 'env = { GOFLAGS = "-tags=tagged" }')
    edit(project / "pyproject.toml", "Stamp=a b", "Stamp=new")
    done = environment.run("-c", GREET, env={"GOFLAGS": "-tags=other"})
    assert done.stdout == "hello world new 1\n"


@projects.full_only
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it sets GOAMD64")
def test_an_experiment_and_a_processor_level_reach_the_library(project, environment):
    def settings(**env):
        environment.run("-c", GREET, env=env)
        return run("go", "version", "-m", *project.glob("build/*/latest/**/*.so")).stdout

    assert "GOEXPERIMENT=simd" in settings(GOEXPERIMENT="simd")
    table = 'env = { GOEXPERIMENT = "simd", GOAMD64 = "v2" }'
    edit(project / "pyproject.toml", "tags =", f"{table}\ntags =")
    assert {"GOEXPERIMENT=simd", "GOAMD64=v2"} < set(settings().split())


def test_a_compile_error_is_the_import_error(project, environment):
    edit(project / "helper/helper.go", '"world"', "unknown")
    error = environment.run("-c", GREET, check=False).stderr.partition("ImportError: ")[2]
    assert "helper/helper.go:6:14: undefined: unknown" in error


def test_processes_that_import_at_once_after_an_edit(project, environment):
    code = "import mypkg; print(flush=True); input(); print(mypkg.greet())"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([environment.python, "-c", code], **pipes) as earlier:
        earlier.stdout.readline()
        edit(project / "helper/helper.go", "world", "WORLD")
        with ThreadPoolExecutor(4) as pool:
            outputs = pool.map(lambda _: environment.run("-c", GREET).stdout, range(4))
        assert list(outputs) == ["hello WORLD a b 1\n"] * 4
        # It had not loaded its library, and still gets the one that it imported.
        assert earlier.communicate("\n", timeout=120)[0] == "hello world a b 1\n"
    edit(project / "src/mypkg/_go/texts/greeting.txt", "hello", "HELLO")
    assert environment.run("-c", GREET).stdout == "HELLO WORLD a b 1\n"
    assert len(list(project.glob("build/ndbridge/copy-*"))) == 1


def test_a_module_that_the_project_has_lost_is_not_imported(project, environment):
    edit(project / "pyproject.toml", '"./beside/...", ', "")
    error = environment.run("-c", "import beside._go", check=False).stderr
    assert "no longer has the module beside._go: install it again" in error


@projects.full_only
def test_the_build_folder_may_be_removed(project, environment):
    shutil.rmtree(project / "build")
    assert environment.run("-c", GREET).stdout == "hello world a b 1\n"
