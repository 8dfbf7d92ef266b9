"""Interpolation and adaptive average pooling, forward and backward.

Both are separable, so backward goes one axis at a time, and rounds once. It is a gather: an input
looks at a few outputs from `first` on, among which are all that read it, and takes from each the
weight that the output gave it. For linear interpolation from 2 elements to 4:

    outputs    0    1    2    3
    input 0    1  .75  .25    -
    input 1    -  .25  .75    1
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ... import language, sizes
from ...errors import UntranslatableError
from ...language import Expression, Term, op
from ..axes import reshaped, resized, total, viewed
from ..formula import Formula, apply, compute_dtype, formula, rounded, wide
from ..table import AtenCall, lowers

# The weight that outputs give to inputs. Both are positions, in i64.
_Weights = Callable[[Formula, Formula], Formula]

_NEAREST = [f"{op}{n}d" for op in ("upsample_nearest", "_upsample_nearest_exact") for n in "123"]
_LINEAR = ["upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"]


def _widened(x: Term) -> Term:
    if 0 in x.shape or not language.is_float(x.dtype):
        raise UntranslatableError
    return Term(wide(x), compute_dtype(x.dtype), x.shape)


def _arange(count: Any, shape: Sequence[int]) -> Formula:
    return viewed(language.call("arange", "DT_I64", count), shape)


def _summed_runs(grad: Term, axis: int, length: Any, run: Any) -> Term:
    runs = reshaped(grad, (*grad.shape[:axis], length, run, *grad.shape[axis + 1 :]))
    shape = resized(grad.shape, axis, length)
    return Term(viewed(total(runs, (axis + 1,)), shape), grad.dtype, shape)


def _gathered(
    grad: Term,
    axis: int,
    length: Any,
    taps: Any,
    first: Callable[[Formula], Any],
    weights: _Weights,
) -> Term:
    """The gradient along one axis. Each input looks at `taps` outputs."""
    count = grad.shape[axis]
    inputs = _arange(length, (length, 1))
    outputs = apply("maximum", first(inputs), 0) + _arange(taps, (1, taps))
    along = resized((1,) * grad.rank, axis, length * taps)
    weight = viewed(op("where", outputs < count, weights(outputs, inputs), 0), along)
    index = viewed(op("minimum", outputs, count - 1), (length * taps,))
    terms = op(
        "where", op("ne", weight, 0), weight * language.call("index_select", grad, axis, index), 0
    )
    shape = resized(grad.shape, axis, length * taps)
    return _summed_runs(Term(terms, grad.dtype, shape), axis, length, taps)


# ---- Interpolation


class _Resize(NamedTuple):
    axis: int
    old: Any
    new: Any
    factor: float | None  # if it differs from new / old

    @property
    def repeats(self) -> int | None:
        """How often nearest interpolation repeats each input, if that is exact in f32."""
        counts = () if self.factor else (1, 2, 3, 4, 5, 6, 7, 8, 16, 32)
        return next((count for count in counts if self.old * count == self.new), None)

    def step(self, dtype: str, aligns_corners: bool = False) -> Formula:
        """The distance between neighbouring outputs, in inputs."""
        old, new = self.old, self.new
        if aligns_corners:
            old, new = (old - 1) * sizes.minimum(new - 1, 1), sizes.maximum(new - 1, 1)
        elif self.factor:
            return formula(language.call("full", language.enumerator(dtype), (), 1 / self.factor))
        return formula(language.cast(old, dtype)) / language.cast(new, dtype)

    def outputs_within(self, inputs: int, aligns_corners: bool = False) -> Any:
        """No fewer than lie within a distance of so many inputs, with two to spare."""
        old = sizes.maximum(self.old - 1, 1) if aligns_corners else self.old
        new = self.new + 1 if self.factor else self.new
        if self.repeats and not aligns_corners:
            return inputs * self.repeats + 2
        return sizes.minimum((inputs * new + old - 1) // old + 2, self.new)


def _resizes(old: Sequence[Any], new: Sequence[Any], factors: Sequence[Any]) -> list[_Resize]:
    """PyTorch's kernels disagree on a factor that leaves a length as it is, or doubles it."""
    resizes = []
    for axis, factor in enumerate((*factors, None, None, None)[: len(old) - 2], 2):
        if not isinstance(factor, float | int | None):
            raise UntranslatableError("its scale factor is known only at run time")
        is_exact = not factor or (factor % 1 == 0 and old[axis] * int(factor) == new[axis])
        is_known = isinstance(old[axis], int) and isinstance(new[axis], int)
        if not is_exact and (not is_known or new[axis] in (old[axis], 2 * old[axis])):
            raise UntranslatableError("its scale factor does not give a whole length")
        resizes.append(_Resize(axis, old[axis], new[axis], None if is_exact else factor))
    return resizes


