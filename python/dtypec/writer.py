"""Writes traces as a model file."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from . import language
from .language import (
    Apply,
    Argument,
    Expression,
    Field,
    Literal,
    Reals,
    String,
    Tensors,
    Term,
    Variable,
)
from .trace import Bracket, Form, Statement, Trace


@dataclass
class Mends:
    """How a file departs from its traces, so that the analyzer gets further than it did."""

    # These fail. They are still typed, but what follows goes on from the framework's result.
    resumed: set[Statement] = field(default_factory=set)
    # The analyzer cannot take these as they were translated.
    trusted: set[Statement] = field(default_factory=set)


@dataclass
class ModelFile:
    lines: list[str] = field(default_factory=list)
    statements: dict[int, Statement] = field(default_factory=dict)  # by line number

    @property
    def text(self) -> str:
        return "\n".join(self.lines) + "\n"


def write(
    traces: Sequence[Trace], name: str, mends: Mends | None = None, heading: Sequence[str] = ()
) -> ModelFile:
    """One graph, with a branch for each rank if there are several.

    A file with `mends` is for this package to read the verdict on. It has no #line, since a
    Python line may have run many times, and a diagnostic must lead to one statement.
    """
    file = ModelFile()
    file.lines += [f"// {line}".rstrip("\\ ") for line in heading]
    file.lines += ["#include <dtypec/model.h>", "#include <math.h>", ""]
    file.lines.append(f"DT_GRAPH({name}, {traces[0].rules}) {{")
    for rank, trace in enumerate(traces):
        body = _Body(file, mends)
        if len(traces) > 1:
            body.add(f"if (dt_rank() == {rank}) {{")
        for statement in trace.statements:
            body.add_statement(statement)
        body.enter((), "")
        if len(traces) > 1:
            body.add("}")
    file.lines.append("}")
    return file


class _Body:
    def __init__(self, file: ModelFile, mends: Mends | None) -> None:
        self.file = file
        self.mends = mends
        self.depth = 1
        self.scope: tuple[str, ...] = ()
        self.autocast = ""
        self.source = ""

    def add(self, text: str) -> None:
        self.depth -= text.startswith("}")
        self.file.lines.append("    " * self.depth + text)
        self.depth += text.endswith("{")

    def enter(self, scope: tuple[str, ...], autocast: str) -> None:
        if autocast != self.autocast and self.autocast:
            self.add("dt_autocast_end();")
        if self.mends is None:
            while self.scope != scope[: len(self.scope)]:
                self.add("dt_scope_end();")
                self.scope = self.scope[:-1]
            for path in scope[len(self.scope) :]:
                name = path.removeprefix(self.scope[-1] + ".") if self.scope else path
                self.add(f"dt_scope_begin({_quoted(name)});")
                self.scope += (path,)
        if autocast != self.autocast and autocast:
            self.add(f"dt_autocast_begin({language.enumerator(autocast)});")
        self.autocast = autocast

    def add_statement(self, statement: Statement) -> None:
        self.enter(statement.scope, statement.autocast)
        location, bracket = statement.location, statement.bracket
        if bracket:
            lines = _spell_bracket(bracket, statement.value)
        else:
            lines = [_spell(statement, self.mends or Mends())]
        for line in lines:
            if self.mends is None:
                source = f" {_quoted(location.file)}" if location.file != self.source else ""
                self.file.lines.append(f"#line {location.line}{source}")
                self.source = location.file
            self.add(line)
            self.file.statements[len(self.file.lines)] = statement


def _spell(statement: Statement, mends: Mends) -> str:
    target, value = statement.target, statement.value
    checks = [f"(void){spell(requirement)};" for requirement in statement.requirements]
    if not target:
        return " ".join([*checks, f"{spell(value)};"])
    if statement in mends.trusted:
        checks = []
        value = language.opaque(statement.op, statement.operands, target.dtype, target.shape)
    elif statement in mends.resumed:
        checks.append(f"(void){spell(value)};")
        value = language.opaque(statement.op, [], target.dtype, target.shape)
    return " ".join([*checks, f"dt_tensor {target.name} = {spell(value)};"])


def _spell_bracket(bracket: Bracket, condition: Expression | None) -> list[str]:
    """The results are C variables, which the arms or the body assign."""
    names = [result.name for result in bracket.results]
    values = list(map(spell, bracket.values))
    test = f"(dt_when({spell(condition)})) {{"
    if bracket.form is Form.IF:
        return [*(f"dt_tensor {name} = DT_NONE;" for name in names), f"if {test}"]
    if bracket.form is Form.LOOP:
        firsts = zip(names, values, strict=True)
        return [*(f"dt_tensor {name} = {value};" for name, value in firsts), f"while {test}"]
    # Carries change all at once, so a value that reads an earlier one is worked out beforehand.
    lines = []
    for index, value in enumerate(bracket.values):
        if any(isinstance(x, Variable) and x.name in names[:index] for x in language.walk(value)):
            lines.append(f"dt_tensor {names[index]}_next = {values[index]};")
            values[index] = f"{names[index]}_next"
    lines += [f"{name} = {value};" for name, value in zip(names, values, strict=True)]
    return [*lines, "} else {" if bracket.form is Form.ELSE else "}"]


def spell(argument: Argument | Term) -> str:
    """An expression, or any other argument of an op, in C."""
    match argument:
        case Term():
            return spell(argument.expression)
        case Variable():
            return argument.name
        case Apply():
            words = [spell(each) for each in argument.arguments]
            words += [f".{key} = {spell(value)}" for key, value in argument.named]
            return f"dt_{argument.name}({', '.join(words)})"
        case Field():
            return f"{spell(argument.of)}.{argument.name}"
        case Literal():
            return f"dt_{type(argument.value).__name__}({_number(argument.value)})"
        case String():
            return _quoted(argument.text)
        case Tensors():
            return f"dt_list({', '.join(map(spell, argument.items)) or 'DT_NONE'})"
        case Reals():
            return f"(const double[]){{{', '.join(map(_number, argument.values))}}}"
        case tuple():
            return f"dt_shape({', '.join(map(_number, argument))})" if argument else "DT_SCALAR"
        case None:
            return "DT_NONE"
        case str():
            return argument
    return _number(argument)


def _number(value: float) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return "INT64_MIN" if value == -(2**63) else str(value)
    if math.isfinite(value):
        return repr(value)
    return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"


def _quoted(text: str) -> str:
    plain = "".join(
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in text.encode(errors="surrogateescape")
    )
    return f'"{plain}"'
