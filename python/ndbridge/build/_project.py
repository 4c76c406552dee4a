"""Reads a project: its settings, its Python packages, and the Python name of each Go package."""

import dataclasses
import functools
import keyword
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ._go import Build, BuildError, go

_SETTINGS: dict[str, tuple[type | tuple[type, ...], str]] = {
    "packages": ((list, dict), "a list"),
    "tags": (list, "a list"),
    "ldflags": (str, "a string"),
    "symbolize": (bool, "true or false"),
    "env": (dict, 'a table, as in env = { GOEXPERIMENT = "simd" }'),
}
_SET_BY_THE_BUILD = {"GOOS", "GOARCH", "CGO_ENABLED", "GOWORK"}
_SOURCE_FOLDERS = ("src", "python", ".")
_NOT_SHIPPED = {"test", "tests", "doc", "docs", "examples", "benchmarks", "scripts", "tools"}


@dataclasses.dataclass(frozen=True)
class GoPackage:
    """A Go package, which becomes a Python module if it exports anything."""

    module: str
    import_path: str
    folder: Path


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads a key with dots and no quotes as nested tables."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _is_python_package(folder: Path) -> bool:
    return folder.name.isidentifier() and (folder / "__init__.py").is_file()


def _check_settings(settings: dict[str, Any]) -> None:
    for key, value in settings.items():
        if key not in _SETTINGS:
            raise BuildError(f"[tool.ndbridge] has no {key!r}: want {', '.join(_SETTINGS)}")
        kind, wanted = _SETTINGS[key]
        if not isinstance(value, kind):
            raise BuildError(f"{key} in [tool.ndbridge] is {value!r}: want {wanted}")
    for name, value in settings.get("env", {}).items():
        if not name.isidentifier() or name in _SET_BY_THE_BUILD:
            raise BuildError(f"env in [tool.ndbridge] cannot set {name!r}")
        if not isinstance(value, str) or "\0" in value:
            raise BuildError(f"env.{name} in [tool.ndbridge] is {value!r}: want a string")


