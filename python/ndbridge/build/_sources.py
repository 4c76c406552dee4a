"""Gathers what a source distribution needs to build its Go on another machine."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from ._go import COMMAND, Build, go
from ._project import Project


def _stays_inside(project: Project, folder: Path, paths: list[str]) -> bool:
    return all((folder / path).resolve().is_relative_to(project.root) for path in paths)


def _local_replacements(settings: dict[str, Any]) -> list[dict[str, dict[str, str]]]:
    return [entry for entry in settings.get("Replace") or [] if "Version" not in entry["New"]]


def has_own_workspace(project: Project) -> bool:
    """Whether the project has a go.work that uses no folder outside it."""
    file = Path(go("env", "GOWORK", folder=project.go_module).strip())
    if not file.is_relative_to(project.root):
        return False
    settings = json.loads(go("work", "edit", "-json", folder=project.go_module))
    paths = [entry["DiskPath"] for entry in settings.get("Use") or []]
    paths += [entry["New"]["Path"] for entry in _local_replacements(settings)]
    return _stays_inside(project, file.parent, paths)


def _vendor(project: Project, work: str) -> dict[str, str]:
    """Copies the Go dependencies to `work`, if go.mod takes any from outside the project."""
    module = project.go_module
    local = _local_replacements(json.loads(go("mod", "edit", "-json", folder=module)))
    paths = [entry["New"]["Path"] for entry in local]
    if (module / "vendor").is_dir() or _stays_inside(project, module, paths):
        return {}
    for file in *module.glob("go.mod"), *module.glob("go.sum"):
        shutil.copy(file, work)
    modfile = f"-modfile={work}/go.mod"
    go("mod", "edit", f"-tool={COMMAND}", modfile, folder=module, GOWORK="off")
    go("mod", "vendor", modfile, "-o", f"{work}/vendor", folder=module, GOWORK="off")
    # Go 1.26 cannot read back a path with a space from this list. It follows none of the paths.
    listing = Path(work, "vendor/modules.txt")
    text = listing.read_text(encoding="utf-8")
    for entry in local:
        old, path = "@".join(entry["Old"].values()), entry["New"]["Path"]
        if (plain := path.replace(" ", "_")) != path:
            go("mod", "edit", f"-replace={old}={plain}", modfile, folder=module, GOWORK="off")
            text = text.replace(f"=> {path}\n", f"=> {plain}\n")
    listing.write_text(text, encoding="utf-8")
    return {os.path.relpath(module / name): f"{work}/{name}" for name in ("go.mod", "vendor")}


def gather(project: Project, build: Build, work: str) -> dict[str, str]:
    """Returns sources by path in the archive: whatever the build read, even if Git ignores it."""
    paths = [*build.inputs(), *map(Path, project.python_beside(build).values())]
    for listing in [path for path in paths if path.match("vendor/modules.txt")]:
        paths += filter(Path.is_file, listing.parent.rglob("*"))  # With its licences.
    files, environments = {}, set(project.environments())
    for number, path in enumerate(paths):
        if path.is_relative_to(project.root) and environments.isdisjoint(path.parents):
            # Hatchling would store a link and not what it leads to.
            source = shutil.copy(path, f"{work}/{number}") if path.is_symlink() else path
            files[str(path.relative_to(project.root))] = str(source)
    return files | _vendor(project, work)
