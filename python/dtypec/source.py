"""Places in Python source, and what can be read off them."""

from __future__ import annotations

import ast
import contextlib
import functools
import itertools
import linecache
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from types import CodeType, FrameType
from typing import NamedTuple

PACKAGE = str(Path(__file__).parent) + "/"
_PYTEST_PLUGIN = str(Path(__file__).parents[1] / "pytest_dtypec") + "/"


class Location(NamedTuple):
    """An expression. Lines and columns count from 1, and a column of 0 is unknown."""

    file: str
    line: int
    column: int = 0
    end_line: int = 0
    end_column: int = 0
    function: str = ""

    @property
    def excerpt(self) -> str:
        """The first line of its source, or nothing if that cannot be read."""
        return linecache.getline(self.file, self.line).rstrip()

    @property
    def text(self) -> str:
        """All its source, or its whole line where columns are unknown."""
        if not self.column:
            return self.excerpt
        lines = linecache.getlines(self.file)[self.line - 1 : self.end_line]
        encoded = "".join(lines[:-1]).encode() + "".join(lines[-1:]).encode()[: self.end_column - 1]
        return encoded[self.column - 1 :].decode(errors="ignore")

    @property
    def shown_file(self) -> str:
        """Relative to the working folder, if it lies beneath that."""
        path = Path(self.file)
        with contextlib.suppress(ValueError, OSError):  # the folder may have been deleted
            path = path.relative_to(Path.cwd())
        return str(path)

    def __str__(self) -> str:
        return f"{self.shown_file}:{self.line}" + (f":{self.column}" if self.column else "")


Stack = tuple[Location, ...]
"""Innermost first, and without the framework's own frames."""


def locate(code: CodeType, offset: int, line: int) -> Location:
    """The expression that the instruction at this offset belongs to."""
    return _locate(code, code.co_filename, offset, line)


# Code objects from different files can be equal, so the file is part of the key.
@functools.lru_cache(maxsize=1 << 14)
def _locate(code: CodeType, file: str, offset: int, line: int) -> Location:
    if sys.version_info >= (3, 11):
        positions = itertools.islice(code.co_positions(), max(offset, 0) // 2, None)
        first, last, column, end = next(positions, (None,) * 4)
        if first and last and column is not None and end is not None:
            return Location(file, first, column + 1, last, end + 1, code.co_name)
    return Location(file, line, function=code.co_name)


def locate_frame(frame: FrameType) -> Location:
    return locate(frame.f_code, frame.f_lasti, frame.f_lineno)


_caller: ContextVar[Location | None] = ContextVar("dtypec_caller", default=None)


@contextlib.contextmanager
def called_from(location: Location) -> Iterator[None]:
    """No line of the user's calls for a script's check, so the script's first stands in."""
    token = _caller.set(location)
    try:
        yield
    finally:
        _caller.reset(token)


def caller() -> Location:
    """Where this package was called."""
    if chosen := _caller.get():
        return chosen
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith((PACKAGE, _PYTEST_PLUGIN)):
        frame = frame.f_back
    return locate_frame(frame)


class LoopLines(NamedTuple):
    """The lines of a file that decide whether a `while` loop goes on."""

    all: frozenset[int]
    true_to_go_on: frozenset[int]


def loop_lines(file: str) -> LoopLines:
    return _loop_lines("".join(linecache.getlines(file)))


@functools.lru_cache(maxsize=64)
def _loop_lines(text: str) -> LoopLines:
    deciding: set[int] = set()
    positive: set[int] = set()
    try:
        tree = ast.parse(text if "while" in text else "")
    except SyntaxError:
        tree = ast.parse("")
    for loop in ast.walk(tree):
        if not isinstance(loop, ast.While):
            continue
        deciding.update(_lines(loop.test))
        if not any(isinstance(node, ast.Not) for node in ast.walk(loop.test)):
            positive.update(_lines(loop.test))
        tested = _variables(loop.test)
        for branch in ast.walk(loop):
            if isinstance(branch, ast.Assign) and tested & _variables(branch.targets[0]):
                deciding.update(_lines(branch.value))
            if isinstance(branch, ast.If) and any(
                isinstance(node, ast.Break | ast.Return) for node in branch.body + branch.orelse
            ):
                deciding.update(_lines(branch.test))
    return LoopLines(frozenset(deciding), frozenset(positive))


def _variables(node: ast.expr) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)} - {"self"}


def _lines(node: ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)
