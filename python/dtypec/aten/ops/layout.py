"""Views, ops that only move elements, and their gradients.

The gradient of a slice is a padding with zeros, which unlike a scatter fuses with its readers.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

from ... import language, sizes
from ...errors import UntranslatableError
from ...language import Expression, Term
from ...translation import Call
from ..axes import (
    clamped,
    flipped,
    joined,
    padded,
    part,
    permuted,
    positions,
    reshaped,
    resized,
    viewed,
    with_axis,
    zeros,
)
from ..formula import apply, rounded, wide
from ..table import RULES, AtenCall, Cost, as_traced, lowers

# ---- Views

as_traced("view squeeze unsqueeze detach alias expand permute transpose t", Cost.VIEW)


@lowers("_unsafe_view _reshape_alias", Cost.VIEW)
@lowers("clone lift_fresh_copy _reshape_copy")
def _same_elements(call: Call, x: Term, *args: Any, **kwargs: Any) -> Expression:
    return language.reshape(x, call.shape)


def _from_start(index: Any, size: Any) -> Any:
    return index + size if index < 0 else index


@lowers("slice", Cost.VIEW)
def _slice(
    call: Call, x: Term, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Expression:
    return part(x, dim, clamped(start, x.shape[dim]), call.shape[dim], step)


@lowers("select", Cost.VIEW)
def _select(call: Call, x: Term, dim: int, index: Any) -> Expression:
    return viewed(part(x, dim, _from_start(index, x.shape[dim]), 1), call.shape)


@lowers("unbind", Cost.VIEW)
def _unbind(call: Call, x: Term, dim: int = 0) -> list[Expression]:
    return [_select(call, x, dim, index) for index in range(len(call.results))]


@lowers("split split_with_sizes unsafe_split unsafe_split_with_sizes", Cost.VIEW)
def _split(call: Call, x: Term, split: Any, dim: int = 0) -> list[Expression]:
    counts = [result.shape[dim] for result in call.results]
    firsts = itertools.accumulate(counts, initial=0)
    return [part(x, dim, first, count) for first, count in zip(firsts, counts, strict=False)]


def _matrices_last(rank: int, dim1: int, dim2: int) -> list[int]:
    pair = [dim1 % rank, dim2 % rank]
    return [axis for axis in range(rank) if axis not in pair] + pair


@lowers("diagonal", Cost.VIEW)
def _diagonal(call: Call, x: Term, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Expression:
    matrices = permuted(x, _matrices_last(x.rank, dim1, dim2))
    *batch, rows, columns = matrices.shape
    first = offset if offset >= 0 else -offset * columns
    flat = reshaped(matrices, (*batch, rows * columns))
    return part(flat, -1, first, call.shape[-1], int(columns) + 1)


def _window_positions(count: Any, size: int, step: int) -> Expression:
    starts, offsets = (language.cast(positions((count, size), axis), "i64") for axis in (0, 1))
    return viewed(apply("mul", starts, step) + offsets, (count * size,))


@lowers("unfold", Cost.VIEW)
def _unfold(call: Call, x: Term, dim: int, size: int, step: int) -> Expression:
    """Windows that overlap are gathered, which is slower than reading PyTorch's view."""
    if not x.rank:
        return language.expand(x, call.shape)
    dim %= x.rank
    count, before, after = call.shape[dim], x.shape[:dim], x.shape[dim + 1 :]
    windows: Expression
    if step >= size:
        spaced = part(padded(x, dim, 0, step - size), dim, 0, count * step)
        windows = part(reshaped(spaced, (*before, count, step, *after)), dim + 1, 0, size)
    elif call.is_exported:
        windows = language.call("index_select", x, dim, _window_positions(count, size, step))
        windows = viewed(windows, (*before, count, size, *after))
    else:
        raise UntranslatableError("its windows overlap, so kernels read PyTorch's view in place")
    return language.permute(windows, [*range(dim + 1), *range(dim + 2, x.rank + 1), dim + 1])


