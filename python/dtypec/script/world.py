"""Runs a script on all its ranks, and again if that may get further."""

from __future__ import annotations

import functools
import gc
import math
import os
import sys
import time
from collections.abc import Hashable, Iterable
from dataclasses import replace

from .. import cards, isolation, source
from ..errors import DtypecError
from ..isolation.overlay import Overlay
from ..patches import Patches
from ..progress import Line, Progress
from ..report import Finding, Note, Report
from . import joining, launch, program, rank, symmetry, trackers
from .confinement import Confinement
from .loops import MAX_EXTRA, Cut, Plan, Whole
from .preload import Imports
from .processes import Child, DiedError
from .rank import Attempt, Outcome, Setting
from .request import Request

_MAX_RETRIES = 6
_MAX_AT_ONCE = 4
_GRACE_SECONDS = 5
_CAREFUL_SECONDS = 60  # or ten times the first run's, for a run with whole loops
_WHOLE_SECONDS = 15  # or three times, for one with whole training loops

Outcomes = dict[int, Outcome]  # by rank


def check(request: Request, confinement: Confinement, deadline: float) -> Report:
    trackers.turn_off()
    launch.set_environment(0, request.world_size)
    found = program.find(request)
    overlay = Overlay(os.path.join(confinement.scratch, "imports"))
    overlay.keep_temporary(confinement.temporary)
    setting = Setting(request, found, Imports(found), confinement, overlay, deadline)
    sys.argv = list(found.argv)
    if foreign := setting.imports.foreign:
        raise DtypecError(f"the script uses {min(foreign)}; only PyTorch and JAX can be traced")
    if not setting.imports.is_jax:
        _import_for_torch(setting)
    elif (request.world_size or 1) > 1:
        raise DtypecError("a world size is for PyTorch, and this script uses JAX")
    with source.called_from(setting.entry):
        return _best_run(setting).finish()


def _import_for_torch(setting: Setting) -> None:
    """JAX is imported after the fork instead, as its threads would not survive one."""
    request, caches = setting.request, setting.confinement.caches
    with isolation.redirected(setting.overlay, trackers.HOOKS, caches), Patches() as patches:
        setting.imports.prepare()
        try:
            import torch
        except ImportError as error:
            raise DtypecError(f"{sys.executable} cannot import PyTorch: {error}") from None
        from ..from_torch import gpu, tracing  # noqa: F401  (once, for all the ranks)

        torch.set_num_threads(1)  # OpenMP's would not either
        gpu.install(patches, cards.find(request.gpu), request.world_size or 1)
        if any(b"optim" in text or b"compile" in text for text in setting.imports.sources.values()):
            import torch._dynamo
        setting.imports.load()
    gc.freeze()  # so that a fork shares their memory


def _best_run(setting: Setting) -> _Run:
    """A failure may be the check's own doing: a loop cut too short, or a value guessed wrong."""
    start = time.monotonic()
    best = latest = _Run(setting, Attempt(setting.request.world_size))
    first = time.monotonic() - start
    for _ in range(_MAX_RETRIES):
        attempt = latest.next_attempt()
        if not attempt:
            break
        previous, is_a_correction = latest, latest.is_inconclusive
        deadline = min(setting.deadline, time.monotonic() + _patience(attempt, first))
        latest = _Run(replace(setting, deadline=deadline), attempt)
        if (is_a_correction and best is previous) or latest.score > best.score:
            best = latest
    return best


def _patience(attempt: Attempt, first: float) -> float:
    """Seconds for another attempt, given those that the first took."""
    if attempt.whole is not Whole.NONE:
        return max(_WHOLE_SECONDS, 3 * first)
    return max(_CAREFUL_SECONDS, 10 * first) if attempt.is_careful else math.inf


