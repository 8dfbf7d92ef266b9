"""Elementwise ops and casts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from ... import language
from ...language import Expression, Term, UntranslatableError, cast, cast_like, op, sample
from ...translation import Call
from ..table import call_overload, torch_dtype, translates


def _namesake(names: str) -> None:
    """The first name is the language's."""
    name = names.split()[0]

    @translates(names)
    def translate(call: Call, *args: Any, **kwargs: Any) -> Expression:
        if set(kwargs) - {"input", "other", "self", "exponent"}:
            raise UntranslatableError
        return op(name, *args, *(kwargs[key] for key in sorted(kwargs, key="input".__ne__)))


for _names in (
    *"floor relu exp log reciprocal sqrt rsqrt sin cos tanh erf silu isnan isinf".split(),
    *"ceil sign isfinite exp2 expm1 log2 log10 log1p tan sinh cosh erfc erfinv fmod".split(),
    *"relu6 selu hardsigmoid hardswish mish log_sigmoid".split(),
    *(f"a{name} arc{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()),
    *("trunc fix", "shift_left bitwise_left_shift", "shift_right bitwise_right_shift"),
    *("neg negative", "abs absolute", "sigmoid expit", "mul multiply"),
    *("maximum", "minimum", "floor_div floor_divide", "mod remainder"),
    *("eq", "ne not_equal", "lt less", "le less_equal", "gt greater", "ge greater_equal"),
    *("not bitwise_not", "and bitwise_and", "or bitwise_or", "xor bitwise_xor"),
):
    _namesake(_names)


def _formula(names: str, spell: Callable[..., Expression]) -> None:
    translates(names, is_formula=True)(
        lambda call, *args, **kwargs: call_overload(spell, *args, **kwargs)
    )


def _truth(x: Any) -> Any:
    return x if isinstance(x, Term) and x.dtype == "bool" else cast(x, "bool")


def _ignoring_nans(name: str, x: Term, other: Term) -> Expression:
    """fmax and fmin give the side that is a number."""
    extreme = op(name, x, other)
    for side, kept in ((x, other), (other, x)):
        if language.is_float(side.dtype):
            extreme = op("where", op("isnan", side), cast_like(kept, op(name, x, other)), extreme)
    return extreme


_formula("square", lambda x: op("pow", x, 2))
_formula("fmax", lambda input, other: _ignoring_nans("maximum", input, other))
_formula("fmin", lambda input, other: _ignoring_nans("minimum", input, other))
_formula("isposinf", lambda x: op("and", op("isinf", x), op("gt", x, 0)))
_formula("isneginf", lambda x: op("and", op("isinf", x), op("lt", x, 0)))
_formula("logical_not", lambda x: op("not", _truth(x)))
_formula("logical_and", lambda x, other: op("and", _truth(x), _truth(other)))
_formula("logical_or", lambda x, other: op("or", _truth(x), _truth(other)))
_formula("logical_xor", lambda x, other: op("xor", _truth(x), _truth(other)))


def _scaled(x: Any, factor: Any) -> Any:
    return x if factor == 1 else op("mul", x, factor)


def _shows_roundings(call: Call) -> bool:
    """Whether a formula's steps must round as the kernel's do. A check needs only their dtypes."""
    return call.is_exported and call.results[0].dtype in ("f16", "bf16")


def _in_f32(call: Call, spell: Callable[..., Expression], *operands: Any) -> Expression:
    """The operands are rounded to the result's dtype, and then nothing is until the result."""
    dtype = call.results[0].dtype
    return cast(spell(*(cast(cast(x, dtype), "f32") for x in operands)), dtype)


def _plus_scaled(call: Call, name: str, x: Any, other: Any, factor: Any) -> Expression:
    def spell(x: Any, other: Any) -> Expression:
        return op(name, x, _scaled(other, factor))

    is_fused = factor != 1 and _shows_roundings(call)
    return _in_f32(call, spell, x, other) if is_fused else spell(x, other)


@translates("pow")
def _pow(call: Call, input: Any = None, exponent: Any = None, **named: Any) -> Expression:
    """PyTorch rounds the square on its way to a cube."""
    base = named.pop("self", input)
    if named:
        raise UntranslatableError
    if _shows_roundings(call) and isinstance(exponent, int | float) and exponent == 3:
        return op("mul", op("mul", base, base), base)
    return op("pow", base, exponent)


def _require_floats(call: Call, element: Expression) -> None:
    """PyTorch has kernels only for floats, though the formula would take more."""
    call.require(op("gelu", element))


@translates("frac", is_formula=True)
def _frac(call: Call, input: Term) -> Expression:
    _require_floats(call, sample(input))
    return op("sub", input, op("trunc", input))


@translates("threshold", is_formula=True)
def _threshold(call: Call, input: Term, threshold: Any, value: Any) -> Expression:
    call.require(op("relu", sample(input)))
    return op("masked_fill", input, op("le", input, threshold), value)


@translates("addcmul addcdiv", is_formula=True)
def _add_scaled(call: Call, input: Term, tensor1: Term, tensor2: Term, value: Any = 1) -> Any:
    product = op("mul", _element(tensor1), _element(tensor2))
    if call.name == "addcdiv":
        call.require(op("silu", product))  # it will not divide integers
    else:
        call.require(op("neg", op("add", _element(input), product)))  # it has no kernel for bool
    if call.results[0].dtype[0] in "iu":
        value = int(value)

    def spell(x: Any, a: Any, b: Any) -> Expression:
        return op("add", x, _scaled(op(call.name[-3:], a, b), value))

    operands = input, tensor1, tensor2
    return _in_f32(call, spell, *operands) if _shows_roundings(call) else spell(*operands)


def _rounded_once(
    call: Call, typed: Expression, spell: Callable[..., Expression], *operands: Any
) -> Expression:
    """A formula that is worked out in f32 or f64, and then given the dtype of `typed`."""
    dtypes = [x.dtype for x in operands if isinstance(x, Term)]
    if any(dtype.startswith("c") for dtype in dtypes):
        raise UntranslatableError
    wide = "f64" if "f64" in dtypes else "f32"
    return cast_like(spell(*(cast(x, wide) for x in operands)), typed)


@translates("deg2rad rad2deg", is_formula=True)
def _convert_angle(call: Call, input: Term) -> Expression:
    factor = math.pi / 180 if call.name == "deg2rad" else 180 / math.pi
    return _rounded_once(call, op("erf", sample(input)), lambda x: op("mul", x, factor), input)


@translates("logit", is_formula=True)
def _logit(call: Call, input: Term, eps: float | None = None) -> Expression:
    def spell(x: Expression) -> Expression:
        p = x if eps is None or eps < 0 else op("clamp", x, float(eps), 1.0 - eps)
        return op("log", op("div", p, op("sub", 1, p)))

    return _rounded_once(call, op("erf", sample(input)), spell, input)


@translates("sinc", is_formula=True)
def _sinc(call: Call, input: Term) -> Expression:
    def spell(x: Expression) -> Expression:
        angle = op("mul", x, math.pi)
        return op("where", op("eq", x, 0), 1, op("div", op("sin", angle), angle))

    return _rounded_once(call, op("sin", sample(input)), spell, input)


@translates("softshrink hardshrink", is_formula=True)
def _shrink(call: Call, input: Term, lambd: float = 0.5) -> Expression:
    _require_floats(call, sample(input))
    if call.name == "softshrink":
        return op("sub", input, op("clamp", input, -lambd, lambd))
    return op("masked_fill", input, op("le", op("abs", input), lambd), 0)


@translates("round")
def _round(call: Call, input: Term, *, decimals: int = 0) -> Expression:
    if not decimals:
        return op("round", input)
    there, back = ("mul", "div") if decimals > 0 else ("div", "mul")
    unit = 10.0 ** abs(decimals)
    typed = op("gelu", sample(input))
    return _rounded_once(
        call, typed, lambda x: op(back, op("round", op(there, x, unit)), unit), input
    )


def _hypot(a: Expression, b: Expression) -> Expression:
    """Dividing by the longer side keeps the square from overflowing."""
    sides = op("abs", a), op("abs", b)
    longer = op("maximum", *sides)
    ratio = op("where", op("eq", longer, 0), 0, op("div", op("minimum", *sides), longer))
    length = op("mul", longer, op("sqrt", op("add", op("mul", ratio, ratio), 1)))
    return op("where", op("or", op("isinf", a), op("isinf", b)), math.inf, length)


def _logaddexp(a: Expression, b: Expression) -> Expression:
    """Equal infinities are no distance apart, though their difference is NaN."""
    distance = op("where", op("eq", a, b), 0, op("abs", op("sub", a, b)))
    return op("add", op("maximum", a, b), op("log1p", op("exp", op("neg", distance))))


def _xlogy(x: Expression, y: Expression) -> Expression:
    is_zero = op("and", op("eq", x, 0), op("not", op("isnan", y)))
    return op("where", is_zero, 0, op("mul", x, op("log", y)))


def _copysign(x: Expression, sign: Expression) -> Expression:
    """The reciprocal shows the sign of a zero."""
    is_negative = op("or", op("lt", sign, 0), op("lt", op("reciprocal", sign), 0))
    return op("where", is_negative, op("neg", op("abs", x)), op("abs", x))


# Each one's formula, and a unary op that takes the same dtypes.
_BINARY_FUNCTIONS = {
    "hypot": (_hypot, "gelu"),
    "logaddexp": (_logaddexp, "silu"),
    "xlogy": (_xlogy, "erf"),
    "copysign": (_copysign, "erf"),
}


@translates(" ".join(_BINARY_FUNCTIONS), is_formula=True)
def _binary_function(call: Call, input: Any, other: Any) -> Expression:
    spell, similar = _BINARY_FUNCTIONS[call.name]
    typed = op(similar, op("mul", _element(input), _element(other)))
    return _rounded_once(call, typed, spell, input, other)


def _element(x: Any) -> Any:
    """A 0-d tensor promotes otherwise than one with axes, so the sample keeps that apart."""
    return sample(x, min(x.rank, 1)) if isinstance(x, Term) else x


@translates("isclose", is_formula=True)
def _isclose(
    call: Call,
    input: Term,
    other: Term,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
) -> Expression:
    is_exact = not language.is_float(input.dtype) and not input.dtype.startswith("c")
    a, b = (cast(x, "f32") if is_exact else x for x in (input, other))
    error = op("abs", op("sub", a, b))
    is_near = op("le", error, op("add", op("mul", op("abs", b), float(rtol)), float(atol)))
    close = op("or", op("eq", input, other), op("and", is_near, op("not", op("isinf", error))))
    return op("or", close, op("and", op("isnan", a), op("isnan", b))) if equal_nan else close


@translates("isin", is_formula=True)
def _isin(
    call: Call, elements: Any, test_elements: Any, *, invert: bool = False, **kw: Any
) -> Expression:
    rows, columns = (
        language.reshape(x, shape) if isinstance(x, Term) else x
        for x, shape in ((elements, (-1, 1)), (test_elements, (1, -1)))
    )
    found = language.reshape(language.call("any", op("eq", rows, columns), (1,), False), call.shape)
    return op("not", found) if invert else found


@translates("nan_to_num", is_formula=True)
def _nan_to_num(
    call: Call, x: Term, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Expression:
    if not language.is_float(x.dtype):
        return x
    result = op("masked_fill", x, op("isnan", x), nan or 0.0)
    largest = torch.finfo(torch_dtype(x.dtype)).max
    for infinity, value in ((math.inf, posinf), (-math.inf, neginf)):
        finite = math.copysign(largest, infinity) if value is None else value
        result = op("masked_fill", result, op("eq", x, infinity), finite)
    return result


@translates("add")
def _add(call: Call, input: Any, other: Any, *, alpha: Any = 1) -> Expression:
    factor = bool(alpha) if call.results[0].dtype == "bool" else alpha
    return _plus_scaled(call, "add", input, other, factor)


@translates("sub subtract")
def _sub(call: Call, input: Any, other: Any, *, alpha: Any = 1) -> Expression:
    return _plus_scaled(call, "sub", input, other, alpha)


@translates("rsub")
def _rsub(call: Call, input: Any, other: Any, *, alpha: Any = 1) -> Expression:
    return _plus_scaled(call, "sub", other, input, alpha)


@translates("div divide true_divide")
def _div(call: Call, input: Any, other: Any, *, rounding_mode: str | None = None) -> Expression:
    if rounding_mode == "trunc" and language.is_float(call.results[0].dtype):
        return op("trunc", op("div", input, other))
    if rounding_mode == "trunc":
        remainder = op("fmod", input, other)
        return op("floor_div", op("sub", cast_like(input, remainder), remainder), other)
    return op("floor_div" if rounding_mode else "div", input, other)


@translates("gelu")
def _gelu(call: Call, input: Term, approximate: str = "none") -> Expression:
    return op("gelu_tanh" if approximate == "tanh" else "gelu", input)


@translates("softplus")
def _softplus(call: Call, input: Term, beta: float = 1, threshold: float = 20) -> Expression:
    """Above its threshold it is x. From 20 on, the formula is too, to within 3e-9."""

    def spell(x: Any) -> Expression:
        scaled = _scaled(x, beta)
        smooth: Expression = _scaled(op("softplus", scaled), 1 / beta)
        if threshold >= 20:
            return smooth
        return op("where", op("gt", scaled, threshold), cast_like(x, smooth), smooth)

    return _in_f32(call, spell, input) if _shows_roundings(call) else spell(input)


@translates("sgn")
def _sgn(call: Call, input: Term) -> Expression:
    if input.dtype.startswith("c"):
        return op("where", op("eq", input, 0), input, op("div", input, op("abs", input)))
    return op("sign", input)


@translates("leaky_relu")
def _leaky_relu(call: Call, input: Term, negative_slope: float = 0.01) -> Expression:
    return language.call("leaky_relu", input, negative_slope)


@translates("elu celu")
def _elu(
    call: Call, input: Term, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0
) -> Expression:
    if input_scale != 1:
        raise UntranslatableError
    return _scaled(language.call(call.name, input, alpha), scale)  # type: ignore[no-any-return]


@translates("hardtanh")
def _hardtanh(call: Call, input: Term, min_val: float = -1.0, max_val: float = 1.0) -> Expression:
    return language.call("hardtanh", input, min_val, max_val)


translates("glu")(lambda call, input, dim=-1: language.call("glu", input, dim))
translates("prelu")(lambda call, input, weight: op("prelu", input, weight))


@translates("clamp clip")
def _clamp(call: Call, input: Term, min: Any = None, max: Any = None) -> Expression:
    return op("clamp", input, min, max)


translates("clamp_min")(lambda call, input, min: op("clamp", input, min, None))
translates("clamp_max")(lambda call, input, max: op("clamp", input, None, max))
translates("where")(lambda call, condition, input, other: op("where", condition, input, other))
translates("lerp")(lambda call, input, end, weight: op("lerp", input, end, weight))
translates("to")(lambda call, x, dtype: cast(x, language.dtype_name(dtype)))


@translates("masked_fill", is_write=True)
def _masked_fill(call: Call, input: Term, mask: Term, value: Any) -> Expression:
    return op("masked_fill", language.expand(input, call.shape), mask, value)


@translates("copy", is_write=True, is_formula=True)
def _copy(call: Call, target: Term, source: Any, non_blocking: bool = False) -> Expression:
    if not isinstance(source, Term):
        return language.call("full", op("dtype_of", target), call.shape, source)
    whole = language.expand(source, call.shape)
    return whole if source.dtype == target.dtype else cast_like(whole, target)


translates("fill", is_write=True, is_formula=True)(lambda call, x, value: _copy(call, x, value))
translates("zero", is_write=True)(lambda call, x: _copy(call, x, 0))
