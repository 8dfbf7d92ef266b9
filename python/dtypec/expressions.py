"""Reads the operands off a line of the user's, so that a fix can quote them.

For the call in `y = self.fc(x * mask, bias=b)` they are `x * mask` and `b`, and the callee is
`self.fc`. Nothing here runs the user's code.
"""

from __future__ import annotations

import ast
import dis
import functools
import linecache
import warnings
from collections import ChainMap, UserDict
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any, NamedTuple

from .source import Location
from .trace import Statement

_LONGEST_TEXT = 60
_LOADS = ("LOAD_FAST", "LOAD_NAME", "LOAD_GLOBAL", "LOAD_DEREF")
_OPERATIONS = (ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.AugAssign)


class Operand(NamedTuple):
    node: ast.expr
    text: str  # empty if it is too long to quote


class Line(NamedTuple):
    """An operation in the source. A list or tuple among its operands is spread out."""

    node: ast.AST
    operands: list[Operand]
    callee: Operand | None  # with the tensor, for a method


class Reader:
    """Caches what it reads, and so serves one trace: a notebook's cells may change between two."""

    def __init__(self, statements: list[Statement]) -> None:
        self._statements = statements
        self._indexed = 0
        self._last_at: dict[tuple[str, int, int], str] = {}
        self._lines: dict[Location, Line | None] = {}

    def line(self, location: Location) -> Line | None:
        """None without columns, or without the source."""
        if location not in self._lines:
            self._lines[location] = read(location)
        return self._lines[location]

    def variable_of(self, file: str, node: ast.expr, until: int) -> str:
        """The last variable that the trace defined while it evaluated this expression, or nothing.

        Only the first `until` statements count, which must not be fewer than last time.
        """
        for statement in self._statements[self._indexed : until]:
            if statement.target:
                for place in statement.stack:
                    key = place.file, place.end_line, place.end_column
                    self._last_at[key] = statement.target.name
        self._indexed = until
        return self._last_at.get((file, node.end_lineno or 0, (node.end_col_offset or 0) + 1), "")


# ---- From the source


def enclosing(location: Location) -> list[ast.AST]:
    """The nodes that hold the location, outermost first. Without columns, it is its line's code."""
    tree = _parse("".join(linecache.getlines(location.file)))
    if not location.column:
        indent = len(location.excerpt) - len(location.excerpt.lstrip())
        location = location._replace(
            column=indent + 1, end_line=location.line, end_column=indent + 2
        )
    return list(_enclosing(tree, location)) if tree else []


def read(location: Location) -> Line | None:
    path = enclosing(location) if location.column else []
    if not path or not isinstance(path[-1], _OPERATIONS):
        return None
    node = path[-1]
    callee = operand(node.func, location.file) if isinstance(node, ast.Call) else None
    children = [each for child in _children(node, path[-2]) for each in _spread(child)]
    return Line(node, [operand(child, location.file) for child in children], callee)


def operand(node: ast.expr, file: str) -> Operand:
    if node.lineno == node.end_lineno:
        line = linecache.getline(file, node.lineno).encode()
        text = line[node.col_offset : node.end_col_offset].decode(errors="replace")
    else:
        text = ast.unparse(node)
    return Operand(node, text if len(text) <= _LONGEST_TEXT else "")


@functools.lru_cache(maxsize=32)
def _parse(text: str) -> ast.AST | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python has given them once already
        try:
            return ast.parse(text)
        except (SyntaxError, ValueError):
            return None


def _enclosing(node: ast.AST, location: Location) -> Iterator[ast.AST]:
    yield node
    start = location.line, location.column - 1
    end = location.end_line, location.end_column - 1
    for child in _placed_children(node):
        if (child.lineno, child.col_offset) <= start and end <= (
            child.end_lineno,
            child.end_col_offset,
        ):
            yield from _enclosing(child, location)
            return


def _placed_children(node: ast.AST) -> Iterator[Any]:
    for child in ast.iter_child_nodes(node):
        yield from [child] if hasattr(child, "lineno") else _placed_children(child)


def _children(node: ast.AST, parent: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        return [*node.args, *(keyword.value for keyword in node.keywords)]
    own = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    is_stored_to = isinstance(parent, ast.Assign) and node in parent.targets
    return [*own, parent.value] if is_stored_to else own  # type: ignore[attr-defined]


def _spread(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.List | ast.Tuple):
        for item in node.elts:
            yield from _spread(item)
    else:
        yield node.value if isinstance(node, ast.Starred) else node


# ---- From the bytecode


def loaded_names(frame: FrameType) -> list[Operand]:
    """The dotted names that the frame's line reads: all that is known where `read` fails."""
    ranges = [(start, end) for start, end, n in frame.f_code.co_lines() if n == frame.f_lineno]
    texts: list[str] = []
    follows_name = False
    for step in dis.get_instructions(frame.f_code):
        if not any(start <= step.offset < end for start, end in ranges):
            continue
        if step.opname.startswith(_LOADS):
            texts += [step.argval] if isinstance(step.argval, str) else step.argval
            follows_name = True
        elif follows_name and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            texts[-1] += f".{step.argval}"
        else:
            follows_name = False
    chains = [text.split(".") for text in texts if all(map(str.isidentifier, text.split(".")))]
    heads = {".".join(steps[: count + 1]): None for steps in chains for count in range(len(steps))}
    return [Operand(ast.parse(text, mode="eval").body, text) for text in heads]


# ---- Values


def value_of(node: ast.expr, variables: Mapping[str, Any]) -> Any:
    """What `self.layers[i].weight` stands for, or None if finding out might run any code."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return variables.get(node.id)
    if isinstance(node, ast.Attribute):
        return attributes(value_of(node.value, variables)).get(node.attr)
    if isinstance(node, ast.Subscript):
        key = value_of(node.slice, variables)
        return items(value_of(node.value, variables)).get(key) if type(key) in (int, str) else None
    return None


def attributes(value: Any) -> Mapping[str, Any]:
    """Those that are stored, and not computed. A PyTorch module keeps some in tables."""
    if issubclass(type(value), tuple):
        return dict(zip(getattr(type(value), "_fields", ()), value, strict=False))
    try:
        own = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    tables = [own.get(name) for name in ("_parameters", "_buffers", "_modules")]
    return ChainMap(own, *(table for table in tables if issubclass(type(table), dict)))


def items(value: Any) -> Mapping[Any, Any]:
    """Those of a built-in container, or of a PyTorch one such as ModuleList."""
    kind = type(value)
    if issubclass(kind, dict):
        return dict(dict.items(value))
    if issubclass(kind, UserDict):
        return items(attributes(value).get("data"))
    if issubclass(kind, list | tuple):
        return dict(enumerate(value))
    children = attributes(value).get("_modules") if hasattr(kind, "__getitem__") else None
    return {int(key) if key.isdecimal() else key: x for key, x in (children or {}).items()}


def subscript(text: str, key: Any) -> str:
    is_simple = isinstance(key, str) and key.isprintable() and not set(key) & set("\"'\\")
    return f'{text}["{key}"]' if is_simple else f"{text}[{key!r}]"


def is_plain(node: ast.expr) -> bool:
    """Whether it is a name with attributes and subscripts, to which more may be added."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return isinstance(node, ast.Name)
