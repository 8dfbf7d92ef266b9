"""Ops that make a tensor from nothing, or from another's dtype and shape."""

from __future__ import annotations

from typing import Any

from ... import language
from ...language import Expression, Term, op
from ...translation import Call
from ..table import translates


def result_dtype(call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Expression | str:
    if args and isinstance(args[0], Term) and kwargs.get("dtype") is None:
        return op("dtype_of", args[0])
    return call.dtype


def _filled_with(names: str, value: int, **traits: bool) -> None:
    @translates(names, **traits)
    def translate(call: Call, *args: Any, **kwargs: Any) -> Expression:
        dtype = (
            call.dtype
            if call.name in ("zeros", "ones", "empty")
            else result_dtype(call, args, kwargs)
        )
        return language.call("full", dtype, call.shape, value)


_filled_with("zeros zeros_like new_zeros", 0)
_filled_with("ones ones_like new_ones", 1)
_filled_with("empty empty_like new_empty", 0)


@translates("full full_like new_full scalar_tensor")
def _full(call: Call, *args: Any, **kwargs: Any) -> Expression:
    value = kwargs["fill_value"] if "fill_value" in kwargs else args[-1]
    if isinstance(value, Term):
        return language.expand(language.call("cast", value, call.dtype), call.shape)
    return language.call("full", result_dtype(call, args, kwargs), call.shape, value)


def _progression(call: Call, start: Any, step: Any) -> Expression:
    """Each element is worked out exactly and rounded once."""
    count = call.shape[0]
    if isinstance(start, Term) or isinstance(step, Term):
        return language.opaque(call.name, [], call.results[0].dtype, call.shape)
    if start == 0 and step == 1:
        return language.call("arange", call.dtype, count)
    exact = "DT_I64" if float(start).is_integer() and float(step).is_integer() else "DT_F64"
    number = int if exact == "DT_I64" else float
    values = language.call("arange", exact, count)
    values = op("mul", values, number(step)) if step != 1 else values
    values = op("add", values, number(start)) if start else values
    return values if exact == call.dtype else language.call("cast", values, call.dtype)


@translates("arange", is_formula=True)
def _arange(call: Call, *args: Any, start: Any = 0, step: Any = 1, **kwargs: Any) -> Expression:
    if len(args) > 1 or (args and "end" in kwargs):
        start = args[0]
    return _progression(call, start, args[2] if len(args) > 2 else step)


@translates("linspace", is_formula=True)
def _linspace(call: Call, start: float, end: float, steps: int, **kwargs: Any) -> Expression:
    return _progression(call, start, (end - start) / max(steps - 1, 1))


@translates("eye")
def _eye(call: Call, *args: Any, **kwargs: Any) -> Expression:
    return language.call("cast", op("eq", diagonals(call.shape), 0), call.dtype)


def diagonals(shape: tuple[int, ...]) -> Expression:
    """The column less the row, over the last two axes."""
    rows = language.reshape(language.call("arange", "DT_I64", shape[-2]), (shape[-2], 1))
    return op("sub", language.call("arange", "DT_I64", shape[-1]), rows)
