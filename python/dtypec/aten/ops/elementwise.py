"""Elementwise arithmetic, comparisons and casts, rounded as PyTorch's kernels round them.

Where the CPU's kernel has a vector loop and a scalar one that round differently, these follow the
vector loop, unless the whole tensor is too short for it.
"""

from __future__ import annotations

import math
from typing import Any

from ... import language
from ...errors import UntranslatableError
from ...language import Expression, Term
from .. import probes
from ..formula import Formula, apply, formula, rounded, wide
from ..opmath import (
    common,
    dtype_of,
    in_opmath,
    is_reduced,
    multiply_add,
    on_cpu,
    on_cuda,
    operand,
    parameter,
    where,
)
from ..table import AtenCall, as_traced, lowers

as_traced("neg abs sign sgn floor ceil trunc round frac reciprocal sqrt deg2rad rad2deg")
as_traced("exp exp2 expm1 log log2 log10 log1p erf erfc erfinv sinc hypot logaddexp")
as_traced("sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh")
as_traced("eq ne lt le gt ge isnan isinf isposinf isneginf nan_to_num")
as_traced("maximum minimum fmax fmin clamp clamp_min clamp_max where masked_fill")
as_traced("bitwise_not bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift")
as_traced("logical_not logical_and logical_or logical_xor")

lowers("__lshift__")(lambda call, x, bits: apply("shift_left", x, bits))
lowers("__rshift__")(lambda call, x, bits: apply("shift_right", x, bits))

_VECTOR_LOOP_STEP = 32  # elements of 16 bits
_LARGEST_F8E4M3 = 448.0


def _takes_scalar_loop(call: AtenCall) -> bool:
    count = math.prod(call.shape)
    is_short = isinstance(count, int) and count < _VECTOR_LOOP_STEP
    return is_short and on_cpu(call) and is_reduced(call) and probes.short_loops_round_each_step()


# ---- Casts and copies


def _converted(call: AtenCall, x: Any) -> Formula:
    if dtype_of(call) == "f8e4m3" and probes.fp8_saturates():
        x = apply("clamp", parameter(call, x), -_LARGEST_F8E4M3, _LARGEST_F8E4M3)
    return common(call, x)


@lowers("_to_copy prims.convert_element_type")
def _to_copy(call: AtenCall, x: Term, *dtype: Any, **options: Any) -> Expression:
    return _converted(call, x)


@lowers("copy fill")
def _copy(call: AtenCall, target: Term, source: Any, non_blocking: bool = False) -> Expression:
    """The source may have more axes than the target, if their sizes are 1."""
    if isinstance(source, Term) and source.rank > target.rank:
        source = language.reshape(source, source.shape[source.rank - target.rank :])
    return language.expand(_converted(call, source), call.shape)


# ---- Sums


def _addend(call: AtenCall, x: Any) -> Formula:
    """On CUDA a Python number is a parameter of the kernel. On the CPU it becomes a tensor."""
    return parameter(call, x) if on_cuda(call) and not isinstance(x, Term) else operand(call, x)


@lowers("add")
def _add(call: AtenCall, x: Any, other: Any, alpha: Any = 1) -> Expression:
    a, b = _addend(call, x), _addend(call, other)
    if alpha == 1:
        return rounded(call, a + b)
    if _takes_scalar_loop(call):
        return common(call, a) + common(call, alpha) * common(call, b)
    if is_reduced(call):
        return rounded(call, a + _addend(call, alpha) * b)
    return multiply_add(call, alpha, b, a)


@lowers("sub")
def _sub(call: AtenCall, x: Any, other: Any, alpha: Any = 1) -> Expression:
    if alpha == 1:
        return rounded(call, _addend(call, x) - _addend(call, other))
    return _add(call, x, other, -alpha)


lowers("rsub")(lambda call, x, other, alpha=1: _sub(call, other, x, alpha))


@in_opmath("addcmul")
def _addcmul(call: AtenCall, x: Formula, a: Formula, b: Formula, value: Any = 1) -> Formula:
    if value == 1:
        return x + a * b if is_reduced(call) else multiply_add(call, a, b, x)
    if on_cuda(call):
        return multiply_add(call, value, a * b, x)
    return multiply_add(call, parameter(call, value) * a, b, x)


@in_opmath("addcdiv")
def _addcdiv(call: AtenCall, x: Formula, a: Formula, b: Formula, value: Any = 1) -> Formula:
    if on_cuda(call):
        return multiply_add(call, value, a / b, x)
    return x + parameter(call, value) * a / b


@in_opmath("lerp")
def _lerp(call: AtenCall, start: Formula, end: Formula, weight: Any) -> Formula:
    """It starts from the nearer end, so that a weight of 1 gives the end exactly."""
    share = parameter(call, weight)
    if isinstance(weight, int | float):
        step, base = (share, start) if abs(weight) < 0.5 else (share - 1, end)
    else:
        is_small = apply("abs", share) < 0.5
        step, base = where(is_small, share, share - 1), where(is_small, start, end)
    return multiply_add(call, step, end - start, base)


# ---- Products and quotients


def _is_parameter(call: AtenCall, x: Any) -> bool:
    """Whether the second operand of a product or a quotient escapes rounding to 16 bits."""
    return not isinstance(x, Term) or (on_cpu(call) and all(size == 1 for size in x.shape))


