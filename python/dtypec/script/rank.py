"""Runs the script once, as one rank, in a process of its own."""

from __future__ import annotations

import ast
import builtins
import linecache
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from .. import frameworks, isolation, source
from ..isolation import callers, sandbox
from ..isolation.hooks import INSTALLED
from ..isolation.overlay import Overlay
from ..options import Job
from ..patches import Patches
from ..progress import Shortened
from ..report import Report
from ..reporting import make_report
from ..source import Location
from ..trace import Trace
from . import instrument, joining, launch, program, sharing, trackers, trainers
from .activity import Activity, TorchActivity
from .confinement import Confinement
from .loaders import Loaders
from .loops import Cut, Loops, Plan, Whole
from .preload import Imports
from .request import Request
from .runtime import Runtime

_NEAR_LINES = 8


@dataclass(frozen=True)
class Setting:
    """What all ranks and attempts share."""

    request: Request
    program: program.Program
    imports: Imports
    confinement: Confinement
    overlay: Overlay  # with what the libraries wrote as they were imported
    deadline: float

    @property
    def entry(self) -> Location:
        return Location(self.program.file, 1)

    def job(self, function: Any = None) -> Job:
        gpu, signatures = self.request.gpu, self.request.signatures
        return Job(function, (), {}, gpu=gpu, signatures=signatures, is_script=True)


@dataclass(frozen=True)
class Attempt:
    """One way to run all the ranks."""

    world_size: int | None
    has_launcher: bool = True  # or else the script starts its own ranks
    is_careful: bool = False  # see Loops
    whole: Whole = Whole.NONE
    reversed_guesses: frozenset[Any] = frozenset()  # see Guesser
    exchange: Any = None  # what the ranks are known to send
    all_lead: bool = False  # each rank cuts its own loops
    in_full: bool = False  # see joining.py
    shared: sharing.Shared | None = None  # by rank 0, once it has run
    plan: Plan = field(default_factory=Plan)


@dataclass
class Outcome:
    failure: str = ""  # completes "the script ..."
    traceback: str = ""
    may_retry: bool = False  # the script raised, or exited
    wants_ranks: int = 0  # it must be run again with this many
    spawns: bool = False  # those ranks, itself
    report: Report | None = None  # if it is the only rank
    part: joining.Part | None = None  # if it is not
    exchange: Any = None
    shared: sharing.Shared = field(default_factory=sharing.Shared)
    sources: list[bytes] = field(default_factory=list)  # of the user's modules that it ran
    suspects: list[Any] = field(default_factory=list)  # guesses that may have caused the failure
    has_gambled: bool = False
    was_cut: set[Whole] = field(default_factory=set)  # see Loops
    cuts: dict[Hashable, Cut] = field(default_factory=dict)
    shortened: tuple[Shortened, ...] = ()
    steps: int = 0
    reached: set[Location] = field(default_factory=set)
    unreached: set[Location] = field(default_factory=set)


class _TimeIsUp(BaseException):
    pass


def run(setting: Setting, attempt: Attempt, number: int) -> Outcome:
    launch.set_environment(number, attempt.world_size if attempt.has_launcher else None)
    confinement = setting.confinement
    overlay = setting.overlay.branch(os.path.join(confinement.scratch, str(os.getpid())))
    script = _Script(setting, attempt, number)
    with source.called_from(setting.entry):
        with isolation.redirected(overlay, trackers.HOOKS, confinement.caches):
            trace = script.trace()
        return script.finish(trace)


