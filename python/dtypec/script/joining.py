"""Brings the traces of ranks that ran in different processes to one report.

Each trace is given to a new builder in the worker, where the library matches their collectives. A
long trace without findings of its own is first reduced to its collectives, each with an operand of
the right type and no history. If those turn out not to match, the ranks are run again in full.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

from .. import evaluation, language
from ..binding import report as api
from ..language import Apply
from ..options import Job
from ..report import Report
from ..reporting import WarningOptions, add_coverage, make_report
from ..trace import Kind, Name, Statement, Trace

MISMATCH = "collective-mismatch"
_AMONG_ALL = {"all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "barrier"}
COLLECTIVES = _AMONG_ALL | {"send", "recv"}
_LONG = 4000  # statements


@dataclass
class Part:
    """One rank's trace, as plain data."""

    trace: Trace
    collectives: Trace  # alone
    hints: list[Name]
    coverage: Report

    @property
    def is_reduced(self) -> bool:
        return self.trace is self.collectives

    @property
    def schedule(self) -> list[Hashable] | None:
        """Its collectives, if they would be the same calls on any rank."""
        calls = [(x, call) for x in self.collectives.statements if (call := _collective(x))]
        if any(call.name not in _AMONG_ALL or "group" in dict(call.named) for _, call in calls):
            return None
        return [(x.stack, x.op, x.target and (x.target.dtype, x.target.shape)) for x, _ in calls]


def part_of(trace: Trace, *, in_full: bool) -> Part:
    evaluator = evaluation.of(trace)
    evaluator.finish()
    coverage = Report()
    add_coverage(coverage, [trace])
    collectives = _reduced(trace)
    own = api.Report(evaluator.builder)
    is_plain = not own.findings() and not own.silenced()
    if collectives and is_plain and not in_full and len(trace.statements) > _LONG:
        return Part(collectives, collectives, [], coverage)
    for statement in trace.statements:
        statement.fault = None
    whole = replace(trace, inputs={}, parameters={}, module_outputs=[])
    whole.exception = whole.suppressed = None
    return Part(whole, collectives or whole, evaluator.hinted, coverage)


def _collective(statement: Statement) -> Apply | None:
    call = language.node(statement.value) if statement.value else None
    return call if isinstance(call, Apply) and call.name in COLLECTIVES else None


def _reduced(trace: Trace) -> Trace | None:
    """None if a collective is in a run-time branch or loop."""
    reduced = Trace(trace.rules, "", trace.rank, trace.world_size)
    reduced.used_signatures = trace.used_signatures
    undefined: dict[str, Statement] = {}
    has_brackets = False
    for statement in trace.statements:
        has_brackets |= bool(statement.bracket)
        if not _collective(statement):
            if statement.target:
                undefined[statement.target.name] = statement
            continue
        if has_brackets:
            return None
        for name in statement.variables:
            if (source := undefined.pop(name, None)) and (term := source.target):
                value = language.opaque(source.op or "tensor", [], term.dtype, term.shape)
                reduced.define(term, value, source.stack)
        reduced.add(replace(statement, kind=Kind.OTHER, operands=(), dtype_of=None, names=()))
    return reduced


def report(job: Job, parts: Mapping[int, Part], options: WarningOptions, is_whole: bool) -> Report:
    """A rank that has no part issues the last one's collectives.

    Unless every rank that was run got to its end, their collectives cannot be compared.
    """
    last = parts[max(parts)].collectives
    traces = []
    for rank in range(last.world_size):
        traces.append(parts[rank].trace if rank in parts else replace(last, rank=rank))
        evaluation.of(traces[-1]).hint(parts[rank].hints if rank in parts else ())
    found = make_report(job, traces, options)
    if not is_whole:
        found.findings = [finding for finding in found.findings if finding.code != MISMATCH]
    coverages = [part.coverage for part in parts.values()]
    return replace(
        found,
        checked=sum(each.checked for each in coverages),
        trusted_ops=sum((each.trusted_ops for each in coverages), Counter()),
        approximated_ops=sum((each.approximated_ops for each in coverages), Counter()),
        guesses=list(dict.fromkeys(guess for each in coverages for guess in each.guesses)),
    )
