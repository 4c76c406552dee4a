"""Every program in the README and the guides runs, and every link leads somewhere."""

import os
import re
import sys
from pathlib import Path

import pytest
from onnx import TensorProto, helper, save

import built
from support import ROOT, python, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The tests in command/ run the first three, and test_cuda*.py runs cuda.md.
RUN_ELSEWHERE = ["functions.md", "functions-reference.md", "operators.md", "cuda.md"]
SAMPLED = [page for page in PAGES if page.name not in RUN_ELSEWHERE]


def samples(*languages):
    return [
        pytest.param(language, code, id=f"{page.stem}-{language}")
        for page in SAMPLED
        for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.S | re.M)
        if language in languages
    ]


def build_readme_operator(folder):
    """Builds the README's Go package as the README says, and returns where to import it from."""
    (code,) = re.findall(r"^```go\n(package layers\n.*?)^```", PAGES[0].read_text(), re.S | re.M)
    built.new_module(folder)
    (folder / "layers").mkdir()
    (folder / "layers/layers.go").write_text(code)
    run("go", "tool", "ndbridge", "build", "./layers", cwd=folder)
    python("-m", "zipfile", "-e", *folder.glob("dist/*.whl"), folder / "site")
    return folder / "site"


def save_model(path):
    """Writes the model that the Go programs open. Its scores are its token ids."""
    ids = helper.make_tensor_value_info("input_ids", TensorProto.INT64, [None, None])
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, [None, None])
    cast = helper.make_node("Cast", ["input_ids"], ["scores"], to=TensorProto.FLOAT)
    graph = helper.make_graph([cast], "scores", [ids], [scores])
    save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]), path)


@pytest.mark.parametrize(("_", "code"), samples("python"))
def test_python(_, code, tmp_path):
    python("-c", code, cwd=build_readme_operator(tmp_path) if "layers." in code else tmp_path)


@pytest.mark.parametrize(("language", "code"), samples("c", "cpp"))
def test_c(language, code, installed, tmp_path):
    source = tmp_path / f"sample.{language}"
    source.write_text(code)
    compiler = ["cc", "-std=c99"] if language == "c" else ["c++", "-std=c++17"]
    run(*compiler, "-Wall", "-Wextra", "-Werror", source, *installed.flags, cwd=tmp_path)
    run(tmp_path / "a.out")


@pytest.mark.parametrize(
    ("_", "code"), [sample for sample in samples("go") if "package layers" not in sample.values[1]]
)
def test_go(_, code, tmp_path):
    (tmp_path / "main.go").write_text(code)
    modules = run(ROOT / "ci/go-modules").stdout.split()
    module = ROOT / max((m for m in modules if f"{built.MODULE}/{m}" in code), key=len, default="")
    run("go", "build", "-o", tmp_path / "main", tmp_path / "main.go", cwd=module)
    save_model(tmp_path / "model.onnx")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"  # For its onnxruntime.
    printed = run(tmp_path / "main", cwd=tmp_path, env=os.environ | {"PATH": path}).stdout
    assert "model.onnx" not in code or "7592" in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", prose):
        assert (page.parent / target).exists(), target
