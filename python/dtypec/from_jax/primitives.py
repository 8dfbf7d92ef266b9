"""For each JAX primitive, the model language's words for it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import language
from ..language import Expression, Term, UntranslatableError, call, op, sample
from ..translation import Call, Translation
from .promotion import result_dtype

TRANSLATIONS: dict[str, Translation] = {}

PROMOTING = set("add sub mul div max min pow select_n concatenate".split())


@dataclass
class Equation(Call):
    params: dict[str, Any]


def translates(names: str) -> Callable[[Translation], Translation]:
    def register(function: Translation) -> Translation:
        TRANSLATIONS.update(dict.fromkeys(names.split(), function))
        return function

    return register


def _elementwise(name: str, equation: Equation, *operands: Term) -> Expression:
    return op(name, *operands)


_NAMESAKES = """
    neg abs floor ceil exp exp2 expm1 log log2 log1p sqrt rsqrt sin cos tan sinh cosh tanh
    asin acos atan atan2 asinh acosh atanh erf erfc
    add sub mul pow eq ne lt le gt ge not and or xor shift_left
"""
_RENAMED = {
    **{"logistic": "sigmoid", "erf_inv": "erfinv", "is_finite": "isfinite"},
    **{"max": "maximum", "min": "minimum", "add_any": "add", "rem": "fmod"},
}
for _name in [*_NAMESAKES.split(), *_RENAMED]:
    TRANSLATIONS[_name] = functools.partial(_elementwise, _RENAMED.get(_name, _name))

translates("square")(lambda equation, x: op("mul", x, x))
translates("one_minus_square")(lambda equation, x: op("mul", op("add", 1, x), op("sub", 1, x)))
translates("fma fmuladd")(lambda equation, a, b, c: op("add", op("mul", a, b), c))
translates("integer_pow")(lambda equation, x: op("pow", x, equation.params["y"]))
translates("clamp")(lambda equation, low, x, high: op("clamp", x, low, high))
translates("convert_element_type")(lambda equation, x: call("cast", x, equation.dtype))
translates("dim_as_value")(
    lambda equation: language.cast(equation.params["dim"], equation.results[0].dtype)
)
translates("transpose")(lambda equation, x: language.permute(x, equation.params["permutation"]))


@translates(
    "stop_gradient copy copy_p device_put name sharding_constraint optimization_barrier pvary "
    "reshard relayout layout_constraint with_memory_space_constraint"
)
def _unchanged(equation: Equation, *operands: Term) -> Sequence[Term]:
    return operands


@translates(
    "nextafter reduce_precision cummax cummin conj tile "
    "psum psum_invariant pmax pmin pmax_scatter pmin_scatter pxor pbroadcast "
    "all_gather_invariant all_gather all_to_all ppermute reduce_scatter"
)
def _keeps_dtype(equation: Equation, x: Term, *rest: Term) -> Sequence[Expression]:
    """Every rank of a JAX program runs the same code, so collectives cannot disagree."""
    return [
        language.typed_as(equation.name, sample(operand), result.shape)
        for operand, result in zip((x, *rest), equation.results, strict=False)
    ]


@translates(
    "cbrt lgamma digamma "
    "sinpi cospi tanpi asinpi acospi atanpi atan2pi exp2m1 log2p1 polynomial "
    "cumprod cumlogsumexp select_and_scatter_add"
)
def _changes_values(equation: Equation, x: Term, *rest: Term) -> Expression:
    """The result has the operand's dtype, but not its range."""
    return equation.typed_as(call("assume_range", sample(x), -math.inf, math.inf))


@translates("dynamic_slice")
def _dynamic_slice(equation: Equation, x: Term, *starts: Term) -> Expression:
    value: Expression = x
    for axis, (start, size) in enumerate(zip(starts, equation.shape, strict=True)):
        if size != x.shape[axis]:
            first = op("clamp", language.cast(start, "i32"), 0, x.shape[axis] - size)
            value = call(
                "index_select", value, axis, op("add", first, call("arange", "DT_I32", size))
            )
    return value


