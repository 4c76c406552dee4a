"""Finds the Go modules of an editable install, which has a copy of this file.

Python runs it at every start, so it imports next to nothing.
"""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType


class Finder:
    """Also the loader. Building is left to the loader, since finders run under a global lock."""

    def __init__(self, root: str, modules: dict[str, list[str]]) -> None:
        self._root = root  # The project's folder.
        self._modules = modules  # For each, the folders that hold its Python submodules.

    @classmethod
    def install(cls, root: str, modules: dict[str, list[str]]) -> None:
        """Goes first, or Python would take a Go package's folder for an empty module."""
        sys.meta_path.insert(0, cls(root, modules))

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from ndbridge.build._editable import locate

        name, spec = module.__name__, module.__spec__
        assert spec
        folder = locate(name, self._root)
        module.__file__ = spec.origin = f"{folder}/__init__.py"
        module.__path__ = spec.submodule_search_locations = [*self._modules[name], folder]
        module.__loader__ = spec.loader = SourceFileLoader(name, spec.origin)
        spec.loader.exec_module(module)
