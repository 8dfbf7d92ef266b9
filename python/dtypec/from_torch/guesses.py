"""Answers for Python when it asks for values that only a real run has."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import torch

from .. import source
from ..source import Location, Stack
from .values import concrete_of

TRIPS = 2
MAX_REPEATS = 2000


class EndlessLoopError(Exception):
    pass


class Waiver(NamedTuple):
    """Asks that a dtype error be reported and passed, where it would be raised. See raised/."""

    kind: str
    location: Location
    message: str = ""


Choice = Location | Waiver
"""What another attempt could do otherwise: the answer at a place, or raising an error."""


class Guesser:
    """Guesses False or zero, except to enter a `while` loop or to leave one."""

    def __init__(self, reversed_sites: frozenset[Choice]) -> None:
        self.reversed = reversed_sites
        self.sites: list[Choice] = []  # where it has guessed, in order, and last any waiver
        self._asked: Counter[tuple[Stack, tuple[str, ...]]] = Counter()

    @property
    def questions(self) -> int:
        return self._asked.total()

    def truth(self, stack: Stack, scope: tuple[str, ...], suggested: bool | None = None) -> bool:
        site = stack[0]
        self._asked[stack, scope] += 1
        repeats = self._asked[stack, scope]
        if repeats > MAX_REPEATS:
            raise EndlessLoopError(f"a guess at {site} was asked for {MAX_REPEATS} times")
        if repeats == 1:
            self.sites.append(site)
        answer = suggested
        if answer is None:
            answer = site.line in source.loop_lines(site.file).true_to_go_on
        if repeats % (TRIPS + 1) == 0 and decides_a_loop(stack):
            answer = not answer
        return answer != (site in self.reversed)


def decides_a_loop(stack: Stack) -> bool:
    return any(place.line in source.loop_lines(place.file).all for place in stack)


def values_or_invented(meta: Any) -> Any:
    """For an operand that decides a shape. An unknown mask selects all, an index is 0, a size 1."""
    concrete = concrete_of(meta)
    if concrete is not None:
        return concrete
    value = meta.dtype == torch.bool or not meta.dim()
    return torch.full(meta.shape, value, device="cpu").to(meta.dtype)


def spread_indices(meta: Any, axis: int, count: int) -> Any:
    """Top-k indices that go round `count` candidates, so that every expert gets tokens."""
    if not meta.dim():
        return torch.zeros((), dtype=meta.dtype, device="cpu")
    shape = meta.movedim(axis, -1).shape
    turns = torch.arange(meta.numel(), dtype=meta.dtype, device="cpu") % max(count, 1)
    return turns.reshape(shape).movedim(-1, axis).contiguous()
