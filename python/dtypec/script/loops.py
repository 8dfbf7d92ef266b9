"""Cuts a script's loops short once their iterations repeat.

A loop is cut if it trains, calls a model or reads a data loader, and never inside a model's forward
pass. It runs until an iteration traces nothing new. Its iterator is then advanced without running
the body, and the last iteration runs with its true index and its true, often shorter, batch:

    for step in range(600000)      runs 0, 1, 599999

A loop over a range also stops by the iterations that the script tests for, as in `step == 5000`.

Ranks must be cut alike, or their collectives would not match. So rank 0 decides, and the others
follow its `Plan`. A rank whose loop is truly longer or shorter runs that many more or fewer
iterations at the end. If rank 0 has 400 batches and rank 1 has 401, they run 3 and 4.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from types import FrameType
from typing import Any, NamedTuple

from ..progress import Shortened
from ..source import PACKAGE, Location
from .activity import Activity, Counts
from .averages import Averages
from .instrument import Site
from .padding import Lists

MAX_EXTRA = 8  # iterations that show a rank's loop to be longer than rank 0's
_SHORT = 8  # a list this short is of phases or settings, and each item matters
_MAX_TRAINING_HEAD = 8
_MAX_HEAD = 256
_MAX_UNSURE = 512
_MAX_UNCUT = 2000  # in a careful run
_MAX_WAITING = 20_000
_MAX_STOPS = 4
_MAX_STOP = 1 << 22  # the position of one
_SKIP_SECONDS = 4.0
_MAX_UNSIZED = 20_000  # items to skip in search of an end
_STRIDE = 32  # a loop that has done nothing for this long is looked at only this often
_CALLERS = 6


class Whole(Enum):
    """The training loops that are not cut, in a run after one that raised."""

    NONE = auto()
    EPOCHS = auto()  # each may need what the one before it left, such as its checkpoint
    STEPS = auto()  # they may be counted


class Cut(NamedTuple):
    """What one rank did with one run of a loop."""

    place: Location
    head: int  # iterations before the gap
    length: int | None  # the true one, or None if no end was found
    is_cut: bool = True
    tail: int = 1  # iterations after it
    stops: tuple[int, ...] = ()  # the positions of those within it


@dataclass
class Plan:
    """Rank 0's cuts. A key is a loop, its callers, and how often they have run it before."""

    cuts: dict[Hashable, Cut] = field(default_factory=dict)
    # From an earlier attempt: by how much the shortest rank's loop falls short of rank 0's.
    shortfalls: dict[Hashable, int] = field(default_factory=dict)


class Loops:
    """All those of one rank. With `is_careful`, one that does not train is run whole."""

    def __init__(
        self, activity: Activity, plan: Plan | None, *, leads: bool, steps: int, is_careful: bool
    ) -> None:
        self.activity = activity
        self.averages = Averages()
        self.plan = plan
        self.leads = leads
        self.steps = steps
        self.is_careful = is_careful
        self.whole = Whole.NONE
        self.was_cut: set[Whole] = set()  # the kinds of training loop that a later run could spare
        self.active: list[Loop] = []
        self.fetching: Loop | None = None  # the loop that is waiting for its next item
        self.cuts: dict[Hashable, Cut] = {}
        self.shortened: dict[Hashable, Shortened] = {}
        self.has_gambled = False  # on something that a careful run would not do
        self.endless: set[Location] = set()
        self.awaited: set[Location] = set()  # tests that wait for a buffer to fill
        self.visited: set[tuple[Location, int]] = set()  # the stops that loops have made
        self.idle_runs: Counter[Location] = Counter()  # much reduced by one that is not idle
        self._entries: Counter[Hashable] = Counter()

    def follows(self, site: Site) -> bool:
        """One that has often run without a model, as over the words of a text, is left alone."""
        if self.idle_runs[site.location] > _STRIDE:
            return False
        is_main = threading.current_thread() is threading.main_thread()
        return is_main and not self.fetching and not self.activity.is_in_model

    @property
    def is_in_a_step(self) -> bool:
        """Of a training script's own loops, and not in its model or its data set."""
        is_main = threading.current_thread() is threading.main_thread()
        is_outside = not self.fetching and not self.activity.is_in_model
        return is_main and is_outside and bool(self.active and self.activity.steps)

    @property
    def iteration(self) -> Hashable:
        """Tells this iteration of the innermost loop from every other."""
        return (self.active[-1], self.active[-1].count) if self.active else None

    def key(self, place: Location) -> Hashable:
        if not self.plan:
            return None
        lines = tuple(frame.f_lineno for frame in itertools.islice(_outer_frames(), _CALLERS))
        self._entries[place, lines] += 1
        return place, lines, self._entries[place, lines]

    def leaders_cut(self, key: Hashable) -> Cut | None:
        return self.plan.cuts.get(key) if self.plan and not self.leads else None

    def tail(self, key: Hashable, length: int) -> int:
        """How many iterations follow the gap in a loop of this true length."""
        leader = self.leaders_cut(key)
        if leader and leader.is_cut and leader.length is not None:
            return max(leader.tail + min(length - leader.length, MAX_EXTRA), 0)
        return 1 + (self.plan.shortfalls.get(key, 0) if self.plan else 0)

    def record(self, key: Hashable, cut: Cut) -> None:
        if self.plan and key:
            self.cuts[key] = cut
        ran = cut.head + len(cut.stops) + cut.tail
        if cut.is_cut and ran != cut.length:
            found = Shortened(cut.place.file, cut.place.line, ran, cut.length)
            self.shortened.setdefault((cut.place, cut.length), found)


