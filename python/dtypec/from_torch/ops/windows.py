"""Ops that slide a window: pooling, unfolding and folding.

`dt_pool` has the usual cases. The others gather through a table of positions, which has an axis for
each axis of the result and one for each axis of the window.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ... import language
from ...language import Expression, Term, op
from ...translation import Call
from ..table import listed, translates, widened


class _Axis(NamedTuple):
    """A window's travel along one axis."""

    axis: int
    length: int  # of the input
    places: int  # where it stands
    window: int
    stride: int
    padding: int
    dilation: int

    @property
    def reach(self) -> int:
        """From a window's first element to its last."""
        return self.dilation * (self.window - 1)

    @property
    def overhang(self) -> int:
        """How far the last window goes past the input's end. It may be negative."""
        return (self.places - 1) * self.stride + self.reach + 1 - self.padding - self.length

    def starts(self) -> Expression:
        return op("sub", op("mul", _arange(self.places), self.stride), self.padding)


def _arange(count: int) -> Expression:
    return language.call("arange", "DT_I64", count)


def _dimensions(call: Call) -> int:
    """2, for max_pool2d_with_indices."""
    return int(next(filter(str.isdigit, call.name)))


def _axes(
    call: Call, x: Term, window: Any, stride: Any, padding: Any, dilation: Any
) -> list[_Axis]:
    count = _dimensions(call)
    options = [listed(each, count) for each in (window, stride or window, padding, dilation)]
    axes = range(x.rank - count, x.rank)
    return list(map(_Axis, axes, x.shape[-count:], call.shape[-count:], *options))


def _pooled(call: Call, x: Term, reduction: str, axes: list[_Axis], fill: float) -> Expression:
    """With `ceil_mode`, the last window may need more padding than dt_pool gives."""
    padded: Expression = x
    is_uneven = any(each.overhang > each.padding for each in axes)
    for each in axes if is_uneven else ():
        padded = language.call("pad", padded, each.axis, each.padding, max(each.overhang, 0), fill)
    lengths = [
        each.length + (each.padding + max(each.overhang, 0) if is_uneven else 0) for each in axes
    ]
    is_batched = x.rank == len(axes) + 2
    result = language.call(
        "pool",
        padded if is_batched else language.reshape(padded, (1, x.shape[0], *lengths)),
        reduction,
        [each.window for each in axes],
        [each.stride for each in axes],
        [0 if is_uneven else each.padding for each in axes],
    )
    return result if is_batched else language.reshape(result, call.shape)


