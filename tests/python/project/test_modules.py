"""Each Go module can be fetched from a Git remote, and used from a clone as the guide says."""

import os
import re

import pytest

from projects import full_only
from support import ROOT, run

MODULE = "github.com/ndbridge/ndbridge"
(MODEL_EXAMPLE,) = re.findall(
    r"^```go\n(package main\n[^`]*onnx\.Open.*?)^```", (ROOT / "README.md").read_text(), re.S | re.M
)
STALE = "If this names something new in another of our modules, run contrib/pin."


@pytest.fixture(scope="module")
def from_remote(tmp_path_factory):
    """Returns an environment in which Go fetches us from a bare clone of the working tree."""
    if run("git", "rev-parse", "--is-shallow-repository", cwd=ROOT).stdout.strip() == "true":
        pytest.skip("a shallow clone lacks the commit that the modules require")
    folder = tmp_path_factory.mktemp("modules")
    remote = folder / "remote.git"
    run("git", "clone", "--quiet", "--bare", "--shared", ROOT, remote)
    git = ["git", f"--git-dir={remote}", f"--work-tree={ROOT}"]
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, *author, "commit", "--quiet", "--allow-empty", "--message=Working tree", cwd=ROOT)
    downloads, proxy = run("go", "env", "GOMODCACHE", "GOPROXY").stdout.split()
    return os.environ | {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.file://{remote}.insteadOf",
        "GIT_CONFIG_VALUE_0": f"https://{MODULE}",
        "GIT_ALLOW_PROTOCOL": "file",
        "GONOPROXY": MODULE,
        "GOSUMDB": "off",
        "GOPROXY": f"file://{downloads}/cache/download,{proxy}",
        "GOMODCACHE": str(folder / "cache"),
        "GOFLAGS": "-modcacherw -trimpath",  # With -trimpath, the next run finds its builds cached.
    }


def fetch(package, folder, env):
    run("go", "mod", "init", "example.com/service", cwd=folder)
    run("go", "get", f"{MODULE}/{package}@HEAD", cwd=folder, env=env)
    assert "replace" not in (folder / "go.mod").read_text()


def test_a_service_fetches_the_engines_and_no_grpc(from_remote, tmp_path):
    (tmp_path / "main.go").write_text(MODEL_EXAMPLE)
    fetch("contrib/model/...", tmp_path, from_remote)
    packages = [".", f"{MODULE}/contrib/model/..."]
    done = run("go", "build", *packages, cwd=tmp_path, env=from_remote, check=False)
    assert done.returncode == 0, done.stderr + STALE
    assert "grpc" not in run("go", "mod", "graph", cwd=tmp_path, env=from_remote).stdout


@full_only
@pytest.mark.parametrize(
    "package",
    [
        *("ndarray/...", "cmd/ndbridge", "contrib/ndarrow", "contrib/ndgonum", "contrib/remote"),
        *("examples/text", "examples/embed", "examples/generate", "examples/operators/service"),
    ],
)
def test_the_other_modules_are_fetched(package, from_remote, tmp_path):
    fetch(package, tmp_path, from_remote)
    done = run("go", "build", f"{MODULE}/{package}", cwd=tmp_path, env=from_remote, check=False)
    assert done.returncode == 0, done.stderr + STALE


def test_the_model_example_builds_after_the_set_up_of_the_guide(tmp_path):
    set_up = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/go.md").read_text(), re.S | re.M)[0]
    (tmp_path / "main.go").write_text(MODEL_EXAMPLE)
    (tmp_path / "clone").symlink_to(ROOT)
    run("go", "mod", "init", "example.com/service", cwd=tmp_path)
    script = set_up.replace("/path/to/clone", "./clone")
    run("sh", "-ec", script, cwd=tmp_path, env=os.environ | {"GOSUMDB": "off"})
    run("go", "build", "-trimpath", ".", cwd=tmp_path)
