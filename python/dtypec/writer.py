"""Writes traces as a model file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from . import language
from .trace import Statement, Trace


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
                self.add(f"dt_scope_begin({language.string(name)});")
                self.scope += (path,)
        if autocast != self.autocast and autocast:
            self.add(f"dt_autocast_begin({language.enumerator(autocast)});")
        self.autocast = autocast

    def add_statement(self, statement: Statement) -> None:
        self.enter(statement.scope, statement.autocast)
        location = statement.location
        if self.mends is None:
            source = f" {language.string(location.file)}" if location.file != self.source else ""
            self.file.lines.append(f"#line {location.line}{source}")
            self.source = location.file
        self.add(_spell(statement, self.mends or Mends()))
        self.file.statements[len(self.file.lines)] = statement


def _spell(statement: Statement, mends: Mends) -> str:
    target = statement.target
    checks = [f"(void){requirement};" for requirement in statement.requirements]
    if not target:
        return " ".join([*checks, statement.text])
    value = statement.text
    if statement in mends.trusted:
        checks = []
        value = language.opaque(statement.op, statement.operands, target.dtype, target.shape)
    elif statement in mends.resumed:
        checks.append(f"(void){value};")
        value = language.opaque(statement.op, [], target.dtype, target.shape)
    elif statement.is_redundant and mends.resumed:
        # A cast is an origin, and this one would hide the real origin of a failing dtype.
        value = statement.operands[0].text
    return " ".join([*checks, f"dt_tensor {target} = {value};"])
