"""Finds a script as Python would, and runs it as `__main__`, with the user's code instrumented."""

from __future__ import annotations

import builtins
import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from .. import libraries
from ..errors import DtypecError
from ..isolation import callers
from ..isolation.sandbox import current, within
from .instrument import Instrumenter
from .request import Request


@dataclass(frozen=True)
class Program:
    file: str  # absolute
    argv: tuple[str, ...]
    module: str = ""  # its name, under -m

    def owns(self, file: str) -> bool:
        """Whether a source file is the user's, as a script's own installed package is."""
        are_installed = "-packages/" in self.file and "-packages/" in file
        if callers.is_library(file) and not are_installed:
            return False
        return not libraries.is_library(file, self.file)


def find(request: Request) -> Program:
    """Also puts the folder on `sys.path` that Python would. Nothing is imported."""
    target = request.target
    if request.is_module:
        _add_to_path(os.getcwd())
        spec = find_module(target)
        if spec and spec.submodule_search_locations is not None:
            spec = find_module(target := f"{target}.__main__")
        if not spec or not isinstance(spec.loader, SourceFileLoader):
            raise DtypecError(f"there is no Python source for a module named {target}")
        file = str(spec.origin)
        return Program(os.path.abspath(file), (file, *request.args), target)
    file = os.path.join(target, "__main__.py") if os.path.isdir(target) else target
    try:
        with open(file, "rb"):
            _add_to_path(os.path.dirname(os.path.realpath(file)))
    except OSError as error:
        raise DtypecError(f"cannot read {file}: {error.strerror}") from None
    return Program(os.path.abspath(file), (target, *request.args))


def _add_to_path(folder: str) -> None:
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, folder)


def find_module(name: str) -> ModuleSpec | None:
    """As importlib.util.find_spec, but without running the packages that hold it."""
    top, *rest = name.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return None
    for part in rest:
        if not spec or spec.submodule_search_locations is None:
            return None
        folders = list(spec.submodule_search_locations)
        spec = PathFinder.find_spec(part, folders)
        if spec and not spec.origin:  # a namespace package, which would look for its parent
            spec.submodule_search_locations = [os.path.join(x, part) for x in folders]
    return spec


def run(program: Program, instrumenter: Instrumenter) -> None:
    sys.meta_path.insert(0, _Finder(program, instrumenter))
    sys.argv = list(program.argv)
    main = ModuleType("__main__")
    main.__file__, main.__loader__ = program.file, _Loader("__main__", program.file, instrumenter)
    vars(main).update(__builtins__=builtins, __cached__=None)
    if program.module:
        main.__package__ = program.module.rpartition(".")[0]
        main.__spec__ = importlib.util.spec_from_file_location(program.module, program.file)
        if main.__package__:
            importlib.import_module(main.__package__)
    _replaced.append(sys.modules["__main__"])
    sys.modules["__main__"] = main
    exec(main.__loader__.get_code("__main__"), vars(main))


_replaced: list[ModuleType] = []  # kept alive, as its code is still running


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, instrumenter: Instrumenter) -> None:
        super().__init__(name, path)
        self._instrumenter = instrumenter

    def get_code(self, fullname: str) -> CodeType:
        with open(self.path, "rb") as file:
            return self._instrumenter.compile(file.read(), self.path)

    def __reduce__(self) -> Any:
        return SourceFileLoader, (self.name, self.path)


class _Finder:
    """Gives the user's own modules the instrumenting loader."""

    def __init__(self, program: Program, instrumenter: Instrumenter) -> None:
        self._program = program
        self._instrumenter = instrumenter
        self._asking: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self._asking:
            return None
        self._asking.add(name)
        try:
            finders = [each for each in sys.meta_path if hasattr(each, "find_spec")]
            spec = next(filter(None, (x.find_spec(name, path, target) for x in finders)), None)
        finally:
            self._asking.remove(name)
        if spec and type(spec.loader) is SourceFileLoader and self._program.owns(spec.loader.path):
            spec.loader = _Loader(name, spec.loader.path, self._instrumenter)
        return spec or _find_written(name, path)


def _find_written(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """A module that the script has generated is in the scratch folder, where Python never looks."""
    sandbox = current()
    if not sandbox or sandbox.overlay.is_empty:
        return None
    overlay = sandbox.overlay
    with sandbox.lock, within(None):
        entries = [x for x in (sys.path if path is None else path) if isinstance(x, str)]
        mirrors = [overlay.scratch + overlay.resolve(x or ".") for x in entries]
        folders = list(filter(os.path.isdir, mirrors))
        for folder in folders:
            sys.path_importer_cache.pop(folder, None)
        spec = PathFinder.find_spec(name, folders)
    return spec if spec and spec.loader else None  # any folder of outputs looks like a namespace
