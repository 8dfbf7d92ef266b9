"""Makes PyTorch's data loaders cheap to read, and cuts those that no loop of the user's cuts.

A loop that skips to its last batch (loops.py) gets copies of an earlier batch on the way, so
nothing is loaded for them. A library's loop cannot be seen, so there the loader
itself jumps to its end.
"""

from __future__ import annotations

import contextlib
import copy
import itertools
from collections import deque
from collections.abc import Hashable, Iterator, MutableMapping
from typing import Any

from ..isolation import callers
from ..patches import Patches
from ..source import Location
from ..trace import Trace
from .loops import Cut, Loops

_BATCHES = 3  # that a library's loop gets
_MAX_SAMPLES = 8  # of a larger batch are loaded, and then repeated
_END = object()


class Loaders:
    def __init__(self, loops: Loops, trace: Trace) -> None:
        self.loops = loops
        self._guesses = trace.guesses
        self.batches = max(loops.steps + 1, _BATCHES)
        # The trainers that are running, each as whether a stream must be ended for it. They plan
        # by `len(loader)`, and so are told the shortened length.
        self.trainers: list[bool] = []
        self._lengths: dict[int, tuple[Any, int, int]] = {}  # true and shortened, by data set

    def install(self, patches: Patches) -> None:
        from torch.utils.data import dataloader

        single, loader = dataloader._SingleProcessDataLoaderIter, dataloader.DataLoader
        start, true_length = single.__init__, loader.__len__

        def start_reading(iterator: Any, loader: Any) -> None:
            with self.shuffling():
                start(iterator, loader)
            is_mapped = iterator._dataset_kind == dataloader._DatasetKind.Map
            reader = _MapReader if is_mapped else _StreamReader
            iterator._reader = reader(self, iterator)

        def read(iterator: Any) -> Any:
            """Without the profiler's marks, which cost more than a skipped batch does."""
            batch = iterator._reader.next()
            iterator._num_yielded += 1
            return batch

        def length(loader: Any) -> int:
            true: int = true_length(loader)
            is_for_trainer = self.trainers and not callers.is_the_user()
            return self.shortened(loader.dataset, true) if is_for_trainer else true

        patches.attribute(single, "__init__", start_reading)
        patches.attribute(single, "__next__", read)
        patches.attribute(loader, "__len__", length)

    @contextlib.contextmanager
    def shuffling(self) -> Iterator[None]:
        """A sampler's seed and order are guessed, which is not worth a line in the report."""
        count = len(self._guesses)
        try:
            yield
        finally:
            while len(self._guesses) > count:
                self._guesses.popitem()

    def shortened(self, dataset: Any, length: int) -> int:
        """How many batches a library's loop gets. Ranks differ in that as they do in `length`."""
        known = self._lengths.get(id(dataset))
        if known and known[1] == length:
            return known[2]
        loops, place = self.loops, self.place()
        key = "loader", len(self._lengths)
        head = self.batches - 1
        count = max(min(head + loops.tail(key, length), length), min(length, 1))
        loops.record(key, Cut(place, head, length, tail=count - head))
        self._lengths[id(dataset)] = dataset, length, count
        return count

    def place(self) -> Location:
        return callers.users_place() or Location("", 0)


