"""Formulas that work along axes: reductions, slices and positions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import language, sizes
from ..errors import UntranslatableError
from ..language import Expression, Shape, Term
from .formula import Formula, formula


def require_elements(*tensors: Term) -> None:
    if any(0 in x.shape for x in tensors):
        raise UntranslatableError("a tensor is empty")


def resized(shape: Shape, axis: int, size: Any) -> Shape:
    axis %= len(shape)
    return (*shape[:axis], size, *shape[axis + 1 :])


def viewed(x: Expression, shape: Sequence[int]) -> Formula:
    return formula(language.call("reshape", x, tuple(shape)))


def reshaped(x: Term, shape: Sequence[int]) -> Term:
    return Term(language.reshape(x, shape), x.dtype, tuple(shape))


def permuted(x: Term, order: Sequence[int]) -> Term:
    return Term(language.permute(x, order), x.dtype, tuple(x.shape[axis] for axis in order))


def with_axis(x: Term) -> Term:
    """PyTorch lets a 0-d tensor stand for a vector of one element."""
    return x if x.rank else reshaped(x, (1,))


def zeros(dtype: str, shape: Sequence[int]) -> Term:
    return Term(language.call("full", language.enumerator(dtype), shape, 0), dtype, tuple(shape))


def positions(shape: Shape, axis: int) -> Formula:
    """0, 1, 2, ... along an axis, to broadcast over this shape. An i32 is twice as fast."""
    size: Any = shape[axis]
    is_short = isinstance(size, int) and size < 2**31
    line = language.call("arange", "DT_I32" if is_short else "DT_I64", size)
    return viewed(line, resized((1,) * len(shape), axis, size))


# ---- Reductions. They keep their axes. With no axes, they reduce all.


def reduced(name: str, x: Expression, axes: Sequence[int] = ()) -> Formula:
    return formula(language.call(name, x, tuple(axes) or "DT_ALL_AXES", True))


def total(x: Expression, axes: Sequence[int] = ()) -> Formula:
    return reduced("sum", x, axes)


def mean(x: Expression, axes: Sequence[int] = ()) -> Formula:
    return reduced("mean", x, axes)


# ---- Slices


def clamped(position: Any, size: Any) -> Any:
    """Where a slice's bound lies on an axis of this size."""
    if position is None:
        return 0
    return sizes.maximum(position + size, 0) if position < 0 else sizes.minimum(position, size)


def part(x: Term, axis: int, first: Any, count: Any, step: int = 1) -> Term:
    """`count` elements of an axis, all of which exist.

    The reshape names their number, which the builder may not find from run-time bounds.
    """
    shape = resized(x.shape, axis, count)
    if shape == x.shape:
        return x
    stop: Any = sizes.maximum(first + (count - 1) * step + 1, 0)
    return Term(viewed(language.narrow(x, axis, first, stop, step), shape), x.dtype, shape)


def padded(x: Term, axis: int, before: Any, after: Any, value: Any = 0) -> Term:
    if before == 0 and after == 0:
        return x
    shape = resized(x.shape, axis, before + x.shape[axis] + after)
    longer = language.call("pad", x, axis, before, after, float(value))
    return Term(viewed(longer, shape), x.dtype, shape)


def flipped(x: Term, axis: int) -> Term:
    return Term(language.narrow(x, axis, -1, sizes.UNBOUNDED, -1), x.dtype, x.shape)


def joined(parts: Sequence[Term], axis: int) -> Term:
    shape = resized(parts[0].shape, axis, sum(each.shape[axis] for each in parts))
    whole = language.call("concat", language.tensors(parts), axis)
    return Term(viewed(whole, shape), parts[0].dtype, shape)
