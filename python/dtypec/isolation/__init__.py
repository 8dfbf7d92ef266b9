"""Keeps a trace from changing anything of the user's: files, objects or the process's state.

Traced code runs for real, apart from its tensors, and a training loop saves, renames and deletes
checkpoints. All of that lands in a scratch folder (overlay.py), by way of hooks (hooks.py) on
Python's file functions (files.py) and on native libraries' (libraries.py). Objects are put back
afterwards (snapshot.py).
"""

from __future__ import annotations

import functools
import queue
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..patches import Patches
from ..source import Location
from ..trace import Trace
from . import callers, files, interrupts, libraries, open_files, outside, process, threads
from .hooks import INSTALLED, Table
from .overlay import Overlay
from .sandbox import Sandbox, current, within
from .snapshot import Snapshot

_HOOKS = {**files.HOOKS, **open_files.HOOKS, **libraries.HOOKS, **threads.HOOKS, **outside.HOOKS}


@contextmanager
def preserved(
    roots: Sequence[Any], is_traced: Callable[[Any], bool], records: dict[int, int]
) -> Iterator[Snapshot]:
    """What the roots lead to, and the process's own state, end as they began."""
    with interrupts.held(), Patches() as patches:
        process.preserve(patches)
        snapshot = Snapshot(is_traced, records)
        if not current():  # a script's process ends with its trace
            patches.callback(snapshot.restore)
            snapshot.take(*roots)
        yield snapshot


@contextmanager
def sandboxed(snapshot: Snapshot, hooks: Table, trace: Trace, entry: Location) -> Iterator[Sandbox]:
    """No file is changed. `hooks` are the framework's, for saving its traced tensors."""

    def guess(message: str) -> None:
        trace.guess(callers.users_place() or entry, message)

    with Patches() as patches:
        if outer := current():  # that of a script's process
            sandbox = Sandbox(outer.overlay, patches, guess, trace, outer.caches)
        else:
            scratch = tempfile.mkdtemp(prefix="dtypec-")
            patches.callback(shutil.rmtree, scratch, ignore_errors=True)
            sandbox = Sandbox(Overlay(scratch), patches, guess, trace)
        _install(sandbox, hooks, finds_aliases=True)
        threads.follow_queues(sandbox, queue.Queue)
        open_files.protect_memory_maps(sandbox)
        open_files.protect_logging(sandbox)
        for file in snapshot.files:
            open_files.divert(sandbox, file)
        patches.callback(threads.finish, sandbox)
        with within(sandbox), interrupts.allowed():
            yield sandbox


@contextmanager
def redirected(overlay: Overlay, hooks: Table, caches: tuple[str, ...]) -> Iterator[None]:
    """For a script's own process, which needs nothing put back. Traces share its overlay."""
    with Patches() as patches:
        sandbox = Sandbox(overlay, patches, lambda message: None, caches=caches)
        _install(sandbox, hooks, finds_aliases=False)  # little has been imported yet
        with within(sandbox):
            yield


def _install(sandbox: Sandbox, hooks: Table, *, finds_aliases: bool) -> None:
    _audit()
    INSTALLED.hold()
    sandbox.patches.callback(INSTALLED.release)
    INSTALLED.install({**_HOOKS, **hooks}, finds_aliases=finds_aliases)
    files.hook_kept_references(sandbox)


@functools.cache
def _audit() -> None:
    """An audit hook cannot be removed, so there is one for all traces."""
    refusals = dict.fromkeys(files.CHANGES, files.refuse_bypass)
    refusals |= dict.fromkeys(outside.SENDING, outside.refuse_sending)

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event in refusals:
            refusals[event](event, args)

    sys.addaudithook(audit)
