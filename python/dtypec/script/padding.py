"""Makes up for skipped iterations in the lists that a loop appends to.

After `for epoch in range(90): losses.append(...)`, a script plots 90 losses against 90 epochs, or
scores its predictions against all the labels. So what the latest iteration added is added again.
"""

from __future__ import annotations

import ast
import itertools
from collections import ChainMap
from collections.abc import Sequence
from numbers import Number
from types import FrameType
from typing import Any

from .. import expressions

_MAX_KEYS = 64
_MAX_NUMBERS = 1 << 20
_MAX_OTHERS = 1 << 11  # tensors, each of which a later `cat` must trace


class Lists:
    def __init__(self, nodes: Sequence[ast.expr], frame: FrameType) -> None:
        self._nodes = nodes
        self._frame = frame
        self._lengths: dict[int, tuple[list[Any], list[int]]] = {}  # after each iteration, by id
        self._has_begun = False
        self.measure()

    def measure(self) -> None:
        if not self._nodes:
            return
        variables = ChainMap(self._frame.f_locals, self._frame.f_globals)
        values = [expressions.value_of(node, variables) for node in self._nodes]
        for node in self._nodes:
            if isinstance(node, ast.Subscript):  # `history[phase]` is each of them in turn
                held = expressions.value_of(node.value, variables)
                is_small = isinstance(held, dict) and len(held) <= _MAX_KEYS
                values += dict.values(held) if is_small else ()
        found = {id(value): value for value in values if type(value) is list}
        for key, items in found.items():
            # One that the loop itself has made, as a defaultdict does, began empty.
            self._lengths.setdefault(key, (items, [0] * self._has_begun))[1].append(len(items))
        self._has_begun = True

    def pad(self, skipped: int) -> None:
        for items, lengths in self._lengths.values():
            recent = lengths[-3:]
            growths = {after - before for before, after in itertools.pairwise(recent)}
            if len(growths) != 1 or (growth := growths.pop()) <= 0 or len(items) != recent[-1]:
                continue
            most = _MAX_NUMBERS if isinstance(items[-1], Number | str) else _MAX_OTHERS
            if growth * skipped <= most:
                items.extend(items[-growth:] * skipped)
                lengths[:] = [length + growth * skipped for length in recent]