class _Run:
    """One attempt, on all the ranks."""

    def __init__(self, setting: Setting, attempt: Attempt) -> None:
        self._setting = setting
        self._attempt = attempt
        self._started = time.monotonic()
        self._size = attempt.world_size or 1
        self._at_once = min(len(os.sched_getaffinity(0)), _MAX_AT_ONCE)
        # The last rank will probably cut its loops as rank 0 does, and so need not wait for it.
        is_hopeful = self._at_once > 1 and self._may_leave_out(setting.imports.sources.values())
        early = self._start(self._size - 1, replace(attempt, all_lead=True)) if is_hopeful else None
        self._leader = _outcome(self._start(0, attempt))
        self._outcomes: Outcomes = {0: self._leader}
        if self._size > 1 and self._leader.part and not self._has_failed_alone():
            self._run_followers(early)
        if early:
            early.kill()
        failed = [pair for pair in sorted(self._outcomes.items()) if pair[1].failure]
        self._failed_rank = failed[0][0] if failed else 0
        self._failed: Outcome | None = failed[0][1] if failed else None
        self._report = self._leader.report or self._join()

    def _may_leave_out(self, sources: Iterable[bytes]) -> bool:
        is_large = self._size > 3 and self._attempt.has_launcher
        return is_large and symmetry.treats_ranks_alike(sources)

    def _has_failed_alone(self) -> bool:
        """Or else rank 0 may have failed on what it assumed the others to send."""
        leader = self._leader
        is_last_resort = self._attempt.is_careful or not leader.has_gambled
        may_be_misled = leader.may_retry and is_last_resort and leader.exchange.has_assumed
        return bool(leader.failure) and not may_be_misled

    def _run_followers(self, early: Child[Outcome] | None) -> None:
        leader, attempt, last = self._leader, self._attempt, self._size - 1
        plan = replace(attempt.plan, cuts=leader.cuts)
        heard = leader.exchange.joined([attempt.exchange] if attempt.exchange else [])
        attempt = replace(attempt, plan=plan, exchange=heard, shared=leader.shared)
        if self._may_leave_out(leader.sources):
            # It has not had rank 0's objects, and may be waiting for one of its files.
            deadline = 2 * time.monotonic() - self._started + _GRACE_SECONDS
            is_usable = early and not leader.exchange.objects and early.wait(deadline)
            outcome = _outcome(early) if early and is_usable else None
            if not outcome or not _behave_alike(leader, outcome):
                outcome = _outcome(self._start(last, attempt))
            self._outcomes[last] = outcome
            if _behave_alike(leader, outcome):
                return
        numbers = [number for number in range(self._size) if number not in self._outcomes]
        for start in range(0, len(numbers), self._at_once):
            children = {x: self._start(x, attempt) for x in numbers[start : start + self._at_once]}
            self._outcomes |= {number: _outcome(child) for number, child in children.items()}

    def _start(self, number: int, attempt: Attempt) -> Child[Outcome]:
        return Child(functools.partial(rank.run, self._setting, attempt, number))

    def _join(self) -> Report:
        parts = {number: each.part for number, each in self._outcomes.items() if each.part}
        if not parts:
            return Report()
        setting = self._setting
        return joining.report(setting.job(), parts, setting.request.warnings, not self._failed)

    # ---- Trying again

    @property
    def score(self) -> tuple[bool, bool, int, int]:
        """An exception says more than a crash or a timeout. A careful run's ops prove nothing."""
        failed, ops = self._failed, 0 if self._attempt.is_careful else self._report.checked
        if failed and self._attempt.whole is not Whole.NONE:
            return False, False, 0, 0
        return not failed, not failed or failed.may_retry, self._leader.steps, ops

    @property
    def is_inconclusive(self) -> bool:
        return bool(self._leader.wants_ranks or self._better_informed())

    def next_attempt(self) -> Attempt | None:
        attempt, leader, failed = self._attempt, self._leader, self._failed
        if leader.wants_ranks:
            if attempt.world_size and not attempt.has_launcher:
                raise DtypecError("the script starts different numbers of ranks at different times")
            return Attempt(leader.wants_ranks, has_launcher=not leader.spawns)
        if informed := self._better_informed():
            return informed
        if not failed or not failed.may_retry:
            return None
        untried = [x for x in failed.suspects if x not in attempt.reversed_guesses]
        if untried:
            return replace(attempt, reversed_guesses=attempt.reversed_guesses | {untried[-1]})
        if self._report.errors:
            return None
        if failed.has_gambled and not attempt.is_careful and attempt.whole is Whole.NONE:
            waivers = frozenset(
                x for x in attempt.reversed_guesses if not isinstance(x, source.Location)
            )
            return replace(attempt, is_careful=True, reversed_guesses=waivers)
        for whole in (Whole.EPOCHS, Whole.STEPS):
            if whole in failed.was_cut and whole.value > attempt.whole.value:
                return replace(attempt, is_careful=whole is Whole.STEPS, whole=whole)
        return None

    def _better_informed(self) -> Attempt | None:
        """Ranks run one after another, so what they assumed of each other may explain an error."""
        if len(self._outcomes) < 2 or not (self._failed or self._mismatches):
            return None
        attempt, outcomes = self._attempt, self._outcomes.values()
        exchanges = [each.exchange for each in outcomes if each.exchange]
        exchange = exchanges[0].joined(exchanges[1:])
        shortfalls = {}
        for key, cut in self._leader.cuts.items():
            lengths = [each.cuts[key].length or 0 for each in outcomes if key in each.cuts]
            if cut.is_cut and cut.length and cut.length - min(lengths) > 1:
                shortfalls[key] = min(cut.length - min(lengths), MAX_EXTRA)
        is_reduced = any(each.part and each.part.is_reduced for each in outcomes)
        lacks_causes = is_reduced and not attempt.in_full and bool(self._mismatches)
        is_news = exchange.has_misled or shortfalls.keys() - attempt.plan.shortfalls.keys()
        if not is_news and not lacks_causes:
            return None
        plan = Plan(shortfalls=shortfalls)
        return replace(attempt, exchange=exchange, plan=plan, in_full=bool(self._mismatches))

    @property
    def _mismatches(self) -> list[Finding]:
        return [finding for finding in self._report.errors if finding.code == joining.MISMATCH]

    # ---- The report

    def finish(self) -> Report:
        report, outcomes = self._report, self._outcomes.values()
        reached = {place for each in outcomes for place in each.reached}
        unreached = {place for each in outcomes for place in each.unreached} - reached
        main = self._setting.program.file
        lines = sorted((x.file != main, x.file, x.line) for x in unreached)
        report.progress = Progress(
            finished=not self._failed,
            steps=self._leader.steps,
            loops=self._leader.shortened,
            unreached=tuple(Line(file, line) for _, file, line in lines),
            world_size=self._size,
            ranks=tuple(sorted(self._outcomes)),
            landlock=self._setting.confinement.is_enforced,
        )
        for finding in self._mismatches:
            _note_uneven_loops(finding, self._outcomes)
        if self._failed:
            print(self._failed.traceback, end="", file=sys.stderr)
            which = f"on rank {self._failed_rank}, " if self._size > 1 else ""
            report.failure = f"{which}the script {self._failed.failure}"
        elif not report.checked and not report.trusted:
            report.failure = "the script ran no PyTorch or JAX op, so nothing was checked"
        return report


