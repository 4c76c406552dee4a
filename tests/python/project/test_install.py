"""Each way to install, outside the checkout, ending in the main job."""

import shutil
import sys
from pathlib import Path

import pytest

from projects import CLEAN, full_only
from support import ROOT, run

MAIN_JOB = Path(__file__).with_name("main_job.py")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository with this tree's files, and nothing built."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Snapshot"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def dist(checkout):
    """The sdist, and the wheel built from it."""
    run(sys.executable, "-m", "build", "--no-isolation", cwd=checkout, env=CLEAN)
    (wheel,), (sdist,) = checkout.glob("dist/*.whl"), checkout.glob("dist/*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+file://{checkout}"}


@pytest.fixture(scope="module")
def newest_python(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("conda") / "python"
    run("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "python", "pip")
    return prefix / "bin/python"


def install_and_run(python, source, folder):
    run(python, "-m", "venv", folder)
    pip = folder / "bin/python", "-m", "pip"  # An older Python's pip may not run on this one.
    run(*pip, "install", "--no-compile", source, "numpy", cwd=folder, env=CLEAN)
    run(folder / "bin/python", "-I", MAIN_JOB, cwd=folder, env={"PATH": ""})


@pytest.mark.parametrize(
    "kind", ["wheel", pytest.param("sdist", marks=full_only), pytest.param("git", marks=full_only)]
)
def test_pip_install(dist, kind, tmp_path):
    install_and_run(sys.executable, dist[kind], tmp_path)


@full_only
@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_pip_install_on_the_newest_python(dist, kind, newest_python, tmp_path):
    install_and_run(newest_python, dist[kind], tmp_path)


def test_the_wheel_passes_its_audits(dist):
    assert "-cp311-abi3-" in dist["wheel"].name
    report = " ".join(run(sys.executable, "-m", "auditwheel", "show", dist["wheel"]).stdout.split())
    assert 'consistent with the following platform tag: "manylinux_2_' in report
    run(sys.executable, "-m", "abi3audit", "--strict", dist["wheel"])


@pytest.mark.parametrize(
    ("sabotage", "message"),
    [
        ("os.environ['CC'] = 'absent-cc'", "a C compiler, and no `absent-cc`"),
        ("os.environ['PATH'] = ''", "no `go` is on PATH"),
        ("sysconfig.get_path = lambda *_, **__: '/absent'", "Python's headers"),
        ("sysconfig.get_config_vars()['Py_GIL_DISABLED'] = 1", "free-threaded"),
    ],
)
def test_a_missing_requirement_gets_a_plain_message(checkout, sabotage, message):
    code = f"import os, runpy, setuptools, sysconfig; {sabotage}; runpy.run_path('setup.py')"
    done = run(sys.executable, "-c", code, "bdist_wheel", cwd=checkout, check=False)
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr


def test_a_go_module_imports_us_vendored_too(tmp_path):
    module = "github.com/ndbridge/ndbridge"
    shutil.copy(ROOT / "tests/python/testdata/importer/main.go", tmp_path)
    shutil.copy(ROOT / "go.sum", tmp_path)
    edit = ["edit", f"-require={module}@v0.0.0", f"-replace={module}={ROOT}"]
    for command in (["init", "example.com/user"], edit, ["tidy"]):
        run("go", "mod", *command, cwd=tmp_path)
    for _ in ("from the clone", "from vendor/"):
        assert run("go", "run", ".", cwd=tmp_path).stdout == "int8[2] on cpu [1 2] <nil>\n"
        run("go", "mod", "vendor", cwd=tmp_path)


def test_the_demo():
    done = run(
        sys.executable,
        ROOT / "examples/exchange/demo.py",
        env=CLEAN | {"PYTHONPATH": f"{ROOT}/python"},
    )
    assert "At the end: 0 live bytes" in done.stdout
