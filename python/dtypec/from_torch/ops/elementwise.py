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
    *"floor round relu exp log reciprocal sqrt rsqrt sin cos tanh erf silu isnan isinf".split(),
    *"ceil sign isfinite exp2 expm1 log2 log10 log1p tan sinh cosh erfc erfinv fmod".split(),
    *"relu6 selu hardsigmoid hardswish mish log_sigmoid".split(),
    *(f"a{name} arc{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()),
    *("trunc fix", "shift_left bitwise_left_shift", "shift_right bitwise_right_shift"),
    *("neg negative", "abs absolute", "sigmoid expit", "mul multiply", "pow"),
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
_formula("frac", lambda x: op("sub", x, op("trunc", x)))
_formula("fmax", lambda input, other: _ignoring_nans("maximum", input, other))
_formula("fmin", lambda input, other: _ignoring_nans("minimum", input, other))
_formula("isposinf", lambda x: op("and", op("isinf", x), op("gt", x, 0)))
_formula("isneginf", lambda x: op("and", op("isinf", x), op("lt", x, 0)))
_formula("logical_not", lambda x: op("not", _truth(x)))
_formula("logical_and", lambda x, other: op("and", _truth(x), _truth(other)))
_formula("logical_or", lambda x, other: op("or", _truth(x), _truth(other)))
_formula("logical_xor", lambda x, other: op("xor", _truth(x), _truth(other)))
_formula("threshold", lambda x, limit, value: op("masked_fill", x, op("le", x, limit), value))
_formula("addcmul", lambda x, a, b, value=1: op("add", x, _scaled(op("mul", a, b), value)))
_formula("addcdiv", lambda x, a, b, value=1: op("add", x, _scaled(op("div", a, b), value)))


def _scaled(x: Any, factor: Any) -> Any:
    return x if factor == 1 else op("mul", x, factor)


@translates("logit sinc lgamma digamma i0 deg2rad rad2deg softshrink hardshrink", is_formula=True)
def _other_float_function(call: Call, x: Term, *args: Any, **kwargs: Any) -> Expression:
    return call.typed_as(op("erf", sample(x)))


@translates("hypot logaddexp xlogy copysign", is_formula=True)
def _other_binary_function(call: Call, x: Term, other: Any) -> Expression:
    return call.typed_as(op("div", *(_element(each) for each in (x, other))))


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
    return op("add", input, _scaled(other, alpha))


@translates("sub subtract")
def _sub(call: Call, input: Any, other: Any, *, alpha: Any = 1) -> Expression:
    return op("sub", input, _scaled(other, alpha))


@translates("rsub")
def _rsub(call: Call, input: Any, other: Any, *, alpha: Any = 1) -> Expression:
    return op("sub", other, _scaled(input, alpha))


@translates("div divide true_divide")
def _div(call: Call, input: Any, other: Any, *, rounding_mode: str | None = None) -> Expression:
    if rounding_mode == "trunc" and language.is_float(call.results[0].dtype):
        return op("trunc", op("div", input, other))
    if rounding_mode == "trunc":
        return op("floor_div", op("sub", input, op("fmod", input, other)), other)
    return op("floor_div" if rounding_mode else "div", input, other)


@translates("gelu")
def _gelu(call: Call, input: Term, approximate: str = "none") -> Expression:
    return op("gelu_tanh" if approximate == "tanh" else "gelu", input)


@translates("softplus")
def _softplus(call: Call, input: Term, beta: float = 1, threshold: float = 20) -> Expression:
    return _scaled(op("softplus", _scaled(input, beta)), 1 / beta)  # type: ignore[no-any-return]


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


def _real_part(x: Term) -> Expression:
    return op("abs", sample(x))


@translates("real imag view_as_real angle")
def _from_complex(call: Call, x: Term) -> Expression:
    return call.typed_as(_real_part(x))


@translates("view_as_complex complex polar", is_formula=True)
def _to_complex(call: Call, *parts: Term) -> Expression:
    if parts[0].dtype not in ("f32", "f64"):
        raise UntranslatableError
    element = op("select", True, sample(parts[0]), sample(parts[-1]))
    return call.typed_as(op("add", element, language.call("full", "DT_C64", (1,), 0)))