@translates("avg_pool1d avg_pool2d avg_pool3d", is_formula=True)
def _avg_pool(
    call: Call,
    input: Term,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Expression:
    axes = _axes(call, input, kernel_size, stride, padding, 1)
    is_whole = all(
        each.overhang <= each.padding and (count_include_pad or not each.padding) for each in axes
    )
    if is_whole and not divisor_override:
        return _pooled(call, input, "DT_MEAN", axes, 0)
    divisor: Any = divisor_override or 1
    for each in () if divisor_override else axes:
        margin = each.padding if count_include_pad else 0
        start = op("maximum", each.starts(), -margin)
        end = op("minimum", op("add", each.starts(), each.window), each.length + margin)
        divisor = op("mul", divisor, language.along(op("sub", end, start), each.axis, input.rank))
    sums = _pooled(call, widened(input), "DT_SUM", axes, 0)
    return language.cast_like(op("div", sums, divisor), input)


# ---- Maxima with their positions


def _window_table(
    rank: int, axis: int, first: Expression, last: Expression, window: int, step: int
) -> Expression:
    """Positions along one of `rank` spatial axes, for [places..., window...]. A window that is
    cut short repeats its last element, which changes no maximum."""
    first, last = (language.along(each, axis, 2 * rank) for each in (first, last))
    offsets = language.along(op("mul", _arange(window), step), rank + axis, 2 * rank)
    return op("minimum", op("add", first, offsets), last)


def _maxima(
    call: Call, x: Term, tables: Sequence[Expression], window: Sequence[int]
) -> list[Expression]:
    """The largest element of each window, and its position in its plane."""
    rank = len(tables)
    positions = tables[0]
    for table, length in zip(tables[1:], x.shape[x.rank - rank + 1 :], strict=True):
        positions = op("add", op("mul", positions, length), table)
    planes, places, taps = map(math.prod, (x.shape[:-rank], call.shape[-rank:], window))
    flat = call.let(language.reshape(positions, (places * taps,)), "i64", (places * taps,))
    rows = language.reshape(x, (planes, math.prod(x.shape[-rank:])))
    shape = planes, places, taps
    gathered = language.reshape(language.call("index_select", rows, 1, flat), shape)
    windows = call.let(gathered, x.dtype, shape)
    table = language.expand(language.reshape(flat, (places, taps)), shape)
    best = language.call("gather", table, 2, language.call("argmax", windows, 2, True))
    values = language.call("max", windows, (2,), False)
    return [language.reshape(each, call.shape) for each in (values, best)]


@translates(" ".join(f"max_pool{n}d max_pool{n}d_with_indices" for n in (1, 2, 3)))
def _max_pool(
    call: Call,
    input: Term,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Expression | list[Expression]:
    axes = _axes(call, input, kernel_size, stride, padding, dilation)
    if len(call.results) == 1 and all(each.dilation == 1 for each in axes):
        return _pooled(call, input, "DT_MAX", axes, -math.inf)
    call.require(language.call("pool", language.sample(input, 3), "DT_MAX", (1,)))
    tables = []
    for index, each in enumerate(axes):
        start = each.starts()
        first = op("maximum", start, op("mod", start, each.dilation))
        end = op("minimum", op("add", start, each.reach), each.length - 1)
        last = op("sub", end, op("mod", op("sub", end, start), each.dilation))
        tables.append(_window_table(len(axes), index, first, last, each.window, each.dilation))
    return _maxima(call, input, tables, [each.window for each in axes])[: len(call.results)]


@translates(" ".join(f"adaptive_{kind}_pool{n}d" for kind in ("avg", "max") for n in (1, 2, 3)))
def _adaptive_pool(
    call: Call, input: Term, output_size: Any, return_indices: bool = False
) -> list[Expression]:
    rank = _dimensions(call)
    if 0 in call.shape[-rank:]:
        dtypes = op("dtype_of", input), "DT_I64"
        return [
            language.call("full", dtype, call.shape, 0) for dtype in dtypes[: len(call.results)]
        ]
    reduction = "DT_MEAN" if "avg" in call.name else "DT_MAX"
    values = language.call("adaptive_pool", input, reduction, call.shape[-rank:])
    if len(call.results) == 1:
        return [values]
    tables, window = [], []
    for axis, (old, new) in enumerate(zip(input.shape[-rank:], call.shape[-rank:], strict=True)):
        start = op("mul", _arange(new), old)
        first, last = op("floor_div", start, new), op("floor_div", op("add", start, old - 1), new)
        window.append(-(-old // max(new, 1)) + 1)
        tables.append(_window_table(rank, axis, first, last, window[-1], 1))
    return [values, _maxima(call, input, tables, window)[1]]


@translates("max_unpool2d max_unpool3d")
def _max_unpool(call: Call, input: Term, indices: Term, *args: Any) -> Expression:
    count = _dimensions(call)
    planes = math.prod(input.shape[:-count])
    places, values = (
        language.reshape(each, (planes, math.prod(input.shape[-count:])))
        for each in (indices, input)
    )
    shape = planes, math.prod(call.shape[-count:])
    zeros = language.call("full", op("dtype_of", input), shape, 0)
    return language.reshape(language.call("scatter", zeros, 1, places, values), call.shape)


# ---- Patches


@translates("unfold")
def _unfold(call: Call, input: Term, dimension: int, size: int, step: int) -> Expression:
    if not input.rank:
        return language.expand(input, call.shape)
    axis = dimension % input.rank
    count = call.shape[axis]
    table = language.strided_positions((count, size), (step, 1))
    picked = language.call("index_select", input, axis, language.reshape(table, (count * size,)))
    windows = language.reshape(picked, (*call.shape[: axis + 1], size, *input.shape[axis + 1 :]))
    others = [each for each in range(input.rank + 1) if each != axis + 1]
    return language.permute(windows, [*others, axis + 1])


def _patch_table(image: Sequence[int], *options: Any) -> tuple[Expression, list[int]]:
    """Where the elements of every patch lie in a padded plane, and that plane's shape."""
    window, dilation, padding, stride = (listed(each, 2) for each in options)
    padded = [image[i] + 2 * padding[i] for i in (0, 1)]
    places = [(padded[i] - dilation[i] * (window[i] - 1) - 1) // stride[i] + 1 for i in (0, 1)]
    strides = dilation[0] * padded[1], dilation[1], stride[0] * padded[1], stride[1]
    table = language.strided_positions((*window, *places), strides)
    return language.reshape(table, (math.prod((*window, *places)),)), padded


def _with_margins(images: Expression, margins: Sequence[int]) -> Expression:
    for axis, margin in zip((-2, -1), margins, strict=True):
        images = language.call("pad", images, axis, margin, margin, 0) if margin else images
    return images


@translates("im2col")
def _im2col(
    call: Call, input: Term, kernel_size: Any, dilation: Any, padding: Any, stride: Any
) -> Expression:
    table, padded = _patch_table(input.shape[-2:], kernel_size, dilation, padding, stride)
    images = _with_margins(input, listed(padding, 2))
    planes = language.reshape(images, (math.prod(input.shape[:-2]), math.prod(padded)))
    return language.reshape(language.call("index_select", planes, 1, table), call.shape)


@translates("col2im")
def _col2im(
    call: Call,
    input: Term,
    output_size: Any,
    kernel_size: Any,
    dilation: Any,
    padding: Any,
    stride: Any,
) -> Expression:
    table, padded = _patch_table(call.shape[-2:], kernel_size, dilation, padding, stride)
    planes = math.prod(call.shape[:-2])
    zeros = language.call("full", op("dtype_of", input), (planes, math.prod(padded)), 0)
    patches = language.reshape(input, (planes, math.prod(input.shape) // max(planes, 1)))
    sums = language.call("index_add", zeros, 1, table, patches)
    images = language.reshape(sums, (*call.shape[:-2], *padded))
    return _with_margins(images, [-margin for margin in listed(padding, 2)])
