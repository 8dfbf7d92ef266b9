"""Finds what the call of `dtypec.check` itself calls the model and its inputs.

A wrong input or submodule is best cast there, once. In `dtypec.check(step, pipe, batch)`, the
module "pipe.vae" is `pipe.vae` and the input "batch.pixels" is `batch["pixels"]`.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from . import expressions, frameworks, language
from .options import Job
from .source import Location
from .trace import Name, Trace

_DEEPEST = 8
_MAX_PARTS = 4096  # of one object
_MAX_OBJECTS = 20_000  # in all: an argument may lead to a whole data set


class _Part(NamedTuple):
    """An argument, or something within one."""

    path: str  # as an input's name has it
    text: str
    value: Any
    depth: int = _DEEPEST  # to which its own parts are followed; 0 if `text` makes a new object


def find(trace: Trace, job: Job, entry: Location) -> list[Name]:
    """Nothing for a named configuration, which may cast or replace the arguments."""
    if trace.configuration:
        return []
    line = expressions.read(entry)
    if not line or not line.callee or not isinstance(line.node, ast.Call):
        return []
    callee = line.callee.text.rpartition(".")[2]
    if callee not in ("check", "assert_clean", "export") or not line.node.args:
        return []
    function, *nodes = line.node.args
    if isinstance(function, ast.Starred):
        return []
    if callee == "export" and nodes:  # which takes them in a tuple
        nodes = getattr(nodes[0], "elts", [ast.Starred(nodes[0])])
    finder = _Finder(trace, job, entry)
    finder.visit_function(function)
    finder.visit_positional(nodes)
    finder.visit_keywords(line.node.keywords)
    return finder.names


class _Finder:
    def __init__(self, trace: Trace, job: Job, entry: Location) -> None:
        self.trace = trace
        self.job = job
        self.entry = entry
        self.names: list[Name] = []
        self._seen: set[int] = set()
        self._inputs = {
            name: statement.target
            for statement in trace.statements
            if statement.target and (name := language.label(statement.value, "input"))
        }

    def visit_function(self, node: ast.expr) -> None:
        owner = getattr(self.job.function, "__self__", None)
        if owner is None:
            self._visit(self._argument("", node, self.job.function))
        elif isinstance(node, ast.Attribute):
            self._visit(self._argument("", node.value, owner))

    def visit_positional(self, nodes: Sequence[ast.expr]) -> None:
        """Up to a `*rest`, and through that if it comes last."""
        function: Any = self.job.function
        values = self.job.args
        called = function.forward if id(function) in self.trace.modules else function
        names = frameworks.argument_names(called, len(values))
        for index, (node, name, value) in enumerate(zip(nodes, names, values, strict=False)):
            if not isinstance(node, ast.Starred):
                self._visit(self._argument(name, node, value))
                continue
            rest = self._argument("", node.value, None)
            if node is nodes[-1] and rest.text and rest.depth:
                for at in range(index, len(values)):
                    self._visit(_Part(names[at], f"{rest.text}[{at - index}]", values[at]))
            return

    def visit_keywords(self, keywords: Sequence[ast.keyword]) -> None:
        named = {keyword.arg: keyword.value for keyword in keywords if keyword.arg}
        spread = [self._argument("", x.value, None) for x in keywords if not x.arg]
        for key, value in self.job.kwargs.items():
            if key in named:
                self._visit(self._argument(key, named[key], value))
            elif len(spread) == 1 and spread[0].text and spread[0].depth:
                self._visit(_Part(key, expressions.subscript(spread[0].text, key), value))

    def _argument(self, name: str, node: ast.expr, value: Any) -> _Part:
        text = expressions.operand(node, self.entry.file).text
        return _Part(name, text, value, _DEEPEST if expressions.is_plain(node) else 0)

    def _visit(self, part: _Part) -> bool:
        """Whether it holds float inputs and nothing else, so that all of it can be cast."""
        path, text, value, depth = part
        if text and path in self._inputs and self.trace.inputs[path] is value:
            self.names.append(Name(self.entry, text, self._inputs[path].name))
            return language.is_float(self._inputs[path].dtype)
        if not text or not depth or id(value) in self._seen:
            return False
        self._seen.add(id(value))
        if id(value) in self.trace.modules:
            self.names.append(Name(self.entry, text, module=self.trace.modules[id(value)]))
            return False
        if len(self._seen) > _MAX_OBJECTS:
            return False
        floats = [self._visit(each) for each in itertools.islice(_parts(part), _MAX_PARTS)]
        is_float_tree = bool(floats) and all(floats) and self.trace.rules.startswith("DT_JAX")
        if is_float_tree:
            self.names.append(Name(self.entry, text, module=path))
        return is_float_tree


def _parts(whole: _Part) -> Iterator[_Part]:
    kind = type(whole.value)
    if issubclass(kind, type | FunctionType | ModuleType):
        return
    items = {} if hasattr(kind, "_fields") else expressions.items(whole.value)
    for key, value in (items or expressions.attributes(whole.value)).items():
        if type(key) in (int, str) and (items or not str(key).startswith("_")):
            text = expressions.subscript(whole.text, key) if items else f"{whole.text}.{key}"
            yield _Part(f"{whole.path}.{key}".lstrip("."), text, value, whole.depth - 1)