class Project:
    """The project in a folder, by default the current one."""

    def __init__(self, root: Path | None = None) -> None:
        self.root = root or Path.cwd()
        try:
            self.pyproject = tomllib.loads((self.root / "pyproject.toml").read_text("utf-8-sig"))
        except ValueError as error:
            raise BuildError(f"{self.root}/pyproject.toml: {error}") from None
        name = self.pyproject.get("project", {}).get("name")
        if not isinstance(name, str):
            raise BuildError("pyproject.toml needs a [project] table with a name and a version")
        self.name = re.sub(r"[-_.]+", "_", name).lower()
        self._settings: dict[str, Any] = self.pyproject.get("tool", {}).get("ndbridge", {})
        _check_settings(self._settings)
        self._env: dict[str, str] = self._settings.get("env", {})
        packages = self._settings.get("packages", [])
        self._patterns: list[tuple[str | None, str]] = (
            list(_flatten(packages))
            if isinstance(packages, dict)
            else [(None, p) for p in packages]
        )
        if not self._patterns or not all(isinstance(p, str) and p for _, p in self._patterns):
            raise BuildError('[tool.ndbridge] must list Go packages, as in packages = ["./ops"]')

    def environments(self) -> list[Path]:
        """Returns the virtual environments in the project's folder."""
        return [path.parent for path in self.root.glob("*/pyvenv.cfg")]

    def _absolute(self, pattern: str) -> str:
        """Go takes `ops` for an import path, even if there is such a folder."""
        is_folder = pattern.startswith(".") or (self.root / pattern.partition("...")[0]).is_dir()
        return str(self.root / pattern) if is_folder else pattern

    @functools.cached_property
    def go_module(self) -> Path:
        """The folder with the go.mod of the first package."""
        first = (self.root / self._patterns[0][1].partition("...")[0]).resolve()
        for folder in first, *first.parents:
            if (folder / "go.mod").is_file():
                return folder
        raise BuildError(f"there is no go.mod in or above {first}: `ndbridge init` writes one")

    @functools.cached_property
    def python_packages(self) -> dict[str, Path]:
        """The folders and single files to ship, by the name that imports them."""
        found: dict[str, Path] = {}
        hatch = self.pyproject["tool"].get("hatch", {}).get("build", {})
        if listed := hatch.get("targets", {}).get("wheel", {}).get("packages"):
            return {Path(folder).name: self.root / folder for folder in listed}
        for folder in _SOURCE_FOLDERS:
            for path in sorted((self.root / folder).glob("*")):
                wanted = path.name not in _NOT_SHIPPED or path.name == self.name
                if (wanted and _is_python_package(path)) or path.name == f"{self.name}.py":
                    found.setdefault(path.stem, path)
        return found

    def _default_module(self, go_name: str, folder: Path) -> str:
        for name, package in self.python_packages.items():
            if folder.is_relative_to(package):
                module = ".".join([name, *folder.relative_to(package).parts])
                break
        else:
            module = go_name
        return f"{module}._go" if self._is_written_in_python(module) else module

    def _is_written_in_python(self, module: str) -> bool:
        top, *rest = module.split(".")
        if top not in self.python_packages:
            return False
        path = self.python_packages[top].joinpath(*rest)
        return (path / "__init__.py").is_file() or path.with_suffix(".py").is_file()

    def _check(self, package: GoPackage) -> None:
        problem, parts = None, package.module.split(".")
        if not all(part.isidentifier() and not keyword.iskeyword(part) for part in parts):
            problem = "Python cannot import that name"
        elif self._is_written_in_python(package.module):
            problem = "a Python module has that name"
        elif self.python_packages.get(parts[0], self.root).is_file():
            problem = f"{parts[0]}.py is not a package"
        if problem:
            raise BuildError(
                f"{package.import_path} would be the module {package.module}, but {problem}: "
                'name it in [tool.ndbridge], as in packages = { "mypkg._go" = "./ops" }'
            )

    @functools.cached_property
    def go_packages(self) -> list[GoPackage]:
        """Every package that the settings match, in their order."""
        packages: list[GoPackage] = []
        command = "list", "-find", "-f={{.Name}} {{.ImportPath}} {{.Dir}}", *self._tag_flags(), "--"
        for module, pattern in self._patterns:
            listing = go(*command, self._absolute(pattern), folder=self.go_module, **self._env)
            lines = listing.splitlines()
            if not lines:
                raise BuildError(f"{pattern} in [tool.ndbridge] matches no Go package")
            if module and len(lines) > 1:
                raise BuildError(f"{pattern} matches several Go packages: {module} can be only one")
            for go_name, import_path, folder in (line.split(" ", 2) for line in lines):
                if all(other.import_path != import_path for other in packages):
                    name = module or self._default_module(go_name, Path(folder))
                    packages.append(GoPackage(name, import_path, Path(folder)))
        return packages

    def built_packages(self, files: dict[str, str]) -> list[GoPackage]:
        """Returns the packages that export something, given the files that were built."""
        built: list[GoPackage] = []
        for package in self.go_packages:
            if package.module.replace(".", "/") + "/__init__.py" in files:
                self._check(package)
                built.append(package)
        return built

    def has_own_folder(self, package: GoPackage) -> bool:
        """Whether the Python files in a Go package's folder belong to its module."""
        is_inside = self.root in package.folder.parents
        return is_inside and not (package.folder / "__init__.py").exists()

    def python_beside(self, build: Build) -> dict[str, str]:
        """Returns the Python files that join a generated module, by their paths in the wheel."""
        return {
            f"{package.module.replace('.', '/')}/{path.name}": str(path)
            for package in self.built_packages(build.files())
            if self.has_own_folder(package)
            for path in (*package.folder.glob("*.py"), *package.folder.glob("*.pyi"))
            if not path.name.startswith(("test_", "conftest."))
        }

    def _tag_flags(self) -> list[str]:
        tags = self._settings.get("tags")
        return ["-tags=" + ",".join(map(str, tags))] if tags else []

    def build(self, output: Path, *flags: str, **environment: str) -> Build:
        """Builds the Go in a folder, with more flags for `ndbridge modules` than the settings."""
        build = Build(output)
        build.run(
            self.go_module,
            *flags,
            f"-name=py_{self.name}",  # It must start a C identifier.
            f"-ldflags={self._settings.get('ldflags', '')}",
            f"-symbolize={self._settings.get('symbolize', False)}",
            *self._tag_flags(),
            *(f"-env={name}={value}" for name, value in self._env.items()),
            *(f"-module={package.module}={package.import_path}" for package in self.go_packages),
            *(package.import_path for package in self.go_packages),
            **environment,
        )
        return build
