"""Random numbers. An export draws from dtypec's own stream, and so not PyTorch's numbers."""

from __future__ import annotations

from typing import Any

from ... import language
from ...language import Expression, Shape, Term, UntranslatableError, op
from ...translation import Call
from ..table import translates, widened
from .sources import result_dtype

# An f64 has 53 random bits, of which 21 are then left to keep the integers equally likely.
_MAX_RANDOM_INTEGERS = 1 << 32


def _draw(name: str, x: Term) -> Expression:
    """Numbers for a tensor like x, before they are rounded to its dtype."""
    return language.call(name, "DT_F64" if x.dtype == "f64" else "DT_F32", x.shape)


def _written(x: Term, value: Expression) -> Expression:
    if not language.is_float(x.dtype):
        raise UntranslatableError
    return language.cast_like(value, x)


@translates("randn randn_like rand rand_like", is_random=True)
def _standard(call: Call, *args: Any, **kwargs: Any) -> Expression:
    name = call.name.removesuffix("_like")
    return language.call(name, result_dtype(call, args, kwargs), call.shape)


@translates("uniform", is_random=True, is_write=True, is_formula=True)
def _uniform(call: Call, x: Term, low: float = 0, high: float = 1, **named: float) -> Expression:
    low, high = named.get("from", low), named.get("to", high)
    unit = language.call("rand", op("dtype_of", x), x.shape)
    return op("add", op("mul", unit, high - low), low)


@translates("normal", is_random=True, is_write=True, is_formula=True)
def _normal(call: Call, mean: Any = 0, std: Any = 1, *args: Any, **kwargs: Any) -> Expression:
    value = op("add", op("mul", _draw("randn", call.results[0]), std), mean)
    like = next((x for x in (mean, std) if isinstance(x, Term)), None)
    return _written(like, value) if like else language.call("cast", value, call.dtype)


@translates("normal_", is_random=True, is_write=True, is_formula=True)
def _fill_with_normal(call: Call, x: Term, mean: float = 0, std: float = 1) -> Expression:
    return _written(x, op("add", op("mul", _draw("randn", x), std), mean))


@translates("exponential", is_random=True, is_write=True, is_formula=True)
def _exponential(call: Call, x: Term, lambd: float = 1) -> Expression:
    """Its logarithm is taken for Gumbel noise, so it is never 0."""
    unit = op("clamp", _draw("rand", x), 2.0**-25, None)
    return _written(x, op("div", op("log", unit), -lambd))


@translates("bernoulli", is_random=True, is_write=True, is_formula=True)
def _bernoulli(call: Call, input: Term, p: Any = None) -> Expression:
    p = input if p is None else p
    chance = widened(p) if isinstance(p, Term) else p
    return language.cast_like(op("lt", _draw("rand", input), chance), input)


@translates("bernoulli_", is_random=True, is_write=True, is_formula=True)
def _fill_with_bernoulli(call: Call, x: Term, p: Any = 0.5) -> Expression:
    return _bernoulli(call, x, p)


def _integers(shape: Shape, low: int, high: int) -> Expression:
    scaled = op("mul", language.call("rand", "DT_F64", shape), high - low)
    return op("add", language.cast(scaled, "i64"), low)


@translates("randint randint_like randperm", is_random=True, is_formula=True)
def _randint(call: Call, *args: Any, **kwargs: Any) -> Expression:
    bounds = [each for each in args if isinstance(each, int)]
    bounds += [kwargs[key] for key in ("low", "high", "n") if key in kwargs]
    if not bounds or any(isinstance(each, Term) for each in args[1:]):
        raise UntranslatableError
    low, high = [0, *bounds][-2:]
    drawn = _integers(call.shape, low, high)
    if call.name == "randperm":
        drawn = language.call("argsort", language.call("rand", "DT_F64", call.shape), 0, False)
    elif high - low > _MAX_RANDOM_INTEGERS:
        drawn = language.opaque(call.name, [], "i64", call.shape)
    typed = language.call("cast", drawn, result_dtype(call, args, kwargs))
    return language.call("assume_range", typed, low, high - 1)


@translates("dropout feature_dropout alpha_dropout feature_alpha_dropout", is_random=True)
def _dropout(call: Call, input: Term, p: float, train: bool) -> Expression:
    if not train or not p:
        return input
    if "alpha" in call.name:
        raise UntranslatableError
    if call.name == "dropout":
        return language.call("dropout", input, float(p))
    channels = (*input.shape[:2], *(1 for _ in input.shape[2:]))
    ones = language.call("full", op("dtype_of", input), channels, 1)
    return op("mul", input, language.call("dropout", ones, float(p)))
