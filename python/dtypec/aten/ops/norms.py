"""Layer, RMS, group and weight norms, forward and backward.

With `normal = (x - mean) * rstd` and `y = normal * weight + bias`, the gradients are

    scaled = grad * weight
    dx = (scaled - mean(scaled) - normal * mean(scaled * normal)) * rstd
    dweight = sum(grad * normal),  dbias = sum(grad)

where the means are over what was normalised, and the sums over the other axes. An RMS norm has no
`mean`, and no `mean(scaled)`.

`normal` is written out once for dx and once for dweight. Those are different kernels, so a shared
one would be stored, which costs more than computing it twice.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ... import language
from ...language import Expression, Term
from ...translation import Call
from ..axes import mean, require_elements, reshaped, total, viewed
from ..formula import Formula, apply, compute_dtype, formula, rounded, wide
from ..table import lowers

_Results = list[Expression | None]


def _results(call: Call, *values: Expression | None) -> _Results:
    """Each value that is wanted, in its result's type."""
    return [
        viewed(rounded(call, value, index), result.shape) if value and result.dtype else None
        for index, (value, result) in enumerate(zip(values, call.results, strict=True))
    ]


def _saved(call: Call, statistic: Formula, result: int) -> Term:
    """Rounds it before the norm's output is computed, so that the output's kernel can store it."""
    saved = call.results[result]
    return call.let(viewed(rounded(call, statistic, result), saved.shape), saved.dtype, saved.shape)


def _beside(x: Term, operand: Term, shape: Sequence[int]) -> Formula:
    """An operand in this shape, and in the dtype that x is computed in."""
    return wide(reshaped(operand, shape), compute_dtype(x.dtype))


def _rows(x: Term, normalized_shape: Sequence[int]) -> Term:
    require_elements(x)
    batch = x.shape[: x.rank - len(normalized_shape)]
    return reshaped(x, (math.prod(batch), math.prod(normalized_shape)))


def _inverse_deviation(centred: Formula, axes: Sequence[int], eps: float) -> Formula:
    return apply("rsqrt", mean(centred * centred, axes) + float(eps))


# ---- Layer and RMS norms


@lowers("native_layer_norm")
def _layer_norm(
    call: Call, x: Term, shape: Any, weight: Term | None, bias: Term | None, eps: float
) -> _Results:
    x = _rows(x, shape)
    centre = mean(wide(x), (1,))
    centred = wide(x) - centre
    rstd = _inverse_deviation(centred, (1,), eps)
    y = centred * rstd
    y = y * _beside(x, weight, x.shape[1:]) if weight else y
    y = y + _beside(x, bias, x.shape[1:]) if bias else y
    return _results(call, y, _saved(call, centre, 1), _saved(call, rstd, 2))


@lowers("_fused_rms_norm")
def _rms_norm(call: Call, x: Term, shape: Any, weight: Term | None, eps: Any) -> _Results:
    x = _rows(x, shape)
    eps = (2**-52 if x.dtype == "f64" else 2**-23) if eps is None else eps
    rstd = _inverse_deviation(wide(x), (1,), eps)
    y = wide(x) * rstd
    return _results(call, y * _beside(x, weight, x.shape[1:]) if weight else y, rstd)


def _row_gradients(
    grad: Term, x: Term, centre: Term | None, rstd: Term, weight: Term | None
) -> tuple[Expression, Expression, Expression]:
    grad, column = reshaped(grad, x.shape), (x.shape[0], 1)

    def normal() -> Formula:
        centred = wide(x) - _beside(x, centre, column) if centre else wide(x)
        return centred * _beside(x, rstd, column)

    scaled = wide(grad) * _beside(x, weight, x.shape[1:]) if weight else wide(grad)
    own = normal()
    dx = scaled - own * mean(scaled * own, (1,))
    dx = dx - mean(scaled, (1,)) if centre else dx
    sums = total(wide(grad) * normal(), (0,)), total(wide(grad), (0,))
    return dx * _beside(x, rstd, column), *sums


@lowers("native_layer_norm_backward")
def _layer_norm_backward(
    call: Call, grad: Term, x: Term, shape: Any, centre: Term, rstd: Term, weight: Any, *rest: Any
) -> _Results:
    return _results(call, *_row_gradients(grad, _rows(x, shape), centre, rstd, weight))


@lowers("_fused_rms_norm_backward")
def _rms_norm_backward(
    call: Call, grad: Term, x: Term, shape: Any, rstd: Term, weight: Any, mask: Any
) -> _Results:
    return _results(call, *_row_gradients(grad, _rows(x, shape), None, rstd, weight)[:2])