@translates("sign")
def _sign(equation: Equation, x: Term) -> Expression:
    """JAX keeps a NaN and the sign of a zero, where dt_sign gives 0."""
    if not language.is_float(x.dtype):
        return op("sign", x)
    return op("where", op("gt", op("abs", x), 0), op("sign", x), x)


@translates("round")
def _round(equation: Equation, x: Term) -> Expression:
    if equation.params["rounding_method"].name == "TO_NEAREST_EVEN":
        return op("round", x)
    is_tie = op("eq", op("abs", op("sub", x, op("trunc", x))), 0.5)
    return op("where", is_tie, op("add", op("trunc", x), op("sign", x)), op("round", x))


@translates("shift_right_logical shift_right_arithmetic")
def _shift_right(equation: Equation, x: Term, count: Term) -> Expression:
    """dt_shift_right copies the sign bit in a signed dtype, and only there."""
    dtype = ("u" if equation.name.endswith("logical") else "i") + x.dtype[1:]
    if dtype == x.dtype:
        return op("shift_right", x, count)
    sides = (call("bitcast", each, language.enumerator(dtype)) for each in (x, count))
    return call("bitcast", op("shift_right", *sides), equation.dtype)


@translates("div")
def _div(equation: Equation, a: Term, b: Term) -> Expression:
    if equation.results[0].dtype.startswith(("i", "u")):
        quotient = op("floor_div", op("abs", a), op("abs", b))
        return op("where", op("eq", op("lt", a, 0), op("lt", b, 0)), quotient, op("neg", quotient))
    return op("div", a, b)


@translates("select_n")
def _select_n(equation: Equation, which: Term, *cases: Term) -> Expression:
    if which.dtype == "bool":
        return op("where", which, cases[-1], cases[0])
    value: Expression = cases[0]
    for index, case in enumerate(cases[1:], 1):
        value = op("where", op("eq", which, index), case, value)
    return value


@translates("bitcast_convert_type")
def _bitcast(equation: Equation, x: Term) -> Expression:
    flat = language.reshape(x, (math.prod(x.shape),))
    return language.reshape(call("bitcast", flat, equation.dtype), equation.shape)


@translates("reshape squeeze expand_dims")
def _reshape(equation: Equation, x: Term) -> Expression:
    order = equation.params["dimensions"] if equation.name == "reshape" else None
    return language.reshape(language.permute(x, order or ()), equation.shape)


@translates("broadcast_in_dim")
def _broadcast(equation: Equation, x: Term) -> Expression:
    sizes = dict(zip(equation.params["broadcast_dimensions"], x.shape, strict=True))
    spaced = tuple(sizes.get(axis, 1) for axis in range(len(equation.shape)))
    value = language.reshape(x, spaced) if x.rank else x
    return value if spaced == equation.shape and x.rank else language.expand(value, equation.shape)


@translates("iota")
def _iota(equation: Equation) -> Expression:
    axis, shape = equation.params["dimension"], equation.shape
    line = call("arange", equation.dtype, shape[axis])
    if len(shape) == 1:
        return line
    return language.expand(
        language.reshape(line, (shape[axis],) + (1,) * (len(shape) - axis - 1)), shape
    )


@translates("slice")
def _slice(equation: Equation, x: Term) -> Expression:
    params = equation.params
    spans = zip(
        params["start_indices"],
        params["limit_indices"],
        params["strides"] or [1] * x.rank,
        strict=True,
    )
    value: Expression = x
    for axis, (start, stop, step) in enumerate(spans):
        if equation.shape[axis] != x.shape[axis]:
            value = language.narrow(value, axis, *language.sizes((start, stop, step)))
    return value


@translates("split")
def _split(equation: Equation, x: Term) -> list[Expression]:
    axis, sizes = equation.params["axis"], language.sizes(equation.params["sizes"])
    return [
        language.narrow(x, axis, sum(sizes[:i]), sum(sizes[: i + 1])) for i in range(len(sizes))
    ]


@translates("unstack")
def _unstack(equation: Equation, x: Term) -> list[Expression]:
    axis = equation.params["axis"]
    return [
        language.reshape(language.narrow(x, axis, i, i + 1), equation.shape)
        for i in range(x.shape[axis])
    ]


