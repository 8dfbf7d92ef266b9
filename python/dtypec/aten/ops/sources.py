"""Ops that make a tensor from numbers alone."""

from __future__ import annotations

from typing import Any

from ... import language
from ...errors import UntranslatableError
from ...language import Expression
from ...translation import Call
from ..formula import Formula, formula, rounded
from ..opmath import common, dtype_of, multiply_add, where
from ..table import AtenCall, as_traced, lowers

as_traced("eye")

# The whole numbers that each float holds, up to this one.
_LAST_EXACT = {"bf16": 2**8, "f16": 2**11, "f32": 2**24, "f64": 2**53}


def filled(call: Call, value: Any) -> Expression:
    return language.expand(language.call("cast", language.tensor(value), call.dtype), call.shape)


@lowers("zero zeros zeros_like new_zeros")
@lowers("empty empty_like new_empty empty_strided new_empty_strided empty_permuted")
def _zeros(call: AtenCall, *args: Any, **options: Any) -> Expression:
    return filled(call, 0)


@lowers("ones ones_like new_ones")
def _ones(call: AtenCall, *args: Any, **options: Any) -> Expression:
    return filled(call, 1)


@lowers("full full_like new_full scalar_tensor")
def _full(call: AtenCall, *args: Any, **options: Any) -> Expression:
    return filled(call, args[-1])


def _positions(call: AtenCall, dtype: str) -> Formula:
    return formula(language.call("arange", language.enumerator(dtype), call.shape[0]))


def _is_whole(number: Any) -> bool:
    return not isinstance(number, float) or number.is_integer()


@lowers("arange")
def _arange(call: AtenCall, *bounds: Any, **options: Any) -> Expression:
    """Only where it is exact. PyTorch rounds an element by its place in a vector of them."""
    start, end, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if not _is_whole(start) or not _is_whole(step) or not _holds(dtype_of(call), start, end):
        raise UntranslatableError("PyTorch's rounding of it depends on the processor")
    start, step = (int(x) if isinstance(x, float) else x for x in (start, step))
    return rounded(call, _positions(call, "i64") * step + start)


def _holds(dtype: str, *bounds: Any) -> bool:
    """A run-time bound is taken to fit in f32, as a tensor's length does, but not in 16 bits."""
    last = _LAST_EXACT.get(dtype, 2**63)
    return all(abs(x) <= last if isinstance(x, int | float) else last >= 2**24 for x in bounds)


@lowers("linspace.default")
def _linspace(call: AtenCall, start: Any, end: Any, steps: Any, **options: Any) -> Expression:
    """The first half counts up from the start, and the second down from the end."""
    if dtype_of(call) not in ("f32", "f64"):
        raise UntranslatableError("PyTorch's kernel rounds its steps in its own way")
    if steps <= 1:
        return filled(call, start)
    first, last, place = common(call, start), common(call, end), _positions(call, "i64")
    is_early = place < steps // 2
    count = common(call, where(is_early, place, place - (steps - 1)))
    return multiply_add(call, (last - first) / (steps - 1), count, where(is_early, first, last))
