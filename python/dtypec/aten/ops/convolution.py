"""Convolutions and their gradients, on the CPU.

The input's gradient is the transposed convolution by the same weight, and the other way round. The
weight's gradient is one op for both, in which the input and the result's gradient change places.
"""

from __future__ import annotations

from typing import Any

from ... import language
from ...errors import UntranslatableError
from ...from_torch.table import listed
from ...language import Expression, Term
from ..axes import padded, total, viewed
from ..formula import rounded, wide
from ..table import AtenCall, Cost, lowers
from .products import require_fast_products


def _slide(call: AtenCall, x: Term, weight: Term, groups: Any, **lists: Any) -> dict[str, Any]:
    """The options that all the convolution ops take."""
    require_fast_products(call, x, weight)
    options = {name: listed(value, weight.rank - 2) for name, value in lists.items()}
    numbers = (groups, *weight.shape, *(value for each in options.values() for value in each))
    if not all(isinstance(number, int) for number in numbers):
        raise UntranslatableError("its window is known only at run time")
    if 0 in (*x.shape, *weight.shape) or x.rank != weight.rank:
        raise UntranslatableError
    return options | {"groups": groups}


@lowers("convolution", Cost.COMPUTE)
def _convolution(call: AtenCall, x: Term, weight: Term, bias: Any, *options: Any) -> Expression:
    stride, padding, dilation, is_transposed, output_padding, groups = options
    slide = _slide(call, x, weight, groups, stride=stride, padding=padding, dilation=dilation)
    if not is_transposed:
        return language.call("conv", x, weight, bias, **slide)
    return language.call("conv_transpose", x, weight, bias, output_padding=output_padding, **slide)


def _input_gradient(grad: Term, x: Term, weight: Term, slide: dict[str, Any]) -> Expression:
    """No window reaches the last few elements of an axis, unless the stride divides its length.

    If their number is known only at run time, the most is computed and then cropped.
    """
    extra, lengths = [], []
    for i, window in enumerate(weight.shape[2:]):
        stride, padding, dilation = (slide[key][i] for key in ("stride", "padding", "dilation"))
        reached = (grad.shape[2 + i] - 1) * stride + (window - 1) * dilation + 1 - 2 * padding
        rest = x.shape[2 + i] - reached
        extra.append(rest if isinstance(rest, int) else stride - 1)
        lengths.append(reached + extra[-1])
    whole = language.call("conv_transpose", grad, weight, output_padding=extra, **slide)
    result = Term(whole, x.dtype, (*x.shape[:2], *lengths))
    for axis, length in enumerate(lengths, 2):
        result = padded(result, axis, 0, x.shape[axis] - length)
    return result


@lowers("convolution_backward", Cost.COMPUTE)
def _convolution_backward(
    call: AtenCall, grad: Term, x: Term, weight: Term, bias_sizes: Any, *options: Any
) -> list[Expression | None]:
    stride, padding, dilation, is_transposed, output_padding, groups, mask = options
    slide = _slide(call, x, weight, groups, stride=stride, padding=padding, dilation=dilation)
    extra = listed(output_padding, weight.rank - 2)
    if is_transposed and any(a >= b for a, b in zip(extra, slide["stride"], strict=True)):
        raise UntranslatableError("its output padding is a whole stride")
    results: list[Expression | None] = [None] * 3
    if mask[0] and is_transposed:
        results[0] = language.call("conv", grad, weight, **slide)
    elif mask[0]:
        results[0] = _input_gradient(grad, x, weight, slide)
    if mask[1]:
        operands = (grad, x) if is_transposed else (x, grad)
        results[1] = language.call("conv_weight_gradient", *operands, weight.shape[2:], **slide)
    if mask[2]:
        sums = total(wide(grad), (0, *range(2, grad.rank)))
        results[2] = rounded(call, viewed(sums, grad.shape[1:2]), 2)
    return results
