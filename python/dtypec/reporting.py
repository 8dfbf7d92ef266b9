"""Has the library report on some traces, and adds how much of the code they covered."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from . import argument_names, evaluation, findings, language, libraries, source, versions
from .binding import report as api
from .binding.library import LibraryError
from .options import Job
from .report import Report
from .trace import Kind, Trace


@dataclass(frozen=True)
class WarningOptions:
    """As the command's -Wno-CODE and -Werror."""

    silence: Sequence[str] = ()
    warnings_as_errors: bool = False

    def __post_init__(self) -> None:
        """A wrong code is refused before any time is spent on tracing."""
        if isinstance(self.silence, str):
            raise TypeError(f'silence must be a list of codes, such as ["{self.silence}"]')
        try:
            self.apply(api.Report())
        except LibraryError as error:
            raise ValueError(f"silence: {error}") from None

    def apply(self, report: api.Report) -> None:
        for code in self.silence:
            report.silence(code)
        if self.warnings_as_errors:
            report.warnings_to_errors()


def make_report(job: Job, traces: Sequence[Trace], options: WarningOptions | None = None) -> Report:
    """`traces` has one for each rank in each configuration."""
    evaluators = [evaluation.of(trace) for trace in traces]
    entry = source.caller()
    for evaluator in evaluators:
        evaluator.site((entry,))  # for the hints below, as a finished builder takes no new site
        evaluator.finish()
    builders = [evaluator.builder for evaluator in evaluators]
    found = api.Report(builders)
    # These hints take time to work out, which a clean model need not spend.
    if found.findings():
        for trace, evaluator in zip(traces, evaluators, strict=True):
            evaluator.hint(argument_names.find(trace, job, entry))
            for file in evaluator.files:
                if libraries.is_library(file, entry.file):
                    evaluator.builder.hint_library(file)
        found = api.Report(builders)
    if options:
        options.apply(found)
    used = {name for trace in traces for name in trace.used_signatures}
    report = Report(
        findings.from_library(found, in_library=False),
        ignored=found.silenced(),
        library_warnings=findings.from_library(found, in_library=True),
        untested=versions.untested(traces[0].rules),
        unused_signatures=[name for name in job.signatures if name not in used],
    )
    _add_own_lines(report)
    add_coverage(report, traces)
    return report


def _add_own_lines(report: Report) -> None:
    """If a library's model is checked by itself, the only line of the user's is the check's."""
    entry = source.caller()
    for finding in report.findings:
        is_all_library = not finding.own_location and libraries.is_library(finding.file, entry.file)
        if is_all_library and entry.excerpt and not libraries.is_library(entry.file, finding.file):
            finding.own_location = entry


def add_coverage(report: Report, traces: Iterable[Trace]) -> None:
    guesses = {}
    for trace in traces:
        guesses.update(trace.guesses)
        for statement in trace.statements:
            if statement.kind is Kind.TRUSTED:
                report.trusted_ops[statement.op] += 1 + statement.repeats
            elif statement.kind is Kind.CHECKED:
                report.checked += 1 + statement.repeats
                if language.is_approximated(statement.value):
                    report.approximated_ops[statement.op] += 1 + statement.repeats
    report.guesses = list(guesses.values())
