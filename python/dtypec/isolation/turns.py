"""Patches are process-wide, so the threads that want a trace take turns."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import DtypecError
from .sandbox import current

_lock = threading.Lock()


@contextmanager
def one_at_a_time() -> Iterator[None]:
    if current():
        raise DtypecError("dtypec cannot be called from the code that it is tracing")
    with _lock:
        yield


def _renew_lock() -> None:
    """A forked child lacks the thread that held it."""
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)
