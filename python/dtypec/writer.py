"""Writes traces as a model file, for an export."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from . import language, sizes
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
from .sizes import Dim, Size
from .trace import Bracket, Form, Statement, Trace


def write(traces: Sequence[Trace], name: str, heading: Sequence[str]) -> str:
    """One graph, with a branch for each rank if there are several."""
    lines = [f"// {line}".rstrip("\\ ") for line in heading]
    lines += ["#include <dtypec/model.h>", "#include <math.h>", ""]
    dims = {dim.name: dim for trace in traces for dim in _dims_of(trace)}
    if dims:
        lines += ["#define min(a, b) ((a) < (b) ? (a) : (b))"]
        lines += ["#define max(a, b) ((a) < (b) ? (b) : (a))", ""]
    lines.append(f"DT_GRAPH({name}, {traces[0].rules}) {{")
    for dim in dims.values():
        high = "INT64_MAX" if dim.high == sizes.UNBOUNDED else dim.high
        declared = f"dt_dim_range({_quoted(dim.name)}, {dim.low}, {high})"
        lines.append(f"    const int64_t {_number(dim)} = {declared};")
    for trace in traces:
        body = _Body(lines)
        if len(traces) > 1:
            body.add(f"if (dt_rank() == {trace.rank}) {{")
        for statement in trace.statements:
            if not statement.complaint and not statement.event:
                body.add_statement(statement)
        body.enter((), "")
        if len(traces) > 1:
            body.add("}")
    return "\n".join([*lines, "}", ""])


def _dims_of(trace: Trace) -> list[Dim]:
    """Each is in the shape of an input."""
    shapes: Iterable[Sequence[int | Size]]
    shapes = (each.target.shape for each in trace.statements if each.target)
    return [dim for shape in shapes for x in shape if isinstance(x, Size) for dim in x.dims]


class _Body:
    """Indents statements, and opens and closes the scopes and autocast regions round them."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self.depth = 1
        self.scope: tuple[str, ...] = ()
        self.autocast = ""
        self.source = ""

    def add(self, text: str) -> None:
        self.depth -= text.startswith("}")
        self.lines.append("    " * self.depth + text)
        self.depth += text.endswith("{")

    def enter(self, scope: tuple[str, ...], autocast: str) -> None:
        if autocast != self.autocast and self.autocast:
            self.add("dt_autocast_end();")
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
        for line in _spell_bracket(bracket, statement.value) if bracket else [_spell(statement)]:
            source = f" {_quoted(location.file)}" if location.file != self.source else ""
            self.lines.append(f"#line {location.line}{source}")
            self.source = location.file
            self.add(line)


def _spell(statement: Statement) -> str:
    checks = [f"(void){spell(requirement)};" for requirement in statement.requirements]
    declaration = f"dt_tensor {statement.target.name} = " if statement.target else ""
    return " ".join([*checks, f"{declaration}{spell(statement.value)};"])


def _spell_bracket(bracket: Bracket, condition: Expression | None) -> list[str]:
    """The results are C variables, which the arms or the body assign."""
    names = [result.name for result in bracket.results]
    values = list(map(spell, bracket.values))
    test = f"(dt_when({spell(condition)})) {{"
    if isinstance(condition, Literal) and isinstance(condition.value, Size):
        test = f"({spell(condition.value)}) {{"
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
            kind = "int" if isinstance(argument.value, Size) else type(argument.value).__name__
            return f"dt_{kind}({_number(argument.value)})"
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


def _number(value: float | Size) -> str:
    if isinstance(value, Size):
        return sizes.renamed(str(value), "{}_size".format)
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
