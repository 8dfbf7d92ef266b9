"""Max and average pooling, forward and backward.

A pool's windows are unrolled into taps, each a strided slice of the padded input. Backward is a
gather, so that it needs no scatter and fuses with what follows: an input element adds up its share
of each window that covers it. With a window of 3 and a stride of 2 there are two such turns:

    input     a  b  c  d  e
    turn 0    0  0  1  1  -        the last window that starts at or before the element
    turn 1    -  -  0  -  1        the one before that, if it reaches this far

Each turn is a shifted copy of the gradient, with every element repeated `stride` times.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ... import language, sizes
from ...errors import UntranslatableError
from ...from_torch import table as traced
from ...from_torch.table import listed
from ...language import Expression, Shape, Term, op
from ..axes import padded, part, positions, reduced, reshaped, resized
from ..formula import Formula, apply, compute_dtype, formula, rounded, wide
from ..table import AtenCall, lowers

MAX_UNROLLED = 49  # taps of a window


class _Axis(NamedTuple):
    """A window's travel along one axis."""

    axis: int
    length: Any  # of the input
    places: Any  # of the result
    window: int
    stride: int
    padding: int
    dilation: int

    @property
    def turns(self) -> int:
        """How many windows may cover one element."""
        return (self.window - 1) * self.dilation // self.stride + 1

    def starts(self, result: Shape) -> Formula:
        return positions(result, self.axis) * self.stride - self.padding


def _axis_count(call: AtenCall) -> int:
    return int(next(filter(str.isdigit, call.name)))


def _axes(call: AtenCall, x: Term, result: Shape, *options: Any) -> list[_Axis]:
    """The options are the window, stride, padding and dilation."""
    count = _axis_count(call)
    window, stride, *others = options
    lists = [listed(each, count) for each in (window, stride or window, *others)]
    if 0 in x.shape or not language.is_float(x.dtype):
        raise UntranslatableError
    if not all(isinstance(value, int) for each in lists for value in each):
        raise UntranslatableError("its window is known only at run time")
    spatial = range(x.rank - count, x.rank)
    return list(map(_Axis, spatial, x.shape[-count:], result[-count:], *lists))


def _combinations(counts: Sequence[int]) -> Iterator[tuple[int, ...]]:
    if math.prod(counts) > MAX_UNROLLED:
        raise UntranslatableError("its window is too large to unroll")
    return itertools.product(*map(range, counts))


def _shifted(x: Term, axis: int, shift: int, length: Any, fill: float) -> Term:
    """Moved `shift` places along the axis, and then cut or filled to this length."""
    return padded(x, axis, shift, length - shift - x.shape[axis], fill)


def _tap(x: Term, axes: Sequence[_Axis], taps: Sequence[int], fill: float) -> Term:
    """The element at one position of every window."""
    for each, tap in zip(axes, taps, strict=True):
        first = tap * each.dilation - each.padding
        last = first + (each.places - 1) * each.stride
        after = sizes.maximum(last + 1 - each.length, 0)
        x = padded(x, each.axis, max(-first, 0), after, fill)
        x = part(x, each.axis, max(first, 0), each.places, each.stride)
    return x


def _turn(y: Term, axes: Sequence[_Axis], turns: Sequence[int], fill: float) -> Term:
    """For each element of the input, the pool's result at one of the windows near it."""
    for each, turn in zip(axes, turns, strict=True):
        if each.stride > 1:
            before, after = y.shape[: each.axis + 1], y.shape[each.axis + 1 :]
            repeats = (*before, each.stride, *after)
            spread = language.expand(reshaped(y, (*before, 1, *after)), repeats)
            longer = resized(y.shape, each.axis, each.places * each.stride)
            y = reshaped(Term(spread, y.dtype, repeats), longer)
        y = _shifted(y, each.axis, turn * each.stride - each.padding, each.length, fill)
    return y


