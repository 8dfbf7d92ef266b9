"""Batch norm, forward and backward. Instance norm reaches the back end as a batch norm too.

Sums are over every axis but the channels. With `centred = x - mean`, training has

    dbias = sum(grad),  dweight = sum(grad * centred) * rstd
    dx = (grad - mean(grad) - centred * mean(grad * centred) * rstd^2) * rstd * weight

and evaluation only `dx = grad * rstd * weight`. Each kernel has its own copy of `centred`, since a
shared one would be stored.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from ... import language
from ...errors import UntranslatableError
from ...language import Expression, Term
from ..axes import reshaped, resized, total, viewed, zeros
from ..formula import Formula, apply, compute_dtype, formula, rounded, wide
from ..opmath import multiply_add
from ..table import AtenCall, lowers

_Results = list[Expression | None]


class _Channels(NamedTuple):
    """An input, whose statistics and parameters broadcast along its axis 1."""

    x: Term

    @property
    def count(self) -> Any:
        """Of a channel's elements."""
        return math.prod(resized(self.x.shape, 1, 1))

    def vector(self, operand: Term) -> Formula:
        shape = resized((1,) * self.x.rank, 1, self.x.shape[1])
        return wide(reshaped(operand, shape), compute_dtype(self.x.dtype))

    def total(self, terms: Expression) -> Formula:
        return total(terms, (0, *range(2, self.x.rank)))

    def as_stored(self, value: Any, dtype: str) -> Formula:
        """After a round trip through a tensor of this dtype."""
        return formula(language.cast(language.cast(value, dtype), compute_dtype(self.x.dtype)))


def _channels(x: Term) -> _Channels:
    if 0 in x.shape or x.rank < 2 or not language.is_float(x.dtype):
        raise UntranslatableError
    return _Channels(x)


def _results(call: AtenCall, *values: Expression | None) -> _Results:
    """In PyTorch's types. A result that has no value must be absent, or empty."""

    def typed(index: int, value: Expression | None, result: Term) -> Expression | None:
        if 0 in result.shape:
            return zeros(result.dtype, result.shape)
        return rounded(call, viewed(value, result.shape), index) if value and result.dtype else None

    pairs = zip(values, call.results, strict=True)
    return [typed(index, *pair) for index, pair in enumerate(pairs)]


# ---- Forward


class _Statistics(NamedTuple):
    mean: Formula
    rstd: Formula
    unbiased_variance: Formula


def _statistics_dtype(call: AtenCall, channels: _Channels) -> str:
    """The CPU keeps them in the parameters' dtype, so a model that is all bf16 rounds them."""
    return call.results[1].dtype if call.device == "cpu" else compute_dtype(channels.x.dtype)


def _batch_statistics(call: AtenCall, channels: _Channels, eps: float) -> _Statistics:
    dtype = _statistics_dtype(call, channels)
    mean = channels.as_stored(channels.total(wide(channels.x)) / channels.count, dtype)
    centred = wide(channels.x) - mean
    squares = channels.total(centred * centred)
    variances = [squares / channels.count, squares / (channels.count - 1)]
    if dtype == "bf16":
        squares = channels.as_stored(squares, dtype)
        counts = (channels.as_stored(n, dtype) for n in (channels.count, channels.count - 1))
        variances = [channels.as_stored(squares / count, dtype) for count in counts]
    rstd = channels.as_stored(_inverse_root(variances[0], eps), dtype)
    return _Statistics(mean, rstd, variances[1])


def _inverse_root(variance: Formula, eps: float) -> Formula:
    if not eps > 0:
        raise UntranslatableError("its epsilon is not positive")
    return 1 / apply("sqrt", variance + float(eps))


def _normalized(
    call: AtenCall, channels: _Channels, mean: Formula, rstd: Formula, *affine: Term | None
) -> Formula:
    weight, bias = (each and channels.vector(each) for each in affine)
    if call.device == "cpu":
        scale = rstd * weight if weight else rstd
        shift = multiply_add(call, -mean, scale, bias) if bias else -(mean * scale)
        return multiply_add(call, wide(channels.x), scale, shift)
    centred = wide(channels.x) - mean
    scaled = weight * centred if weight else centred
    return multiply_add(call, scaled, rstd, bias) if bias else scaled * rstd


