"""Ops in which values decide how many elements are taken.

A graph's shapes cannot depend on values. So the count is assumed to be the traced one, while the
graph works out which elements they are. No index leaves its tensor, even if the count is wrong.
"""

from __future__ import annotations

import math

import torch

from ... import language
from ...language import Expression, Shape, Term, op, sample
from ...translation import Call
from ..table import translates


def _flat(x: Expression, shape: Shape) -> Expression:
    return language.reshape(language.expand(x, shape), (math.prod(shape),))


def _total(x: Expression) -> Expression:
    return language.call("sum", x, "DT_ALL_AXES", False)


def _turns(mask: Expression) -> Expression:
    """For each true element of a vector, how many come before it."""
    return op("sub", language.call("cumsum", mask, 0), 1)


def _true_positions(call: Call, mask: Expression, length: int) -> Expression:
    """Each true element writes its position at its turn, and the rest go to a spare place."""
    count = call.shape[0]
    call.assume(op("eq", _total(mask), count), f"the mask selects {count} of {length} elements")
    places = op("where", mask, op("minimum", _turns(mask), count), count)
    zeros = language.call("full", "DT_I64", (count + 1,), 0)
    written = op("index_put", zeros, places, language.call("arange", "DT_I64", length))
    return language.narrow(written, 0, 0, count)


def repeated_positions(call: Call, repeats: Term, length: int, axis: int) -> Expression:
    """0, 1, 2, ... each as often as `repeats` says: a running count of the runs that have ended."""
    count = call.shape[axis]
    times = language.cast(_flat(repeats, (length,)), "i64")
    holds = op("and", op("eq", _total(times), count), op("ge", times, 0))
    call.assume(holds, f"the repeats add up to {count}")
    ends = op("clamp", language.call("cumsum", times, 0), 0, count)
    zeros = language.call("full", "DT_I64", (count + 1,), 0)
    ended = language.call(
        "index_add", zeros, 0, ends, language.call("full", "DT_I64", (length,), 1)
    )
    positions = language.call("cumsum", language.narrow(ended, 0, 0, count), 0)
    return op("minimum", positions, length - 1)


@translates("nonzero argwhere", is_formula=True)
def _nonzero(call: Call, input: Term) -> Expression:
    mask = _flat(input, input.shape)
    mask = mask if input.dtype == "bool" else op("ne", mask, 0)
    positions = _true_positions(call, mask, math.prod(input.shape))
    if 0 in call.shape:
        return language.call("full", "DT_I64", call.shape, 0)
    column = language.reshape(positions, (call.shape[0], 1))
    if input.rank == 1:
        return column
    strides = language.dense_strides(input.shape)
    steps, sizes = (language.constant("i64", (input.rank,), x) for x in (strides, input.shape))
    return op("mod", op("floor_div", column, steps), sizes)


@translates("masked_select", is_formula=True)
def _masked_select(call: Call, input: Term, mask: Term) -> Expression:
    call.require(op("masked_fill", sample(input), sample(mask), False))
    shape = tuple(torch.broadcast_shapes(input.shape, mask.shape))
    positions = _true_positions(call, language.cast(_flat(mask, shape), "bool"), math.prod(shape))
    return language.call("index_select", _flat(input, shape), 0, positions)


@translates("masked_scatter", is_write=True, is_formula=True)
def _masked_scatter(call: Call, input: Term, mask: Term, source: Term) -> Expression:
    call.require(op("index_put", sample(input), sample(mask), sample(source)))
    chosen, count = language.cast(_flat(mask, call.shape), "bool"), math.prod(source.shape)
    call.assume(op("le", _total(chosen), count), f"the mask selects at most {count} elements")
    if not count:
        return language.expand(input, call.shape)
    turns = op("clamp", _turns(chosen), 0, count - 1)
    values = language.call("index_select", _flat(source, source.shape), 0, turns)
    kept = _flat(input, call.shape)
    return language.reshape(
        op("where", chosen, language.cast_like(values, input), kept), call.shape
    )


@translates("bincount", is_formula=True)
def _bincount(
    call: Call, input: Term, weights: Term | None = None, minlength: int = 0
) -> Expression:
    (count,) = call.shape
    if 0 in input.shape:
        return language.call("full", call.dtype, call.shape, 0)
    bins = language.cast(input, "i64")
    largest = language.call("max", bins, "DT_ALL_AXES", False)
    fits = op("le" if count == minlength else "eq", largest, count - 1)
    call.assume(op("and", fits, op("ge", bins, 0)), f"there are {count} bins")
    call.require(language.call("bincount", op("mul", sample(input), 0), None, 1))
    return language.call("bincount", op("clamp", bins, 0, count - 1), weights, count)
