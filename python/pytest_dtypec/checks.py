"""Runs the command, and applies a baseline, as pytest's options ask."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from . import project

if TYPE_CHECKING:
    from dtypec import Report


def _path_option(config: pytest.Config, name: str) -> Path | None:
    """A test may have changed the working folder."""
    value = config.getoption(name)
    return config.invocation_params.dir / value if value else None


@contextlib.contextmanager
def _alone_in_writing(baseline: Path | None) -> Iterator[None]:
    """pytest-xdist's workers share the file. It is replaced whole, so the lock is on its folder."""
    with contextlib.ExitStack() as stack:
        if baseline and baseline.parent.is_dir():
            folder = os.open(baseline.parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            with contextlib.suppress(OSError):  # some file systems have no locks
                fcntl.flock(folder, fcntl.LOCK_EX)
        yield


def operand(script: str | Path, *, module: bool) -> list[str]:
    if module:
        return [f"--module={script}"]
    return [f"./{script}" if str(script).startswith("-") else str(script)]


def run_command(config: pytest.Config, words: list[str], folder: Path) -> str:
    """Returns what `dtypec check` says, or fails the test with it."""
    __tracebackhide__ = True
    from dtypec.command import locate

    read = _path_option(config, "dtypec_baseline")
    written = _path_option(config, "dtypec_write_baseline")
    options = [f"--baseline={read}"] if read else [f"--write-baseline={written}"] if written else []
    paths = [*map(str, config.getini("pythonpath")), os.environ.get("PYTHONPATH")]
    environment = {"DTYPEC_PYTHON": sys.executable, **os.environ}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    with _alone_in_writing(written):
        done = subprocess.run(
            [locate(), "check", *options, *words],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    if done.returncode:
        pytest.fail(done.stderr or f"dtypec ended with status {done.returncode}", pytrace=False)
    return done.stderr


def apply_baseline(config: pytest.Config, report: Report, test_file: Path, check: str) -> str:
    """Takes the accepted findings out of the report. Returns any remark on stale entries."""
    __tracebackhide__ = True
    from dtypec import DtypecError
    from dtypec.findings import to_library

    written = _path_option(config, "dtypec_write_baseline")
    project_file = project.find(test_file.parent)
    path = written or _path_option(config, "dtypec_baseline")
    path = path or (project.baseline(project_file) if project_file else None)
    if not path:
        return ""
    found = to_library(report.findings)
    addresses = [ctypes.addressof(each) for each in found.findings()]
    stale = 0
    try:
        with _alone_in_writing(written):
            if written:
                found.write_baseline(str(path), check)
            else:
                stale = found.apply_baseline(str(path), check)
    except DtypecError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    left = {ctypes.addressof(each) for each in found.findings()}
    report.findings = [x for x, at in zip(report.findings, addresses, strict=True) if at in left]
    if not stale:
        return ""
    name = check.partition("::")[2]
    return f"{path.name}: {stale} stale for {name}, which --dtypec-write-baseline would drop"
