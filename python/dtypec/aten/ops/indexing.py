"""Reads and writes through indices.

The model language lets every index count from the end. PyTorch lets only those of `x[index]` and
`index_fill` do so. For the other ops, `from_start` moves a negative index out of range.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ... import language
from ...errors import UntranslatableError
from ...language import Expression, Shape, Term
from ...translation import Call
from ..axes import part, permuted, require_elements, reshaped, resized, viewed, with_axis, zeros
from ..formula import apply, compute_dtype, rounded, wide
from ..table import AtenCall, lowers


def from_start(index: Term, size: Any) -> Term:
    places = wide(index, "i64")
    return Term(apply("where", places < 0, size, places), "i64", index.shape)


def _flat(x: Term) -> Term:
    return reshaped(x, (math.prod(x.shape),))


def _expanded(x: Term, shape: Shape) -> Term:
    return Term(language.expand(x, shape), x.dtype, shape)


def _as_elements_of(x: Term, value: Any) -> Term:
    """A tensor or a number, in the dtype of x."""
    return Term(language.cast(value, x.dtype), x.dtype, getattr(value, "shape", ()))


# ---- Whole slices


@lowers("embedding")
def _embedding(call: Call, table: Term, ids: Term, *options: Any) -> Expression:
    require_elements(table)
    return language.op("embedding", table, from_start(ids, table.shape[0]))


@lowers("embedding_dense_backward")
def _embedding_backward(
    call: Call, grad: Term, ids: Term, count: Any, padding_idx: Any, scale_grad_by_freq: bool
) -> Expression:
    require_elements(grad)
    ids = _flat(ids)
    rows: Expression = reshaped(grad, (*ids.shape, grad.shape[-1]))
    if scale_grad_by_freq:
        ones = language.call("full", "DT_I32", ids.shape, 1)
        uses = language.call("index_add", zeros("i32", (count,)), 0, ids, ones)
        own = viewed(language.call("index_select", uses, 0, ids), (*ids.shape, 1))
        shares = apply("reciprocal", language.cast(own, compute_dtype(grad.dtype)))
        rows = rounded(call, shares * rows)
    if padding_idx != -1:
        rows = apply("where", apply("eq", viewed(ids, (*ids.shape, 1)), padding_idx), 0, rows)
    return language.call("index_add", zeros(grad.dtype, call.shape), 0, ids, rows)


_BAG_SUM, _BAG_MEAN = range(2)  # PyTorch's enumeration of modes


@lowers("_embedding_bag_forward_only")
def _embedding_bag(
    call: AtenCall,
    table: Term,
    ids: Term,
    offsets: Term,
    scale_grad_by_freq: bool = False,
    mode: int = _BAG_SUM,
    sparse: bool = False,
    weights: Term | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> list[Expression]:
    """An id's bag is the number of offsets up to it, less one. Only the first result is defined."""
    if not call.is_exported:
        raise UntranslatableError("PyTorch's kernel is fused already")
    if mode not in (_BAG_SUM, _BAG_MEAN):
        raise UntranslatableError("dtypec cannot scatter with amax")
    count, bag_count, dtype = ids.shape[0], offsets.shape[0], compute_dtype(table.dtype)
    ones = language.call("full", "DT_I64", offsets.shape, 1)
    marks = language.call(
        "index_add", zeros("i64", (count + 1,)), 0, from_start(offsets, count + 1), ones
    )
    passed = language.narrow(language.call("cumsum", marks, 0), 0, 0, count)
    bags = from_start(Term(viewed(passed, (count,)) - 1, "i64", (count,)), bag_count)
    is_kept = viewed(apply("ne", ids, padding_idx), (count, 1))

    def by_bag(rows: Expression, width: Any) -> Expression:
        kept = apply("where", is_kept, rows, 0)
        sums = language.call("index_add", zeros(dtype, (bag_count, width)), 0, bags, kept)
        return part(Term(sums, dtype, (bag_count, width)), 0, 0, call.shape[0])

    rows: Expression = language.cast(_embedding(call, table, ids), dtype)
    if weights:
        rows = viewed(wide(weights), (count, 1)) * rows
    result = by_bag(rows, table.shape[1])
    if mode == _BAG_MEAN:
        sizes = by_bag(language.cast(is_kept, dtype), 1)
        result = apply("div", result, apply("maximum", sizes, 1))
    return [rounded(call, result), *(zeros(x.dtype, x.shape) for x in call.results[1:])]


