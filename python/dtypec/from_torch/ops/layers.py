"""Normalisation and losses."""

from __future__ import annotations

import math
from typing import Any

from ... import language
from ...language import Expression, Term, op, sample
from ...translation import Call
from ..table import listed, translates

_REDUCTIONS = ("DT_NO_REDUCTION", "DT_MEAN", "DT_SUM")


def _over_last_axis(
    name: str, x: Term, count: int, parameters: list[Any], eps: float
) -> Expression:
    if count == 1:
        return language.call(name, x, *parameters, float(eps))
    size = math.prod(x.shape[-count:])
    rows = language.reshape(x, (*x.shape[:-count], size))
    flat = [each and language.reshape(each, (size,)) for each in parameters]
    return language.reshape(language.call(name, rows, *flat, float(eps)), x.shape)


@translates("layer_norm")
def _layer_norm(
    call: Call,
    input: Term,
    normalized_shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Expression:
    return _over_last_axis("layer_norm", input, len(listed(normalized_shape)), [weight, bias], eps)


@translates("rms_norm")
def _rms_norm(
    call: Call, input: Term, normalized_shape: Any, weight: Any = None, eps: Any = None
) -> Expression:
    if eps is None:  # that of the dtype in which the kernel sums
        eps = 2**-52 if input.dtype in ("f64", "c128") else 2**-23
    return _over_last_axis("rms_norm", input, len(listed(normalized_shape)), [weight], eps)


@translates("group_norm")
def _group_norm(
    call: Call,
    input: Term,
    num_groups: int,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Expression:
    return language.call("group_norm", input, num_groups, weight, bias, float(eps))


@translates("batch_norm instance_norm")
def _batch_norm(
    call: Call,
    x: Term,
    weight: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    training: bool,
    *rest: Any,
) -> Expression:
    eps = float(rest[1])
    if not training and x.rank > 1:
        return language.call("batch_norm", x, mean, variance, weight, bias, eps)
    statistics = [each or weight or x for each in (mean, variance)]
    operands = [sample(each) for each in (*statistics, weight, bias)]
    typed = language.call("batch_norm", sample(x, 2), *operands, eps)
    if mean or variance or x.rank < 2:  # a trace does not see running statistics change
        return call.typed_as(typed)
    if call.name == "instance_norm":
        return language.call("instance_norm", x, weight, bias, eps)
    # The whole batch is one instance.
    images, channels, *places = x.shape
    by_channel = language.call("transpose", x, 0, 1)
    instance = language.reshape(by_channel, (1, channels, math.prod((images, *places))))
    normal = language.call("instance_norm", instance, weight, bias, eps)
    return language.call("transpose", language.reshape(normal, (channels, images, *places)), 0, 1)


@translates("_weight_norm", is_formula=True)
def _weight_norm(call: Call, v: Term, g: Term, dim: int = 0) -> Expression:
    axes = tuple(axis for axis in range(v.rank) if axis != dim)
    return op("mul", v, op("div", g, language.call("norm", v, axes, True)))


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
    model = op("cross_entropy", sample(x, 2), sample(target, 2 if target.rank == x.rank else 1))
    if weight and target.rank < x.rank:
        call.require(op("matmul", sample(x), sample(weight)))
    return call.typed_as(model)


@translates("nll_loss_nd")
def _nll_loss(call: Call, x: Term, target: Term, weight: Any, *args: Any) -> Expression:
    if weight:
        call.require(op("matmul", sample(x), sample(weight)))
    return call.typed_as(op("cross_entropy", sample(x, 2), sample(target)))


@translates("mse_loss")
def _mse_loss(call: Call, x: Term, target: Term, reduction: int) -> Expression:
    return language.call("mse_loss", x, target, _REDUCTIONS[reduction])


@translates("l1_loss smooth_l1_loss huber_loss kl_div")
def _other_distance(call: Call, x: Term, target: Term, *args: Any, **kwargs: Any) -> Expression:
    return call.typed_as(op("mse_loss", sample(x), sample(target)))


@translates("binary_cross_entropy")
def _binary_cross_entropy(
    call: Call, x: Term, target: Term, weight: Any, reduction: int
) -> Expression:
    if weight:
        return call.typed_as(op("binary_cross_entropy", sample(x), sample(target)))
    return language.call("binary_cross_entropy", x, target, _REDUCTIONS[reduction])


@translates("binary_cross_entropy_with_logits", is_formula=True)
def _binary_cross_entropy_with_logits(call: Call, x: Term, target: Term, *args: Any) -> Expression:
    """The kernel works in place on `1 - target`."""
    rest = op("sub", 1, sample(target))
    return call.typed_as(op("in_place", rest, op("mul", rest, op("softplus", sample(x)))))
