"""Finds what the user's code calls the tensors and modules near an op, so that a fix can name them.

It looks at the op's own line, and at each calling line that is not in a library. A variable is
known by the object that it holds, and any other expression by the op that last ran within it.
"""

from __future__ import annotations

import ast
from collections import ChainMap
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import TYPE_CHECKING, Any

from .. import expressions, language, libraries, source
from ..expressions import Operand
from ..source import Location, Stack
from ..trace import Kind, Name, Statement

if TYPE_CHECKING:
    from .tracer import Tracer

_MAX_ITEMS = 16
# Every layer of a model fails at the same place, and only the first of them is reported.
_MAX_REPEATS = 4
_UNKNOWN = "?"  # in place of a variable


def find(tracer: Tracer, stack: Stack, first: int) -> tuple[Name, ...]:
    """`first` is the index of the op's first statement."""
    tracer.times_named[stack] += 1
    if tracer.times_named[stack] > _MAX_REPEATS:
        return ()
    statements = tracer.trace.statements
    # A tensor is declared by the first op that reads it, at that op's place.
    before = first
    while before and _is_declaration(statements[before - 1], stack, tracer.entry):
        before -= 1
    names = [
        name
        for depth, frame in enumerate(tracer.frames())
        if not depth or not libraries.is_library(frame.f_code.co_filename, tracer.entry.file)
        for name in _names_in(tracer, frame, before)
    ]
    known = [name for name in names if name.variable != _UNKNOWN]
    return (*known, *_by_elimination(names, statements[before:first], stack[0]))


def _is_declaration(statement: Statement, stack: Stack, entry: Location) -> bool:
    return statement.kind is Kind.OTHER and statement.stack in (stack, (entry,))


def _by_elimination(names: list[Name], declared: list[Statement], place: Location) -> list[Name]:
    """Names a tensor that was made out of the tracer's sight, as by `torch.from_numpy`."""
    unknown = [name for name in names if name.variable == _UNKNOWN and name.location == place]
    named = {name.variable for name in names}
    strangers = [
        each.target.name
        for each in declared
        if each.target and each.target.name not in named
        if each.op == "constant" or language.label(each.value, "param").startswith("captured.")
    ]
    is_certain = len(unknown) == len(strangers) == 1
    return [unknown[0]._replace(variable=strangers[0])] if is_certain else []


def _names_in(tracer: Tracer, frame: FrameType, before: int) -> Iterator[Name]:
    location = source.locate_frame(frame)
    line = tracer.reader.line(location)
    variables = ChainMap(frame.f_locals, frame.f_globals)
    operands = line.operands if line else expressions.loaded_names(frame)
    if line and line.callee:
        operands = [_owner(line.callee, variables, location.file), *operands]
    for node, text in operands:
        value = expressions.value_of(node, variables) if text else None
        if id(value) in tracer.inventory.paths:
            yield Name(location, text, module=tracer.inventory.paths[id(value)])
        elif value is not None:
            yield from (Name(location, *found) for found in _tensors(tracer, text, value))
        elif line and text and not isinstance(node, ast.Name | ast.Constant):
            variable = tracer.reader.variable_of(location.file, node, before)
            yield Name(location, text, variable or _passed_on(tracer, node, variables) or _UNKNOWN)


def _passed_on(tracer: Tracer, node: ast.expr, variables: Mapping[str, Any]) -> str:
    """A call that ran no op, such as `x.to(device)` or `self.dropout(x)`, gave back its tensor."""
    if not isinstance(node, ast.Call):
        return ""
    receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
    values = (expressions.value_of(each, variables) for each in [*receiver, *node.args[:1]])
    return next(filter(None, (_variable(tracer, value) for value in values)), "")


def _owner(callee: Operand, variables: Mapping[str, Any], file: str) -> Operand:
    """The module that is called, or the object whose method is."""
    node = callee.node
    is_method = isinstance(node, ast.Attribute) and expressions.value_of(node, variables) is None
    return expressions.operand(node.value, file) if is_method else callee  # type: ignore[attr-defined]


def _tensors(tracer: Tracer, text: str, value: Any) -> Iterator[tuple[str, str]]:
    """The text and the variable of a tensor, or of each in a small container."""
    items = expressions.items(value)
    listed = items.items() if len(items) <= _MAX_ITEMS else ()
    parts = [(expressions.subscript(text, key), x) for key, x in listed if type(key) in (int, str)]
    for part_text, part in [(text, value), *parts]:
        if variable := _variable(tracer, part):
            yield part_text, variable


def _variable(tracer: Tracer, value: Any) -> str:
    """Nothing unless it is a tensor that the trace has met."""
    fake = tracer.fakes.get(id(value), (None, value))[1]
    slot = expressions.attributes(fake).get("_dtypec")
    return str(slot.term.name) if slot and slot.owner is tracer else ""
