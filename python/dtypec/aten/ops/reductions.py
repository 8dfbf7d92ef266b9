"""Reductions, scans, sorting and softmax."""

from __future__ import annotations

import math
from typing import Any

from ... import language
from ...errors import UntranslatableError
from ...from_torch import table as traced
from ...language import Expression, Term
from ...translation import Call
from ..axes import reduced, total, viewed, with_axis
from ..formula import apply, formula, rounded, wide
from ..table import AtenCall, as_traced, lowers

as_traced("sum mean nansum amax amin argmax argmin count_nonzero _is_all_true histc")
as_traced("max.default max.dim min.default min.dim var std var_mean std_mean logsumexp")
as_traced("linalg_vector_norm")


def _traced(name: str, call: Call, *args: Any, **kwargs: Any) -> Any:
    return traced.RULES[name].translate(call, *args, **kwargs)


@lowers("prod")
def _prod(
    call: Call, x: Term, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Expression:
    if call.results[0].dtype in ("f16", "bf16"):
        raise UntranslatableError("PyTorch rounds after each factor")
    return _traced("prod", call, x, dim, keepdim, dtype=dtype)  # type: ignore[no-any-return]


@lowers("any all")
def _any_or_all(call: Call, x: Term, dim: Any = None, keepdim: bool = False) -> Expression:
    """Unlike a sum, it reduces nothing if its list of axes is empty."""
    truths = language.cast(x, "bool")
    if dim != () and x.rank:
        truths = reduced(call.name, truths, () if dim is None else traced.listed(dim))
    return rounded(call, viewed(truths, call.shape))


@lowers("_is_any_true")
def _is_any_true(call: Call, x: Term) -> Expression:
    return viewed(reduced("any", x), ())


@lowers("aminmax")
def _aminmax(call: Call, x: Term, *, dim: Any = None, keepdim: bool = False) -> list[Expression]:
    axes = () if dim is None else (dim,)
    return [viewed(reduced(name, with_axis(x), axes), call.shape) for name in ("min", "max")]


@lowers("norm")
def _norm(
    call: Call, x: Term, p: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    return _traced("linalg_vector_norm", call, x, 2 if p is None else p, dim, keepdim, dtype=dtype)


@lowers("cumsum")
def _cumsum(call: Call, x: Term, dim: int, *, dtype: Any = None) -> Expression:
    return rounded(call, language.call("cumsum", rounded(call, x), dim))


# ---- Order


def _require_same_order(call: AtenCall, x: Term, is_stable: bool) -> None:
    """Which of several equal elements PyTorch takes is its kernel's own affair."""
    if call.is_exported:
        return
    if not is_stable and call.is_used[1]:
        raise UntranslatableError("only PyTorch's kernel orders equal elements as it does")
    if call.device == "cpu" and x.dtype not in ("f16", "bf16", "f32"):
        raise UntranslatableError(f"PyTorch sorts {x.dtype} faster")


@lowers("sort")
def _sort(
    call: AtenCall, x: Term, dim: int = -1, descending: bool = False, *, stable: Any = False
) -> Any:
    _require_same_order(call, x, bool(stable))
    order = language.call("sort", x, dim, bool(descending))
    return [language.field(order, "values", 0), language.field(order, "indices", 1)]


@lowers("topk")
def _topk(
    call: AtenCall, x: Term, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Any:
    _require_same_order(call, x, is_stable=False)
    if not (call.is_exported or (largest and sorted)):
        raise UntranslatableError("only PyTorch's kernel gives these elements in its order")
    return _traced("topk", call, x, k, dim, largest)


@lowers("kthvalue median")
def _middle(call: AtenCall, *args: Any, **kwargs: Any) -> Any:
    if not call.is_exported:
        raise UntranslatableError("PyTorch selects it faster than dtypec sorts")
    return _traced(call.name, call, *args, **kwargs)


# ---- Softmax


@lowers("_softmax")
def _softmax(call: Call, x: Term, dim: int, half_to_float: bool) -> Expression:
    return language.call("softmax", rounded(call, x), dim)


@lowers("_safe_softmax")
def _safe_softmax(call: Call, x: Term, dim: int, dtype: Any = None) -> Expression:
    """A row that is wholly masked gives zeros, and not NaN."""
    scores = wide(Term(rounded(call, with_axis(x)), call.results[0].dtype, x.shape))
    top = reduced("max", scores, (dim,))
    weights = apply("exp", scores - top)
    shares = weights * apply("reciprocal", total(weights, (dim,)))
    result = apply("where", apply("eq", top, -math.inf), 0, shares)
    return rounded(call, viewed(result, call.shape))


@lowers("_log_softmax")
def _log_softmax(call: AtenCall, x: Term, dim: int, half_to_float: bool) -> Expression:
    """Along the last axis, PyTorch's CPU kernel rounds the sum, and then its logarithm."""
    is_last = x.rank > 0 and dim % x.rank == x.rank - 1
    if call.device != "cpu" or x.dtype not in ("f16", "bf16") or not is_last:
        return language.call("log_softmax", rounded(call, x), dim)
    shifted = wide(x) - reduced("max", wide(x), (dim,))
    weight = rounded(call, total(apply("exp", shifted), (dim,)))
    return rounded(call, shifted - formula(language.cast(apply("log", weight), "f32")))


@lowers("_softmax_backward_data")
def _softmax_backward(call: AtenCall, grad: Term, y: Term, dim: int, dtype: Any) -> Expression:
    grad, y = with_axis(grad), with_axis(y)
    if call.device == "cuda":  # it multiplies first, in a kernel of its own
        products = wide(Term(apply("mul", grad, y), grad.dtype, grad.shape))
        result = products - wide(y) * total(products, (dim,))
    else:
        result = (wide(grad) - total(wide(grad) * wide(y), (dim,))) * wide(y)
    return rounded(call, viewed(result, call.shape))


@lowers("_log_softmax_backward_data")
def _log_softmax_backward(call: Call, grad: Term, y: Term, dim: int, dtype: Any) -> Expression:
    terms = wide(with_axis(grad))
    result = terms - apply("exp", wide(y)) * total(terms, (dim,))
    return rounded(call, viewed(result, call.shape))
