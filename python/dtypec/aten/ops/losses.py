"""Losses, forward and backward."""

from __future__ import annotations

import math
from typing import Any

from ... import language
from ...errors import UntranslatableError
from ...language import Expression, Term
from ..axes import mean, positions, require_elements, reshaped, resized, total, viewed
from ..formula import Formula, apply, formula, rounded, wide
from ..opmath import common
from ..table import AtenCall, lowers
from .indexing import from_start

_NONE, _MEAN, _SUM = range(3)  # PyTorch's enumeration of reductions


def _reduced(call: AtenCall, losses: Expression, reduction: int) -> Expression:
    """PyTorch stores the elements' losses, and then reduces them."""
    losses = common(call, losses)
    if reduction != _NONE:
        losses = (mean if reduction == _MEAN else total)(losses)
    return viewed(losses, call.shape)


# ---- Classes


class _Targets:
    """The class of each row of x, in the shape of x with one class."""

    def __init__(self, x: Term, target: Term, weight: Term | None, ignored: Any) -> None:
        require_elements(x)
        self.axis = min(x.rank - 1, 1)
        shape = resized(x.shape, self.axis, 1)
        given = wide(reshaped(target, shape), "i64")
        self.is_counted = apply("ne", given, ignored)
        counted = Term(apply("where", self.is_counted, given, 0), "i64", shape)
        self.classes = from_start(counted, x.shape[self.axis])
        self.weights = None
        if weight:
            flat = viewed(self.classes, (math.prod(shape),))
            picked = language.call("index_select", viewed(weight, (x.shape[self.axis],)), 0, flat)
            self.weights = viewed(picked, shape)

    def weighted(self, values: Formula) -> Formula:
        """Or 0, in a row that is ignored."""
        return apply("where", self.is_counted, self.weights * values if self.weights else values, 0)


@lowers("nll_loss_forward nll_loss2d_forward")
def _nll_loss(
    call: AtenCall, x: Term, target: Term, weight: Term | None, reduction: int, ignored: Any
) -> list[Expression]:
    targets = _Targets(x, target, weight, ignored)
    losses = targets.weighted(-formula(language.call("gather", x, targets.axis, targets.classes)))
    if reduction == _NONE and x.rank > 1:
        return [viewed(losses, call.shape), common(call, 0)]
    counts = targets.weighted(common(call, 1)) if weight else targets.is_counted
    count = common(call, viewed(total(counts), ()))
    loss = viewed(total(losses), call.shape)
    return [loss / count if reduction == _MEAN else loss, count]


@lowers("nll_loss_backward nll_loss2d_backward")
def _nll_loss_backward(
    call: AtenCall,
    grad: Term,
    x: Term,
    target: Term,
    weight: Term | None,
    reduction: int,
    ignored: Any,
    total_weight: Term,
) -> Expression:
    """Each element compares its position with its row's class, so the result need not be stored."""
    targets = _Targets(x, target, weight, ignored)
    each = viewed(grad, targets.classes.shape if reduction == _NONE else ())
    slopes = targets.weighted(-(each / total_weight if reduction == _MEAN else each))
    places = positions(x.shape, targets.axis)
    is_class = apply("eq", places, language.cast_like(targets.classes, places))
    return apply("where", is_class, slopes, 0)


# ---- Distances


def _gaps(call: AtenCall, x: Term, target: Term) -> Formula:
    return common(call, x) - common(call, target)


def _share(call: AtenCall, reduction: int, dtype: str = "", factor: float = 1.0) -> Formula:
    """What each element's loss counts for."""
    count: Any = math.prod(call.shape) if reduction == _MEAN else 1
    share = factor / formula(language.cast(count, "f64"))
    return formula(language.cast(share, dtype or call.results[0].dtype))


@lowers("mse_loss")
def _mse_loss(call: AtenCall, x: Term, target: Term, reduction: int = _MEAN) -> Expression:
    gaps = _gaps(call, x, target)
    return _reduced(call, gaps * gaps, reduction)


@lowers("mse_loss_backward")
def _mse_loss_backward(
    call: AtenCall, grad: Term, x: Term, target: Term, reduction: int
) -> Expression:
    return _share(call, reduction, factor=2.0) * _gaps(call, x, target) * common(call, grad)


def _computed_in(call: AtenCall, *widened: str) -> str:
    """PyTorch's CPU kernel computes these dtypes in f32. The others round after each op."""
    dtype = call.results[0].dtype
    return "f32" if call.device == "cpu" and dtype in widened else dtype