class Loop:
    """One run of one loop. `sized` is what it takes its items from, if that is known."""

    def __init__(self, loops: Loops, site: Site, sized: Any, frame: FrameType) -> None:
        self.index = site.index
        self.count = 0  # of the iterations that have ended, or were skipped on the way to a stop
        self.is_step = False  # it trains, calls a model or reads a loader
        self.is_skipping = False
        self.is_final = False  # this iteration is the last, after a gap
        self.jump = 1  # by which the index has grown since the previous iteration
        self.reads_a_loader = False
        self._loops = loops
        self._place = site.location
        self._is_of_epochs = "epoch" in site.index.lower()
        self._breaks = site.breaks
        self._sized = sized
        self._first_index = site.start
        self._trains = False
        self._head = 0  # its number of iterations, once it has ended
        self._landmarks: set[int] = set()  # positions to stop by
        self._stops: tuple[int, ...] = ()  # those that it has stopped by
        self._cuts_before = len(loops.shortened)
        self._start = loops.activity.position
        self._updates_before = loops.averages.updates.copy()
        self._key = loops.key(site.location)
        self._leader = loops.leaders_cut(self._key)
        self._lists = Lists(site.lists, frame)

    @property
    def is_ending(self) -> bool:
        return self.is_final or self.count + 1 == self._length()

    def stop_by(self, index: int) -> None:
        indices = getattr(self._sized, "iterable", self._sized)  # inside a progress bar
        if len(self._landmarks) >= _MAX_HEAD:
            return
        if self._first_index is not None:
            if index <= _MAX_UNSIZED:
                self._landmarks.add(index - self._first_index)
        elif type(indices) is range and index in indices:
            self._landmarks.add(indices.index(index))

    def items(self, iterator: Iterator[Any]) -> Iterator[Any]:
        loops = self._loops
        loops.active.append(self)
        try:
            yield from self._head_and_tail(iterator)
        finally:
            loops.active.remove(self)
            loops.idle_runs[self._place] += -_STRIDE * _STRIDE if self.is_step else 1
            if self._key and self._key not in loops.cuts and (self.is_step or self.count > _SHORT):
                loops.record(self._key, Cut(self._place, self.count, self.count, is_cut=False))

    def _head_and_tail(self, iterator: Iterator[Any]) -> Iterator[Any]:
        activity = self._loops.activity
        while taken := self._take(iterator):
            before = activity.counts()
            yield taken.pop()
            self.count += 1
            if self._ends_head(before):
                break
            if not self.is_step and self.count >= _STRIDE and not self._leader:
                for item in itertools.islice(iterator, _STRIDE):
                    yield item
                    self.count += 1
        else:
            return
        self._head = self.count
        yield from self._make_stops(iterator)
        tail = self._skip(iterator)
        while tail:
            self.is_final = len(tail) == 1
            yield tail.pop(0)
            self.count, self.jump = self.count + 1, 1
        if self._place not in self._loops.endless:
            self._take(iterator)  # so that a generator finishes

    def _take(self, iterator: Iterator[Any]) -> list[Any]:
        """The next item, if there is one."""
        self._loops.fetching = self
        try:
            return [next(iterator)]
        except StopIteration:
            return []
        finally:
            self._loops.fetching = None

    def _length(self) -> int | None:
        with contextlib.suppress(Exception):  # a loader has `__len__` even if its data has not
            return len(self._sized)
        return None

    # ---- Where to cut

    def _ends_head(self, before: Counts) -> bool:
        loops, leader = self._loops, self._leader
        updates, calls, novelty = loops.activity.counts()
        is_busy = updates > before.updates or calls > before.calls or self.reads_a_loader
        self._trains |= updates > before.updates
        self.is_step |= is_busy
        if is_busy:
            self._lists.measure()
        if leader and leader.is_cut:
            self.is_step = True
            return self.count >= leader.head
        if not is_busy or self.count < loops.steps:
            return False
        if loops.awaited and not loops.activity.steps and self.count < _MAX_WAITING:
            return False
        if not loops.leads and self.count <= (leader.head if leader else _SHORT):
            return False
        most = _MAX_TRAINING_HEAD if self._trains else _MAX_HEAD
        if self._is_of_epochs and len(loops.shortened) > self._cuts_before and self._trains:
            most = 1  # the steps have been seen to repeat within this epoch
        return (novelty == before.novelty or self.count >= most) and self._may_be_cut()

    def _may_be_cut(self) -> bool:
        # Only running it tells whether such a loop ends at the same time on every rank.
        is_unsure = self._loops.plan and self._breaks and not self._trains
        if is_unsure and self.count < _MAX_UNSURE and self._loops.activity.has_synced(self._start):
            return False
        length = self._length()
        may_be_layers = not self._trains and not self.reads_a_loader
        if may_be_layers and (length or self.count) <= self._loops.activity.max_layers:
            return False
        if length is None:
            is_long = self._trains or self.reads_a_loader or self.count >= _SHORT
            return is_long and (self._trains or self._gambles(self.count))
        counts_steps = self.reads_a_loader or (self._trains and _is_range(self._sized))
        if length <= (self.count + 1 if counts_steps else _SHORT):
            return False
        return not self._is_spared(length) if self._trains else self._gambles(length)

    def _is_spared(self, length: int) -> bool:
        if length > _MAX_UNCUT:
            return False
        is_outer = self._is_of_epochs or len(self._loops.shortened) > self._cuts_before
        kind = Whole.EPOCHS if is_outer else Whole.STEPS
        self._loops.was_cut.add(kind)
        return kind is self._loops.whole

    def _gambles(self, length: int) -> bool:
        """What follows a loop that does not train may need all its results."""
        self._loops.has_gambled = True
        return not self._loops.is_careful or length > _MAX_UNCUT

    # ---- The gap

    def _make_stops(self, iterator: Iterator[Any]) -> Iterator[Any]:
        while (stop := self._next_stop()) is not None:
            skipped = stop - self.count
            self.is_skipping = True
            taken = self._take(itertools.islice(iterator, skipped, None))
            self.is_skipping = False
            if not taken:
                return
            self._loops.visited.add((self._place, stop))
            self._stops += (stop,)
            self._lists.pad(skipped)
            self.count, self.jump = stop, skipped + 1
            try:
                yield taken.pop()
            except GeneratorExit:  # the body has left the loop
                self._record(self._length(), tail=0)
                raise
            self.count += 1
            self._lists.measure()

    def _next_stop(self) -> int | None:
        loops, length = self._loops, self._length() or 0
        if self._leader and self._leader.is_cut:
            wanted = set(self._leader.stops)
        elif loops.leads and len(self._stops) < _MAX_STOPS:
            wanted = {x for x in self._landmarks if (self._place, x) not in loops.visited}
        else:
            return None
        end = min(length - loops.tail(self._key, length), _MAX_STOP)
        return min((x for x in wanted if self.count <= x < end), default=None)

    def _record(self, length: int | None, tail: int = 1) -> None:
        cut = Cut(self._place, self._head, length, tail=tail, stops=self._stops)
        self._loops.record(self._key, cut)

    def _skip(self, iterator: Iterator[Any]) -> list[Any]:
        """Gives the items that are still to be run."""
        loops, first = self._loops, self._take(iterator)
        if not first:
            return []
        leader = self._leader
        if type(iterator) is itertools.repeat or (leader and leader.length is None):
            loops.endless.add(self._place)
        found = None if self._place in loops.endless else self._end(iterator, first)
        if not found:
            loops.endless.add(self._place)
            self._record(None)
            return first
        length, last = found
        wanted = min(loops.tail(self._key, length), len(last))
        self._record(length, wanted)
        skipped = length - self.count - wanted
        self.jump = skipped + 1
        self._lists.pad(skipped)
        ran = self._head + len(self._stops)
        loops.activity.continue_sums(self._start, length - ran - wanted)
        loops.averages.skip(self._updates_before, ran, length - ran - wanted)
        return last[len(last) - wanted :]

    def _end(self, iterator: Iterator[Any], first: list[Any]) -> tuple[int, list[Any]] | None:
        """The loop's true length and its last few items, or None if its end is out of reach."""
        length, last = self._length(), deque(first, maxlen=2 * MAX_EXTRA + 1)
        if type(iterator) in _RANGE_ITERATORS and type(self._sized) is range and length:
            return length, list(self._sized[max(self.count, length - (last.maxlen or 0)) :])
        patience = _SKIP_SECONDS * (4 if self._leader else 1 if self._loops.plan or length else 0.1)
        position, deadline = self.count + 1, time.process_time() + patience
        most = _MAX_UNSIZED + (MAX_EXTRA if self._leader else 0)
        self.is_skipping = True
        try:
            while position != length and (taken := self._take(iterator)):
                last += taken
                position += 1
                if time.process_time() > deadline or (position > most and not length):
                    return None
        finally:
            self.is_skipping = False
        return position, list(last)


_RANGE_ITERATORS = (type(iter(range(1))), type(iter(range(1 << 64))))


def _is_range(items: Iterable[Any]) -> bool:
    """Also inside a progress bar."""
    return isinstance(items, range) or isinstance(getattr(items, "iterable", None), range)


def _outer_frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if not frame.f_code.co_filename.startswith(PACKAGE):
            yield frame
        frame = frame.f_back
