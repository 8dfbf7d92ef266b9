"""What ranks send each other, where the values are known, as sizes and counts are.

Ranks are traced one after another, so a rank cannot hear a later one. It takes them to have sent
what it did itself. If that turns out wrong, all are traced again, and hear the earlier round.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch


class Rank(NamedTuple):
    number: int
    world_size: int
    exchange: Exchange


class Exchange:
    def __init__(self, earlier: Exchange | None = None) -> None:
        self._heard = earlier._sent if earlier else {}
        self._sent: dict[tuple[Hashable, int], Any] = {}
        self._assumed: dict[tuple[Hashable, int, int], Any] = {}
        # What each broadcast of Python objects carried, pickled.
        self.objects: dict[Hashable, bytes] = dict(earlier.objects) if earlier else {}

    def swap(self, collective: Hashable, rank: int, ranks: Sequence[int], values: Any) -> list[Any]:
        """What each of the ranks sends in a collective, given what this one does."""
        own = self._sent[collective, rank] = values.flatten().clone()
        everyone = []
        for other in ranks:
            heard = self._heard.get((collective, other), own)
            everyone.append(heard if other != rank and _fits(heard, own) else own)
            self._assumed[collective, other, rank] = everyone[-1]
        return everyone

    def joined(self, others: Sequence[Exchange]) -> Exchange:
        """What ranks in several processes sent and assumed. This one's word counts most."""
        whole = Exchange()
        for each in (*others, self):
            whole._sent |= each._sent
            whole._assumed |= each._assumed
            whole.objects |= each.objects
        return whole

    @property
    def has_assumed(self) -> bool:
        return bool(self._assumed)

    @property
    def has_misled(self) -> bool:
        pairs = [(self._sent.get(key[:2], values), values) for key, values in self._assumed.items()]
        return any(_fits(sent, values) and not torch.equal(sent, values) for sent, values in pairs)


def _fits(a: Any, b: Any) -> bool:
    return bool(a.dtype == b.dtype and a.shape == b.shape)
