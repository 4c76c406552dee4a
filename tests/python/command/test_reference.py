"""The examples on the reference pages, which are parts of one Go package and one program."""

import re

import built
from support import ROOT, python, run

PAGES = [ROOT / f"docs/{name}.md" for name in ("functions-reference", "operators")]


def blocks(language):
    text = "".join(page.read_text() for page in PAGES)
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M))


def test_the_examples_build_and_run(tmp_path):
    built.new_module(tmp_path)
    imports = f'import ("fmt"; "slices"; "strings"; "{built.MODULE}/ndarray")\n'
    (tmp_path / "demo.go").write_text("package demo\n" + imports + blocks("go"))
    run("go", "tool", "ndbridge", "build", cwd=tmp_path)
    python("-m", "zipfile", "-e", *tmp_path.glob("dist/*.whl"), tmp_path / "site")
    python(
        "-c",
        "import demo, numpy as np\n" + blocks("python"),
        path=[tmp_path / "site"],
        cwd=tmp_path,
    )
    (prototype,) = re.findall("ndb_status .*;", blocks("text"))
    assert prototype in (tmp_path / "dist/demo.h").read_text()
