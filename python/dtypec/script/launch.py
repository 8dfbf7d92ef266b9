"""Stands in for torchrun, and for a script that starts its own ranks.

Such a script is run whole on each rank. Where it would start N processes, each rank calls the
function that its own process would have called.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from ..isolation import callers
from ..isolation.hooks import Table
from ..isolation.sandbox import Sandbox

# A script that fails for lack of one of these was written for a launcher.
RANK_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_RANK")
# What multiprocessing keeps of a process that has ended well.
_ENDED = SimpleNamespace(
    pid=None, **dict.fromkeys(("poll", "wait", "terminate", "kill", "close"), lambda *_: 0)
)


class Relaunch(BaseException):
    """The script starts a number of ranks other than that with which it is being run."""

    def __init__(self, world_size: int) -> None:
        self.world_size = world_size


def set_environment(rank: int, world_size: int | None) -> None:
    """As torchrun does on one machine. Without `world_size`, as a plain `python` has it."""
    variables = {
        **dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), rank),
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), world_size),
        **dict.fromkeys(("GROUP_RANK", "TORCHELASTIC_RESTART_COUNT"), 0),
        "GROUP_WORLD_SIZE": 1,
        "MASTER_ADDR": "localhost",
        "MASTER_PORT": 29500,
        "TORCHELASTIC_RUN_ID": "none",
    }
    for name, value in variables.items():
        if world_size:
            os.environ[name] = str(value)
        else:
            os.environ.pop(name, None)


def hooks(
    rank: int, world_size: int | None, at_exit: list[Callable[[], None]], *, is_distributed: bool
) -> Table:
    """`is_distributed` says that the script's source makes a process group."""
    waiting: list[Any] = []

    def run_own(calls: list[Any]) -> None:
        if len(calls) != world_size:
            raise Relaunch(len(calls))
        try:
            calls[rank]()
        except SystemExit as exit:
            if exit.code:
                raise

    def spawn(
        sandbox: Sandbox,
        function: Any,
        /,
        fn: Any,
        args: Any = (),
        nprocs: int = 1,
        *rest: Any,
        **kw: Any,
    ) -> Any:
        run_own([functools.partial(fn, number, *args) for number in range(nprocs)])
        return SimpleNamespace(join=lambda *_, **__: True, pids=list, processes=[])

    def start(sandbox: Sandbox, function: Any, process: Any) -> None:
        """A process is a rank if it is given its own number, as in `args=(rank, size)`."""
        given = [*process._args, *process._kwargs.values()]
        if is_distributed and any(type(x) is int and x == len(waiting) for x in given):
            process._popen = _ENDED
            waiting.append(process)
        elif any(hasattr(type(each), "state_dict") for each in given):  # it trains a shared model
            process._popen = _ENDED
            process.run()
        else:
            if callers.is_the_user():
                sandbox.guess("this starts another process, whose ops are not checked")
            function(process)

    def join(sandbox: Sandbox, function: Any, process: Any, timeout: Any = None) -> None:
        if process in waiting:
            run_waiting()
        function(process, timeout)

    def run_waiting() -> None:
        if calls := [each.run for each in waiting]:
            waiting.clear()
            run_own(calls)

    at_exit.append(run_waiting)  # Python waits for processes that were never joined

    return {
        "torch.multiprocessing:start_processes": spawn,
        "torch.multiprocessing.spawn:start_processes": spawn,
        "multiprocessing.process:BaseProcess.start": start,
        "multiprocessing.process:BaseProcess.join": join,
    }
