"""The state of one trace's isolation, and which code is subject to it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from ..patches import Patches
from ..trace import Trace
from .overlay import Overlay


@dataclass(eq=False)
class Queued:
    """An item that the trace has put in a queue, and that nobody has taken yet."""

    queue: Any
    item: Any
    is_the_users: bool


@dataclass(eq=False)
class Sandbox:
    overlay: Overlay
    patches: Patches  # undone when the trace ends
    guess: Callable[[str], None]  # tells the report of an answer that was made up
    trace: Trace | None = None
    # The only folders in which caches are really written, or None for any.
    caches: tuple[str, ...] | None = None
    has_written: bool = False  # a file, outside the temporary folder
    has_saved: bool = False  # traced tensors
    is_closed: bool = False
    saved: list[Any] = field(default_factory=list)  # a saved file holds indices into this
    stand_ins: dict[Any, Any] = field(default_factory=dict)  # for what cannot be wound back
    lock: threading.RLock = field(default_factory=threading.RLock)
    # The threads that are working for the trace. Once it is closed, those that it left running.
    threads: set[threading.Thread] = field(default_factory=set)
    futures: list[Any] = field(default_factory=list)
    queued: list[Queued] = field(default_factory=list)
    # For each descriptor that was open before the trace, with its path, one of its copy.
    diverted: dict[tuple[int, str], int] = field(default_factory=dict)

    def may_cache(self, path: str) -> bool:
        inside = f"{os.path.abspath(path)}/".startswith
        return self.caches is None or any(inside(f"{folder}/") for folder in self.caches)

    def remember(self, value: Any) -> int:
        """Keeps a traced value that is being saved, and gives its index in `saved`."""
        with self.lock:
            self.has_saved = True
            self.saved.append(value)
            return len(self.saved) - 1


_current: ContextVar[Sandbox | None] = ContextVar("dtypec_sandbox", default=None)
switch_to = _current.set


def current() -> Sandbox | None:
    """The sandbox that the running code is in. The process's other threads are in none."""
    sandbox = _current.get()
    if sandbox and sandbox.is_closed and threading.current_thread() not in sandbox.threads:
        return None
    return sandbox


@contextmanager
def within(sandbox: Sandbox | None) -> Iterator[None]:
    token = _current.set(sandbox)
    try:
        yield
    finally:
        _current.reset(token)
