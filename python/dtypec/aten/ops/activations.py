"""Activations and their gradients, in the order of operations of PyTorch's kernels.

The order matters. In bf16, x * 3 / 6 is often a tie that x * 3 * (1 / 6) rounds the other way.
"""

from __future__ import annotations

import math
from typing import Any

from ... import language
from ...language import Expression, Term
from .. import probes
from ..formula import Formula, apply, rounded
from ..opmath import (
    common,
    dtype_of,
    in_opmath,
    is_reduced,
    on_cpu,
    on_cuda,
    operand,
    parameter,
    where,
)
from ..table import AtenCall, as_traced, lowers

as_traced("relu hardtanh leaky_relu sigmoid silu mish glu")

# ---- Piecewise linear


@in_opmath("threshold", unless=on_cuda)
def _threshold(call: AtenCall, x: Formula, threshold: Any, value: Any) -> Formula:
    return where(x <= _bound(call, threshold), common(call, value), x)


@in_opmath("threshold_backward", unless=on_cuda)
def _threshold_backward(call: AtenCall, grad: Formula, x: Formula, threshold: Any) -> Formula:
    return where(x <= _bound(call, threshold), 0, grad)


def _bound(call: AtenCall, value: Any) -> Formula:
    return common(call, value) if on_cuda(call) else parameter(call, value)


@in_opmath("hardtanh_backward")
def _hardtanh_backward(call: AtenCall, grad: Formula, x: Formula, low: Any, high: Any) -> Formula:
    """The kernels differ on a NaN."""
    if on_cuda(call):
        return where((x <= low) | (x >= high), 0, grad)
    return where((x > low) & (x < high), grad, 0)


@in_opmath("leaky_relu_backward")
def _leaky_relu_backward(
    call: AtenCall, grad: Formula, x: Formula, slope: float, is_result: bool
) -> Formula:
    return where(x > 0, grad, grad * slope)


@in_opmath("_prelu_kernel")
def _prelu(call: AtenCall, x: Formula, weight: Formula) -> Formula:
    return where(x > 0, x, weight * x)


@in_opmath("_prelu_kernel_backward")
def _prelu_backward(
    call: AtenCall, grad: Formula, x: Formula, weight: Formula
) -> tuple[Formula, Formula]:
    return where(x > 0, grad, weight * grad), where(x > 0, 0, x * grad)


@in_opmath("hardshrink")
def _hardshrink(call: AtenCall, x: Formula, lambd: float = 0.5) -> Formula:
    return where(apply("abs", x) <= operand(call, lambd), 0, x)


@in_opmath("softshrink")
def _softshrink(call: AtenCall, x: Formula, lambd: float = 0.5) -> Formula:
    is_rounded = on_cuda(call) or probes.softshrink_rounds_its_bound()
    bound = operand(call, lambd) if is_rounded else parameter(call, lambd)
    return x - apply("clamp", x, -bound, bound)


@in_opmath("hardshrink_backward softshrink_backward")
def _shrink_backward(call: AtenCall, grad: Formula, x: Formula, lambd: float) -> Formula:
    size, bound = apply("abs", x), operand(call, lambd)
    return where(size <= bound, 0, grad) if on_cuda(call) else where(size > bound, grad, 0)


_ONE_SIXTH = 0.1666666716337204  # as an f32, which the kernels use for f64 too


def _sixth(call: AtenCall, x: Formula) -> Formula:
    return x * _ONE_SIXTH if on_cuda(call) else x / 6


@in_opmath("hardsigmoid")
def _hardsigmoid(call: AtenCall, x: Formula) -> Formula:
    return _sixth(call, apply("clamp", x + 3, 0, 6))


@in_opmath("hardsigmoid_backward")
def _hardsigmoid_backward(call: AtenCall, grad: Formula, x: Formula) -> Formula:
    return where((x > -3) & (x < 3), grad * _ONE_SIXTH, 0)


@in_opmath("hardswish")
def _hardswish(call: AtenCall, x: Formula) -> Formula:
    return _sixth(call, x * apply("clamp", x + 3, 0, 6))


@in_opmath("hardswish_backward")
def _hardswish_backward(call: AtenCall, grad: Formula, x: Formula) -> Formula:
    return where(x <= -3, 0, where(x >= 3, grad, grad * (x / 3 + 0.5)))


# ---- Exponential linear units


@in_opmath("elu")
def _elu(
    call: AtenCall, x: Formula, alpha: float = 1, scale: float = 1, input_scale: float = 1
) -> Formula:
    below = apply("expm1", x * input_scale) * (parameter(call, alpha) * scale)
    return where(x >= 0, x * scale, below)


lowers("celu")(lambda call, x, alpha=1.0: language.call("celu", x, alpha))


@in_opmath("elu_backward")
def _elu_backward(
    call: AtenCall,
    grad: Formula,
    alpha: float,
    scale: float,
    input_scale: float,
    is_result: bool,
    x: Formula,
) -> Formula:
    floor, scaled = parameter(call, alpha) * scale, grad * input_scale
    below = scaled * (x + floor) if is_result else scaled * floor * apply("exp", x * input_scale)
    return (
        where(x <= 0, below, grad * scale) if on_cuda(call) else where(x > 0, grad * scale, below)
    )


# ---- Sigmoids


@in_opmath("sigmoid_backward", unless=lambda call: on_cuda(call) or dtype_of(call) == "f16")
def _sigmoid_backward(call: AtenCall, grad: Formula, y: Formula) -> Formula:
    return grad * (1 - y) * y