@lowers("index_select")
def _index_select(call: Call, x: Term, dim: int, index: Term) -> Expression:
    require_elements(x)
    x = with_axis(x)
    picked = language.call("index_select", x, dim, _flat(from_start(index, x.shape[dim])))
    return viewed(picked, call.shape)


def _put_slices(x: Term, axis: int, index: Term, source: Term, adds: bool) -> Expression:
    """`index` is a vector, and `source` broadcasts to the slices that it names."""
    require_elements(x)
    shape = resized(x.shape, axis, index.shape[0])
    if adds:
        return language.call("index_add", x, axis, index, _expanded(source, shape))
    line = reshaped(index, resized((1,) * x.rank, axis, index.shape[0]))
    everywhere = language.expand(language.cast(line, "i64"), shape)
    return language.call("scatter", x, axis, everywhere, _expanded(source, shape))


@lowers("index_add index_copy")
def _index_add(
    call: Call, x: Term, dim: int, index: Term, source: Term, *, alpha: Any = 1
) -> Expression:
    x = with_axis(x)
    if alpha != 1:
        scaled = rounded(call, wide(source) * _as_elements_of(x, alpha))
        source = Term(scaled, x.dtype, source.shape)
    places = _flat(from_start(index, x.shape[dim]))
    return viewed(_put_slices(x, dim, places, source, call.name == "index_add"), call.shape)


@lowers("index_fill")
def _index_fill(call: Call, x: Term, dim: int, index: Term, value: Any) -> Expression:
    filled = _put_slices(with_axis(x), dim, _flat(index), _as_elements_of(x, value), adds=False)
    return viewed(filled, call.shape)


# ---- Single elements


@lowers("gather")
def _gather(call: Call, x: Term, dim: int, index: Term, *, sparse_grad: bool = False) -> Expression:
    require_elements(x, index)
    x = with_axis(x)
    picked = language.call("gather", x, dim, from_start(with_axis(index), x.shape[dim]))
    return viewed(picked, call.shape)


@lowers("take")
def _take(call: Call, x: Term, index: Term) -> Expression:
    require_elements(x)
    return viewed(language.call("index_select", _flat(x), 0, _flat(index)), call.shape)


@lowers("scatter scatter_add")
def _scatter(
    call: Call, x: Term, dim: int, index: Term, source: Any, *, reduce: str | None = None
) -> Expression:
    if reduce not in (None, "add"):
        raise UntranslatableError(f"dtypec cannot scatter with {reduce}")
    require_elements(x, index)
    x = with_axis(x)
    places = from_start(with_axis(index), x.shape[dim])
    name = "scatter_add" if reduce else call.name
    return viewed(language.call(name, x, dim, places, _as_elements_of(x, source)), call.shape)


@lowers("scatter_reduce")
def _scatter_reduce(
    call: Call, x: Term, dim: int, index: Term, src: Term, reduce: str, *, include_self: bool = True
) -> Expression:
    if reduce not in ("sum", "mean") or x.dtype == "bool":
        raise UntranslatableError(f"dtypec cannot scatter with {reduce}")
    require_elements(x, index)
    x = with_axis(x)
    places = from_start(with_axis(index), x.shape[dim])
    start = x if include_self else language.call("scatter", x, dim, places, zeros(x.dtype, ()))
    result: Expression = language.call("scatter_add", start, dim, places, src)
    if reduce == "mean":
        own = language.call("full", "DT_I32", x.shape, int(include_self))
        counts = language.call("scatter_add", own, dim, places, language.cast(1, "i32"))
        divisors = rounded(call, apply("maximum", counts, 1))
        result = apply("div" if language.is_float(x.dtype) else "floor_div", result, divisors)
    return viewed(result, call.shape)


