"""A report's formats, for files as people save them, and the ways to silence a finding."""

import copy
import json
import linecache
import os
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from conftest import ROOT

import dtypec
from dtypec.command import locate

BF16 = torch.bfloat16
X, W = torch.ones(4), torch.ones(4, 4, dtype=BF16)
SOURCE = 'def step(é, w):\n\treturn "ü", w @ é\n'


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)


def check_file(content):
    path = Path("train.py").absolute()
    path.write_bytes(content)
    return dtypec.check(runpy.run_path(str(path))["step"], X, W)


def results_of(sarif):
    return json.loads(sarif)["runs"][0]["results"]


def fingerprint_by_the_command(path, line):
    """The command gives that of any file to which a #line points."""
    Path("m.c").write_text(f'#line {line} "{path}"\nint a = b;\n')
    done = subprocess.run([locate(), "check", "--format=sarif", "m.c"], capture_output=True)
    return results_of(done.stdout)[0]["partialFingerprints"]


@pytest.mark.parametrize(
    "content",
    [
        b"#\n" + SOURCE.encode(),
        b"#\r\n" + SOURCE.replace("\n", "\r\n").encode(),
        b"#\r" + SOURCE.replace("\n", "\r").rstrip().encode(),
        b"\xef\xbb\xbf#\n" + SOURCE.encode(),
        b"# coding: latin-1\n" + SOURCE.encode("latin-1"),
    ],
    ids=["utf-8", "crlf", "cr", "bom", "latin-1"],
)
def test_excerpts_columns_and_fingerprints_suit_the_file_as_it_is_saved(content):
    report = check_file(content)
    (error,) = report.findings
    assert str(error).splitlines()[1:3] == [
        '    3 |     return "ü", w @ é',
        "      |                 ^~~~~",
    ]
    assert error.fixes == ["cast the left side: w.to(é.dtype)"]
    (result,) = results_of(report.render("sarif"))
    place = result["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "train.py"
    assert place["region"] == {"startLine": 3, "startColumn": 14, "endLine": 3, "endColumn": 19}
    assert result["partialFingerprints"] == fingerprint_by_the_command("train.py", 3)
    assert report.render("github").startswith("::error file=train.py,line=3,col=14,")


def test_a_notebooks_cell_is_quoted_and_code_without_a_source_is_not(monkeypatch):
    def check_as(file):
        names = {}
        exec(compile(SOURCE, file, "exec"), names)
        return dtypec.check(names["step"], X, W)

    cell = len(SOURCE), None, SOURCE.splitlines(keepends=True), "<cell-1>"
    monkeypatch.setitem(linecache.cache, "<cell-1>", cell)
    assert 'return "ü", w @ é' in str(check_as("<cell-1>"))
    report = check_as("<stdin>")
    assert "w @ é" not in str(report)
    assert report.findings[0].fixes == ["cast the left side: w.to(é.dtype)"]
    (result,) = results_of(report.render("sarif"))
    assert result["locations"][0]["physicalLocation"]["region"] == {"startLine": 2}


def failed_report():
    def step(x, w):
        w @ x
        raise KeyError("{gone}")

    with pytest.raises(dtypec.TraceError) as raised:
        dtypec.check(step, X, W)
    return raised.value.report


def test_sarif_is_valid_and_says_when_the_check_was_incomplete():
    packages = ROOT / ".deps" / "command"
    if not (packages / "sarif_pydantic").exists():
        pytest.skip("sarif-pydantic is missing: run scripts/setup.sh")
    reports = [
        dtypec.check(torch.nn.Linear(4, 4), X, dtypes=[torch.float32, BF16]),
        failed_report(),
        dtypec.check(lambda x: None, X),
    ]
    logs = [report.render("sarif") for report in reports]
    finished = [json.loads(log)["runs"][0]["invocations"][0]["executionSuccessful"] for log in logs]
    assert finished == [True, False, False]
    for index, log in enumerate(logs):
        Path(str(index)).write_text(log)
    command = ["python3", ROOT / "tests" / "cli" / "validate.py", "0", "1", "2"]
    said = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(packages)})
    assert said == b"0: valid\n1: valid\n2: valid\n"


