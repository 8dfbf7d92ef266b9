"""Holds Ctrl-C back while patches are put on and taken off, so that none is left behind."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any


@dataclass
class _Holder:
    """A signal handler that remembers the signal for the handler that it replaced."""

    replaced: Any
    is_pending: bool = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.is_pending = True

    def step_aside(self) -> None:
        signal.signal(signal.SIGINT, self.replaced)
        if self.is_pending:
            self.is_pending = False
            signal.raise_signal(signal.SIGINT)


def _handler() -> Any:
    """None if this thread gets no KeyboardInterrupt."""
    is_main = threading.current_thread() is threading.main_thread()
    return signal.getsignal(signal.SIGINT) if is_main else None


@contextmanager
def held() -> Iterator[None]:
    """An interrupt takes effect when the block ends, or where it is `allowed`."""
    holder = _Holder(_handler())
    if not callable(holder.replaced):
        yield
        return
    signal.signal(signal.SIGINT, holder)
    try:
        yield
    finally:
        holder.step_aside()


@contextmanager
def allowed() -> Iterator[None]:
    holder = _handler()
    if not isinstance(holder, _Holder):
        yield
        return
    try:
        holder.step_aside()
        yield
    finally:
        signal.signal(signal.SIGINT, holder)