def _accumulated(call: AtenCall, shares: list[Expression]) -> Expression:
    """The CPU adds the windows in order, and rounds after each."""
    dtype = call.results[0].dtype
    dtype = dtype if call.device == "cpu" else compute_dtype(dtype)
    terms = [language.cast(share, dtype) for share in reversed(shares)]
    return rounded(call, functools.reduce(functools.partial(op, "add"), terms))


# ---- Maxima


def _index_dtype(axes: Sequence[_Axis]) -> str:
    """The narrowest that holds a position in a plane."""
    plane = math.prod(each.length for each in axes)
    return "i32" if isinstance(plane, int) and plane < 2**30 else "i64"


def _in_plane(axes: Sequence[_Axis], coordinates: Sequence[Formula]) -> Formula:
    position, *others = (formula(language.cast(x, _index_dtype(axes))) for x in coordinates)
    for each, coordinate in zip(axes[1:], others, strict=True):
        position = position * each.length + coordinate
    return position


def _planes(call: AtenCall, x: Term) -> list[_Axis]:
    """One window that covers each whole plane."""
    if 0 in x.shape or not language.is_float(x.dtype):
        raise UntranslatableError
    spatial = range(x.rank - _axis_count(call), x.rank)
    return [_Axis(axis, x.shape[axis], 1, x.shape[axis], 1, 0, 1) for axis in spatial]


def _own_positions(x: Term, axes: Sequence[_Axis]) -> Formula:
    return _in_plane(axes, [positions(x.shape, each.axis) for each in axes])


def _is_global(call: AtenCall, x: Term, window: Any, padding: Any, dilation: Any) -> bool:
    count = _axis_count(call)
    window, padding, dilation = (tuple(listed(each, count)) for each in (window, padding, dilation))
    return (window, padding, dilation) == (x.shape[-count:], (0,) * count, (1,) * count)


def _global_max_pool(call: AtenCall, x: Term) -> list[Expression]:
    """The index is a maximum too, of ranks: a NaN's is its position p, and a winner's is -1 - p."""
    axes = _planes(call, x)
    spatial, own = [each.axis for each in axes], _own_positions(x, axes)
    best = reduced("max", wide(x), spatial)
    lowest = -1 - math.prod(each.length for each in axes)
    ranks = apply("where", apply("eq", wide(x), best), -1 - own, lowest)
    top = reduced("max", apply("where", apply("isnan", x), own, ranks), spatial)
    return [rounded(call, best), rounded(call, apply("where", top < 0, -1 - top, top), 1)]


def _global_max_pool_backward(call: AtenCall, grad: Term, x: Term, indices: Term) -> Expression:
    axes = _planes(call, x)
    is_chosen = op("eq", language.cast(indices, _index_dtype(axes)), _own_positions(x, axes))
    return op("where", is_chosen, grad, 0)