class _Script:
    def __init__(self, setting: Setting, attempt: Attempt, number: int) -> None:
        self._setting = setting
        self._attempt = attempt
        self._number = number
        self._outcome = Outcome()
        self._exit: SystemExit | None = None
        self._timeout: _TimeIsUp | None = None
        self._at_exit: list[Callable[[], None]] = []
        self._job = setting.job(self._run)
        self._instrumenter = instrument.Instrumenter()
        self._loops = Loops(
            Activity(),
            attempt.plan if (attempt.world_size or 1) > 1 else None,
            leads=not number or attempt.all_lead,
            steps=setting.request.steps or 1,
            is_careful=attempt.is_careful,
        )
        self._loops.whole = attempt.whole
        self._runtime = Runtime(self._instrumenter.sites, self._loops)

    def trace(self) -> Trace:
        attempt, outcome = self._attempt, self._outcome
        if self._setting.imports.is_jax:
            self._setting.imports.load()
            from .. import from_jax

            return from_jax.trace(self._job)[0]
        from ..from_torch import distributed, tracing
        from ..from_torch.exchange import Exchange, Rank
        from ..from_torch.guesses import Guesser

        rank, guesser = None, Guesser(attempt.reversed_guesses)
        if attempt.world_size:
            outcome.exchange = Exchange(attempt.exchange)
            rank = Rank(self._number, attempt.world_size, outcome.exchange)
        trace = tracing.trace_once(self._job, rank, guesser)
        if error := trace.exception or self._exit:
            outcome.suspects = _suspects(guesser.sites, error)
        if not rank and _lacked_a_launcher(trace.exception):
            asked = distributed.world_size_asked(trace.exception)
            outcome.wants_ranks = asked or tracing.DEFAULT_WORLD_SIZE
        return trace

    def _run(self) -> None:
        """The traced function. What the script raises as an Exception is left to the tracer."""
        outcome = self._outcome
        with Patches() as patches:
            self._install(patches)
            try:
                self._run_program()
            except launch.Relaunch as relaunch:
                outcome.wants_ranks, outcome.spawns = relaunch.world_size, True
            except SystemExit as exit:
                outcome.failure, outcome.may_retry = self._judge_exit(exit), True
                self._exit = exit
            except _TimeIsUp as error:
                seconds = self._setting.request.timeout
                outcome.failure = f"was stopped{_where(error)} after {seconds:g} seconds"
            except (KeyboardInterrupt, GeneratorExit) as error:
                outcome.failure = _describe(error)

    def _run_program(self) -> None:
        """A crash or a timeout counts even if the script has caught it."""
        try:
            program.run(self._setting.program, self._instrumenter)
            for finish in self._at_exit:
                finish()
        finally:
            if swallowed := self._timeout or self._runtime.caught:
                raise swallowed
        if self._runtime.failed_step and not self._loops.activity.steps:
            raise self._runtime.failed_step

    def _stop(self, number: int, frame: object) -> None:
        self._timeout = self._timeout or _TimeIsUp()
        raise self._timeout

    def _install(self, patches: Patches) -> None:
        setting, attempt, inside = self._setting, self._attempt, sandbox.current()
        assert inside and inside.trace
        if setting.imports.is_jax:
            from .jax_activity import JaxActivity

            self._loops.activity = JaxActivity(patches)
        else:
            self._loops.activity = TorchActivity(patches, inside.trace)
        loaders = Loaders(self._loops, inside.trace)
        if "torch" in sys.modules:
            loaders.install(patches)
        makes_a_group = any(b"init_process_group" in x for x in setting.imports.sources.values())
        hooks = {
            **trainers.hooks(loaders),
            **self._loops.averages.hooks(),
            **launch.hooks(
                self._number, attempt.world_size, self._at_exit, is_distributed=makes_a_group
            ),
        }
        if attempt.shared:
            hooks |= sharing.follow(inside, attempt.shared)
        elif (attempt.world_size or 1) > 1:
            hooks |= sharing.lead(inside, self._outcome.shared)
        INSTALLED.install(hooks, finds_aliases=False)
        setattr(builtins, instrument.BUILTIN, self._runtime)

        # The alarm repeats, since a bare `except:` swallows it.
        signal.signal(signal.SIGALRM, self._stop)
        signal.setitimer(signal.ITIMER_REAL, max(setting.deadline - time.monotonic(), 0.001), 1)
        patches.callback(signal.setitimer, signal.ITIMER_REAL, 0)

    def _judge_exit(self, exit: SystemExit) -> str:
        """`sys.exit(main())` is an end. So is any other success, once the script has trained."""
        if exit.code not in (None, 0):
            how = f"with status {exit.code}" if isinstance(exit.code, int) else f"with: {exit.code}"
            return f"exited{_where(exit)} {how}"
        frames = _users_frames(exit)
        is_last = len(frames) == 1 and _is_last_statement(frames[0].filename, frames[0].lineno or 0)
        if self._loops.activity.steps or is_last:
            return ""
        return f"exited{_where(exit)}, before any training step"

    def finish(self, trace: Trace) -> Outcome:
        outcome, loops = self._outcome, self._loops
        if outcome.wants_ranks:
            return outcome
        for place, error in self._runtime.passed_over.items():
            caught = f"this caught the {type(error).__name__}{_where(error)}"
            trace.guess(place, f"{caught}, so the rest of its try block was not checked")
        outcome.has_gambled, outcome.cuts = loops.has_gambled, loops.cuts
        outcome.was_cut = loops.was_cut if _may_come_of_a_cut(trace.exception) else set()
        outcome.shortened, outcome.steps = tuple(loops.shortened.values()), loops.activity.steps
        outcome.reached, outcome.unreached = self._runtime.reached, self._runtime.unreached
        if trace.world_size > 1:
            outcome.part = joining.part_of(trace, in_full=self._attempt.in_full)
            outcome.sources = self._instrumenter.sources
        else:
            report = outcome.report = make_report(
                self._job, [trace], self._setting.request.warnings
            )
            if not report.errors and not report.ignored:
                trace.exception = trace.exception or trace.suppressed
        if trace.exception:
            outcome.failure, outcome.may_retry = _describe(trace.exception), True
            outcome.traceback = _traceback(trace.exception)
        return outcome


