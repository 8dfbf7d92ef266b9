"""Records the branches and loops that are decided at run time.

Each is a few statements with a `Bracket`, and the statements of its arms or its body stand between
them. They are the builder's own calls. `y = cond(c, relu, neg, x)` is recorded as

    IF c    a = relu(x)    ELSE [a]    b = neg(x)    END_IF [b] -> [y]

Both classes are context managers that close their brackets, also if the traced code raises.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from . import language
from .language import Expression, Term
from .source import Stack
from .trace import Bracket, Form, Kind, Statement, Trace


class _Brackets:
    def __init__(self, trace: Trace, stack: Stack, op: str, scope: tuple[str, ...]) -> None:
        self._trace = trace
        self._stack = stack
        self._op = op
        self._scope = scope
        self._results: list[Term] = []
        self._latest: Form | None = None

    def _add(
        self,
        form: Form,
        values: Sequence[Expression] = (),
        names: Sequence[str] = (),
        condition: Expression | None = None,
        kind: Kind = Kind.OTHER,
    ) -> None:
        bracket = Bracket(form, self._results, tuple(values), tuple(names) or ("",) * len(values))
        statement = Statement(condition, self._stack, bracket, self._op, kind, scope=self._scope)
        self._trace.add(statement)
        self._latest = form


class Branch(_Brackets):
    """Trace the first arm, call `otherwise`, trace the second, and call `close`.

    A name is what a finding calls the value, should the arms disagree on it. It may be empty.
    """

    def open(self, condition: Expression, kind: Kind = Kind.CHECKED) -> Branch:
        self._add(Form.IF, condition=condition, kind=kind)
        return self

    def otherwise(
        self, results: Sequence[Term], values: Sequence[Expression], names: Sequence[str]
    ) -> None:
        """`results` are new variables, with the types that the framework goes on with."""
        self._results += results
        self._add(Form.ELSE, values, names)

    def close(self, values: Sequence[Expression], names: Sequence[str]) -> None:
        self._add(Form.END_IF, values, names)

    def __enter__(self) -> Branch:
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._latest is Form.IF:
            self._add(Form.ELSE)
        if self._latest is Form.ELSE:
            unknown = [language.opaque(self._op, [], x.dtype, x.shape) for x in self._results]
            self._add(Form.END_IF, unknown)


class Loop(_Brackets):
    """Trace the body once, on the carries, and call `close`. The carries are then the results."""

    def open(
        self, carries: Sequence[Term], values: Sequence[Expression], condition: Expression
    ) -> Loop:
        """`carries` are new variables, which start with `values`. The condition may read them."""
        self._results += carries
        self._add(Form.LOOP, values, condition=condition, kind=Kind.CHECKED)
        return self

    def close(self, values: Sequence[Expression], names: Sequence[str]) -> None:
        self._add(Form.END_LOOP, values, names)

    def __enter__(self) -> Loop:
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._latest is Form.LOOP:
            self._add(Form.END_LOOP, self._results)
