"""The plugin, in a nested run of pytest. Scripts go to the mock interpreter of tests/cli."""

import json
import linecache
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT

BUGGY = "x = load()  # cause\ny = layer(x)  # error operand-mismatch\n"

FIXTURES = """\
import torch

def step(x):
    return torch.mm(x, x.half())

def test_function(dtypec_check):
    assert dtypec_check(torch.neg, torch.ones(2)).checked
    dtypec_check(step, torch.ones(2, 2))

def test_script(dtypec_script):
    dtypec_script("doubtful.py", "--bf16", world_size=2)

def test_lenient(dtypec_script):
    dtypec_script("doubtful.py", allow_warnings=True)
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("DTYPEC_PYTHON", str(ROOT / "tests/cli/mock_python"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("pytest.ini").write_text("[pytest]\ntestpaths = tests\n")
    Path("tests").mkdir()
    Path("doubtful.py").write_text("y = x * table  # warning implicit-widening\n")

    def run(*words, status):
        for name in [name for name in sys.modules if name.startswith("tests.test_nested")]:
            del sys.modules[name]
        linecache.clearcache()
        plugins = ["-p", "pytest_dtypec", "-p", "no:cacheprovider", "-p", "no:faulthandler"]
        ended = pytest.main(["-q", "--import-mode=importlib", "--capture=sys", *plugins, *words])
        printed = "".join(capsys.readouterr())
        assert ended == status, printed
        return printed

    return run


def project(**keys):
    Path("dtypec.json").write_text(json.dumps({"version": 1, **keys}), encoding="utf-8-sig")


def test_each_listed_script_is_a_test_but_only_on_request(run):
    assert "there is no dtypec.json" in run("--dtypec", status=pytest.ExitCode.USAGE_ERROR)
    Path("train.py").write_text(BUGGY)
    project(scripts=["train.py", {"file": "train.py", "gpu": "t4"}, {"module": "doubtful"}])
    run(status=pytest.ExitCode.NO_TESTS_COLLECTED)

    printed = run("--dtypec", "-m", "dtypec", status=1)
    assert "FAILED dtypec.json::train.py" in printed
    assert "\ntrain.py:2:1: error: a planted error" in printed
    assert "\ndoubtful.py:1:1: warning: " in printed
    assert "1 failed, 1 passed" in printed
    assert "subprocess" not in printed
    assert "1 passed, 1 deselected" in run("--dtypec", "-k", "doubtful", status=0)

    project(scripts=7)
    assert '"scripts" must be a list' in run("--dtypec", status=1)


def test_the_fixtures_fail_with_the_findings_until_a_baseline_accepts_them(run):
    tests = Path("tests/test_nested.py")
    tests.write_text(FIXTURES)
    printed = run(status=1)
    assert "\ntests/test_nested.py:4:" in printed
    assert "[implicit-widening]" in printed
    assert "pytest_dtypec" not in printed
    assert "2 failed, 1 passed" in printed

    run("--dtypec-write-baseline=old.json", status=0)
    checked = [entry["checked"] for entry in json.loads(Path("old.json").read_text())["findings"]]
    assert checked == [["doubtful.py"], ["tests/test_nested.py::test_function #2"]]
    project(baseline="old.json")
    tests.write_text("\n\n" + FIXTURES)
    assert "stale" not in run(status=0)
    tests.write_text(FIXTURES.replace("x.half()", "x"))
    assert "old.json: 1 stale for test_function #2" in run("-k", "function", status=0)
    tests.write_text(FIXTURES.replace("x.half()", "x.bfloat16()"))
    assert "[operand-mismatch]" in run("-k", "function", status=1)


def test_loading_it_imports_neither_dtypec_nor_a_framework():
    code = "import sys, pytest_dtypec; assert not {'dtypec', 'torch', 'jax'} & set(sys.modules)"
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
