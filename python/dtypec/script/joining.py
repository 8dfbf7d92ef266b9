"""Brings the traces of ranks that ran in different processes to one report."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from .. import evaluation
from ..options import Job
from ..report import Report
from ..reporting import WarningOptions, make_report
from ..trace import Name, Trace

_MISMATCH = "collective-mismatch"


@dataclass
class Part:
    """One rank's trace, as plain data."""

    trace: Trace
    hints: list[Name]


def part_of(trace: Trace) -> Part:
    evaluator = evaluation.of(trace)
    evaluator.finish()
    plain = replace(
        trace, inputs={}, parameters={}, module_outputs=[], exception=None, suppressed=None
    )
    for statement in plain.statements:
        statement.fault = None
    return Part(plain, evaluator.hinted)


def report(job: Job, parts: Mapping[int, Part], options: WarningOptions, is_whole: bool) -> Report:
    """Unless every rank ran to its end, their collectives cannot be compared."""
    first = next(iter(parts.values())).trace
    traces = []
    for rank in range(first.world_size):
        part = parts.get(rank) or Part(Trace(first.rules, "", rank, first.world_size), [])
        evaluation.of(part.trace).hint(part.hints)
        traces.append(part.trace)
    found = make_report(job, traces, options)
    if not is_whole:
        found.findings = [finding for finding in found.findings if finding.code != _MISMATCH]
    return found
