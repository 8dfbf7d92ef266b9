"""Normalisation."""

from __future__ import annotations

import math
from typing import Any

from ... import language
from ...language import Expression, Term, UntranslatableError, op, sample
from ...translation import Call
from ..table import listed, translates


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
        call.require(typed)
        raise UntranslatableError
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
