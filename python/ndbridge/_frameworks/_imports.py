"""Acting when another library is imported, without importing it."""

import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_Action = Callable[[ModuleType], object]
# Threads share this without a lock, which a fork could leave held. So no list is ever removed.
_waiting: dict[str, list[_Action]] = {}


def after_import(name: str, action: _Action) -> None:
    """Call `action` with a module: now if it has been imported, or else as soon as it is.

    If the action fails, that is a warning, and the import goes on.
    """
    _waiting.setdefault(name, []).append(action)
    if sys.modules.get(name) is not None:
        __import__(name)  # Waits for another thread that is importing it.
        _act(name)
    elif _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def _act(name: str) -> None:
    while True:
        try:
            action = _waiting[name].pop(0)
        except IndexError:
            return
        try:
            action(sys.modules[name])
        except Exception as error:
            message = f"ndbridge could not set itself up for {name}: {error!r}"
            with suppress(RuntimeWarning):  # A filter may have made it an error.
                warnings.warn(message, RuntimeWarning, stacklevel=1)


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        if self._spec.loader is self:  # type: ignore[comparison-overlap]
            module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        _act(self._spec.name)


class _Finder:
    """Has the other finders find the modules that actions wait for."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not _waiting.get(name):
            return None
        # Those before this one have passed, or are themselves asking.
        finders = list(sys.meta_path)
        for finder in finders[finders.index(_Finder) + 1 :] if _Finder in finders else ():
            if finder is _Finder or not hasattr(finder, "find_spec"):  # Two threads may insert it.
                continue
            if (spec := finder.find_spec(name, path, target)) is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None