def _factor(call: AtenCall, x: Any) -> Formula:
    return parameter(call, x) if _is_parameter(call, x) else operand(call, x)


@lowers("mul")
def _mul(call: AtenCall, x: Any, other: Any) -> Expression:
    return rounded(call, _addend(call, x) * _factor(call, other))


def _quotient(call: AtenCall, x: Any, other: Any) -> Formula:
    """CUDA's kernel multiplies by the reciprocal of a Python number."""
    if on_cuda(call) and not isinstance(other, Term):
        return operand(call, x) * parameter(call, 1 / formula(language.cast(other, "f64")))
    return operand(call, x) / _factor(call, other)


@lowers("div")
def _div(call: AtenCall, x: Any, other: Any, *, rounding_mode: str | None = None) -> Expression:
    if rounding_mode is None:
        return rounded(call, _quotient(call, x, other))
    if rounding_mode == "floor":
        return _floor_divide(call, x, other)
    if not language.is_float(dtype_of(call)):
        a, b = common(call, x), common(call, other)
        return apply("floor_div", a - apply("fmod", a, b), b)
    quotient = _quotient(call, x, other)
    whole = apply("trunc", quotient if _is_parameter(call, other) else common(call, quotient))
    return rounded(call, whole)


@lowers("floor_divide")
def _floor_divide(call: AtenCall, x: Any, other: Any) -> Expression:
    if language.is_float(dtype_of(call)):
        raise UntranslatableError("PyTorch's kernel rounds its steps in its own way")
    return apply("floor_div", common(call, x), common(call, other))


@lowers("remainder fmod")
def _remainder(call: AtenCall, x: Any, other: Any) -> Expression:
    if language.is_float(dtype_of(call)) and on_cpu(call):
        raise UntranslatableError("PyTorch's kernel is vectorised, and dtypec's is not")
    return apply("fmod" if call.name == "fmod" else "mod", common(call, x), common(call, other))


@lowers("rsqrt")
def _rsqrt(call: AtenCall, x: Any) -> Expression:
    return apply("reciprocal", apply("sqrt", x)) if _takes_scalar_loop(call) else apply("rsqrt", x)


@lowers("pow")
def _pow(call: AtenCall, x: Any, exponent: Any) -> Expression:
    """A cube and an inverse square round at each step. The CPU's f16 kernel has no such cases."""
    base = common(call, x)
    if not isinstance(exponent, int | float):
        return apply("pow", base, common(call, exponent))
    if exponent in (0, 1):
        return base if exponent else language.expand(common(call, 1), call.shape)
    if not language.is_float(dtype_of(call)) and exponent < 0:
        raise UntranslatableError("PyTorch refuses a negative power of an integer")
    if dtype_of(call) == "f16" and on_cpu(call):
        return apply("pow", base, language.call("full", call.dtype, (), exponent))
    if exponent in (3, -2):
        return base * base * base if exponent == 3 else apply("reciprocal", base * base)
    return _rsqrt(call, base) if exponent == -0.5 else apply("pow", base, exponent)


# ---- Signs


def _is_negative(x: Expression, dtype: str) -> Formula:
    """Reads the sign bit, which a zero and a NaN have too."""
    bits = {"f16": "DT_I16", "bf16": "DT_I16", "f32": "DT_I32", "f64": "DT_I64"}.get(dtype)
    return apply("lt", language.call("bitcast", x, bits) if bits else x, 0)


lowers("signbit")(lambda call, x: _is_negative(x, x.dtype))


@lowers("copysign")
def _copysign(call: AtenCall, x: Term, sign: Any) -> Expression:
    size = apply("abs", common(call, x))
    return where(_is_negative(common(call, sign), dtype_of(call)), -size, size)


@lowers("heaviside")
def _heaviside(call: AtenCall, x: Term, at_zero: Term) -> Expression:
    return where(apply("eq", x, 0), at_zero, common(call, wide(x) > 0))


# ---- Logarithms


@in_opmath("xlogy special_xlog1py", unless=lambda call: True)
def _xlogy(call: AtenCall, x: Any, y: Any) -> Formula:
    x, y = common(call, x), common(call, y)
    logarithm = apply("log" if call.name == "xlogy" else "log1p", y)
    return where(apply("eq", x, 0) & apply("eq", y, y), 0, x * logarithm)


def _probability_bounds(call: AtenCall, eps: float) -> tuple[Formula, Formula]:
    low = common(call, eps) if on_cpu(call) else parameter(call, eps)
    return low, 1 - low


@in_opmath("logit", unless=on_cpu)
def _logit(call: AtenCall, x: Formula, eps: float | None = None) -> Formula:
    if eps is not None and eps >= 0:
        low, high = _probability_bounds(call, eps)
        x = where(x < low, low, where(x > high, high, x))
    return apply("log", x / (1 - x))


@in_opmath("logit_backward", unless=on_cpu)
def _logit_backward(call: AtenCall, grad: Formula, x: Formula, eps: float | None = None) -> Formula:
    slope = grad / (x * (1 - x))
    if eps is None or eps < 0:
        return where((x >= 0) & (x <= 1), slope, math.nan)
    low, high = _probability_bounds(call, eps)
    return where((x >= low) & (x <= high), slope, 0)