def _lacked_a_launcher(error: Exception | None) -> bool:
    from ..from_torch import distributed

    is_missing = isinstance(error, KeyError) and any(x in launch.RANK_VARIABLES for x in error.args)
    return is_missing or distributed.lacked_a_group(error)


def _may_come_of_a_cut(error: Exception | None) -> bool:
    kinds = AssertionError, LookupError, FileNotFoundError, ValueError, ArithmeticError
    return isinstance(error, kinds) or (type(error) is RuntimeError and "size" in str(error))


def _suspects(guesses: list[Any], error: BaseException) -> list[Any]:
    """Those made shortly above a line of the traceback, and any that is not a place at all."""
    frames = traceback.extract_tb(error.__traceback__)

    def is_near(guess: Location) -> bool:
        if isinstance(error, ZeroDivisionError):  # counts are summed far from their ratio
            return True
        lines = (frame.lineno or 0 for frame in frames if frame.filename == guess.file)
        return any(0 <= line - guess.line <= _NEAR_LINES for line in lines)

    return [x for x in guesses if not isinstance(x, Location) or is_near(x)][-2:]


def _users_frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if not callers.is_library(frame.filename)] or [
        frame for frame in frames if not frameworks.is_internal(frame.filename)
    ]


def _where(error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return f" at {Location(error.filename, error.lineno)}"
    frames = _users_frames(error)
    return f" at {Location(frames[-1].filename, frames[-1].lineno or 0)}" if frames else ""


def _describe(error: BaseException) -> str:
    return f"stopped{_where(error)}: {type(error).__name__}: {error}"


def _traceback(error: BaseException) -> str:
    """As Python would print it, less the tracer's own frames up to the script's."""
    entry = error.__traceback__
    while entry and entry.tb_frame.f_code.co_filename.startswith(source.PACKAGE):
        entry = entry.tb_next
    return "".join(traceback.format_exception(type(error), error, entry))


def _is_last_statement(file: str, line: int) -> bool:
    """Whether a line is the last of its file's top level, also under `if __name__ == ...`."""
    body = ast.parse("".join(linecache.getlines(file))).body
    while body and isinstance(body[-1], ast.If) and "__name__" in ast.unparse(body[-1].test):
        body = body[-1].body
    return bool(body) and isinstance(body[-1], ast.Expr | ast.Raise) and body[-1].lineno <= line