def _outcome(child: Child[Outcome]) -> Outcome:
    child.wait(math.inf)
    try:
        return child.result()
    except DiedError as error:
        return Outcome(failure=str(error))


def _behave_alike(first: Outcome, last: Outcome) -> bool:
    """Data and weights are dealt out in order, so any rank's share lies between these two's."""
    if first.failure or last.failure or not first.part or not last.part:
        return False
    is_same_code = set(last.sources) <= set(first.sources)
    are_even = not _uneven(first, last)
    schedule = first.part.schedule
    return is_same_code and are_even and schedule is not None and schedule == last.part.schedule


def _note_uneven_loops(finding: Finding, outcomes: Outcomes) -> None:
    """The library counted collectives in loops that were cut, so this gives the true lengths."""
    lines = [(x.file, x.line) for x in (finding.location, *(n.location for n in finding.notes))]
    uneven = [
        (number, outcomes[0].cuts[key], cut)
        for number, outcome in sorted(outcomes.items())
        for key, cut in _uneven(outcomes[0], outcome)
        if any(file == cut.place.file and line >= cut.place.line for file, line in lines)
    ]
    if uneven:
        number, first, other = max(uneven, key=lambda each: each[2].place.line)
        message = f"this loop's true length is {first.length} on rank 0"
        finding.notes.append(
            Note("related", f"{message}, and {other.length} on rank {number}", first.place)
        )


def _uneven(first: Outcome, other: Outcome) -> list[tuple[Hashable, Cut]]:
    """The other rank's loops whose true lengths differ from rank 0's."""
    return [x for x in other.cuts.items() if first.cuts.get(x[0], x[1]).length != x[1].length]
