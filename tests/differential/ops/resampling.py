"""Transposed convolution, interpolation and adaptive pooling."""

import itertools
import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..bounds import Precision, size, sum_error
from ..graph import Graph, Node, Size, Spelled, least, most
from ..operands import MAX_ELEMENTS, c_array, ordering, room_beside, settled
from .layers import by_channel, divisors, images, optional_weight, weight
from .registry import step

# ---- Transposed convolution


def conv_transpose(x: Tensor, weight: Tensor, bias: Any, *options: Any) -> Tensor:
    stride, padding, output_padding, dilation, groups = options
    function = getattr(functional, f"conv_transpose{weight.dim() - 2}d")
    return function(x, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose_error(p: Precision, y: Tensor, x: Tensor, weight: Tensor, *rest: Any) -> Tensor:
    """At the edges, an infinite weight may meet padding and give NaN."""
    terms = len(weight) * weight[0, 0].numel()
    error = sum_error(conv_transpose, lambda *_: terms)(p, y, x, weight, *rest)
    is_finite = weight.isfinite().flatten(2).all(2).unflatten(0, (rest[-1], -1)).all(1)
    return error.where(by_channel(is_finite.flatten(), x), math.inf)


@step("conv_transpose", weight=3)
def conv_transpose_step(graph: Graph, op: str) -> Node:
    x = images(graph)
    channels = x.shape[1]
    groups = graph.choose(1, 1, divisors(channels)[-1], graph.choose(*divisors(channels)))
    room = 2 * room_beside(math.prod((x.shape[0], groups, *x.shape[2:])))
    axes = []
    for length in map(least, x.shape[2:]):
        window, dilation = graph.choose(1, 2, 3, 3, 4, 5), graph.choose(1, 1, 1, 2, 3)
        stride = min(graph.choose(1, 2, 2, 3, 4), room)
        room //= stride
        widest = ((length - 1) * stride + dilation * (window - 1)) // 2
        padding = min(graph.choose(0, 1, 1, 2, 5), widest)
        extra = graph.rng.randrange(max(stride, dilation))
        axes.append((window, stride, padding, extra, dilation))
    window, *slide = zip(*axes, strict=True)
    filters = min(graph.choose(1, 2, 3, 8, 17), room, room_beside(channels * math.prod(window)))
    matrix = weight(graph, x, channels, filters, *window)
    operands = x, matrix, optional_weight(graph, x, filters * groups)
    error = conv_transpose_error
    return settled(graph, graph.op(op, conv_transpose, *operands, *slide, groups, error=error))


# ---- Interpolation

MODES = {
    "DT_NEAREST": ("nearest",) * 3,
    "DT_NEAREST_EXACT": ("nearest-exact",) * 3,
    "DT_LINEAR": ("linear", "bilinear", "trilinear"),
    "DT_CUBIC": (None, "bicubic", None),
}


def interpolate(x: Tensor, lengths: Any, mode: str, *options: Any) -> Tensor:
    """PyTorch's kernels for f64 find the nearest element otherwise than those for f32, which the
    language follows. So the nearest are found as positions, in f32."""
    align_corners, antialias, factors = options
    if antialias and x.shape[3] * (factors or (0, 0))[1] < 2 and (lengths or (1, 1))[1] == 1:
        # PyTorch 2.10 gives each row of a result that is one pixel wide the first row's value.
        turned = functional.interpolate(
            x.mT.contiguous(),
            lengths[::-1] or None,
            factors and factors[::-1],
            mode,
            align_corners,
            antialias=True,
        )
        return turned.mT
    if "nearest" not in mode:
        arguments = lengths or None, factors, mode, align_corners
        return functional.interpolate(x.contiguous(), *arguments, antialias=antialias)
    positions = torch.arange(math.prod(x.shape[2:]), dtype=torch.float32).view(1, 1, *x.shape[2:])
    nearest = functional.interpolate(positions, lengths or None, factors, mode)
    return x.flatten(2)[..., nearest[0, 0].long()]


def interpolate_error(p: Precision, y: Tensor, x: Tensor, *options: Any) -> Tensor:
    """A position is rounded, and with it the weights. So any element may count for a little more
    or less, and one that is not finite may spoil the outputs that read its neighbours too."""
    spatial = tuple(range(2, x.dim()))
    largest = size(x).amax(spatial, keepdim=True)
    error = 16 * (sum(x.shape[2:]) + 4) * (p.unit * largest + p.subnormal)
    error = p.unless_overflowing(4 * largest, error)
    pool = getattr(functional, f"max_pool{len(spatial)}d")
    is_near = pool((~x.isfinite()).double(), 3, 1, 1) > 0
    is_spoiled = interpolate(torch.zeros_like(x).masked_fill(is_near, math.nan), *options).isnan()
    return error.where(~is_spoiled, math.inf)


def new_lengths(graph: Graph, x: Node) -> tuple[Size, ...]:
    room, lengths = 2 * MAX_ELEMENTS // most(x.shape[0] * x.shape[1]), []
    for length in x.shape[2:]:
        options = 1, 2, 3, 7, 20, length, length * 2, length + 3, graph.dim(5, 2, 2)
        lengths.append(graph.choose(1, *(each for each in options if most(each) <= room)))
        room //= most(lengths[-1])
    return tuple(lengths)


@step("interpolate", weight=3)
def interpolate_step(graph: Graph, op: str) -> Node:
    x = images(graph)
    name = graph.choose(*(name for name, modes in MODES.items() if modes[x.rank - 3]))
    mode, blends = Spelled(name, MODES[name][x.rank - 3]), "NEAREST" not in name
    options = blends and graph.chance(0.4), blends and x.rank == 4 and graph.chance(0.4)
    lengths, factors = new_lengths(graph, x), Spelled("0", None)
    if graph.chance(0.4) and most(x.count) < MAX_ELEMENTS / 2:
        chosen = [
            graph.choose(*(f for f in (0.5, 0.75, 1.5, 2.0, 2.5) if least(length) * f >= 1))
            for length in x.shape[2:]
        ]
        lengths, factors = (), Spelled(c_array("double", chosen), tuple(chosen))
    traits = {"error": interpolate_error} if blends else {"monotonic": (0,)}
    return settled(graph, graph.op(op, interpolate, x, lengths, mode, *options, factors, **traits))


# ---- Adaptive pooling


def adaptive_pool(x: Tensor, reduction: str, lengths: tuple[int, ...]) -> Tensor:
    if reduction in ("max", "min"):
        sign = 1 if reduction == "max" else -1
        return sign * getattr(functional, f"adaptive_max_pool{len(lengths)}d")(sign * x, lengths)
    means = getattr(functional, f"adaptive_avg_pool{len(lengths)}d")(x, lengths)
    if reduction == "mean":
        return means
    widths = [
        [-(-(i + 1) * old // new) - i * old // new for i in range(new)]
        for old, new in zip(x.shape[2:], lengths, strict=True)
    ]
    return means * torch.tensor(list(map(math.prod, itertools.product(*widths)))).view(lengths)


@step("adaptive_pool", weight=2)
def adaptive_pool_step(graph: Graph, op: str) -> Node:
    x = images(graph)
    name = graph.choose("max", "min", "mean", "mean", "sum")
    traits = ordering(x, 0)
    if name in ("mean", "sum"):
        traits["error"] = sum_error(adaptive_pool, lambda _, x, *rest: x[0, 0].numel() + 8)
    reduction = Spelled(f"DT_{name.upper()}", name)
    return settled(
        graph, graph.op(op, adaptive_pool, x, reduction, new_lengths(graph, x), **traits)
    )
