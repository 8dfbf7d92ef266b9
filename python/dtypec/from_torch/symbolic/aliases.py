"""The value of each tensor, also after a write through one of its views.

Strides are symbolic here, so a view is known by the op that made it. A write goes up to the base by
the inverse of each such op, and any other view is then made again when it is next read:

    row = x[2]             row_1 = select(x_1)
    row += 1               add_1 = add(row_1, 1)      x_2 = update_slice(x_1, 0, 2, add_1)
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ... import language
from ...language import Expression, Term

# Each names an expression, given its dtype and shape.
Define = Callable[[Expression, str, language.Shape], Term]


class View(NamedTuple):
    of: Value
    read: Callable[[Term], Term]  # applies its op to a tensor of any dtype
    # From the viewed tensor and the view's new value, if there is a shorter way than by positions.
    write: Callable[[Term, Term], Expression] | None


@dataclass(eq=False)
class Value:
    _term: Term
    view: View | None = None
    _source: Term | None = None  # the viewed tensor's value when `_term` was read from it

    @classmethod
    def of_view(cls, term: Term, view: View) -> Value:
        return cls(term, view, view.of.term)

    @property
    def term(self) -> Term:
        if self.view and (source := self.view.of.term) is not self._source:
            self._term, self._source = self.view.read(source), source
        return self._term

    @property
    def base(self) -> Value:
        return self.view.of.base if self.view else self

    def write(self, term: Term, define: Define) -> None:
        if self.view:
            whole = self.view.of.term
            if self.view.write:
                written = self.view.write(whole, term)
            else:
                written = _by_positions(whole, term, self.view, define)
            self.view.of.write(define(written, whole.dtype, whole.shape), define)
            self._source = self.view.of.term
        self._term = term


def _by_positions(whole: Term, part: Term, view: View, define: Define) -> Expression:
    if part.dtype != whole.dtype:
        return language.opaque("a write through a bitcast", [whole, part], whole.dtype, whole.shape)
    count = math.prod(whole.shape)
    everywhere = language.reshape(language.call("arange", "DT_I64", count), whole.shape)
    positions = view.read(define(everywhere, "i64", whole.shape))
    written = language.op("index_put", language.reshape(whole, (count,)), positions, part)
    return language.reshape(written, whole.shape)
