"""Each installer builds a user's project in isolation, and finds ndbridge in no registry."""

import shutil
import sys

import pytest

import projects
from projects import CLEAN, Environment
from support import FULL_PYTHON, ROOT, run

pytestmark = projects.full_only
UV = FULL_PYTHON, "-m", "uv"


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """The folder of wheels that docs/functions.md describes."""
    folder = tmp_path_factory.mktemp("wheels")
    run(sys.executable, "-m", "pip", "wheel", "-w", folder, ROOT, "hatchling", "numpy", env=CLEAN)
    return folder


@pytest.fixture(scope="module")
def offline(wheels):
    return "--no-index", "--find-links", wheels


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "an environment", bare=True)


def commit(folder):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Snapshot"]):
        run("git", *command, cwd=folder)


@pytest.mark.parametrize("way", ["folder", "editable", "git"])
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_install(offline, environment, installer, way):
    project = projects.mixed()
    if installer == "uv":  # It reads the dependencies here, and not from the wheel.
        projects.edit(project / "pyproject.toml", '"numpy>=1.26"', '"ndbridge", "numpy>=1.26"')
    if way == "git":
        commit(project)
    source = {"folder": [project], "editable": ["-e", project], "git": [f"git+{project.as_uri()}"]}
    if installer == "pip":
        environment.run("-m", "pip", "install", *offline, *source[way])
    else:
        options = "--no-cache", "--python", environment.python, *offline
        run(*UV, "pip", "install", *options, *source[way], env=CLEAN)
    environment.use_mixed()


def test_build_makes_an_sdist_that_needs_no_clone_and_a_wheel_that_needs_no_go(
    wheels, offline, environment, tmp_path
):
    project = projects.mixed()
    (project.parent / "link to the clone").unlink(missing_ok=True)
    (project.parent / "link to the clone").symlink_to(ROOT)
    replace = "-replace=github.com/ndbridge/ndbridge=../link to the clone"
    run("go", "mod", "edit", replace, cwd=project)
    (project / ".gitignore").write_text("sides.*\n")
    settings = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}
    try:
        run(sys.executable, "-m", "build", "-o", tmp_path / "dist", project, env=CLEAN | settings)
    finally:
        (project.parent / "link to the clone").unlink()
    shutil.rmtree(project)
    (wheel,) = tmp_path.glob("dist/*.whl")
    environment.run("-m", "pip", "install", *offline, wheel, env={"PATH": ""})
    environment.use_mixed()
    assert environment.run("-c", "import shapes; print(*shapes.sides())").stdout == "4 4\n"


def test_uv_runs_a_project_that_names_ndbridges_wheel(wheels):
    project, (wheel,) = projects.mixed(), wheels.glob("ndbridge-*.whl")
    requirement = f'"ndbridge @ {wheel.as_uri()}"'
    projects.edit(project / "pyproject.toml", '"ndbridge"', requirement)
    projects.edit(project / "pyproject.toml", '"numpy>=1.26"', requirement)
    program = projects.TESTDATA / "use_mixed.py"
    options = "--no-cache", "--project", project, "--python", sys.executable
    run(*UV, "run", *options, program, cwd=project, env=CLEAN)
