"""A finding as plain data, and its conversion from and to the library's struct.

The library groups, words and renders findings. They are copied out so that they can be compared,
pickled and edited like any dataclass, and are copied back in to be rendered.
"""

from __future__ import annotations

import ctypes
import linecache
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .binding import report as api
from .binding.builder import Language
from .binding.library import array, decode, encode, sized
from .source import Location

# By their numbers in report.h.
_SEVERITIES = ("warning", "error")
NOTE_KINDS = ("cause", "origin", "call", "related")


@dataclass(frozen=True)
class Note:
    """`kind` is "cause", "origin", "call" or "related", as in the command's diagnostics."""

    kind: str
    message: str
    location: Location


@dataclass
class Finding:
    """One cause, reported at the first op that it spoils."""

    severity: str
    code: str
    message: str
    location: Location
    module: str = ""
    notes: list[Note] = field(default_factory=list)
    fixes: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    # How many ops it spoils on each line, this one included.
    sites: Counter[Location] = field(default_factory=Counter)
    # The names of the configurations in which it holds, and of those in which it does not.
    when: list[str] = field(default_factory=list)
    unless: list[str] = field(default_factory=list)
    # If the op is in an installed library, the user's own line that led there. Every rendered
    # format leads with it. `location`, `file` and `line` are always the op's.
    own_location: Location | None = None

    @property
    def file(self) -> str:
        return self.location.file

    @property
    def line(self) -> int:
        return self.location.line

    @property
    def cause(self) -> Note | None:
        return next((note for note in self.notes if note.kind == "cause"), None)

    @property
    def headline(self) -> str:
        return str(self).partition("\n")[0]

    def __str__(self) -> str:
        return to_library([self]).render(api.Format.DTYPEC_FORMAT_TEXT).removesuffix("\n")


# ---- From the library


def from_library(report: api.Report, *, in_library: bool) -> list[Finding]:
    return [_read(each) for each in report.findings() if bool(each.in_library) == in_library]


def _read(finding: api.dtypec_finding) -> Finding:
    notes = finding.notes[: finding.note_count]
    occurrences = finding.occurrences[: finding.occurrence_count]
    return Finding(
        _SEVERITIES[finding.severity],
        decode(finding.code),
        decode(finding.message),
        _location(finding.location),
        decode(finding.scope),
        [Note(NOTE_KINDS[x.kind], decode(x.message), _location(x.location)) for x in notes],
        [decode(fix.message) for fix in finding.fixes[: finding.fix_count]],
        [decode(remark) for remark in finding.remarks[: finding.remark_count]],
        Counter({_location(each.location): each.count for each in occurrences}),
        [decode(each.settings[0].value) for each in finding.when[: finding.when_count]],
        [decode(each.settings[0].value) for each in finding.unless[: finding.unless_count]],
        _location(finding.own_location) if finding.own_location.file else None,
    )


def _location(span: api.dtypec_span) -> Location:
    file, function = decode(span.file), decode(span.function)
    return Location(file, span.line, span.column, span.end_line, span.end_column, function)


# ---- To the library


def to_library(findings: Sequence[Finding], library_warnings: Sequence[Finding] = ()) -> api.Report:
    """Columns refer to the text as Python decoded it, so the library is given that text."""
    report = api.Report()
    for finding in findings:
        report.add(_write(finding, in_library=False))
    for finding in library_warnings:
        report.add(_write(finding, in_library=True))
    for location in {location.file: location for location in quoted_locations(findings)}.values():
        if lines := linecache.getlines(location.file):
            report.set_source(location.shown_file, "".join(lines))
    return report


def quoted_locations(findings: Sequence[Finding]) -> list[Location]:
    quoted = [finding.location for finding in findings]
    quoted += [finding.own_location for finding in findings if finding.own_location]
    return quoted + [note.location for finding in findings for note in finding.notes]


def _write(finding: Finding, *, in_library: bool) -> Any:
    notes = [
        api.dtypec_note(kind_of(note), encode(note.message), _span(note.location))
        for note in finding.notes
    ]
    occurrences = [api.dtypec_occurrence(_span(x), count) for x, count in (+finding.sites).items()]
    return sized(
        api.dtypec_finding,
        severity=int(finding.severity == "error"),
        code=encode(finding.code),
        message=encode(finding.message),
        location=_span(finding.location),
        language=Language.DTYPEC_LANGUAGE_PYTHON,
        scope=encode(finding.module) or None,
        in_library=in_library,
        notes=array(api.dtypec_note, notes),
        note_count=len(notes),
        fixes=array(api.dtypec_fix, (api.dtypec_fix(encode(fix)) for fix in finding.fixes)),
        fix_count=len(finding.fixes),
        remarks=array(ctypes.c_char_p, map(encode, finding.remarks)),
        remark_count=len(finding.remarks),
        occurrences=array(api.dtypec_occurrence, occurrences),
        occurrence_count=len(occurrences),
        when=array(api.dtypec_configuration, map(_configuration, finding.when)),
        when_count=len(finding.when),
        unless=array(api.dtypec_configuration, map(_configuration, finding.unless)),
        unless_count=len(finding.unless),
        own_location=_span(finding.own_location) if finding.own_location else api.dtypec_span(),
    )


def kind_of(note: Note) -> int:
    """A user's own note may be of any kind."""
    return NOTE_KINDS.index(note.kind if note.kind in NOTE_KINDS else "related")


def _span(location: Location) -> api.dtypec_span:
    return api.dtypec_span(encode(location.shown_file), *location[1:5], encode(location.function))


def _configuration(name: str) -> api.dtypec_configuration:
    setting = api.dtypec_setting(b"configuration", encode(name))
    return api.dtypec_configuration(ctypes.pointer(setting), 1)