def _updated(
    call: AtenCall, channels: _Channels, old: list[Formula], new: Any, momentum: float
) -> list[Formula]:
    """The running mean and variance. The CPU computes in their dtype, but for one product."""
    dtype = _statistics_dtype(call, channels)
    share = channels.as_stored(momentum, dtype)
    kept = [channels.as_stored(channels.as_stored(1 - share, dtype) * x, dtype) for x in old]
    return [channels.as_stored(share * new[0], dtype) + kept[0], share * new[1] + kept[1]]


def _forward(
    call: AtenCall,
    x: Term,
    weight: Term | None,
    bias: Term | None,
    running_mean: Term | None,
    running_var: Term | None,
    is_training: bool,
    momentum: float,
    eps: float,
) -> _Results:
    """The result, the two statistics that backward needs, and the two running ones."""
    channels = _channels(x)
    running = [channels.vector(each) for each in (running_mean, running_var) if each]
    if is_training:
        mean, rstd, variance = _batch_statistics(call, channels, eps)
        if len(running) == 1:
            raise UntranslatableError
        running = running and _updated(call, channels, running, (mean, variance), float(momentum))
    elif len(running) == 2:
        mean, rstd = running[0], _inverse_root(running[1], eps)
    else:
        raise UntranslatableError
    return [_normalized(call, channels, mean, rstd, weight, bias), mean, rstd, *running]


@lowers("_native_batch_norm_legit_functional")
def _updating(call: AtenCall, *args: Any) -> _Results:
    return _results(call, *_forward(call, *args))


@lowers("_batch_norm_with_update_functional")
def _updating_with_reserve(call: AtenCall, *args: Any) -> _Results:
    values = _forward(call, *(*args[:5], True, *args[5:]))
    return _results(call, *values[:3], None, *values[3:])


@lowers("native_batch_norm cudnn_batch_norm")
def _without_update(call: AtenCall, *args: Any) -> _Results:
    """The fourth result of cuDNN's is memory that it reserves for backward."""
    running_mean, running_var, is_training = args[3:6]
    if is_training and (running_mean or running_var):
        raise UntranslatableError("it writes to the running statistics")
    return _results(call, *(*_forward(call, *args)[:3], None)[: len(call.results)])


@lowers("_native_batch_norm_legit.no_stats")
def _without_running_statistics(call: AtenCall, *args: Any) -> _Results:
    return _without_update(call, *args[:3], None, None, *args[3:])


@lowers("_native_batch_norm_legit_no_training _batch_norm_no_update")
def _evaluating(call: AtenCall, *args: Any) -> _Results:
    return _without_update(call, *args[:5], False, *args[5:])


# ---- Backward


@lowers("native_batch_norm_backward batch_norm_backward")
def _backward(
    call: AtenCall,
    grad: Term,
    x: Term,
    weight: Term | None,
    running_mean: Term | None,
    running_var: Term | None,
    save_mean: Term | None,
    save_rstd: Term | None,
    is_training: bool,
    eps: float,
    *mask_and_reserve: Any,
) -> _Results:
    channels = _channels(x)
    first, second = (save_mean, save_rstd) if is_training else (running_mean, running_var)
    if not first or not second:
        raise UntranslatableError
    mean, rstd = channels.vector(first), channels.vector(second)
    rstd = rstd if is_training else _inverse_root(rstd, eps)
    grad_sum = channels.total(wide(grad))
    product = channels.total((wide(x) - mean) * wide(grad))

    dx = wide(grad)
    if is_training and call.device == "cpu":
        slope = product * rstd * rstd / channels.count
        dx = dx - grad_sum / channels.count - (wide(x) - mean) * slope
    elif is_training:
        slope = product / channels.count * rstd * rstd
        dx = dx - (wide(x) - mean) * slope - grad_sum / channels.count
    if weight and call.device == "cpu":
        dx = dx * rstd * channels.vector(weight)
    else:
        dx *= rstd * channels.vector(weight) if weight else rstd
    return _results(call, dx, product * rstd, grad_sum)


@lowers("cudnn_batch_norm_backward")
def _cudnn_backward(call: AtenCall, x: Term, grad: Term, *args: Any) -> _Results:
    return _backward(call, grad, x, *args[:5], True, *args[5:])
