"""Leaves a script's results in a file for the `dtypec` command, which driver/handover.c reads.

    {"version": 1, "findings": [...], "sources": {PATH: text}, "failure": null or why it stopped,
     "summary": [line], "coverage": null or {...}}

A finding has the fields of dtypec_finding. A path is absolute, and in hexadecimal, since it need
not be UTF-8. `coverage` is null if the script did not start, and else goes as it is into the
command's JSON. The command applies -Werror, -Wno-CODE and the baseline, and renders the rest.
"""

from __future__ import annotations

import dataclasses
import json
import linecache
import os
import sys
from pathlib import Path
from typing import Any

from .findings import Finding, kind_of, quoted_locations
from .libraries import is_library
from .report import Report
from .source import Location

_VERSION = 1
_MISSING_MODULE = "No module named "


def write(path: str | os.PathLike[str], report: Report) -> None:
    quoted = {location.file for location in quoted_locations(report.findings)}
    texts = {_path(file): "".join(linecache.getlines(file)) for file in quoted}
    progress = getattr(report, "progress", None)
    _save(
        path,
        findings=[_finding(each, in_library=False) for each in report.findings]
        + [_finding(each, in_library=True) for each in report.library_warnings],
        sources={file: text for file, text in texts.items() if text},
        failure=_with_advice(report.why_incomplete) or None,
        summary=_summary(report),
        coverage={
            **(dataclasses.asdict(progress) if progress else {}),
            "checked_ops": report.checked,
            "trusted_ops": dict(report.trusted_ops),
            "guesses": sum(not guess.from_example for guess in report.guesses),
            "ignored": report.ignored,
            "unused_signatures": report.unused_signatures,
        },
    )


def refuse(path: str | os.PathLike[str], message: str) -> None:
    """Says why the script was not started."""
    _save(path, findings=[], failure=_with_advice(message))


def _summary(report: Report) -> list[str]:
    """A trainer makes the same guesses for every script, so those in libraries are only counted."""
    own = [x for x in report.guesses if x.from_example or not is_library(x.location.file, ".")]
    lines = list(dataclasses.replace(report, guesses=own)._coverage())
    if len(own) < len(report.guesses):
        lines.append(f"Values guessed inside libraries: {len(report.guesses) - len(own)}.")
    if report.ignored:
        lines.append(f"Findings silenced by comments: {report.ignored}.")
    return lines


def _with_advice(failure: str) -> str:
    """The likeliest reason for a missing module is that this is not the Python that was meant."""
    if _MISSING_MODULE not in failure:
        return failure
    return (
        f"{failure} (install it for {sys.executable}, "
        "or name another Python with --python or DTYPEC_PYTHON)"
    )


def _save(path: str | os.PathLike[str], **members: Any) -> None:
    text = json.dumps(_as_c_strings({"version": _VERSION, **members}), default=str)
    Path(path).write_text(text, encoding="ascii")


def _as_c_strings(value: Any) -> Any:
    """A user's text may hold a NUL or a lone surrogate, which the reader refuses."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
    if isinstance(value, dict):
        return {_as_c_strings(key): _as_c_strings(item) for key, item in value.items()}
    return list(map(_as_c_strings, value)) if isinstance(value, list | tuple) else value


def _path(file: str) -> str:
    is_on_disk = file and not file.startswith("<")
    return os.fsencode(Path(file).absolute() if is_on_disk else file).hex()


def _span(location: Location | None) -> dict[str, Any] | None:
    return location._asdict() | {"file": _path(location.file)} if location else None


def _finding(finding: Finding, *, in_library: bool) -> dict[str, Any]:
    return {
        "severity": int(finding.severity == "error"),
        "code": finding.code,
        "message": finding.message,
        "location": _span(finding.location),
        "own_location": _span(finding.own_location),
        "scope": finding.module or None,
        "in_library": in_library,
        "notes": [
            {"kind": kind_of(note), "message": note.message, "location": _span(note.location)}
            for note in finding.notes
        ],
        "fixes": finding.fixes,
        "remarks": finding.remarks,
        "occurrences": [
            {"location": _span(place), "count": count} for place, count in (+finding.sites).items()
        ],
    }
