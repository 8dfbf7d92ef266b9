"""XLA's gather, scatter and sort.

A gather takes a window of the operand at each of many starts, and a scatter writes one. Both are
spelled over the flattened operand, with the position of each element of the windows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import language
from ..language import Expression, Shape, Term, call, op, sample
from .primitives import Equation, translates

_MAX_POSITIONS = 2**31 - 1  # they are i32, since JAX may have no wider integer


class _Windows(NamedTuple):
    """The dimension numbers of a gather or scatter, and the shape of its result or updates."""

    shape: Shape
    window_axes: Sequence[int]  # of that shape; its other axes are those of the indices
    dropped: Sequence[int]  # the operand's axes that have no window axis
    indexed: Sequence[int]  # the operand's axis for each component of a start
    batched: dict[int, int]  # the operand's axes that follow an axis of the indices


def _positions(x: Term, indices: Term, windows: _Windows) -> tuple[Expression, Any]:
    """Each element's position in x once its start is clamped, and whether the start was inside."""
    shape, rank = windows.shape, len(windows.shape)
    batch_axes = [axis for axis in range(rank) if axis not in windows.window_axes]
    kept = [axis for axis in range(x.rank) if axis not in (*windows.dropped, *windows.batched)]
    window_axes = dict(zip(kept, windows.window_axes, strict=True))
    counted = window_axes | {axis: batch_axes[own] for axis, own in windows.batched.items()}
    total: Expression = call("full", "DT_I32", shape, 0)
    inside: Any = True
    for axis, along in counted.items():
        steps = op("mul", call("arange", "DT_I32", shape[along]), math.prod(x.shape[axis + 1 :]))
        total = op("add", total, language.along(steps, along, rank))
    spread = [size if axis in batch_axes else 1 for axis, size in enumerate(shape)]
    for component, axis in enumerate(windows.indexed):
        start = language.reshape(language.narrow(indices, -1, component, component + 1), spread)
        start = start if indices.dtype in ("i32", "i64") else language.cast(start, "i32")
        last = x.shape[axis] - (shape[window_axes[axis]] if axis in window_axes else 1)
        clamped = op("clamp", start, 0, last)
        inside = op("and", inside, op("eq", clamped, start))
        offset = op("mul", language.cast(clamped, "i32"), math.prod(x.shape[axis + 1 :]))
        total = op("add", total, offset)
    return total, inside


def _flat(x: Expression, shape: Shape) -> Expression:
    return language.reshape(x, (math.prod(shape),))


def _can_be_flattened(x: Term, shape: Shape) -> bool:
    return 0 < math.prod(x.shape) < _MAX_POSITIONS and 0 not in shape


def _takes_rows(equation: Equation, x: Term) -> bool:
    numbers = equation.params["dimension_numbers"]
    rank = len(equation.shape)
    return (
        numbers.start_index_map == numbers.collapsed_slice_dims == (0,)
        and not numbers.operand_batching_dims
        and tuple(equation.params["slice_sizes"]) == (1, *x.shape[1:])
        and tuple(numbers.offset_dims) == tuple(range(rank - x.rank + 1, rank))
    )


@translates("gather")
def _gather(equation: Equation, x: Term, indices: Term) -> Expression:
    if _takes_rows(equation, x):
        rows = _flat(indices, indices.shape)
        return language.reshape(call("index_select", x, 0, rows), equation.shape)
    fill = equation.params["fill_value"]
    if not _can_be_flattened(x, equation.shape) or isinstance(fill, complex):
        return equation.typed_as(sample(x))
    numbers = equation.params["dimension_numbers"]
    batched = zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)
    windows = _Windows(
        equation.shape,
        numbers.offset_dims,
        numbers.collapsed_slice_dims,
        numbers.start_index_map,
        dict(batched),
    )
    positions, inside = _positions(x, indices, windows)
    elements = call("index_select", _flat(x, x.shape), 0, _flat(positions, equation.shape))
    taken = language.reshape(elements, equation.shape)
    if equation.params["mode"].name != "FILL_OR_DROP":
        return taken
    # The fill, which is NaN or an extreme, says nothing of the values that a model computes with.
    filler = call("assume_range", call("full", op("dtype_of", x), (), fill), 0, 0)
    return op("select", inside, taken, filler)


@translates("scatter scatter-add scatter-mul scatter-min scatter-max scatter-sub scatter_add")
def _scatter(equation: Equation, x: Term, indices: Term, updates: Term) -> Expression:
    """Updates that are to be dropped go to a spare element."""
    is_plain = equation.name == "scatter" and equation.params["update_jaxpr"] is None
    if not (is_plain or equation.name.endswith("add")) or not _can_be_flattened(x, updates.shape):
        return equation.typed_as(op("index_put", sample(x), sample(indices), sample(updates)))
    numbers = equation.params["dimension_numbers"]
    batched = zip(numbers.operand_batching_dims, numbers.scatter_indices_batching_dims, strict=True)
    windows = _Windows(
        updates.shape,
        numbers.update_window_dims,
        numbers.inserted_window_dims,
        numbers.scatter_dims_to_operand_dims,
        dict(batched),
    )
    positions, inside = _positions(x, indices, windows)
    count = math.prod(x.shape)
    if equation.params["mode"].name != "CLIP":
        positions = op("where", inside, positions, count)
    padded = call("pad", _flat(x, x.shape), 0, 0, 1, 0)
    places, values = _flat(positions, updates.shape), _flat(updates, updates.shape)
    written = call("scatter" if is_plain else "scatter_add", padded, 0, places, values)
    return language.reshape(language.narrow(written, 0, 0, count), x.shape)


@translates("sort")
def _sort(equation: Equation, *operands: Term) -> list[Expression]:
    """Stable sorts from the last key to the first give the lexicographic order."""
    axis = equation.params["dimension"]
    if len(operands) == 1:
        return [language.field(call("sort", operands[0], axis, False), "values", 0)]
    *earlier_keys, last_key = operands[: equation.params["num_keys"]]
    order = call("argsort", last_key, axis, False)
    for key in reversed(earlier_keys):
        moves = call("argsort", call("gather", key, axis, order), axis, False)
        order = call("gather", order, axis, moves)
    return [call("gather", x, axis, order) for x in operands]


@translates("lt_to le_to")
def _comes_before(equation: Equation, a: Term, b: Term) -> Expression:
    """Comparisons in a sort's order. JAX gives all zeros and all NaNs one sign beforehand."""
    if not language.is_float(a.dtype):
        return op(equation.name.removesuffix("_to"), a, b)
    if equation.name == "le_to":
        return op("or", op("le", a, b), op("isnan", b))
    return op("not", op("or", op("le", b, a), op("isnan", a)))
