"""Runs a function in a forked child, for code that may crash, hang or change the process."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import pickle
import resource
import signal
import warnings
from collections.abc import Callable
from typing import NoReturn, TypeVar

from .sandbox import within

_Result = TypeVar("_Result")


def in_child(function: Callable[[], _Result], seconds: int) -> _Result | None:
    """The function's result, or None if it raised, crashed or ran out of time."""
    try:
        reading, writing = os.pipe()
    except OSError:
        return None
    with within(None):
        pipe = os.fdopen(reading, "rb")
    with pipe:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of threads, whose locks the time limit covers
                child = os.fork()
            if not child:
                _serve(function, seconds, writing)
        except OSError:
            return None
        finally:
            os.close(writing)
        try:
            size = int.from_bytes(pipe.read(8), "little")
            answer = pipe.read(size)
        finally:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
    return pickle.loads(answer) if size and len(answer) == size else None


def _serve(function: Callable[[], object], seconds: int, answer: int) -> NoReturn:
    try:
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(seconds)
        with within(None):
            null = os.open(os.devnull, os.O_RDWR)
            for descriptor in range(3):
                os.dup2(null, descriptor)
        result = pickle.dumps(function())
        with within(None), os.fdopen(answer, "wb") as pipe:
            pipe.write(len(result).to_bytes(8, "little") + result)
    finally:
        os._exit(0)