class _Reader:
    """Gives the batches of one iterator."""

    def __init__(self, loaders: Loaders, iterator: Any) -> None:
        self._loaders = loaders
        self._fetcher = iterator._dataset_fetcher
        self._sampler = iterator._index_sampler
        self._indices: Iterator[Any] = iterator._sampler_iter
        self._for_trainer = bool(loaders.trainers)
        self._may_end = all(loaders.trainers[-1:])
        self._count = 0
        self._batch: Any = _END  # the latest that was loaded, as it was then
        self._unseen = 0  # batches in a row that went to a model in no loop of the user's
        self._latest: tuple[Hashable, int] | None = None

    def next(self) -> Any:
        loops = self._loaders.loops
        loop = loops.fetching
        if loop:
            loop.reads_a_loader = True
        iteration, calls = loops.iteration, loops.activity.counts().calls
        is_unseen = self._latest and self._latest[0] == iteration and self._latest[1] < calls
        self._unseen = self._unseen + 1 if is_unseen and not loop else 0
        self._latest = iteration, calls
        self._count += 1
        return self._read(bool(loop and loop.is_skipping and self._batch is not _END))

    def _read(self, is_skipped: bool) -> Any:
        raise NotImplementedError

    def _is_due_a_cut(self) -> bool:
        loops = self._loaders.loops
        if self._unseen < self._loaders.batches - 1:
            return False
        loops.has_gambled = True
        return not loops.is_careful

    def _keep(self, batch: Any) -> Any:
        self._batch = _copied(batch)
        return batch


class _MapReader(_Reader):
    def __init__(self, loaders: Loaders, iterator: Any) -> None:
        super().__init__(loaders, iterator)
        self._ahead: Any = None  # the next batch's indices, in a list
        self._is_cut = False

    def _read(self, is_skipped: bool) -> Any:
        with self._loaders.shuffling():
            if not self._is_cut and (self._for_trainer or self._is_due_a_cut()):
                self._cut()
            index = self._ahead.pop() if self._ahead else next(self._indices)
            self._ahead = list(itertools.islice(self._indices, 1))
        if is_skipped and self._ahead:
            return _copied(self._batch)
        return self._keep(self._load(index))

    def _cut(self) -> None:
        self._is_cut = True
        rest = itertools.chain(self._ahead or (), self._indices)
        self._ahead = None
        try:
            length = len(self._sampler)
        except TypeError:
            self._indices = itertools.islice(
                rest, self._loaders.batches if self._for_trainer else 1
            )
            return
        left = self._loaders.shortened(self._fetcher.dataset, length) - (self._count - 1)
        head = list(itertools.islice(rest, max(left - 1, 0)))
        last = deque(itertools.islice(rest, length), maxlen=1 if left > 0 else 0)
        self._indices = iter([*head, *last])

    def _load(self, index: Any) -> Any:
        fetcher = self._fetcher
        is_large = fetcher.auto_collation and isinstance(index, list) and len(index) > _MAX_SAMPLES
        if not is_large or self._loaders.loops.is_careful:
            return fetcher.fetch(index)
        self._loaders.loops.has_gambled = True
        if getattr(fetcher.dataset, "__getitems__", None) and not hasattr(
            fetcher.dataset, "indices"
        ):
            return fetcher.fetch(index)
        loaded = [fetcher.dataset[each] for each in (*index[: _MAX_SAMPLES - 1], index[-1])]
        samples = itertools.islice(itertools.cycle(loaded), len(index))
        return fetcher.collate_fn(list(map(_copied, samples)))


class _StreamReader(_Reader):
    """Its samples have to be read to be counted, but a skipped batch need not be collated."""

    def _read(self, is_skipped: bool) -> Any:
        loaders, fetcher = self._loaders, self._fetcher
        is_enough = self._may_end and self._count > loaders.batches
        if is_enough and (self._for_trainer or self._is_due_a_cut()):
            loaders.loops.record(None, Cut(loaders.place(), self._count - 2, None))
            raise StopIteration
        index = next(self._indices)
        if not is_skipped or not fetcher.auto_collation:
            return self._keep(fetcher.fetch(index))
        collate = fetcher.collate_fn
        fetcher.collate_fn = lambda x: collate(x) if len(x) < len(index) else _copied(self._batch)
        try:
            return fetcher.fetch(index)
        finally:
            fetcher.collate_fn = collate


def _copied(batch: Any) -> Any:
    """The script may pop the labels off a batch, or replace its items."""
    if isinstance(batch, list | MutableMapping):
        return copy.copy(batch)
    return batch