@translates("concatenate")
def _concatenate(equation: Equation, *parts: Term) -> Expression:
    return call("concat", language.tensors(parts), equation.params["dimension"])


@translates("stack")
def _stack(equation: Equation, *parts: Term) -> Expression:
    axis = equation.params["axis"]
    shape = (*equation.shape[:axis], 1, *equation.shape[axis + 1 :])
    return call("concat", language.tensors(language.reshape(x, shape) for x in parts), axis)


@translates("rev")
def _reverse(equation: Equation, x: Term) -> Expression:
    value: Expression = x
    for axis in equation.params["dimensions"]:
        value = language.flip(value, axis, x.shape[axis])
    return value


@translates("pad")
def _pad(equation: Equation, x: Term, fill: Term) -> Expression:
    if any(
        interior or min(low, high) < 0 for low, high, interior in equation.params["padding_config"]
    ):
        return equation.typed_as(sample(x))
    value: Expression = x
    inside: Expression = call("full", "DT_BOOL", x.shape, 1)
    for axis, (low, high, _) in enumerate(equation.params["padding_config"]):
        if low or high:
            value, inside = (
                call("pad", each, axis, *language.sizes((low, high)), 0) for each in (value, inside)
            )
    return op("where", inside, value, fill)


@translates("dynamic_update_slice")
def _update_slice(equation: Equation, x: Term, update: Term, *starts: Term) -> Expression:
    axes = [axis for axis in range(x.rank) if x.shape[axis] != update.shape[axis]]
    if len(axes) != 1:
        return equation.typed_as(sample(x))
    start = op("clamp", starts[axes[0]], 0, x.shape[axes[0]] - update.shape[axes[0]])
    return call("update_slice", x, axes[0], start, update)


@translates("reduce_sum reduce_prod reduce_max reduce_min reduce_and reduce_or")
def _reduce(equation: Equation, x: Term) -> Expression:
    name = equation.name.removeprefix("reduce_")
    if name in ("and", "or") and x.dtype != "bool":
        raise UntranslatableError
    axes = tuple(equation.params["axes"])
    return (
        _kept(call({"and": "all", "or": "any"}.get(name, name), x, axes, False), x) if axes else x
    )


def _kept(result: Expression, x: Term) -> Expression:
    """jax.numpy's sums widen small integers, and lax's do not."""
    return language.cast_like(result, x) if x.dtype.startswith(("i", "u")) else result


@translates("cumsum")
def _cumsum(equation: Equation, x: Term) -> Expression:
    if equation.params["reverse"]:
        return equation.typed_as(sample(x))
    return _kept(call("cumsum", x, equation.params["axis"]), x)


@translates("argmax argmin")
def _argmax(equation: Equation, x: Term) -> Expression:
    found = call(equation.name, x, equation.params["axes"][0], False)
    return call("cast", found, equation.dtype)


@translates("top_k")
def _top_k(equation: Equation, x: Term) -> list[Expression]:
    ranked = call("topk", x, equation.params["k"], equation.params.get("axis", -1))
    return [language.field(ranked, "values", 0), language.field(ranked, "indices", 1)]


@translates("dot_general")
def _dot_general(equation: Equation, a: Term, b: Term) -> Expression:
    (summed_a, summed_b), (batch_a, batch_b) = equation.params["dimension_numbers"]
    pairs = dict(zip((*summed_b, *batch_b), (*summed_a, *batch_a), strict=True))
    left, right = list(range(a.rank)), [pairs.get(axis, a.rank + axis) for axis in range(b.rank)]
    result = [*batch_a, *(label for label in left + right if label not in pairs.values())]
    # jax.numpy always names the promoted dtype, and that is no choice of the user's.
    dtype = equation.results[0].dtype
    is_promoted = dtype in (a.dtype, b.dtype) and dtype == result_dtype("matmul", a.dtype, b.dtype)
    named = {} if is_promoted else {"result": equation.dtype}
    return language.contraction(a, b, [left, right, result], **named)
