"""dtypec's pytest plugin. docs/pytest.md is its manual.

pytest loads this in every run, so it lies outside the dtypec package, and imports that only when a
check is made.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from . import checks, project

_SECTION = "dtypec"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("dtypec")
    group.addoption(
        "--dtypec", action="store_true", help="check each script that dtypec.json lists, as a test"
    )
    group.addoption(
        "--dtypec-baseline", metavar="FILE", help="use this baseline in place of the project's"
    )
    group.addoption(
        "--dtypec-write-baseline", metavar="FILE", help="accept the present findings, in this file"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "dtypec: the check of a script that dtypec.json lists")
    if config.option.dtypec_baseline and config.option.dtypec_write_baseline:
        raise pytest.UsageError("--dtypec-baseline and --dtypec-write-baseline exclude each other")


# ---- Fixtures


@pytest.fixture
def dtypec_check(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """As dtypec.assert_clean(function, *args, **kwargs), but findings in the baseline pass."""
    test = f"{request.path}::{request.node.nodeid.partition('::')[2]}"
    names = itertools.chain([test], (f"{test} #{number}" for number in itertools.count(2)))

    def check(
        function: Callable[..., Any], /, *args: Any, allow_warnings: bool = False, **kwargs: Any
    ) -> Any:
        __tracebackhide__ = True
        import dtypec

        try:
            report = dtypec.check(function, *args, **kwargs)
        except dtypec.TraceError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        nothing_seen = report.why_incomplete
        remark = checks.apply_baseline(request.config, report, request.path, next(names))
        if report.errors or (report.warnings and not allow_warnings) or nothing_seen:
            pytest.fail(f"{report}\n{remark}".rstrip(), pytrace=False)
        request.node.add_report_section("call", _SECTION, remark)
        return report

    return check


@pytest.fixture
def dtypec_script(request: pytest.FixtureRequest) -> Callable[..., None]:
    """Fails the test unless `dtypec check SCRIPT -- ARG...` passes, with no warning."""

    def check(
        script: str | Path,
        *args: str | Path,
        module: bool = False,
        world_size: int | None = None,
        gpu: str | None = None,
        steps: int | None = None,
        allow_warnings: bool = False,
    ) -> None:
        __tracebackhide__ = True
        given = {"--world-size": world_size, "--gpu": gpu, "--steps": steps}
        words = [f"{name}={value}" for name, value in given.items() if value is not None]
        words += [] if allow_warnings else ["-Werror"]
        words += checks.operand(script, module=module)
        words += ["--", *map(str, args)] if args else []
        text = checks.run_command(request.config, words, Path.cwd())
        request.node.add_report_section("call", _SECTION, text)

    return check


# ---- The listed scripts, as tests


class ProjectFile(pytest.File):
    def collect(self) -> Iterator[ScriptItem]:
        scripts = project.scripts(self.path)
        if not scripts:
            # The command knows the format, and so can say what is wrong with the file.
            yield ScriptItem.from_parent(self, name="scripts", words=["."])
        for name, is_module in scripts:
            words = checks.operand(name, module=is_module)
            yield ScriptItem.from_parent(self, name=name, words=words)


class ScriptItem(pytest.Item):
    def __init__(self, *, words: list[str], **others: Any) -> None:
        super().__init__(**others)
        self.words = words
        self.add_marker("dtypec")

    def runtest(self) -> None:
        words = [f"--project={self.path.name}", *self.words]
        text = checks.run_command(self.config, words, self.path.parent)
        self.add_report_section("call", _SECTION, text)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"dtypec check {self.name}"


# A project file is seldom under `testpaths`, so it is added here, before -k and -m select.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(
    session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
) -> None:
    if not config.option.dtypec:
        return
    path = project.find(config.invocation_params.dir) or project.find(config.rootpath)
    if not path:
        raise pytest.UsageError(f"--dtypec: there is no {project.NAME} here or in a folder above")
    items += session.genitems(ProjectFile.from_parent(session, path=path))


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """A pass says nothing of how far a script got, of its warnings or of stale entries."""
    texts = [
        text
        for report in terminalreporter.stats.get("passed", [])
        for title, text in getattr(report, "sections", ())
        if title == f"Captured {_SECTION} call"
    ]
    if texts:
        terminalreporter.section("dtypec")
        terminalreporter.write_line("\n".join(text.rstrip() for text in texts))
