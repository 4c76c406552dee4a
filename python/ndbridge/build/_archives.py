"""Tells Hatchling what goes in a project's wheel, editable wheel and source distribution."""

import copy
import glob
import importlib.util
import os
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement

from . import _editable, _sources
from ._go import Build, BuildError
from ._project import Project


def _table(table: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        table = table.setdefault(key, {})
    return table


def _is_superseded(dependency: str, for_elsewhere: bool) -> bool:
    """Whether it is ndbridge by its bare name, or by a path that only this machine has."""
    wanted = Requirement(dependency)
    if wanted.name.lower() != "ndbridge" or wanted.specifier:
        return False
    return not wanted.url or (for_elsewhere and "file" in wanted.url.partition(":")[0])


def _config(
    project: Project,
    build: Build,
    target: str,
    files: dict[str, str],
    for_elsewhere: bool,
    **options: list[str],
) -> dict[str, Any]:
    """Returns the project's settings and ours. `files` has sources by path in the archive."""
    config = copy.deepcopy(project.pyproject)
    metadata = config["project"]
    if "requires-python" not in metadata.get("dynamic", []):
        metadata.setdefault("requires-python", build.needs()["Python"])
    if listed := metadata.get("dependencies"):
        metadata["dependencies"] = [d for d in listed if not _is_superseded(d, for_elsewhere)]
    _table(config, "tool", "hatch", "metadata").setdefault("allow-direct-references", True)
    shared = _table(config, "tool", "hatch", "build")
    own = _table(shared, "targets", target)
    for key, values in options.items():
        own[key] = list(dict.fromkeys([*own.get(key, shared.get(key, [])), *values]))
    forced = own.get("force-include", shared.get("force-include", {}))
    own["force-include"] = forced | {source: path for path, source in files.items()}
    return config


def _write(
    kind: type[WheelBuilder] | type[SdistBuilder],
    version: str,
    project: Project,
    build: Build,
    config: dict[str, Any],
    directory: str,
) -> str:
    """Has Hatchling write an archive that declares the build's needs, and returns its name."""
    needs = build.needs()

    class Builder(kind):  # type: ignore[valid-type,misc]
        def get_default_build_data(self) -> dict[str, Any]:
            ours = {"tag": needs["Tag"], "pure_python": False, "dependencies": [needs["Ndbridge"]]}
            return {**super().get_default_build_data(), **ours}

    builder = Builder(str(project.root), config=config)
    return Path(next(builder.build(directory=directory, versions=[version]))).name


def _zig_environment() -> dict[str, str]:
    """The ziglang package that the installer fetched may be unknown to `python3`."""
    spec = importlib.util.find_spec("ziglang")
    if not spec or not spec.origin:
        return {}
    return {"PATH": os.pathsep.join([*os.get_exec_path(), os.path.dirname(spec.origin)])}


def wheel(directory: str, platform: str | None) -> str:
    """Builds the wheel, for this machine unless a platform is given, and returns its name."""
    project = Project()
    with tempfile.TemporaryDirectory() as work:
        flags = [f"-platform={platform}"] if platform else []
        build = project.build(Path(work), *flags, **_zig_environment())
        files = {path: f"{work}/site/{path}" for path in build.files()}
        files |= project.python_beside(build)
        for_elsewhere = bool(platform) or (project.root / "PKG-INFO").exists()
        options = {
            "packages": [os.path.relpath(path) for path in project.python_packages.values()],
            "exclude": ["*.go", "go.mod", "go.sum"],
        }
        config = _config(project, build, "wheel", files, for_elsewhere, **options)
        return _write(WheelBuilder, "standard", project, build, config, directory)


def editable(directory: str) -> str:
    """Builds the Go in the project, and a wheel that holds only the means to find it."""
    project = Project()
    with _editable.locked(project.root), tempfile.TemporaryDirectory() as work:
        build = _editable.rebuild(project)
        modules = {
            package.module: [str(package.folder)] if project.has_own_folder(package) else []
            for package in project.built_packages(build.files())
        }
        finder = Path(__file__).with_name("_finder.py").read_text()
        finder += f"\n\nFinder.install({str(project.root)!a}, {modules!a})\n"
        name = f"_ndbridge_editable_{project.name}"
        texts = {f"{name}.py": finder, f"{name}.pth": f"import {name}\n"}
        for file, text in texts.items():
            Path(work, file).write_text(text)
        files = {file: f"{work}/{file}" for file in texts}
        # Type checkers find the stubs in site/, and Python the parents of a module that has none.
        folders = [str(path.parent) for path in project.python_packages.values()]
        folders.append(f"{build.output}/site")
        config = _config(project, build, "wheel", files, False, **{"dev-mode-dirs": folders})
        return _write(WheelBuilder, "editable", project, build, config, directory)


def sdist(directory: str) -> str:
    """Builds a source distribution that needs no other folder of this machine."""
    project = Project()
    if not project.go_module.is_relative_to(project.root):
        raise BuildError(
            f"a source distribution cannot hold {project.go_module}/go.mod, which is outside the "
            "project: move pyproject.toml beside it, or build only the wheel"
        )
    environments = [f"/{glob.escape(folder.name)}/" for folder in project.environments()]
    exclude, variables = [f"/{_editable.WORK}/", *environments], {}
    if not _sources.has_own_workspace(project):
        exclude += ["go.work", "go.work.sum"]
        variables["GOWORK"] = "off"
    with tempfile.TemporaryDirectory() as work:
        build = project.build(Path(work, "build"), **variables)  # To learn what it reads.
        files = _sources.gather(project, build, work)
        config = _config(project, build, "sdist", files, True, exclude=exclude)
        return _write(SdistBuilder, "standard", project, build, config, directory)
