"""Checks a whole script, by running it under the tracer in a child process.

    caller -> supervisor -> worker -> rank 0, rank 1, ...

The supervisor owns the scratch folder, and cleans up however the caller ends (supervisor.py). The
worker gives up its right to write (confinement.py), imports the script's libraries once
(preload.py), and forks for each rank (world.py). A rank runs the script (rank.py, program.py) with
its loops cut short (instrument.py, loops.py, loaders.py, trainers.py).
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from .. import cards, user_signatures
from ..errors import TraceError
from ..report import Report
from ..reporting import WarningOptions
from ..user_signatures import Source
from .request import DEFAULT_TIMEOUT, Request


def check_script(
    path: str | os.PathLike[str],
    args: Sequence[str | os.PathLike[str]] = (),
    *,
    module: bool = False,
    world_size: int | None = None,
    gpu: str | None = None,
    steps: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    signatures: Source | Sequence[Source] = (),
    silence: Sequence[str] = (),
    warnings_as_errors: bool = False,
) -> Report:
    """Runs `python path args...` under the tracer, in a child process, and checks its dtypes.

    With `module`, `path` is a module's name, as after `python -m`. `world_size` runs it as torchrun
    would. `gpu` names the card to pretend. Each loop runs at least `steps` times before it is cut
    short. Raises TraceError if the script raises, crashes, exits early or outlasts `timeout`.
    """
    from . import supervisor

    if isinstance(args, str):
        raise TypeError(f"args must be a list of words, such as {args.split()}")
    words = tuple(os.fspath(each) for each in args)
    warnings = WarningOptions(silence, warnings_as_errors)
    rows = user_signatures.read(signatures)
    card = gpu or cards.DEFAULT
    report = supervisor.spawn(
        Request(os.fspath(path), words, module, world_size, card, steps, timeout, warnings, rows)
    )
    if report.failure:
        details = f"\n\nUp to there:\n{report}" if report.findings else ""
        raise TraceError(report.failure + details, report)
    return report
