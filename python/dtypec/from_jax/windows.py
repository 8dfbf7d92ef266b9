"""Convolutions and pools."""

from __future__ import annotations

import math
from collections.abc import Iterable

from .. import language
from ..language import Expression, Term, call, op, sample
from .primitives import Equation, translates

_MAX_SPATIAL_AXES = 3


def _padded(
    x: Expression, first_axis: int, padding: Iterable[tuple[int, int]], fill: float
) -> Expression:
    """A negative amount crops."""
    for axis, (low, high) in enumerate(padding, first_axis):
        x = call("pad", x, axis, int(low), int(high), fill) if low or high else x
    return x


def _transposed(equation: Equation, images: Expression, kernel: Term) -> Expression:
    """A convolution of an input that has been spread out, as lax.conv_transpose makes.

    That is a transposed convolution with the kernel reversed, which pads by a whole window.
    """
    params = equation.params
    groups, dilation = params["feature_group_count"], params["rhs_dilation"]
    filters, channels, *window = kernel.shape
    weight = language.reshape(kernel, (groups, filters // groups, channels, *window))
    weight = language.reshape(call("transpose", weight, 1, 2), (-1, filters // groups, *window))
    for axis in range(2, kernel.rank):
        weight = call("slice", weight, axis, -1, "DT_END", -1)
    options = {"stride": params["lhs_dilation"], "dilation": dilation, "groups": groups}
    whole = call("conv_transpose", images, weight, **options)
    reaches = [step * (size - 1) for step, size in zip(dilation, window, strict=True)]
    pairs = zip(params["padding"], reaches, strict=True)
    result = _padded(whole, 2, [(low - reach, high - reach) for (low, high), reach in pairs], 0)
    for axis, step in enumerate(params["window_strides"], 2):
        result = call("slice", result, axis, 0, "DT_END", step) if step > 1 else result
    return result


@translates("conv_general_dilated")
def _convolution(equation: Equation, x: Term, kernel: Term) -> Expression:
    params, numbers = equation.params, equation.params["dimension_numbers"]
    if params["batch_group_count"] != 1 or not 0 < x.rank - 2 <= _MAX_SPATIAL_AXES:
        result = equation.typed_as(op("conv", sample(x, 3), sample(kernel, 3)))
    else:
        images = language.permute(x, numbers.lhs_spec)
        weight = language.permute(kernel, numbers.rhs_spec)
        if set(params["lhs_dilation"]) != {1}:
            shape = tuple(kernel.shape[axis] for axis in numbers.rhs_spec)
            convolved = _transposed(equation, images, Term(weight, kernel.dtype, shape))
        else:
            convolved = call(
                "conv",
                _padded(images, 2, params["padding"], 0),
                weight,
                stride=params["window_strides"],
                dilation=params["rhs_dilation"],
                groups=params["feature_group_count"],
            )
        result = language.permute(convolved, [numbers.out_spec.index(i) for i in range(x.rank)])
    return result if equation.results[0].dtype == x.dtype else call("cast", result, equation.dtype)


@translates("reduce_window_max reduce_window_min reduce_window_sum")
def _pool(equation: Equation, x: Term) -> Expression:
    """The axes that the window moves along go last, and the others become one."""
    params = equation.params
    reduction = equation.name.rpartition("_")[2]
    window, strides = params["window_dimensions"], params["window_strides"]
    spatial = [axis for axis in range(x.rank) if window[axis] > 1 or strides[axis] > 1]
    is_dilated = {*params["base_dilation"], *params["window_dilation"]} != {1}
    if is_dilated or not 0 < len(spatial) <= _MAX_SPATIAL_AXES or not language.is_float(x.dtype):
        element = call("assume_range", sample(x), -math.inf, math.inf)
        return equation.typed_as(element if reduction == "sum" else sample(x))
    fill = {"max": -math.inf, "min": math.inf, "sum": 0}[reduction]
    order = [*(axis for axis in range(x.rank) if axis not in spatial), *spatial]
    lengths = [x.shape[axis] + sum(params["padding"][axis]) for axis in spatial]
    planes = language.permute(_padded(x, 0, params["padding"], fill), order)
    pooled = call(
        "pool",
        language.reshape(planes, (1, -1, *lengths)),
        f"DT_{reduction.upper()}",
        [window[axis] for axis in spatial],
        [strides[axis] for axis in spatial],
    )
    result = language.reshape(pooled, [equation.shape[axis] for axis in order])
    return language.permute(result, [order.index(axis) for axis in range(x.rank)])
