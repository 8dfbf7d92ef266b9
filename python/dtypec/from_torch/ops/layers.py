"""Normalisation, pooling, resampling and losses."""

from __future__ import annotations

import math
from typing import Any

from ... import language
from ...language import Expression, Term, op, sample
from ...translation import Call
from ..table import listed, translates
from .layout import repeated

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
    return call.typed_as(language.call("batch_norm", sample(x, 2), *operands, eps))


@translates("_weight_norm", is_formula=True)
def _weight_norm(call: Call, v: Term, g: Term, dim: int = 0) -> Expression:
    axes = tuple(axis for axis in range(v.rank) if axis != dim)
    return op("mul", v, op("div", g, language.call("norm", v, axes, True)))


def _pooled(call: Call, x: Term, reduction: str, *windows: tuple[int, ...]) -> Expression:
    is_batched = x.rank == len(windows[0]) + 2
    batch = x if is_batched else language.reshape(x, (1, *x.shape))
    result = language.call("pool", batch, reduction, *windows)
    return result if is_batched else language.reshape(result, call.shape)


def _typed_as_pool(call: Call, x: Term) -> Expression:
    return call.typed_as(language.call("pool", sample(x, 3), "DT_MAX", (1,)))


@translates(" ".join(f"adaptive_{kind}_pool{n}d" for kind in ("avg", "max") for n in (1, 2, 3)))
def _adaptive_pool(call: Call, input: Term, output_size: Any, return_indices: bool = False) -> Any:
    count = int(call.name[-2])
    sizes = list(zip(input.shape[-count:], call.shape[-count:], strict=True))
    if any(whole % part for whole, part in sizes):
        return _typed_as_pool(call, input)
    window = tuple(whole // part for whole, part in sizes)
    return _pooled(call, input, "DT_MEAN" if "avg" in call.name else "DT_MAX", window, window)


@translates("upsample_nearest1d upsample_nearest2d upsample_nearest3d", is_formula=True)
def _upsample_nearest(call: Call, input: Term, *args: Any, **kwargs: Any) -> Expression:
    if any(new % old for old, new in zip(input.shape, call.shape, strict=True)):
        return call.typed_as(sample(input))
    x: Expression = input
    for axis, (old, new) in enumerate(zip(input.shape, call.shape, strict=True)):
        if new != old:
            shape = call.shape[:axis] + input.shape[axis:]
            x = repeated(x, shape, axis, new // old, each=True)
    return x


@translates(
    "upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d "
    "_upsample_bilinear2d_aa _upsample_bicubic2d_aa _upsample_nearest_exact1d "
    "_upsample_nearest_exact2d _upsample_nearest_exact3d",
    is_formula=True,
)
def _resample(call: Call, input: Term, *args: Any, **kwargs: Any) -> Expression:
    return call.typed_as(sample(input))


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
