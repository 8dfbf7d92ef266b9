"""Norms, products and windows."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..bounds import Precision, size, sum_error, ulps
from ..dtypes import FLOATS, HALVES
from ..graph import Graph, Node, Size, Spelled, Symbolic, least, most, spell
from ..operands import (
    MAX_ELEMENTS,
    clamp,
    fresh,
    like,
    new_size,
    ordering,
    pick,
    room_beside,
    settled,
)
from .registry import step


def weight(graph: Graph, x: Node, *shape: Size) -> Node:
    return like(graph, x.dtype, shape, weight=True)


def optional_weight(graph: Graph, x: Node, *shape: Size) -> Node | None:
    return weight(graph, x, *shape) if graph.chance(0.7) else None


def divisors(size: Size) -> list[int]:
    return [1] if isinstance(size, Symbolic) else [n for n in range(1, size + 1) if size % n == 0]


# ---- Norms


def normalized_error(precision: Precision, rows: Tensor, eps: float, centred: bool) -> Tensor:
    """An error in the mean moves the whole row, by more deviations the flatter the row is."""
    rows = rows.nan_to_num(0, 0, 0)
    rounding = precision.of_sum(rows.shape[-1])
    squares = rows.square().sum(-1, keepdim=True)
    shift = rounding * rows.abs().mean(-1, keepdim=True) * centred
    rows = rows - rows.mean(-1, keepdim=True) * centred
    scale = (rows.square().mean(-1, keepdim=True) + eps).rsqrt()
    shift, normal = shift * scale, rows.abs() * scale
    error = shift + normal * (shift.square() + rounding + 8 * precision.unit)
    return precision.unless_overflowing(4 * squares, error + precision.subnormal * (scale + 1))


def affine_error(precision: Precision, y: Tensor, error: Tensor, weight: Any, bias: Any) -> Tensor:
    total = size(y) + (0 if bias is None else size(bias))
    if weight is not None:
        # Whether an element is just 0, or its sign, decides what an infinite weight makes of it.
        error = (error * size(weight)).where(~(error.isinf() | weight.isinf()), math.inf)
        total = total + size(weight) * precision.unit
        error = precision.unless_overflowing(size(weight) * math.sqrt(y.numel()), error)
    return precision.unless_overflowing(total, error + ulps(3)(precision, total))


def layer_norm(x: Tensor, weight: Any, bias: Any, eps: float) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], weight, bias, eps)


def layer_norm_error(p: Precision, y: Tensor, x: Tensor, weight: Any, bias: Any, eps: float) -> Any:
    return affine_error(p, y, normalized_error(p, x, eps, True), weight, bias)


def rms_norm(x: Tensor, weight: Any, eps: float) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], weight, eps)


def rms_norm_error(p: Precision, y: Tensor, x: Tensor, weight: Any, eps: float) -> Tensor:
    return affine_error(p, y, normalized_error(p, x, eps, False), weight, None)


@step("layer_norm rms_norm", weight=2)
def row_norm(graph: Graph, op: str) -> Node:
    x = pick(graph, FLOATS, range(1, 6), empty=False)
    scale, eps = optional_weight(graph, x, x.shape[-1]), graph.choose(1e-5, 1e-6, 0.1)
    if op == "rms_norm":
        return graph.op(op, rms_norm, x, scale, eps, error=rms_norm_error)
    bias = optional_weight(graph, x, x.shape[-1])
    return graph.op(op, layer_norm, x, scale, bias, eps, error=layer_norm_error)


def by_channel(vector: Tensor | None, x: Tensor) -> Any:
    return None if vector is None else vector.reshape(-1, *[1] * (x.dim() - 2))


def group_norm(x: Tensor, groups: int, weight: Any, bias: Any, eps: float) -> Tensor:
    weight = torch.ones(x.shape[1], dtype=x.dtype) if weight is None else weight
    return torch.group_norm(x.contiguous(), groups, weight, bias, eps)


def group_norm_error(p: Precision, y: Tensor, x: Tensor, groups: int, *rest: Any) -> Tensor:
    weight, bias, eps = rest
    error = normalized_error(p, x.reshape(len(x), groups, -1), eps, True).reshape(x.shape)
    # PyTorch divides the weight by the deviation first, which may underflow.
    underflow = 2 * p.subnormal * size(x).amax(tuple(range(1, x.dim())), keepdim=True)
    return affine_error(p, y, error, by_channel(weight, x), by_channel(bias, x)) + underflow


@step("group_norm", weight=2)
def group_norm_step(graph: Graph, op: str) -> Node:
    x = pick(graph, FLOATS, range(2, 6), empty=False)
    groups = graph.choose(*divisors(x.shape[1]))
    scale, bias = (optional_weight(graph, x, x.shape[1]) for _ in range(2))
    return graph.op(op, group_norm, x, groups, scale, bias, 1e-5, error=group_norm_error)


def instance_norm(x: Tensor, weight: Any, bias: Any, eps: float) -> Tensor:
    return torch.instance_norm(x.contiguous(), weight, bias, None, None, True, 0, eps, False)


def instance_norm_error(p: Precision, y: Tensor, x: Tensor, *rest: Any) -> Tensor:
    return group_norm_error(p, y, x, x.shape[1], *rest)


@step("instance_norm")
def instance_norm_step(graph: Graph, op: str) -> Node:
    """Its rows are long, so one huge element would leave much undecided."""
    x = clamp(graph, images(graph), -1e4, 1e4)
    scale, bias = (optional_weight(graph, x, x.shape[1]) for _ in range(2))
    return graph.op(op, instance_norm, x, scale, bias, 1e-5, error=instance_norm_error)


def batch_norm(
    x: Tensor, mean: Tensor, variance: Tensor, weight: Any, bias: Any, eps: float
) -> Any:
    return functional.batch_norm(x, mean, variance, weight, bias, eps=eps)


def batch_norm_error(p: Precision, y: Tensor, x: Tensor, *rest: Any) -> Tensor:
    """PyTorch multiplies x and the mean before it subtracts, and so may overflow or cancel."""
    mean, variance, weight, bias = (by_channel(vector, x) for vector in rest[:4])
    scale = size((variance + rest[4]).rsqrt())
    total = (size(x) + size(mean)) * scale
    error = ulps(4)(p, total) + p.subnormal * (size(x) + size(mean))
    error = p.unless_overflowing(size(x) + size(mean), error).where(mean.isfinite(), math.inf)
    return affine_error(p, y, error, weight, bias)


@step("batch_norm")
def batch_norm_step(graph: Graph, op: str) -> Node:
    x = pick(graph, FLOATS, range(2, 6), empty=False)
    mean = weight(graph, x, x.shape[1])
    variance = graph.op("abs", torch.abs, weight(graph, x, x.shape[1]))
    scale, bias = (optional_weight(graph, x, x.shape[1]) for _ in range(2))
    return graph.op(op, batch_norm, x, mean, variance, scale, bias, 1e-5, error=batch_norm_error)


# ---- Products


def row_length(y: Tensor, x: Tensor, *_: Any) -> int:
    return x.shape[-1]


def columns_beside(graph: Graph, x: Node) -> Size:
    room = min(room_beside(math.prod(x.shape[:-1])), 4 * room_beside(x.shape[-1]))
    return graph.choose(new_size(graph, room), min(room, graph.choose(16, 40, 64)))


def left_factor(graph: Graph) -> Node:
    """Often a new one, with the long rows that the fast paths are for."""
    if graph.chance(0.7):
        return pick(graph, FLOATS, range(1, 5))
    shape = new_size(graph, 40, symbolic=0.5), graph.choose(32, 64, 72, 256, 300)
    return fresh(graph, graph.choose(*FLOATS), shape)


@step("linear", weight=4)
def linear(graph: Graph, op: str) -> Node:
    """Layers that read one input may be joined, so there are sometimes two."""
    x, error = left_factor(graph), sum_error(functional.linear, row_length)
    for _ in range(graph.choose(1, 1, 2)):
        width = columns_beside(graph, x)
        matrix, bias = weight(graph, x, width, x.shape[-1]), optional_weight(graph, x, width)
        y = graph.op(op, functional.linear, x, matrix, bias, error=error, monotonic=(2,))
    return y


@step("matmul", weight=4)
def matmul(graph: Graph, op: str) -> Node:
    a = left_factor(graph)
    batch = tuple(graph.choose(size, size, 1) for size in a.shape[:-2]) * graph.chance(0.7)
    columns = columns_beside(graph, a)
    if most(math.prod((*batch, a.shape[-1], columns))) > 4 * MAX_ELEMENTS:
        batch = ()
    b = weight(graph, a, *graph.choose(*[(*batch, a.shape[-1], columns)] * 5, a.shape[-1:]))
    result = torch.float32 if a.dtype in HALVES and graph.chance(0.3) else a.dtype
    statement = f"dt_tensor $ = dt_matmul({a.name}, {b.name}, {spell(result)});"
    error = sum_error(torch.matmul, row_length)
    return graph.add(op, statement, torch.matmul, a, b, error=error, result=result)


# ---- Windows


def images(graph: Graph) -> Node:
    if graph.chance(0.5):
        return pick(graph, FLOATS, range(3, 6), empty=False)
    channels = graph.choose(1, 3, 4, 8, 16, 32, 40)
    shape = graph.choose(1, 2, graph.dim(1, 2, 2)), channels, *[graph.choose(3, 5, 8, 11)] * 2
    return fresh(graph, graph.choose(*FLOATS), shape)


def convolve(x: Tensor, weight: Tensor, bias: Any, *rest: Any) -> Tensor:
    return getattr(functional, f"conv{weight.dim() - 2}d")(x, weight, bias, *rest)


def convolution_error(p: Precision, y: Tensor, x: Tensor, weight: Tensor, *rest: Any) -> Tensor:
    error = sum_error(convolve, lambda *_: weight[0].numel())(p, y, x, weight, *rest)
    if any(rest[2]):  # padding times an infinite weight is NaN, unless a kernel leaves it out
        is_finite = weight.isfinite().flatten(1).all(1)
        error = error.where(by_channel(is_finite, x), math.inf)
    return error


@step("conv", weight=5)
def conv(graph: Graph, op: str) -> Node:
    x = images(graph)
    channels, places = x.shape[1], x.shape[2:]
    groups = graph.choose(1, 1, divisors(channels)[-1], graph.choose(*divisors(channels)))
    in_group = channels if groups == 1 else channels // groups
    room = min(room_beside(math.prod((x.shape[0], *places))), room_beside(in_group))
    wanted = graph.choose(1, 1, 2, 3) if in_group == 1 else graph.choose(1, 2, 5, 8, 16, 32, 33)
    filters = groups * max(min(wanted, room // groups), 1)

    is_usual = graph.chance(0.4)
    axes = []
    for length in map(least, places):
        padding, dilation = graph.choose(0, 1, 2), graph.choose(1, 1, 2)
        window = min(graph.choose(1, 2, 3, 3, 5), (length + 2 * padding - 1) // dilation + 1)
        unusual = window, graph.choose(1, 1, 2, 3), padding, dilation
        axes.append((3, 1, 1, 1) if is_usual else unusual)
    if graph.chance(0.15):
        axes = [(1, 1, 0, 1)] * len(places)
    window, *slide = zip(*axes, strict=True)
    operands = x, weight(graph, x, filters, in_group, *window), optional_weight(graph, x, filters)
    y = graph.op(op, convolve, *operands, *slide, groups, error=convolution_error, monotonic=(2,))
    return settled(graph, y)


def pooled(x: Tensor, reduction: str, *slide: tuple[int, ...]) -> Tensor:
    window, stride, padding = slide
    if reduction in ("max", "min"):
        sign = 1 if reduction == "max" else -1
        return sign * getattr(functional, f"max_pool{len(window)}d")(sign * x, *slide)
    x = functional.pad(x, [side for each in reversed(padding) for side in (each, each)])
    mean = getattr(functional, f"avg_pool{len(window)}d")(x, window, stride)
    return mean * (math.prod(window) if reduction == "sum" else 1)


@step("pool", weight=4)
def pool(graph: Graph, op: str) -> Node:
    x = images(graph)
    window = tuple(min(graph.choose(1, 2, 2, 3, 3, 7, 300), least(size)) for size in x.shape[2:])
    stride = tuple(graph.choose(1, 2, size) for size in window)
    padding = tuple(graph.choose(0, size // 2) for size in window)
    name = graph.choose("max", "max", "min", "mean", "mean", "sum")
    traits = ordering(x, 0)
    if name in ("mean", "sum"):
        traits["error"] = sum_error(pooled, lambda *_: math.prod(window))
    reduction = Spelled(f"DT_{name.upper()}", name)
    return settled(graph, graph.op(op, pooled, x, reduction, window, stride, padding, **traits))