def _interpolated(call: AtenCall, x: Term, factors: Sequence[Any], **options: Any) -> Expression:
    if 0 in x.shape or call.overload != "default":
        raise UntranslatableError
    resizes = _resizes(x.shape, call.shape, factors)
    if not any(each.factor for each in resizes):
        return language.call("interpolate", x, call.shape[2:], **options)
    if not all(factors):
        raise UntranslatableError
    return language.call("interpolate", x, scale_factor=language.reals(factors), **options)


@lowers(" ".join(_NEAREST))
def _nearest(call: AtenCall, x: Term, size: Any, *factors: Any) -> Expression:
    mode = "DT_NEAREST_EXACT" if "exact" in call.name else "DT_NEAREST"
    return _interpolated(call, x, factors, mode=mode)


@lowers(" ".join([*_LINEAR, "upsample_bicubic2d"]))
def _smooth(call: AtenCall, x: Term, size: Any, aligns_corners: bool, *factors: Any) -> Expression:
    if not language.is_float(x.dtype):
        raise UntranslatableError
    mode = "DT_CUBIC" if "cubic" in call.name else "DT_LINEAR"
    return _interpolated(call, x, factors, mode=mode, align_corners=aligns_corners)


def _first_output(position: Formula, step: Formula, offset: float) -> Expression:
    """One that lies no further on than this position among the inputs."""
    estimate = apply("floor", position / op("maximum", step, 1e-9) - offset)
    return language.cast(op("maximum", estimate, 0), "i64")


def _nearest_gradient(grad: Term, resize: _Resize, offset: float) -> Term:
    if resize.repeats:
        return _summed_runs(grad, resize.axis, resize.old, resize.repeats)
    step = resize.step("f32")

    def first(inputs: Formula) -> Expression:
        return _first_output(formula(language.cast(inputs, "f32")), step, offset)

    def weights(outputs: Formula, inputs: Formula) -> Formula:
        source = language.cast(op("floor", step * (outputs + offset)), "i64")
        is_read = op("eq", op("minimum", source, resize.old - 1), inputs)
        return formula(language.cast(is_read, grad.dtype))

    return _gathered(grad, resize.axis, resize.old, resize.outputs_within(1), first, weights)


@lowers(" ".join(f"{name}_backward" for name in _NEAREST))
def _nearest_backward(call: AtenCall, grad: Term, size: Any, old: Any, *factors: Any) -> Expression:
    result = _widened(grad)
    for resize in _resizes(call.shape, grad.shape, factors):
        result = _nearest_gradient(result, resize, 0.5 if "exact" in call.name else 0.0)
    return rounded(call, result)


def _linear_gradient(grad: Term, resize: _Resize, aligns_corners: bool) -> Term:
    step, offset = resize.step(grad.dtype, aligns_corners), 0.0 if aligns_corners else 0.5

    def real(position: Formula) -> Formula:
        return formula(language.cast(position, grad.dtype))

    def first(inputs: Formula) -> Expression:
        return _first_output(real(inputs) - (1 - offset), step, offset)

    def weights(outputs: Formula, inputs: Formula) -> Formula:
        source = apply("clamp", step * (real(outputs) + offset) - offset, 0, resize.old - 1)
        return apply("relu", 1 - apply("abs", source - real(inputs)))

    taps = resize.outputs_within(2, aligns_corners)
    return _gathered(grad, resize.axis, resize.old, taps, first, weights)


@lowers(" ".join(f"{name}_backward" for name in _LINEAR))
def _linear_backward(
    call: AtenCall, grad: Term, size: Any, old: Any, aligns_corners: bool, *factors: Any
) -> Expression:
    result = _widened(grad)
    for resize in _resizes(call.shape, grad.shape, factors):
        if resize.old != resize.new:
            result = _linear_gradient(result, resize, aligns_corners)
    return rounded(call, result)


# ---- Adaptive pooling. Output i has the inputs from floor(i * old / new) to ceil((i + 1) * ...).


@lowers("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def _adaptive_avg_pool(call: AtenCall, x: Term, size: Sequence[Any]) -> Expression:
    return rounded(call, language.call("adaptive_pool", _widened(x), "DT_MEAN", size))


def _adaptive_gradient(grad: Term, axis: int, old: Any) -> Term:
    new = grad.shape[axis]

    def weights(outputs: Formula, inputs: Formula) -> Formula:
        start = apply("floor_div", outputs * old, new)
        end = apply("floor_div", outputs * old + (old + new - 1), new)
        is_inside = (start <= inputs) & (inputs < end)
        return formula(language.cast(is_inside, grad.dtype)) / (end - start)

    taps = 1 if old % new == 0 else (new + old - 1) // old + 1
    return _gathered(grad, axis, old, taps, lambda i: op("floor_div", i * new, old), weights)


@lowers("_adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward")
def _adaptive_avg_pool_backward(call: AtenCall, grad: Term, x: Term) -> Expression:
    result = _widened(grad)
    for axis, length in enumerate(x.shape):
        if length != grad.shape[axis]:
            result = _adaptive_gradient(result, axis, length)
    return rounded(call, result)