@lowers("max_pool2d_with_indices max_pool3d_with_indices")
def _max_pool(
    call: AtenCall,
    x: Term,
    window: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> list[Expression]:
    """Among equal elements the first wins, and among NaNs the last."""
    if _is_global(call, x, window, padding, dilation):
        return _global_max_pool(call, x)
    axes = _axes(call, x, call.shape, window, stride, padding, dilation)
    starts = [each.starts(call.shape) for each in axes]
    inside = [
        apply("maximum", start, apply("mod", start, each.dilation))
        for each, start in zip(axes, starts, strict=True)
    ]
    best: Any = -math.inf
    index, corner = _in_plane(axes, inside), _in_plane(axes, starts)
    for taps in _combinations([each.window for each in axes]):
        element = wide(_tap(x, axes, taps, -math.inf))
        is_better = (element > best) | apply("isnan", element)
        offset: Any = 0
        for each, tap in zip(axes, taps, strict=True):
            offset = offset * each.length + tap * each.dilation
        best = apply("where", is_better, element, best)
        index = apply("where", is_better, corner + offset, index)
    return [rounded(call, best), rounded(call, index, 1)]


@lowers("max_pool2d_with_indices_backward max_pool3d_with_indices_backward")
def _max_pool_backward(call: AtenCall, grad: Term, x: Term, *options: Any) -> Expression:
    window, stride, padding, dilation, _, indices = options
    if _is_global(call, x, window, padding, dilation):
        return _global_max_pool_backward(call, grad, x, indices)
    axes = _axes(call, x, grad.shape, window, stride, padding, dilation)
    own = _own_positions(x, axes)
    shares: list[Expression] = []
    for turns in _combinations([each.turns for each in axes]):
        chosen = language.cast(_turn(indices, axes, turns, -1), _index_dtype(axes))
        shares.append(op("where", op("eq", chosen, own), _turn(grad, axes, turns, 0), 0))
    return _accumulated(call, shares)


@lowers("adaptive_max_pool2d adaptive_max_pool3d")
def _adaptive_max_pool(call: AtenCall, x: Term, size: Any) -> Any:
    if all(length == 1 for length in call.shape[-_axis_count(call) :]):
        return _global_max_pool(call, x)
    return traced.RULES[call.name].translate(call, x, size)


@lowers("adaptive_max_pool2d_backward adaptive_max_pool3d_backward")
def _adaptive_max_pool_backward(call: AtenCall, grad: Term, x: Term, indices: Term) -> Expression:
    count = _axis_count(call)
    lengths = list(zip(x.shape[-count:], grad.shape[-count:], strict=True))
    if not all(new and old % new == 0 for old, new in lengths):
        raise UntranslatableError("its windows overlap unevenly")
    window = [old // new for old, new in lengths]
    return _max_pool_backward(call, grad, x, window, window, 0, 1, False, indices)


# ---- Averages


def _divisor(axes: Sequence[_Axis], result: Shape, counts_padding: bool, given: Any) -> Any:
    """The number of elements in each window."""
    if given is not None:
        return given
    count: Any = 1
    for each in axes:
        margin = each.padding if counts_padding else 0
        last = (each.places - 1) * each.stride - each.padding + each.window
        if margin == each.padding and sizes.maximum(last - each.length - margin, 0) == 0:
            count *= each.window
        else:
            end = apply("minimum", each.starts(result) + each.window, each.length + margin)
            count *= end - apply("maximum", each.starts(result), -margin)
    return count


@lowers("avg_pool2d avg_pool3d")
def _avg_pool(
    call: AtenCall,
    x: Term,
    window: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Expression:
    axes = _axes(call, x, call.shape, window, stride, padding, 1)
    divisor = _divisor(axes, call.shape, count_include_pad, divisor_override)
    counts = [each.window for each in axes]
    if math.prod(counts) <= MAX_UNROLLED:
        first, *others = (wide(_tap(x, axes, taps, 0)) for taps in _combinations(counts))
        return rounded(call, sum(others, first) / divisor)
    x = Term(wide(x), compute_dtype(x.dtype), x.shape)
    for each in axes:
        x = _shifted(x, each.axis, each.padding, (each.places - 1) * each.stride + each.window, 0)
    sums = language.call("pool", x, "DT_SUM", counts, [each.stride for each in axes])
    return rounded(call, formula(sums) / divisor)


@lowers("avg_pool2d_backward avg_pool3d_backward")
def _avg_pool_backward(call: AtenCall, grad: Term, x: Term, *options: Any) -> Expression:
    window, stride, padding, _, count_include_pad, divisor_override = options
    axes = _axes(call, x, grad.shape, window, stride, padding, 1)
    divisor = _divisor(axes, grad.shape, count_include_pad, divisor_override)
    each_share = Term(rounded(call, wide(grad) / divisor), grad.dtype, grad.shape)
    shares: list[Expression] = []
    for turns in _combinations([each.turns for each in axes]):
        share: Expression = _turn(each_share, axes, turns, 0)
        for each, turn in zip(axes, turns, strict=True):
            if (turn + 1) * each.stride > each.window:
                phase = apply("mod", positions(x.shape, each.axis) + each.padding, each.stride)
                share = op("where", phase < each.window - turn * each.stride, share, 0)
        shares.append(share)
    return _accumulated(call, shares)