for _name in (
    "view squeeze unsqueeze detach alias expand permute transpose t slice select unbind split "
    "split_with_sizes diagonal unfold"
).split():
    lowers(f"{_name}_copy")(RULES[_name].translate)


# ---- Writes to views, and views' gradients


def _spread(x: Term, axis: int, first: Any, step: int, size: Any) -> Term:
    """Zeros along an axis of this size, but for x's elements, `step` apart from `first` on."""
    axis %= x.rank
    count = x.shape[axis]
    if count == 0:
        return zeros(x.dtype, resized(x.shape, axis, size))
    if step > 1:
        columns = reshaped(x, (*x.shape[: axis + 1], 1, *x.shape[axis + 1 :]))
        x = reshaped(padded(columns, axis + 1, 0, step - 1), resized(x.shape, axis, count * step))
        x = part(x, axis, 0, sizes.minimum(count * step, size - first))
    return reshaped(
        padded(x, axis, first, size - first - x.shape[axis]), resized(x.shape, axis, size)
    )


@lowers("slice_backward")
def _slice_backward(
    call: Call, grad: Term, shape: Any, dim: int, start: Any, end: Any, step: int
) -> Expression:
    return _spread(grad, dim, clamped(start, shape[dim]), step, shape[dim])


@lowers("select_backward")
def _select_backward(call: Call, grad: Term, shape: Any, dim: int, index: Any) -> Expression:
    one = reshaped(grad, resized(shape, dim, 1))
    return _spread(one, dim, _from_start(index, shape[dim]), 1, shape[dim])


def _overwritten(x: Term, source: Term, axis: int, first: Any, step: int = 1) -> Expression:
    source = Term(language.cast(source, x.dtype), x.dtype, source.shape)
    count, size = source.shape[axis], x.shape[axis]
    if step == 1:
        return language.call("update_slice", x, axis, language.cast(first, "i64"), source)
    offsets = positions(x.shape, axis) - first
    is_written = (
        (offsets >= 0) & (offsets < count * step) & apply("eq", apply("mod", offsets, step), 0)
    )
    return apply("where", is_written, _spread(source, axis, first, step, size), x)


