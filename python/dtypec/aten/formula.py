"""Expressions with Python's operators, so that a translation reads like its formula.

PyTorch's kernels widen a 16-bit operand to f32, compute, and round once. So does

    rounded(call, wide(grad) * (1 - wide(y) * wide(y)))
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import language
from ..language import Apply, Expression, Term
from ..translation import Call


def _operator(name: str, is_reflected: bool = False) -> Callable[[Formula, Any], Formula]:
    return lambda a, b: apply(name, b, a) if is_reflected else apply(name, a, b)


class Formula(Apply):
    __slots__ = ()
    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("lt", "le", "gt", "ge"))
    __and__, __or__ = _operator("and"), _operator("or")

    def __neg__(self) -> Formula:
        return apply("neg", self)


def formula(applied: Apply) -> Formula:
    return Formula(applied.name, applied.arguments, applied.named)


def apply(name: str, *operands: Any) -> Formula:
    """As language.op."""
    return formula(language.op(name, *operands))


def compute_dtype(dtype: str) -> str:
    return "f32" if language.is_float(dtype) and dtype != "f64" else dtype


def wide(x: Term, dtype: str = "") -> Formula:
    """An operand in this dtype, or else in the one that PyTorch's kernels compute in."""
    return formula(language.cast(x, dtype or compute_dtype(x.dtype)))


def rounded(call: Call, value: Expression, result: int = 0) -> Expression:
    return language.cast(value, call.results[result].dtype)