@in_opmath("tanh_backward", unless=on_cuda)
def _tanh_backward(call: AtenCall, grad: Formula, y: Formula) -> Formula:
    return grad * (1 - y * y)


@in_opmath("silu_backward")
def _silu_backward(call: AtenCall, grad: Formula, x: Formula) -> Formula:
    sigmoid = apply("sigmoid", x)
    return grad * sigmoid * (1 + x * (1 - sigmoid))


@in_opmath("softplus")
def _softplus(call: AtenCall, x: Formula, beta: float = 1, threshold: float = 20) -> Formula:
    return where(x * beta > threshold, x, apply("log1p", apply("exp", x * beta)) / beta)


@in_opmath("softplus_backward")
def _softplus_backward(
    call: AtenCall, grad: Formula, x: Formula, beta: float, threshold: float
) -> Formula:
    power = apply("exp", x * beta)
    return where(x * beta > threshold, grad, grad * power / (power + 1))


@in_opmath("mish_backward")
def _mish_backward(call: AtenCall, grad: Formula, x: Formula) -> Formula:
    gate = apply("tanh", apply("softplus", x))
    return grad * (gate + x * apply("sigmoid", x) * (1 - gate * gate))


@in_opmath("log_sigmoid_forward")
def _log_sigmoid(call: AtenCall, x: Formula) -> tuple[Expression, Expression]:
    """The CPU's kernel keeps the exponential for the gradient. CUDA's buffer is empty."""
    small = apply("exp", -apply("abs", x))
    kept = small if on_cpu(call) else language.call("full", call.dtype, call.results[1].shape, 0)
    return apply("minimum", x, 0) - apply("log1p", small), kept


@in_opmath("log_sigmoid_backward")
def _log_sigmoid_backward(call: AtenCall, grad: Formula, x: Formula, kept: Formula) -> Formula:
    small = kept if on_cpu(call) else apply("exp", -apply("abs", x))
    share = small / (1 + small)
    return where(x < 0, 1 - share, share) * grad


@lowers("glu_backward")
def _glu_backward(call: AtenCall, grad: Term, x: Term, dim: int) -> Expression:
    """The CPU's kernel stores the sigmoid, and so rounds it."""
    half = grad.shape[dim]
    values, gates = (operand(call, language.narrow(x, dim, at, at + half)) for at in (0, half))
    sigmoid, wide_grad = apply("sigmoid", gates), operand(call, grad)
    sigmoid = operand(call, sigmoid) if on_cpu(call) else sigmoid
    parts = sigmoid * wide_grad, (1 - sigmoid) * sigmoid * values * wide_grad
    return language.call("concat", language.tensors(rounded(call, each) for each in parts), dim)


# ---- GELU
#
# Both forms are x times a number of the form (1 + f(x)) / 2. Below about -3 that sum cancels, and a
# 16-bit result shows just how f was rounded. So there these take the CPU kernel's own steps.

_CUBIC = 0.044715
_TANH_SCALE = math.sqrt(2 / math.pi)
_DENSITY_SCALE = 1 / math.sqrt(2 * math.pi)


def _normal_cdf(call: AtenCall, x: Formula, bell: Formula) -> Formula:
    """`bell` is exp(-x^2 / 2). The CPU's erf is formula 7.1.26 of Abramowitz and Stegun."""
    if on_cuda(call) or dtype_of(call) == "f64":
        return 0.5 * (1 + apply("erf", x * math.sqrt(0.5)))
    t = 1 / (0.3275911 * math.sqrt(0.5) * apply("abs", x) + 1)
    series = t * 1.061405429
    for coefficient in (-1.453152027, 1.421413741, -0.284496736, 0.254829592):
        series = (series + coefficient) * t
    erf = 1 - series * bell
    return 0.5 * (1 + where(x < 0, -erf, erf))


def _tanh_of_cubic(x: Formula) -> Formula:
    """As 2 sigmoid(2 u) - 1, which is quicker, and loses only digits that adding 1 would lose."""
    return 2 * apply("sigmoid", x * (2 * _TANH_SCALE + 2 * _TANH_SCALE * _CUBIC * (x * x))) - 1


@lowers("gelu")
def _gelu(call: AtenCall, input: Term, approximate: str = "none") -> Expression:
    if on_cuda(call) or not is_reduced(call):
        return apply("gelu_tanh" if approximate == "tanh" else "gelu", input)
    x = operand(call, input)
    if approximate == "tanh":
        return rounded(call, 0.5 * x * (1 + _tanh_of_cubic(x)))
    return rounded(call, x * _normal_cdf(call, x, apply("exp", x * x * -0.5)))


@in_opmath("gelu_backward")
def _gelu_backward(call: AtenCall, grad: Formula, x: Formula, approximate: str = "none") -> Formula:
    if approximate == "tanh":
        tanh = _tanh_of_cubic(x)
        inner_slope = _TANH_SCALE * (1 + 3 * _CUBIC * (x * x))
        return grad * (0.5 * (1 + tanh) + 0.5 * x * (1 - tanh * tanh) * inner_slope)
    bell = apply("exp", x * x * -0.5)
    return grad * (_normal_cdf(call, x, bell) + x * (_DENSITY_SCALE * bell))


# ---- Dropout. torch_compile/dropout.py has the forward pass use this op too.


@lowers("native_dropout_backward")
def _dropout_backward(call: AtenCall, grad: Term, mask: Term, scale: float) -> Expression:
    """A dropped infinity gives NaN, so this multiplies and does not select."""
    return rounded(call, operand(call, grad) * where(mask, parameter(call, scale), 0))
