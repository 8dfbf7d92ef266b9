"""Reads and writes through indices."""

from __future__ import annotations

import itertools
import math
from typing import Any

from ... import language
from ...language import Expression, Term, UntranslatableError, op
from ...translation import Call
from ..table import require_axes, translates


def _spelled_out(indices: tuple[Any, ...], rank: int) -> list[Any]:
    """With a slice in place of each axis that the ellipsis, or the end, stands for."""
    if any(isinstance(index, bool) for index in indices):
        raise UntranslatableError
    rest = [slice(None)] * (rank - sum(index is not None and index is not ... for index in indices))
    at = next((place for place, index in enumerate(indices) if index is ...), len(indices))
    return [*indices[:at], *rest, *indices[at + 1 :]]


def _index(x: Term, indices: tuple[Any, ...]) -> Term:
    """Numbers, slices and 0-d tensors apply first. The other tensors then index together."""
    value: Expression = x
    shape: list[int] = []
    arrays: dict[int, Term] = {}
    axis = 0
    for index in _spelled_out(indices, x.rank):
        if index is None:
            shape.append(1)
            continue
        size = x.shape[axis]
        if index == slice(None):
            shape.append(size)
        elif isinstance(index, slice):
            span = range(size)[index]
            if len(span) != size:
                value = language.narrow(
                    value, axis, span.start, max(span.start, span.stop), span.step
                )
            shape.append(len(span))
        elif not isinstance(index, Term):
            value = language.narrow(value, axis, index % size, index % size + 1)
        elif index.rank:
            arrays[len(shape)] = index
            shape.append(size)
        else:
            value = language.call("index_select", value, axis, _from_start(index, size))
        axis += 1
    if len(shape) != x.rank or any(not isinstance(i, slice) for i in _spelled_out(indices, x.rank)):
        value = language.reshape(value, shape)
    basic = Term(value, x.dtype, tuple(shape))
    return _gather(basic, arrays) if arrays else basic


def _from_start(index: Term, size: int) -> Expression:
    return op("where", op("lt", index, 0), op("add", index, size), index)


def _broadcast(shapes: list[language.Shape]) -> language.Shape:
    axes = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(next((size for size in each if size != 1), 1) for each in axes)[::-1]


def _gather(x: Term, arrays: dict[int, Term]) -> Term:
    axes = list(arrays)
    others = [axis for axis in range(x.rank) if axis not in arrays]
    # Indices that are apart put their axes first.
    at = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    before, after = [[x.shape[axis] for axis in part] for part in (others[:at], others[at:])]
    ordered = language.permute(x, others[:at] + axes + others[at:])
    table = language.reshape(ordered, (*before, math.prod(x.shape[axis] for axis in axes), *after))
    rows = _from_start(arrays[axes[0]], x.shape[axes[0]])
    for axis in axes[1:]:
        rows = op("add", op("mul", rows, x.shape[axis]), _from_start(arrays[axis], x.shape[axis]))
    together = _broadcast([index.shape for index in arrays.values()])
    picked = language.call(
        "index_select", table, at, language.reshape(rows, (math.prod(together),))
    )
    shape = (*before, *together, *after)
    return Term(language.reshape(picked, shape), x.dtype, shape)


@translates("getitem", is_view=True)
def _getitem(call: Call, x: Term, indices: tuple[Any, ...]) -> Term:
    return _index(x, indices)


@translates("setitem", is_write=True)
def _setitem(call: Call, x: Term, indices: tuple[Any, ...], value: Any) -> Expression:
    arrays = [index for index in indices if isinstance(index, Term)]
    if len(indices) == 1 and arrays[0].dtype in ("bool", "u8"):
        return op("index_put", x, arrays[0], value)
    if call.is_exported and (axis := _only_indexed_axis(x, indices)) and isinstance(value, Term):
        return _write_along(
            x, axis, _from_start(arrays[0], x.shape[axis]), arrays[0].shape[0], value
        )
    count = math.prod(x.shape)
    everywhere = language.reshape(language.call("arange", "DT_I64", count), x.shape)
    places = _index(Term(everywhere, "i64", x.shape), indices)
    if isinstance(value, Term):
        # With only 0-d indices this is a copy into a view, which casts.
        is_copy = not any(index.rank for index in arrays)
        trimmed = language.reshape(value, value.shape[max(value.rank - places.rank, 0) :])
        value = language.cast_like(trimmed, x) if is_copy and value.dtype != x.dtype else trimmed
    return language.reshape(op("index_put", language.reshape(x, (count,)), places, value), x.shape)


def _only_indexed_axis(x: Term, indices: tuple[Any, ...]) -> int | None:
    """2, for `x[:, :, positions]`."""
    partial = [
        (i, each) for i, each in enumerate(_spelled_out(indices, x.rank)) if each != slice(None)
    ]
    if len(partial) != 1 or not isinstance(index := partial[0][1], Term):
        return None
    return partial[0][0] if index.rank == 1 and index.dtype in ("i32", "i64") else None