@lowers("smooth_l1_loss")
def _smooth_l1_loss(
    call: AtenCall, x: Term, target: Term, reduction: int = _MEAN, beta: float = 1.0
) -> Expression:
    dtype = _computed_in(call, "bf16")
    gaps = apply("abs", wide(x, dtype) - wide(target, dtype))
    knee = formula(language.cast(beta, dtype))
    losses = apply("where", gaps < knee, 0.5 * gaps * gaps / knee, gaps - 0.5 * knee)
    return _reduced(call, losses, reduction)


@lowers("smooth_l1_loss_backward")
def _smooth_l1_loss_backward(
    call: AtenCall, grad: Term, x: Term, target: Term, reduction: int, beta: float
) -> Expression:
    if not beta:
        raise UntranslatableError("PyTorch's kernels differ where the loss has no slope")
    dtype = _computed_in(call, "bf16", "f16")
    gaps, knee = wide(x, dtype) - wide(target, dtype), formula(language.cast(beta, dtype))
    share, outer = _share(call, reduction, dtype), wide(grad, dtype)
    if call.device == "cpu":
        return rounded(call, share * apply("clamp", gaps / knee, -1, 1) * outer)
    linear, curved = share * outer, share * gaps * outer / knee
    return apply("where", gaps < -knee, -linear, apply("where", gaps > knee, linear, curved))


@lowers("huber_loss")
def _huber_loss(
    call: AtenCall, x: Term, target: Term, reduction: int = _MEAN, delta: float = 1.0
) -> Expression:
    dtype = _computed_in(call, "f16")
    gaps = apply("abs", wide(x, dtype) - wide(target, dtype))
    knee = formula(language.cast(delta, dtype))
    losses = apply("where", gaps < knee, 0.5 * gaps * gaps, knee * (gaps - 0.5 * knee))
    return _reduced(call, losses, reduction)


@lowers("huber_loss_backward")
def _huber_loss_backward(
    call: AtenCall, grad: Term, x: Term, target: Term, reduction: int, delta: float
) -> Expression:
    knee = common(call, delta)
    slopes = apply("clamp", _gaps(call, x, target), -knee, knee)
    return _share(call, reduction) * slopes * common(call, grad)


# ---- Binary targets


def _weighted(call: AtenCall, losses: Expression, weight: Term | None) -> Expression:
    return common(call, common(call, losses) * weight) if weight else losses


@lowers("binary_cross_entropy")
def _binary_cross_entropy(
    call: AtenCall, x: Term, target: Term, weight: Term | None = None, reduction: int = _MEAN
) -> Expression:
    """PyTorch refuses an input or a target that is no probability."""
    p, wanted = wide(x), wide(reshaped(target, x.shape))
    is_valid = (p >= 0) & (p <= 1) & (wanted >= 0) & (wanted <= 1)
    claim = language.string("all elements of input and target should be between 0 and 1")
    call.let(language.call("assert", is_valid, claim), "", ())
    own, other = apply("log", x), apply("log1p", apply("neg", x))
    losses = apply("sub", reshaped(target, x.shape), 1) * apply("clamp", other, -100, None)
    losses = losses - apply("clamp", own, -100, None) * reshaped(target, x.shape)
    return _reduced(call, _weighted(call, losses, weight), reduction)


@lowers("binary_cross_entropy_backward")
def _binary_cross_entropy_backward(
    call: AtenCall, grad: Term, x: Term, target: Term, weight: Any = None, reduction: int = _MEAN
) -> Expression:
    p = common(call, x)
    variance = apply("clamp", (1 - p) * p, 1e-12, None)
    slopes = _weighted(call, (p - reshaped(target, x.shape)) * grad / variance, weight)
    return rounded(call, apply("div", slopes, math.prod(x.shape)) if reduction == _MEAN else slopes)


@lowers("binary_cross_entropy_with_logits")
def _binary_cross_entropy_with_logits(
    call: AtenCall,
    x: Term,
    target: Term,
    weight: Term | None = None,
    pos_weight: Term | None = None,
    reduction: int = _MEAN,
) -> Expression:
    """PyTorch computes it with in-place ops, each of which rounds."""
    logits = wide(x)
    log_sigmoid = apply("minimum", logits, 0) - apply("log1p", apply("exp", -apply("abs", logits)))
    logs = language.cast(log_sigmoid, x.dtype)
    if pos_weight:
        logs = language.cast((apply("sub", pos_weight, 1) * target + 1) * logs, x.dtype)
    losses = common(call, apply("sub", 1, target) * x) - logs
    return _reduced(call, _weighted(call, losses, weight), reduction)
