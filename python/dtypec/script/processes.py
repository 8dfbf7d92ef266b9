"""Runs a function in a forked process, and brings back what it returns."""

from __future__ import annotations

import contextlib
import ctypes
import os
import pickle
import select
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from ..errors import DtypecError

T = TypeVar("T")

_POLL_SECONDS = 0.02


class DiedError(Exception):
    """A process ended without an answer. The message completes "the script ..."."""


class Child(Generic[T]):
    """The answer goes through a file with no name, so that nobody waits on a full pipe."""

    def __init__(self, function: Callable[[], T]) -> None:
        self._answer = tempfile.TemporaryFile()  # noqa: SIM115
        self._status: int | None = None
        flush()
        with warnings.catch_warnings():  # of idle threads, such as those of BLAS
            warnings.simplefilter("ignore")
            self.pid = os.fork()
        if not self.pid:
            try:
                answer(function, self._answer)
            finally:
                os._exit(0)

    def has_ended(self) -> bool:
        if self._status is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self._status = os.waitstatus_to_exitcode(status) if pid else None
        return self._status is not None

    def wait(self, deadline: float, lifeline: int | None = None) -> bool:
        """Whether it ended before the deadline passed, or the lifeline's other end was closed."""
        watched = [] if lifeline is None else [lifeline]
        while not self.has_ended():
            if select.select(watched, [], [], _POLL_SECONDS)[0] or time.monotonic() > deadline:
                return False
        return True

    def kill(self) -> None:
        if not self.has_ended():
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
            self._status = -signal.SIGKILL

    def result(self) -> T:
        with self._answer as file:
            file.seek(0)
            value: T = read_answer(file.read(), self._status or 0)
        return value


def answer(function: Callable[[], Any], file: Any) -> None:
    """Writes what the function returns, or the error that it raises."""
    own = os.getpid()
    try:
        data = pickle.dumps(function(), pickle.HIGHEST_PROTOCOL)
    except DtypecError as error:
        data = pickle.dumps(DtypecError(str(error)))
    except DiedError as error:
        data = pickle.dumps(error)
    except BaseException:  # noqa: BLE001 - it is raised again in the parent
        data = pickle.dumps(DtypecError(f"the check itself failed:\n{traceback.format_exc()}"))
    flush()
    if os.getpid() == own:  # and not a process that the script forked
        file.write(data)
        file.flush()


def read_answer(data: bytes, status: int) -> Any:
    if status < 0:
        raise DiedError(f"crashed: {signal.strsignal(-status) or f'signal {-status}'}")
    if not data:
        raise DiedError(f"ended its process abruptly, with status {status}")
    value = pickle.loads(data)
    if isinstance(value, DtypecError | DiedError):
        raise value
    return value


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):  # the script may have closed or replaced it
            stream.flush()  # type: ignore[union-attr]


def prctl(option: int, value: int) -> bool:
    words = map(ctypes.c_ulong, (value, 0, 0, 0))
    return not ctypes.CDLL(None).prctl(option, *words)