def _write_along(x: Term, axis: int, index: Expression, count: int, source: Term) -> Expression:
    """As one scatter, which can update a state in place."""
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    places = language.expand(language.along(language.cast(index, "i64"), axis, x.rank), shape)
    trimmed = language.reshape(source, source.shape[max(source.rank - x.rank, 0) :])
    return language.call("scatter", x, axis, places, language.expand(trimmed, shape))


@translates("index_put", is_write=True, is_formula=True)
def _index_put(
    call: Call, input: Term, indices: Any, values: Term, accumulate: bool = False
) -> Expression:
    if accumulate or (len(indices) > 1 and any(index.dtype == "bool" for index in indices)):
        raise UntranslatableError
    return _setitem(call, input, tuple(indices), values)


@translates("embedding")
def _embedding(call: Call, weight: Term, input: Term, *args: Any, **kwargs: Any) -> Expression:
    return op("embedding", weight, input)


@translates("index_select")
def _index_select(call: Call, input: Term, dim: int, index: Term) -> Expression:
    require_axes(input)
    return language.call("index_select", input, dim, index)


@translates("gather")
def _gather_along(
    call: Call, input: Term, dim: int, index: Term, sparse_grad: bool = False
) -> Expression:
    require_axes(input)
    require_axes(index)
    return language.call("gather", input, dim, index)


@translates("take_along_dim")
def _take_along_dim(call: Call, input: Term, indices: Term, dim: int) -> Expression:
    require_axes(input)
    shape = list(call.shape)
    shape[dim] = input.shape[dim]
    return language.call(
        "gather", language.expand(input, shape), dim, language.expand(indices, call.shape)
    )


@translates("scatter scatter_add", is_write=True, is_formula=True)
def _scatter(
    call: Call, input: Term, dim: int, index: Term, src: Any = None, value: Any = None
) -> Expression:
    require_axes(input)
    require_axes(index)
    return language.call(
        call.name, input, dim, index, language.tensor(value if src is None else src)
    )


@translates("scatter_reduce index_reduce", is_write=True)
def _scatter_reduce(
    call: Call,
    input: Term,
    dim: int,
    index: Term,
    src: Term,
    reduce: str,
    *,
    include_self: bool = True,
) -> Expression:
    """Only a sum or a mean can run, since the model language scatters with no other reduction."""
    is_sum = call.name == "scatter_reduce" and reduce in ("sum", "mean")
    if not (is_sum and input.rank and index.rank) or input.dtype in ("bool", "c32", "c64", "c128"):
        raise UntranslatableError
    zero = language.tensor(0)
    start = input if include_self else language.call("scatter", input, dim, index, zero)
    totals = language.call("scatter_add", start, dim, index, src)
    if reduce == "sum":
        return totals
    own = language.call("full", "DT_I64", input.shape, int(include_self))
    ones = language.call("full", "DT_I64", index.shape, 1)
    counts = op("maximum", language.call("scatter_add", own, dim, index, ones), 1)
    quotient = op("div" if language.is_float(input.dtype) else "floor_div", totals, counts)
    return language.cast_like(quotient, input)


@translates("index_add", is_write=True)
def _index_add(
    call: Call, input: Term, dim: int, index: Term, source: Term, *, alpha: Any = 1
) -> Expression:
    require_axes(input)
    scaled = source if alpha == 1 else language.cast_like(op("mul", source, alpha), source)
    return language.call("index_add", input, dim, index, scaled)


@translates("index_copy index_fill", is_write=True)
def _index_copy(call: Call, input: Term, dim: int, index: Term, source: Any) -> Expression:
    require_axes(input)
    if call.name == "index_fill" and isinstance(source, Term):
        source = language.cast_like(source, input)
    if dim % input.rank == 0:
        return op("index_put", input, index, source)
    if call.is_exported and call.name == "index_copy" and (index.rank, index.dtype) == (1, "i64"):
        return _write_along(input, dim % input.rank, index, index.shape[0], source)
    if isinstance(source, Term):
        source = language.call("transpose", source, 0, dim)
    written = op("index_put", language.call("transpose", input, 0, dim), index, source)
    return language.call("transpose", written, 0, dim)


@translates("one_hot")
def _one_hot(call: Call, input: Term, num_classes: int = -1) -> Expression:
    if num_classes == -1:
        largest = language.call("max", input, "DT_ALL_AXES", False)
        last = call.shape[-1] - 1
        call.assume(op("eq", largest, last), f"the largest class is {last}")
    classes = language.reshape(language.call("expect", input, "DT_I64"), (*input.shape, 1))
    return language.cast(
        op("eq", classes, language.call("arange", "DT_I64", call.shape[-1])), "i64"
    )
