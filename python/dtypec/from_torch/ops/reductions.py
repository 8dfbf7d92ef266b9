"""Reductions, scans, sorting and top-k."""

from __future__ import annotations

import math
from typing import Any

import torch

from ... import language
from ...language import Expression, Term, UntranslatableError, op, sample
from ...translation import Call
from ..table import converted, listed, require_axes, translates, widened


def reduce(name: str, x: Term, dim: Any = None, keepdim: bool = False) -> Expression:
    axes = listed(dim) if dim is not None and x.rank else ()
    return language.call(name, x, axes or "DT_ALL_AXES", bool(keepdim))


def _like(x: Term, value: Expression) -> Term:
    return Term(value, x.dtype, x.shape)


def _in_dtype(result: Expression, dtype: Any, call: Call) -> Expression:
    """A `dtype=` argument overrides autocast, and the widening of integers."""
    return language.call("cast", result, call.dtype) if dtype else result


@translates("sum prod mean any all")
def _reduction(
    call: Call, input: Term, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Expression:
    return _in_dtype(reduce(call.name, converted(input, dtype), dim, keepdim), dtype, call)


translates("_is_all_true")(lambda call, x: reduce("all", x))


@translates("amax amin")
def _extreme(call: Call, input: Term, dim: Any = None, keepdim: bool = False) -> Expression:
    return reduce(call.name[1:], input, dim, keepdim)


def _descending(x: Term, is_descending: bool) -> Term:
    """A tensor whose largest elements are where those sought are."""
    x = _like(x, language.cast(x, "u8")) if x.dtype == "bool" else x
    if is_descending:
        return x
    return _like(x, op("neg" if language.is_float(x.dtype) else "not", x))


@translates("argmax argmin")
def _argmax(call: Call, input: Term, dim: Any = None, keepdim: bool = False) -> Expression:
    """It also finds the indices for max and min, which take bool."""
    is_own = call.name.startswith("arg")
    name = call.name if is_own else f"arg{call.name}"
    x = input if is_own or input.dtype != "bool" else _like(input, language.cast(input, "u8"))
    if dim is None or not x.rank:
        flat = language.reshape(x, (math.prod(x.shape),))
        return language.reshape(language.call(name, flat, 0, False), call.shape)
    return language.call(name, x, dim, bool(keepdim))


@translates("max min")
def _max(call: Call, input: Term, dim: Any = None, keepdim: bool = False, other: Any = None) -> Any:
    if isinstance(dim, Term) or other is not None:
        return op(f"{call.name}imum", input, dim if other is None else other)
    values = reduce(call.name, input, dim, keepdim)
    return values if dim is None else [values, _argmax(call, input, dim, keepdim)]


@translates("topk")
def _topk(
    call: Call, input: Term, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Any:
    require_axes(input)
    ranked = language.call("topk", _descending(input, largest), call.shape[dim], dim)
    indices = language.field(ranked, "indices", 1)
    is_plain = largest and input.dtype != "bool"
    return [
        language.field(ranked, "values", 0)
        if is_plain
        else language.call("gather", input, dim, indices),
        indices,
    ]


@translates("sort argsort")
def _sort(
    call: Call, input: Term, dim: int = -1, descending: bool = False, stable: Any = None
) -> Any:
    order = language.call("argsort", input, dim, bool(descending))
    if call.name == "argsort":
        return order
    indices = call.let(order, "i64", input.shape)
    return [language.call("gather", input, dim, indices) if input.rank else input, indices]


@translates("kthvalue")
def _kth_value(call: Call, input: Term, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    call.require(language.call("topk", sample(input), 1, 0))
    x = input if input.rank else Term(language.reshape(input, (1,)), input.dtype, (1,))
    order = language.call("argsort", x, dim, False)
    shape = [1 if axis == dim % x.rank else size for axis, size in enumerate(x.shape)]
    index = call.let(language.narrow(order, dim, k - 1, k), "i64", shape)
    value = language.call("gather", x, dim, index)
    return [language.reshape(each, call.shape) for each in (value, index)]


@translates("median")
def _median(call: Call, input: Term, dim: Any = None, keepdim: bool = False) -> Any:
    if dim is not None:
        middle = language.call("median", input, dim, bool(keepdim))
        return [language.field(middle, "values", 0), language.field(middle, "indices", 1)]
    if 0 in input.shape or input.dtype == "bool":
        raise UntranslatableError
    flat = language.reshape(input, (math.prod(input.shape),))
    return language.field(language.call("median", flat, 0, False), "values", 0)


@translates("searchsorted")
def _search_sorted(
    call: Call,
    sorted_sequence: Term,
    input: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
) -> Expression:
    """Each value is compared with every boundary, since there are usually few."""
    rows = language.reshape(input, (*input.shape, 1)) if isinstance(input, Term) else input
    *batch, count = sorted_sequence.shape
    edges = language.reshape(sorted_sequence, (*batch, 1, count) if batch else (count,))
    is_before = op("lt" if right or side == "right" else "le", rows, edges)
    passed = language.call("sum", op("not", is_before), (-1,), False)
    return language.call("cast", passed, call.dtype)


@translates("bucketize")
def _bucketize(
    call: Call, input: Any, boundaries: Term, *, out_int32: bool = False, right: bool = False
) -> Expression:
    return _search_sorted(call, boundaries, input, right=right)


@translates("msort")
def _msort(call: Call, input: Term) -> Expression:
    return language.field(language.call("sort", input, 0, False), "values", 0)


@translates("cumsum")
def _cumsum(call: Call, input: Term, dim: int, *, dtype: Any = None) -> Expression:
    return _in_dtype(language.call("cumsum", converted(input, dtype), dim), dtype, call)


@translates("softmax log_softmax")
def _softmax(call: Call, input: Term, dim: int, dtype: Any = None) -> Expression:
    return _in_dtype(language.call(call.name, converted(input, dtype), dim), dtype, call)


@translates("nansum", is_formula=True)
def _nansum(
    call: Call, input: Term, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Expression:
    numbers = _like(input, op("masked_fill", input, op("isnan", input), False))
    return _in_dtype(reduce("sum", converted(numbers, dtype), dim, keepdim), dtype, call)


@translates("cumprod", is_formula=True)
def _cumprod(call: Call, input: Term, dim: int, *, dtype: Any = None) -> Expression:
    """Each step multiplies in the products from twice as far back as the last one did."""
    x = converted(input, dtype)
    typed = _in_dtype(language.call("sum", sample(x), "DT_ALL_AXES", False), dtype, call)
    if x.dtype.startswith("c"):
        raise UntranslatableError
    x = widened(x) if language.is_float(x.dtype) else converted(x, torch.int64)
    length, reach = x.shape[dim] if x.rank else 1, 1
    while reach < length:
        earlier = language.call("pad", language.narrow(x, dim, 0, length - reach), dim, reach, 0, 1)
        x, reach = call.let(op("mul", x, earlier), x.dtype, x.shape), 2 * reach
    return language.cast_like(x, typed)


@translates("linalg_vector_norm linalg_norm")
def _norm(
    call: Call,
    input: Term,
    ord: Any = None,
    dim: Any = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
) -> Expression:
    x = converted(input, dtype)
    is_matrix_norm = call.name == "linalg_norm" and (
        len(listed(dim)) > 1 or (dim is None and x.rank > 1)
    )
    if ord in (None, "fro") or (ord == 2 and not is_matrix_norm):
        return _in_dtype(reduce("norm", x, dim, keepdim), dtype, call)
    element = language.call("norm", sample(x), "DT_ALL_AXES", False)
    if is_matrix_norm or not language.is_float(x.dtype):
        raise UntranslatableError
    norm = _vector_norm(widened(x), ord, dim, keepdim)
    return _in_dtype(language.cast_like(norm, element), dtype, call)


def _vector_norm(x: Term, order: float, dim: Any, keepdim: bool = False) -> Expression:
    if order == 2:
        return reduce("norm", x, dim, keepdim)
    if order == 0:
        return reduce("sum", _like(x, language.cast_like(op("ne", x, 0), x)), dim, keepdim)
    sizes = _like(x, op("abs", x))
    if order == 1 or math.isinf(order):
        name = "sum" if order == 1 else "max" if order > 0 else "min"
        return reduce(name, sizes, dim, keepdim)
    return op("pow", reduce("sum", _like(x, op("pow", sizes, order)), dim, keepdim), 1 / order)


@translates("cdist", is_formula=True)
def _distances(call: Call, x1: Term, x2: Term, p: float = 2, compute_mode: Any = None) -> Any:
    """The differences are summed as they are made, and never stored."""
    rows = language.reshape(widened(x1), (*x1.shape[:-1], 1, x1.shape[-1]))
    columns = language.reshape(widened(x2), (*x2.shape[:-2], 1, *x2.shape[-2:]))
    differences = Term(op("sub", rows, columns), widened(x1).dtype, (*call.shape, x1.shape[-1]))
    return language.cast_like(_vector_norm(differences, p, -1), x1)


@translates("cosine_similarity", is_formula=True)
def _cosine_similarity(
    call: Call, x1: Term, x2: Term, dim: int = 1, eps: float = 1e-8
) -> Expression:
    quotient = op("div", sample(x1), sample(x2))
    shape = tuple(torch.broadcast_shapes(x1.shape, x2.shape))
    units = []
    for x in (x1, x2):
        whole = language.expand(language.cast_like(x, quotient), shape)
        length = reduce("norm", Term(whole, x.dtype, shape), dim, keepdim=True)
        units.append(op("div", whole, op("clamp", length, float(eps), None)))
    return reduce("sum", Term(op("mul", *units), x1.dtype, shape), dim)


@translates("frobenius_norm")
def _frobenius_norm(call: Call, input: Term, dim: Any = None, keepdim: bool = False) -> Expression:
    return reduce("norm", input, dim, keepdim)


@translates("var std var_mean std_mean")
def _variance(
    call: Call,
    input: Term,
    dim: Any = None,
    unbiased: Any = None,
    keepdim: bool = False,
    *,
    correction: Any = None,
) -> Any:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    correction = int(unbiased is not False) if correction is None else correction
    axes = listed(dim) if dim is not None and input.rank else ()
    spread = language.call(call.name[:3], input, axes or "DT_ALL_AXES", correction, bool(keepdim))
    return [spread, reduce("mean", input, dim, keepdim)] if "mean" in call.name else spread


@translates("logsumexp")
def _logsumexp(call: Call, input: Term, dim: Any, keepdim: bool = False) -> Expression:
    return reduce("logsumexp", input, dim, keepdim)


@translates("count_nonzero")
def _count_nonzero(call: Call, input: Term, dim: Any = None) -> Expression:
    return reduce("sum", _like(input, op("ne", input, 0)), dim)


@translates("histc")
def _histc(call: Call, input: Term, bins: int = 100, min: float = 0, max: float = 0) -> Expression:
    return language.call("histc", input, bins, float(min), float(max))


@translates("diff", is_formula=True)
def _diff(
    call: Call, input: Term, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None
) -> Expression:
    if n != 1:
        raise UntranslatableError
    parts = [part for part in (prepend, input, append) if part is not None]
    whole = language.call("concat", language.tensors(parts), dim) if len(parts) > 1 else input
    size = call.shape[dim]
    later, earlier = language.narrow(whole, dim, 1, size + 1), language.narrow(whole, dim, 0, size)
    return op("xor" if call.results[0].dtype == "bool" else "sub", later, earlier)