def test_json_has_the_commands_members():
    report = dtypec.check(
        torch.nn.Sequential(torch.nn.Linear(4, 4)), X, dtypes=[torch.float32, BF16]
    )
    (entry,) = json.loads(report.render("json"))["diagnostics"]
    Path("m.c").write_text("int a = b;\n")
    done = subprocess.run([locate(), "check", "--format=json", "m.c"], capture_output=True)
    assert entry.keys() >= json.loads(done.stdout)["diagnostics"][0].keys()
    (error,) = report.findings
    assert (entry["line"], entry["message"], entry["scope"]) == (error.line, error.message, "0")
    assert entry["when"] + entry["unless"] == [{"configuration": x} for x in ("bf16", "f32")]
    with pytest.raises(ValueError, match="text, color, json, sarif, github"):
        report.render("xml")


def test_reports_are_plain_data_that_can_be_joined():
    one, other = check_file(SOURCE.encode()), failed_report()
    assert pickle.loads(pickle.dumps(one)) == copy.deepcopy(one) == one
    joined = dtypec.Report(one.findings + other.findings)
    assert len(results_of(joined.render("sarif"))) == 2
    made = dtypec.Finding("warning", "mine", "a \x1b[31m", dtypec.Location("absent.py", 3))
    assert str(made) == made.headline == r"absent.py:3: warning: a \x1b[31m [mine]"


# ---- Silencing


def test_both_comments_silence_and_a_wrong_code_is_pointed_out():
    def step(x, w):
        w @ x  # dtypec: allow(operand-mismatch)
        torch.arange(4096).to(
            BF16,  # dtypec: allow
        )
        positions = torch.arange(4096)  # dtypec: allow(inexact-integer)
        positions.to(BF16)
        return x.half() + 1e-9  # dtypec: ignore[constant-underflw]

    report = dtypec.check(step, X, W)
    (warning,) = report.findings
    assert (warning.code, report.ignored) == ("constant-underflow", 3)
    assert warning.remarks[-1].endswith("did you mean constant-underflow?")


def test_a_comment_silences_a_collective_that_only_a_later_rank_reaches():
    def step(x):
        if torch.distributed.get_rank() == 1:
            torch.distributed.all_reduce(x)  # dtypec: ignore[collective-mismatch]

    report = dtypec.check(step, X, world_size=2)
    assert (report.findings, report.ignored) == ([], 1)


def test_a_code_can_be_turned_off_and_warnings_made_errors():
    def step(x):
        return torch.arange(4096).to(BF16), x.half() + 1e-9

    report = dtypec.check(step, X, silence=["inexact-integer"], warnings_as_errors=True)
    assert [error.code for error in report.errors] == ["constant-underflow"]
    assert not report.ok
    dtypec.assert_clean(step, X, silence=["inexact-integer", "constant-underflow"])
    assert not dtypec.check(torch.matmul, W, X, silence=["operand-mismatch"]).ok
    with pytest.raises(ValueError, match="did you mean inexact-integer"):
        dtypec.check(sys.exit, silence=["inexact-integers"])
    with pytest.raises(TypeError, match="list of codes"):
        dtypec.check(step, X, silence="inexact-integer")


def test_a_report_from_an_earlier_release_and_a_trace_error_can_be_unpickled():
    report = dtypec.check(torch.matmul, W, X)
    earlier = copy.copy(report)
    for name in ("library_warnings", "untested", "failure", "approximated_ops"):
        delattr(earlier, name)
    assert str(pickle.loads(pickle.dumps(earlier))) == str(report)

    with pytest.raises(dtypec.TraceError) as raised:
        dtypec.check(lambda w, x: (w @ x, {}["key"]), W, X)
    returned = pickle.loads(pickle.dumps(raised.value))
    assert (str(returned), returned.report) == (str(raised.value), raised.value.report)


def test_a_finding_of_the_users_own_making_prints_wherever_the_process_is(tmp_path):
    place = dtypec.Location("/src/net.py", 3)
    finding = dtypec.Finding("info", "ours", "look", place, notes=[dtypec.Note("tip", "so", place)])
    (tmp_path / "deleted").mkdir()
    os.chdir("deleted")
    (tmp_path / "deleted").rmdir()
    assert str(finding) == "/src/net.py:3: warning: look [ours]\n/src/net.py:3: note: so"


def test_a_function_keeps_its_own_parameter_named_silence():
    def mix(w, x, silence=False):
        return w if silence else w @ x

    assert dtypec.check(mix, W, X, silence=True).ok
    assert not dtypec.check(mix, W, X).ok
