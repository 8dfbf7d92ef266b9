"""Dtype failures from public bug reports, each rewritten as a small file in reports/.

A file defines `case(fixed)`, which returns a function, its arguments and the check's keywords.
Comments at the ends of its lines say what a check of `case(False)` must find:

    # error, # warning    such a finding stands on this line, and no error stands elsewhere
    # cause               that finding has a note on this line

`case(True)` has the fix, and must give no finding.
"""

import re
import runpy
from pathlib import Path

import pytest

import dtypec

REPORTS = sorted((Path(__file__).parent / "reports").glob("*.py"))
# Newer releases of PyTorch accept these, so a real run says whether they fail.
MAY_PASS = {"f32_target_breaks_backward", "f64_returns_break_backward"}


def markers(path):
    lines = enumerate(path.read_text().splitlines(), 1)
    return {m[1]: n for n, line in lines if (m := re.search(r"# (error|warning|cause)$", line))}


def check(path, *, fixed):
    function, args, options = runpy.run_path(str(path))["case"](fixed)
    return dtypec.check(function, *args, **options)


def passes_for_real(path):
    function, args, _ = runpy.run_path(str(path))["case"](False)
    try:
        function(*args)
    except RuntimeError:
        return False
    return True


@pytest.mark.parametrize("path", REPORTS, ids=lambda path: path.stem)
def test_the_failure_is_found_and_its_fix_is_clean(path):
    lines = markers(path)
    severity = "error" if "error" in lines else "warning"
    report = check(path, fixed=False)
    if path.stem in MAY_PASS and passes_for_real(path):
        assert not report.findings
        return
    found = [x for x in report.findings if (x.severity, x.line) == (severity, lines[severity])]
    assert found and all(error in found for error in report.errors), str(report)
    if "cause" in lines:
        noted = [note.location[:2] for finding in found for note in finding.notes]
        assert (str(path), lines["cause"]) in noted, str(report)
    assert not check(path, fixed=True).findings
