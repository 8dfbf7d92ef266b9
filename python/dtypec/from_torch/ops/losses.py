"""Losses. One that the model language lacks is checked by its signature, and exported in full."""

from __future__ import annotations

from typing import Any

from ... import language
from ...language import Expression, Term, UntranslatableError, op
from ...translation import Call
from ..table import translates, widened

# In the order of PyTorch's enumeration.
_REDUCTIONS = ("DT_NO_REDUCTION", "DT_MEAN", "DT_SUM")
_NONE, _MEAN, _SUM = range(3)


def _spelled_out(call: Call, loss: Expression) -> Expression:
    if not call.is_exported or not language.is_float(call.results[0].dtype):
        raise UntranslatableError
    return language.call("cast", loss, call.dtype)


def _reduced(losses: Expression, reduction: int) -> Expression:
    if reduction == _NONE:
        return losses
    return language.call("mean" if reduction == _MEAN else "sum", losses, "DT_ALL_AXES", False)


def _weighted(losses: Expression, weight: Term | None) -> Expression:
    return op("mul", losses, widened(weight)) if weight else losses


# ---- Classes


def _class_loss(
    logs: Term, target: Term, weight: Any, reduction: int, ignored: int, smoothing: float
) -> Expression:
    """The negative log-likelihood, from the logarithms of the classes' probabilities."""
    axis = min(logs.rank - 1, 1)
    classes = logs.shape[axis]
    ones = language.call("full", op("dtype_of", logs), (classes,), 1)
    weights = language.along(widened(weight) if weight else ones, axis, logs.rank)
    costs = op("mul", op("neg", logs), weights)
    if language.is_float(target.dtype):
        shares = op("add", op("mul", widened(target), 1 - smoothing), smoothing / classes)
        return _reduced(language.call("sum", op("mul", costs, shares), (axis,), False), reduction)

    counts = op("ne", language.cast(target, "i64"), ignored)
    column = (*logs.shape[:axis], 1, *logs.shape[axis + 1 :])
    chosen = language.reshape(op("where", counts, language.cast(target, "i64"), 0), column)

    def of_target(x: Expression) -> Expression:
        return language.reshape(language.call("gather", x, axis, chosen), target.shape)

    losses = of_target(costs)
    if smoothing:
        spread = op("mul", language.call("mean", costs, (axis,), False), smoothing)
        losses = op("add", op("mul", losses, 1 - smoothing), spread)
    losses = op("where", counts, losses, 0)
    if reduction != _MEAN:
        return _reduced(losses, reduction)
    used = op("where", counts, of_target(language.expand(weights, logs.shape)), 0)
    return op("div", _reduced(losses, _SUM), _reduced(used, _SUM))


@translates("cross_entropy_loss")
def _cross_entropy(
    call: Call,
    x: Term,
    target: Term,
    weight: Any,
    reduction: int,
    ignored: int,
    smoothing: float = 0,
) -> Expression:
    if weight is None and not smoothing and x.rank > 1:
        ignore = [] if ignored == -100 else [language.tensor(ignored)]
        return language.call("cross_entropy", x, target, _REDUCTIONS[reduction], *ignore)
    wide = widened(x)
    logs = Term(language.call("log_softmax", wide, min(x.rank - 1, 1)), wide.dtype, x.shape)
    options = weight, reduction, ignored, smoothing
    return _spelled_out(call, _class_loss(logs, target, *options))


@translates("nll_loss_nd")
def _nll_loss(
    call: Call, x: Term, target: Term, weight: Any, reduction: int, ignored: int
) -> Expression:
    options = weight, reduction, ignored, 0
    return _spelled_out(call, _class_loss(widened(x), target, *options))


# ---- Distances


@translates("mse_loss")
def _mse_loss(call: Call, x: Term, target: Term, reduction: int) -> Expression:
    return language.call("mse_loss", x, target, _REDUCTIONS[reduction])


@translates("l1_loss smooth_l1_loss huber_loss")
def _distance(call: Call, x: Term, target: Term, reduction: int, knee: float = 0) -> Expression:
    """The last two are quadratic up to the knee, and differ only by that factor."""
    losses = gap = op("abs", op("sub", widened(x), widened(target)))
    if knee:
        curve = op("div", op("mul", gap, gap), 2 * knee)
        losses = op("where", op("lt", gap, knee), curve, op("sub", gap, knee / 2))
    losses = op("mul", losses, knee) if call.name == "huber_loss" else losses
    return _spelled_out(call, _reduced(losses, reduction))


@translates("kl_div")
def _divergence(
    call: Call, x: Term, target: Term, reduction: int = _MEAN, log_target: bool = False
) -> Expression:
    logs, given = widened(x), widened(target)
    if log_target:
        losses = op("mul", op("exp", given), op("sub", given, logs))
    else:
        own = op("where", op("eq", given, 0), 0, op("mul", given, op("log", given)))
        losses = op("sub", own, op("mul", given, logs))
    return _spelled_out(call, _reduced(losses, reduction))


# ---- Binary targets


@translates("binary_cross_entropy")
def _binary_cross_entropy(
    call: Call, x: Term, target: Term, weight: Any, reduction: int
) -> Expression:
    if not weight:
        return language.call("binary_cross_entropy", x, target, _REDUCTIONS[reduction])
    losses = language.call("binary_cross_entropy", widened(x), widened(target), "DT_NO_REDUCTION")
    return _spelled_out(call, _reduced(_weighted(losses, weight), reduction))


@translates("binary_cross_entropy_with_logits", is_formula=True)
def _binary_cross_entropy_with_logits(
    call: Call, x: Term, target: Term, weight: Any, pos_weight: Any, reduction: int
) -> Expression:
    logits, wanted = widened(x), widened(target)
    positive = _weighted(op("mul", wanted, op("softplus", op("neg", logits))), pos_weight)
    losses = op("add", positive, op("mul", op("sub", 1, wanted), op("softplus", logits)))
    return _spelled_out(call, _reduced(_weighted(losses, weight), reduction))
