"""The ops of an export that are checked but cannot run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from . import language
from .source import Location
from .trace import Statement, Trace


@dataclass(frozen=True)
class Unsupported:
    """An op that cannot run, by the framework's name for it."""

    op: str
    location: Location
    reason: str

    def __str__(self) -> str:
        return f"{self.location}: {self.op} cannot run: {self.reason}"


def find(traces: Iterable[Trace]) -> tuple[Unsupported, ...]:
    """In the order in which they stand, and once for each place in the source."""
    found = (op for trace in traces for each in trace.statements for op in _in_statement(each))
    return tuple(dict.fromkeys(found))


def _in_statement(statement: Statement) -> Iterator[Unsupported]:
    opaque = [call for each in statement.expressions for call in language.calls(each, "opaque")]
    for call in opaque:
        name = language.label(call, "opaque")
        yield Unsupported(name, statement.location, "it has no definition")
    if not opaque and statement.target and statement.target.dtype in ("c64", "c128"):
        name = statement.op or statement.target.dtype
        yield Unsupported(name, statement.location, "complex dtypes are only checked")
