"""What instrumented code calls. Besides starting loops, it brings rare branches forward.

A loop that is cut to three steps would never get to `if step % 1000 == 0: validate()`. So such a
test is made to hold, until it has held twice. A threshold such as `if step >= max_steps` is made to
hold in the very last iteration, and `if epoch == 10` just after the gap that skipped it.
Each needs a counter: an integer that is tested once in an iteration, and has grown since.
So `rank % 2` and `layer_index % 4` are left alone.

Better than forcing a test is getting there. So the 30 of `epoch == 30` is passed to the loop over
`epoch`, which stops by, and no loop is cut while `len(buffer) < 1000` keeps training from starting.
"""

from __future__ import annotations

import itertools
import sys
import threading
from collections import Counter, deque
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from ..source import Location
from .instrument import Form, Site
from .loops import Loop, Loops, Whole

_TIMES_DUE = 2  # the second save deletes the first, and the second update meets the first's state
_MAX_WAIT = 10_000  # items that a buffer may lack, for the loops to go on until it has them
_MAX_LANDMARKS = 8


class Runtime:
    def __init__(self, sites: list[Site], loops: Loops) -> None:
        self._sites = sites
        # What ended the training, if the script caught it.
        self.caught: Exception | None = None
        # What cut a `try` block with tensor code short, by the handler's line.
        self.passed_over: dict[Location, Exception] = {}
        self.failed_step: Exception | None = None  # the first of those in a block that trains
        self._loops = loops
        self._sized: Any = None
        self._noted: deque[int | None] = deque([None, None], maxlen=2)  # a counter and its limit
        self._previous: dict[int, tuple[int, Hashable]] = {}  # each test's counter and iteration
        self._times_due: Counter[int] = Counter()
        self._outcomes: set[tuple[int, bool]] = set()  # that tests of chance have had
        self._offered: set[int] = set()
        self._reached: set[int] = set()

    @property
    def unreached(self) -> set[Location]:
        """The branches with tensor code whose condition was evaluated, and never chose them."""
        return self._places(self._offered - self._reached)

    @property
    def reached(self) -> set[Location]:
        return self._places(self._reached)

    def _places(self, sites: set[int]) -> set[Location]:
        return {self._sites[site].location for site in sites}

    # ---- Loops

    def sized(self, items: Any) -> Any:
        self._sized = items
        return items

    def each(self, site: int, items: Iterable[Any]) -> Iterable[Any]:
        sized, self._sized = self._sized if type(items) is enumerate else items, None
        if not self._loops.follows(self._sites[site]) or type(items) in (str, bytes, dict, set):
            return items
        loop = Loop(self._loops, self._sites[site], sized, sys._getframe(1))
        return loop.items(iter(items))

    def forever(self, site: int) -> Iterator[None]:
        turns = itertools.repeat(None)
        if not self._loops.follows(self._sites[site]):
            return turns
        return Loop(self._loops, self._sites[site], None, sys._getframe(1)).items(turns)

    # ---- Tests

    def note(self, value: Any) -> Any:
        is_listed = type(value) in (list, tuple) and value  # as in `step in milestones`
        number = value[-1] if is_listed else value
        self._noted.append(number if type(number) is int else None)
        return value

    def test(self, number: int, outcome: Any) -> Any:
        counter, limit = self._noted
        is_main = threading.current_thread() is threading.main_thread()
        if counter is None or limit is None or not is_main or not isinstance(outcome, int):
            return outcome
        site, iteration = self._sites[number], self._loops.iteration
        before, then = self._previous.get(number, (None, None))
        self._previous[number] = counter, iteration
        is_due = bool(outcome) == site.when_due
        if site.form is Form.FILLING:
            if is_due or before is None or not before < counter <= limit < counter + _MAX_WAIT:
                self._loops.awaited.discard(site.location)
            elif iteration != then:
                self._loops.awaited.add(site.location)
            return outcome
        may_hold = not is_due and iteration != then
        if may_hold and self._brings_forward(number, before, counter, limit):
            is_due, outcome = True, site.when_due
        self._times_due[number] += is_due
        return outcome

    @property
    def _is_exact(self) -> bool:
        """Whether every step is to be run, so that what a test does can be counted."""
        return self._loops.whole is Whole.STEPS

    def _brings_forward(self, number: int, before: int | None, counter: int, limit: int) -> bool:
        loops, site = self._loops, self._sites[number]
        was_skipped = site.form is Form.MOMENT and before is not None and before < limit < counter
        if was_skipped and loops.shortened and not loops.is_careful and not self._times_due[number]:
            loops.has_gambled = True
            return True
        if not loops.active or not (loop := loops.active[-1]).is_step or loops.fetching:
            return False
        # The loop's own index has its true value after the gap. Any other counter lags behind.
        has_jumped = before is not None and loop.jump > 1 and counter == before + loop.jump
        if site.form is Form.PERIODIC:
            is_counter = site.is_named_a_counter
            if before is not None:
                is_counter = counter == before + 1 or has_jumped
            return is_counter and self._times_due[number] < _TIMES_DUE and not self._is_exact
        if before is None and site.breaks and site.form is Form.THRESHOLD:
            before = 0  # such as the count of bad epochs, which only the last one tests
        if before is None or loops.is_careful or not loop.is_final:
            return False
        is_last = all(each.is_ending for each in loops.active)
        is_due = is_last and before < counter <= limit and not has_jumped
        loops.has_gambled |= is_due
        return is_due

    def mark(self, number: int, value: Any) -> Any:
        site = self._sites[number]
        for loop in reversed(self._loops.active):
            if loop.index == site.index:
                values = value if type(value) in (list, tuple, set, range) else [value]
                for each in itertools.islice(values, _MAX_LANDMARKS):
                    if type(each) is int:
                        loop.stop_by(each + site.offset)
                break
        return value

    def vary(self, number: int, outcome: Any) -> Any:
        """In the very last iteration, a test of chance comes out as it has not yet."""
        loops, kind = self._loops, type(outcome).__name__
        is_scalar = kind == "Tensor" and self._sites[number].decides
        if not (is_scalar or kind in ("bool", "bool_")) or not loops.is_in_a_step:
            return outcome
        truth = bool(outcome)
        is_stuck = (number, not truth) not in self._outcomes and (
            not truth or (number, truth) in self._outcomes
        )
        if is_stuck and not loops.is_careful and all(each.is_ending for each in loops.active):
            truth, loops.has_gambled = not truth, True
        self._outcomes.add((number, truth))
        return truth

    # ---- Branches

    def catch(self) -> None:
        error = sys.exc_info()[1]
        if isinstance(error, Exception):
            self.caught = error

    def go_on(self, trains: bool) -> None:
        error, frame = sys.exc_info()[1], sys._getframe(1)
        if isinstance(error, Exception):
            self.passed_over.setdefault(Location(frame.f_code.co_filename, frame.f_lineno), error)
            self.failed_step = self.failed_step or (error if trains else None)

    def choose(self, sites: tuple[int, ...], condition: Any) -> Any:
        self._offered.update(sites)
        return condition

    def reach(self, site: int) -> None:
        self._reached.add(site)