# ---- x[i, j]


class _Selection:
    """Tensors that index several axes together, as one list of places on one merged axis.

    For x[2, 3, 4, 5], `x[:, i, j]` takes the slices `4 * i + j` of a [2, 12, 5] table. If the
    indexed axes are apart, as in `x[:, i, :, j]`, they first move to the front: [15, 2, 4].
    """

    def __init__(self, x: Term, indices: Sequence[Term | None]) -> None:
        given = {axis: index for axis, index in enumerate(indices) if index}
        if not given or any(index.dtype in ("bool", "u8") for index in given.values()):
            raise UntranslatableError("a mask decides how many elements it takes")
        require_elements(x, *given.values())
        axes, others = list(given), [axis for axis in range(x.rank) if axis not in given]
        self.axis = axes[0] if axes[-1] - axes[0] < len(axes) else 0
        self.order = others[: self.axis] + axes + others[self.axis :]
        self.ordered = permuted(x, self.order)
        before, after = self.ordered.shape[: self.axis], self.ordered.shape[self.axis + len(axes) :]
        sizes = [x.shape[axis] for axis in axes]
        self.table = reshaped(self.ordered, (*before, math.prod(sizes), *after))
        places = _merged_places(list(given.values()), sizes)
        self.places = _flat(places)
        self.shape = (*before, *places.shape, *after)


def _broadcast(shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes))
    aligned = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    return tuple(next((size for size in sizes if size != 1), 1) for sizes in aligned)


def _merged_places(indices: Sequence[Term], sizes: Sequence[Any]) -> Term:
    """A place is out of range if any of its indices is, although their sum might not be."""
    if len(indices) == 1:
        return indices[0]
    places: Any = None
    is_valid: Any = None
    for index, size in zip(indices, sizes, strict=True):
        given = wide(index, "i64")
        own = apply("where", given < 0, given + size, given)
        is_inside = (own >= 0) & (own < size)
        places = own if places is None else places * size + own
        is_valid = is_inside if is_valid is None else is_valid & is_inside
    shape = _broadcast([index.shape for index in indices])
    return Term(apply("where", is_valid, places, math.prod(sizes)), "i64", shape)


@lowers("index.Tensor _unsafe_index")
def _index(call: Call, x: Term, indices: Sequence[Term | None]) -> Expression:
    chosen = _Selection(x, indices)
    picked = language.call("index_select", chosen.table, chosen.axis, chosen.places)
    return viewed(picked, call.shape)


def _put_by_mask(x: Term, axis: int, mask: Term, values: Term, adds: bool) -> Expression:
    """The values must be the same for every true element."""
    after = x.rank - axis - mask.rank
    if any(size != 1 for size in values.shape[: max(values.rank - after, 0)]):
        raise UntranslatableError("a mask decides how many elements it takes")
    if mask.shape != x.shape[axis : axis + mask.rank]:
        raise UntranslatableError
    values = reshaped(values, values.shape[max(values.rank - after, 0) :])
    truths = viewed(language.cast(mask, "bool"), (*mask.shape, *(1,) * after))
    return apply("where", truths, apply("add", x, values) if adds else values, x)


@lowers("index_put _unsafe_index_put")
def _index_put(
    call: Call, x: Term, indices: Sequence[Term | None], values: Term, accumulate: bool = False
) -> Expression:
    values = _as_elements_of(x, values)
    given = [(axis, index) for axis, index in enumerate(indices) if index]
    if len(given) == 1 and given[0][1].dtype in ("bool", "u8"):
        return _put_by_mask(x, *given[0], values, accumulate)
    chosen = _Selection(x, indices)
    values = reshaped(values, values.shape[max(values.rank - len(chosen.shape), 0) :])
    slices = resized(chosen.table.shape, chosen.axis, chosen.places.shape[0])
    source = reshaped(_expanded(values, chosen.shape), slices)
    written = _put_slices(chosen.table, chosen.axis, chosen.places, source, accumulate)
    restored = [chosen.order.index(axis) for axis in range(x.rank)]
    return language.permute(viewed(written, chosen.ordered.shape), restored)
