"""A finding inside an installed library leads with the user's own line."""

import json
import pickle
import runpy
from pathlib import Path

import pytest
import torch

import dtypec

LIBRARY = """\
import torch

def project(x):
    return torch.mm(x, x.half())

def call(function, x, depth=6):
    return call(function, x, depth - 1) if depth else function(x)
"""
X = torch.ones(2, 2)


@pytest.fixture
def library(tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "layers.py").write_text(LIBRARY)
    return runpy.run_path(str(tmp_path / "site-packages" / "layers.py"))


def test_the_innermost_own_line_leads_and_the_fields_still_name_the_op(library):
    def inner(x):
        return library["call"](library["project"], x)

    report = dtypec.check(lambda x: library["call"](inner, x), X)
    (error,) = pickle.loads(pickle.dumps(report)).errors
    assert (Path(error.file).name, error.line) == ("layers.py", 4)
    own = error.own_location
    assert (own.file, own.line) == (__file__, inner.__code__.co_firstlineno + 1)

    assert error.headline.startswith(f"{own}: error: ")
    assert f"{error.location}: note: it happens in a library, in project" in str(error)
    (found,) = json.loads(report.render("json"))["diagnostics"]
    assert (found["line"], found["library"]["line"]) == (own.line, 4)
    assert f"test_own_line.py,line={own.line}," in report.render("github")


def test_without_any_such_line_it_is_the_one_that_asks_for_the_check(library):
    (error,) = dtypec.check(library["project"], X).errors
    assert 'dtypec.check(library["project"], X)' in error.own_location.excerpt


def test_a_finding_in_the_users_code_has_no_second_location(library):
    (error,) = dtypec.check(library["call"], lambda x: torch.mm(x, x.half()), X).errors
    assert (error.file, error.own_location) == (__file__, None)