@lowers("slice_scatter")
def _slice_scatter(
    call: Call, x: Term, src: Term, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Expression:
    return _overwritten(x, src, dim, clamped(start, x.shape[dim]), step)


@lowers("select_scatter")
def _select_scatter(call: Call, x: Term, src: Term, dim: int, index: Any) -> Expression:
    one = reshaped(src, resized(x.shape, dim, 1))
    return _overwritten(x, one, dim, _from_start(index, x.shape[dim]))


@lowers("diagonal_scatter")
def _diagonal_scatter(
    call: Call, x: Term, src: Term, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Expression:
    """Each element of the diagonal is broadcast down its column, and kept in one row."""
    order = _matrices_last(x.rank, dim1, dim2)
    columns = x.shape[dim2]
    row = _spread(src, -1, sizes.minimum(max(offset, 0), columns), 1, columns)
    rows = reshaped(row, (*row.shape[:-1], 1, columns))
    values = permuted(rows, [order.index(axis) for axis in range(x.rank)])
    is_on = apply("eq", positions(x.shape, dim2) - positions(x.shape, dim1), offset)
    return apply("where", is_on, rounded(call, values), x)


@lowers("diagonal_backward")
def _diagonal_backward(call: Call, grad: Term, shape: Any, *where: int) -> Expression:
    return _diagonal_scatter(call, zeros(grad.dtype, shape), grad, *where)


@lowers("diag_embed")
def _diag_embed(call: Call, x: Term, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Expression:
    return _diagonal_backward(call, x, call.shape, offset, dim1, dim2)


_MOST_OVERLAPS = 8


@lowers("unfold_backward")
def _unfold_backward(
    call: Call, grad: Term, shape: Any, dim: int, size: int, step: int
) -> Expression:
    """Cuts the windows into pieces of `step`. The nth pieces do not overlap one another."""
    if not shape or not 0 < size <= _MOST_OVERLAPS * step:
        raise UntranslatableError("too many windows overlap")
    dim %= len(shape)
    last = len(shape)
    windows = permuted(grad, [*range(dim + 1), last, *range(dim + 1, last)])
    result: Any = None
    for first in reversed(range(0, size, step)):  # as PyTorch does, from the earliest window
        width = min(step, size - first)
        pieces = padded(part(windows, dim + 1, first, width), dim + 1, 0, step - width)
        line = reshaped(pieces, resized(shape, dim, grad.shape[dim] * step))
        line = part(line, dim, 0, sizes.minimum(line.shape[dim], shape[dim] - first))
        term = _spread(line, dim, first, 1, shape[dim])
        result = term if result is None else apply("add", result, term)
    return rounded(call, result)


# ---- Assembly

as_traced("pixel_shuffle pixel_unshuffle channel_shuffle")


def _in_result_dtype(call: Call, x: Term) -> Term:
    return Term(rounded(call, x), call.results[0].dtype, x.shape)


_MANY_PARTS, _SHORT_RUN = 8, 1024


def _has_many_short_runs(parts: list[Term], dim: int) -> bool:
    """Our CPU kernel tests every part at the start of each run of consecutive elements."""
    runs = [math.prod(x.shape[dim:]) for x in parts]
    return len(parts) > _MANY_PARTS and all(isinstance(n, int) and n < _SHORT_RUN for n in runs)


@lowers("cat")
def _cat(call: AtenCall, tensors: list[Term], dim: int = 0) -> Expression:
    parts = [_in_result_dtype(call, x) for x in tensors if 0 not in x.shape]
    if not parts:
        return zeros(call.results[0].dtype, call.shape)
    if call.device == "cpu" and not call.is_exported and _has_many_short_runs(parts, dim):
        raise UntranslatableError("PyTorch joins many small parts faster")
    return viewed(joined(parts, dim), call.shape)


@lowers("stack")
def _stack(call: AtenCall, tensors: list[Term], dim: int = 0) -> Expression:
    return _cat(call, [reshaped(x, resized(call.shape, dim, 1)) for x in tensors], dim)


@lowers("repeat")
def _repeat(call: Call, x: Term, repeats: Any) -> Expression:
    x = reshaped(x, (1,) * (len(repeats) - x.rank) + x.shape)
    for axis, times in enumerate(repeats):
        if times != 1:
            before, after = x.shape[:axis], x.shape[axis:]
            copies = language.expand(viewed(x, (*before, 1, *after)), (*before, times, *after))
            shape = resized(x.shape, axis, call.shape[axis])
            x = Term(viewed(copies, shape), x.dtype, shape)
    return x


@lowers("flip")
def _flip(call: Call, x: Term, dims: Any) -> Expression:
    for axis in dims if x.rank else ():
        x = flipped(x, axis)
    return x


@lowers("roll")
def _roll(call: Call, x: Term, shifts: Any, dims: Any = ()) -> Expression:
    if 0 in x.shape:
        return x
    x = with_axis(x) if dims else reshaped(x, (math.prod(x.shape),))
    for shift, axis in zip(shifts, dims or (0,), strict=True):
        size = x.shape[axis]
        moved = shift % size
        ends = part(x, axis, size - moved, moved), part(x, axis, 0, size - moved)
        x = reshaped(joined(ends, axis), x.shape)
    return viewed(x, call.shape)


@lowers("tril triu")
def _triangle(call: Call, x: Term, diagonal: Any = 0) -> Expression:
    if isinstance(diagonal, int) and abs(diagonal) >= 2**31:
        raise UntranslatableError
    offsets = positions(x.shape, -1) - positions(x.shape, -2)
    is_kept = offsets <= diagonal if call.name == "tril" else offsets >= diagonal
    return apply("where", is_kept, x, zeros(x.dtype, ()))


# ---- Padding


def _margins(pad: Any) -> list[tuple[int, Any, Any]]:
    """Each axis, from the last, with the amounts before and after it."""
    return [(-1 - index, *pad[2 * index : 2 * index + 2]) for index in range(len(pad) // 2)]


@lowers("constant_pad_nd")
def _constant_pad(call: Call, x: Term, pad: Any, value: Any = 0) -> Expression:
    if not isinstance(value, int | float) or (isinstance(value, int) and abs(value) > 2**53):
        raise UntranslatableError
    for axis, before, after in _margins(pad):
        front, back = sizes.minimum(before, 0), sizes.minimum(after, 0)
        x = part(x, axis, -front, x.shape[axis] + front + back)
        x = padded(x, axis, sizes.maximum(before, 0), sizes.maximum(after, 0), value)
    return viewed(x, call.shape)


_SHORT_ROW = 128


def _edge_margins(call: AtenCall, pad: Any) -> list[tuple[int, Any, Any]]:
    is_short = isinstance(call.shape[-1], int) and call.shape[-1] < _SHORT_ROW
    if call.device == "cpu" and is_short and not call.is_exported:
        raise UntranslatableError("PyTorch pads short rows faster")
    if any(amount < 0 for amount in pad):
        raise UntranslatableError("it crops")
    return _margins(pad)


@lowers("reflection_pad1d reflection_pad2d reflection_pad3d")
@lowers("replication_pad1d replication_pad2d replication_pad3d")
def _edge_pad(call: AtenCall, x: Term, pad: Any) -> Expression:
    """Whole rows are looked up. Only the last axis is joined from parts, so that these stay few."""
    (_, left, right), *outer = _edge_margins(call, pad)
    is_mirrored = call.name.startswith("reflection")
    for axis, before, _ in outer:
        last, shape = x.shape[axis] - 1, resized(x.shape, axis, call.shape[axis])
        places = positions((call.shape[axis],), 0) - before
        mirrored = apply("sub", last, apply("abs", apply("sub", last, apply("abs", places))))
        sources = mirrored if is_mirrored else apply("clamp", places, 0, last)
        x = Term(language.call("index_select", x, axis, sources), x.dtype, shape)
    last = x.shape[-1] - 1
    if is_mirrored:
        ends = [flipped(part(x, -1, *span), -1) for span in ((1, left), (last - right, right))]
    else:
        ends = [_copies(part(x, -1, index, 1), n) for index, n in ((0, left), (last, right))]
    return viewed(joined([ends[0], x, ends[1]], -1), call.shape)


def _copies(column: Term, count: Any) -> Term:
    shape = resized(column.shape, -1, count)
    return Term(language.expand(column, shape), column.dtype, shape)


@lowers("reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward")
@lowers("replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward")
def _edge_pad_backward(call: AtenCall, grad: Term, x: Term, pad: Any) -> Expression:
    """Adds each margin to the elements that it was copied from."""
    widened = wide(grad)
    folded = Term(widened, "f64" if grad.dtype == "f64" else "f32", grad.shape)
    for axis, before, after in _edge_margins(call, pad):
        size = x.shape[axis]
        front, back = part(folded, axis, 0, before), part(folded, axis, before + size, after)
        if call.name.startswith("reflection"):
            placed = [(flipped(front, axis), 1), (flipped(back, axis), size - 1 - after)]
        else:
            placed = [(_summed(front, axis), 0), (_summed(back, axis), size - 1)]
        middle = part(folded, axis, before, size)
        head, tail = (_spread(margin, axis, first, 1, size) for margin, first in placed)
        folded = Term(apply("add", head, middle) + tail, folded.dtype, middle.shape)
    return rounded(call, folded)


def _summed(x: Term, axis: int) -> Term:
    return Term(language.call("sum", x, (axis,), True), x.dtype, resized(x.shape, axis, 1))
