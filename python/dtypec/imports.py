"""Patches a library when the traced code first imports it, since importing all is slow."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .patches import Patches


def when_imported(patches: Patches, name: str, act: Callable[[Any], None]) -> None:
    """Calls `act` with a module: now if it has been imported, or else once that has happened."""
    if name in sys.modules:
        act(sys.modules[name])
        return
    finder = _Finder(name, act)
    sys.meta_path.insert(0, finder)
    patches.callback(sys.meta_path.remove, finder)


class _Finder:
    def __init__(self, name: str, act: Callable[[Any], None]) -> None:
        self._name = name
        self._act = act
        self._is_searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            spec.loader = _Loader(spec, self._act)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, spec: ModuleSpec, act: Callable[[Any], None]) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._act = act

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._act(module)
