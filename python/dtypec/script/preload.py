"""Reads a script's imports, to choose its framework and to import its libraries ahead of it.

What is imported here is imported once for all ranks and attempts, and is not traced. Only installed
libraries are. The user's own modules are read for their imports, and run later with the script.

A script may prepare for an import, as with `os.environ["HF_HOME"] = "/data"` or by adding to
`sys.path`. Such a statement is repeated here if it needs nothing else of the script's. If it does,
the imports after it are left for the script.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import trackers
from .program import Program, find_module

_JAX = {"jax", "flax", "optax", "equinox", "haiku"}
_FOREIGN = {"tensorflow", "paddle", "mxnet", "mindspore", "mlx"}
# A JAX script may use PyTorch's data loaders, but none of this.
_TRAINS_IN_TORCH = re.compile(rb"\.backward\(|torch\.optim|torch\.nn\.Module")
_PREPARES = re.compile(r"\bsys\.(path|modules)\b|\b(environ\[.*\] =|environ\.(setdefault|update))")
_HARMLESS = {"os": os, "sys": sys, "Path": Path, "str": str}


class Imports:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.sources: dict[str, bytes] = {}  # of the user's files, by path
        self._packages: set[str] = set()  # imported anywhere in those
        self._steps: list[tuple[ast.stmt, str]] = []  # each with its file
        self._is_blocked = False
        with _path_restored():
            if package := program.module.rpartition(".")[0]:
                self._follow(package)
            self._read(program.file, package)

    @functools.cached_property
    def is_jax(self) -> bool:
        trains_in_torch = any(map(_TRAINS_IN_TORCH.search, self.sources.values()))
        if self._packages.isdisjoint(_JAX):
            return not find_module("torch") and bool(find_module("jax"))
        return not trains_in_torch

    @property
    def foreign(self) -> set[str]:
        """The frameworks that it uses in place of those that can be traced."""
        is_traceable = self._packages & {*_JAX, "torch", "transformers"}
        return set() if is_traceable else self._packages & _FOREIGN

    def prepare(self) -> None:
        """Repeats what the script does before its first import of a library."""
        for statement, file in self._steps:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                return
            with _path_restored():
                _execute(statement, file)

    def load(self) -> None:
        with _path_restored():
            for statement, file in self._steps:
                _execute(statement, file)

    def _read(self, file: str, package: str) -> None:
        if file in self.sources:
            return
        try:
            self.sources[file] = Path(file).read_bytes()
            tree = ast.parse(self.sources[file])
        except (OSError, SyntaxError, ValueError):  # which running it will report
            return
        for node in ast.walk(tree):
            self._packages.update(name.partition(".")[0] for name in _imported(node, package))
        for statement in _unconditional(tree.body):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                self._visit_import(statement, file, package)
            elif isinstance(statement, ast.Expr | ast.Assign | ast.AugAssign | ast.If):
                self._visit_other(statement, file)

    def _visit_import(self, node: ast.Import | ast.ImportFrom, file: str, package: str) -> None:
        names = _imported(node, package)
        own = [self._follow(name) for name in names]
        tops = {name.partition(".")[0] for name in names}
        is_wanted = tops - sys.stdlib_module_names and tops.isdisjoint(trackers.REPLACED)
        if is_wanted and not any(own) and not self._is_blocked:
            self._steps.append((node, file))

    def _visit_other(self, statement: ast.stmt, file: str) -> None:
        text = ast.unparse(statement)
        if not _PREPARES.search(text) or text.startswith("if __name__"):
            return
        names = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        if names <= {*_HARMLESS, "__file__"} and not self._is_blocked:
            self._steps.append((statement, file))
            if "environ" not in text:
                _execute(statement, file)
        else:
            self._is_blocked = True

    def _follow(self, name: str) -> bool:
        """Whether a module is the user's. If so it is read, after the packages that hold it."""
        parts = name.split(".")
        for count in range(1, len(parts) + 1):
            spec = find_module(".".join(parts[:count]))
            if not spec:
                return count > 1
            folders = list(spec.submodule_search_locations or ())
            place = spec.origin if spec.has_location else folders and f"{folders[0]}/"
            if not place or not self._program.owns(place):
                return False
            if place.endswith(".py"):
                self._read(place, ".".join(parts[: count if folders else count - 1]))
        return True


def _imported(node: ast.AST, package: str) -> list[str]:
    """The modules that a statement may import."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    try:
        base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
    except ImportError:
        return []
    return [f"{base}.{alias.name}" for alias in node.names]


def _unconditional(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in statements:
        if isinstance(statement, ast.Try):
            yield from _unconditional(statement.body)
        else:
            yield statement


def _execute(statement: ast.stmt, file: str) -> None:
    """If it fails, it will fail again in the script, which may expect that."""
    scope: dict[str, Any] = {**_HARMLESS, "__file__": file}
    with contextlib.suppress(Exception, SystemExit):
        exec(compile(ast.Module([statement], []), file, "exec"), scope)


@contextlib.contextmanager
def _path_restored() -> Iterator[None]:
    """Libraries' own additions stay, since they will not be imported again."""
    before = list(sys.path)
    try:
        yield
    finally:
        sys.path[:] = [*before, *(x for x in sys.path if x not in before and "-packages" in str(x))]
