"""The Python package has no import cycle, between modules or between subpackages.

Every import counts, also one inside a function or under TYPE_CHECKING.
"""

import ast
import graphlib
import importlib.util

import pytest

from support import ROOT


def imports_in(package):
    """Returns the modules of a package that each of its modules imports."""
    files = {}
    for file in sorted(package.rglob("*.py")) + sorted(package.rglob("*.pyi")):
        name = ".".join(file.relative_to(package.parent).with_suffix("").parts)
        files.setdefault(name.removesuffix(".__init__"), file)

    def imported_by(file):
        folder = ".".join(file.parent.relative_to(package.parent).parts)
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = importlib.util.resolve_name("." * node.level + (node.module or ""), folder)
                members = (f"{source}.{alias.name}" for alias in node.names)
                yield from (member if member in files else source for member in members)

    return {name: files.keys() & imported_by(file) for name, file in files.items()}


def between_subpackages(imports):
    def subpackage(module):
        return ".".join(module.split(".")[:2])

    graph = {}
    for module, imported in imports.items():
        own = subpackage(module)
        graph.setdefault(own, set()).update({*map(subpackage, imported)} - {own})
    return graph


def cycle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return " imports ".join(reversed(error.args[1]))


@pytest.mark.parametrize("level", [dict, between_subpackages], ids=["modules", "subpackages"])
def test_there_is_no_cycle(level):
    assert cycle_in(level(imports_in(ROOT / "python/ndbridge"))) is None


def test_a_cycle_would_be_found(tmp_path):
    sources = {"a/x": "from ..b import y", "a/z": "", "b/y": "", "b/w": "def f(): import p.a.z"}
    for name, source in sources.items():
        (file := tmp_path / f"p/{name}.py").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source)
    imports = imports_in(tmp_path / "p")
    assert cycle_in(imports) is None and "p.a imports p.b" in cycle_in(between_subpackages(imports))
    (tmp_path / "p/a/z.py").write_text("from ..b.w import f")
    assert "p.a.z imports p.b.w" in cycle_in(imports_in(tmp_path / "p"))