# ---- Group norm


class _Groups:
    """The images keep their shape, so that they may be channels-last. Each channel is summed first,
    and only those sums are reshaped, to [images, groups, channels of a group].
    """

    def __init__(self, x: Term, groups: int) -> None:
        require_elements(x)
        self.x = x if x.rank > 2 else reshaped(x, (*x.shape, 1))
        self.pixel_axes = tuple(range(2, self.x.rank))
        self.shape = (x.shape[0], groups, x.shape[1] // groups)

    def grouped(self, by_channel: Expression) -> Formula:
        return viewed(by_channel, self.shape)

    def by_channel(self, grouped: Expression) -> Formula:
        """To broadcast over the images."""
        ones = (1,) * len(self.pixel_axes)
        return viewed(grouped, (*self.x.shape[:2], *ones))

    def parameter(self, vector: Term | None, default: int) -> Formula:
        if vector:
            return _beside(self.x, vector, self.shape[1:])
        return formula(language.constant(compute_dtype(self.x.dtype), self.shape[1:], [default]))

    def statistic(self, saved: Term) -> Formula:
        return _beside(self.x, saved, (*self.shape[:2], 1))


@lowers("native_group_norm")
def _group_norm(call: Call, x: Term, weight: Any, bias: Any, *sizes_and_eps: Any) -> _Results:
    """A group's variance is the mean of its channels' variances, plus that of their means."""
    *_, count, eps = sizes_and_eps
    groups = _Groups(x, count)
    means = mean(wide(groups.x), groups.pixel_axes)
    deviations = wide(groups.x) - means
    variances = groups.grouped(mean(deviations * deviations, groups.pixel_axes))
    centre = mean(groups.grouped(means), (2,))
    gaps = groups.grouped(means) - centre
    rstd = apply("rsqrt", mean(variances + gaps * gaps, (2,)) + float(eps))
    scale = rstd * groups.parameter(weight, 1)
    shift = groups.parameter(bias, 0) - scale * centre
    y = wide(groups.x) * groups.by_channel(scale) + groups.by_channel(shift)
    return _results(call, y, centre, rstd)


@lowers("native_group_norm_backward")
def _group_norm_backward(
    call: Call, grad: Term, x: Term, centre: Term, rstd: Term, weight: Any, *sizes_and_mask: Any
) -> _Results:
    """Each channel's two sums give all three gradients, so the images are read only twice."""
    _, _, pixels, count, _ = sizes_and_mask
    groups = _Groups(x, count)
    terms, images = reshaped(grad, groups.x.shape), groups.x
    middle, scale = groups.statistic(centre), groups.statistic(rstd)
    gain = groups.parameter(weight, 1)
    products = groups.grouped(total(wide(terms) * wide(images), groups.pixel_axes))
    plain = groups.grouped(total(wide(terms), groups.pixel_axes))
    along = (products - plain * middle) * scale  # the sum of grad * normal
    share = apply("div", language.expand(scale, groups.shape), pixels)
    slope = mean(along * gain, (2,)) * scale * share
    offset = slope * middle - mean(plain * gain, (2,)) * share
    dx = wide(terms) * groups.by_channel(scale * gain) - wide(images) * groups.by_channel(slope)
    return _results(call, dx + groups.by_channel(offset), total(along, (0,)), total(plain, (0,)))


# ---- Weight norm


def _slices(v: Term, dim: int) -> Term:
    """As [before, the axis that is kept, after]."""
    require_elements(v)
    dim %= v.rank
    return reshaped(v, (math.prod(v.shape[:dim]), v.shape[dim], math.prod(v.shape[dim + 1 :])))


@lowers("_weight_norm_interface")
def _weight_norm(call: Call, v: Term, g: Term, dim: int = 0) -> _Results:
    v = _slices(v, dim)
    length = apply("sqrt", total(wide(v) * wide(v), (0, 2)))
    return _results(call, wide(v) * (_beside(v, g, (v.shape[1], 1)) / length), length)


@lowers("_weight_norm_interface_backward")
def _weight_norm_backward(
    call: Call, grad: Term, v: Term, g: Term, norms: Term, dim: int
) -> _Results:
    v = _slices(v, dim)
    gain, length = (_beside(v, each, (v.shape[1], 1)) for each in (g, norms))
    terms = wide(reshaped(grad, v.shape))
    dg = total(terms * wide(v), (0, 2)) / length
    return _results(call, gain / length * terms - gain * dg / (length * length) * wide(v), dg)
