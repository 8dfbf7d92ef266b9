"""Reductions, what is made of them, and losses."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..bounds import Precision, size, sum_error, ulps
from ..dtypes import FLOATS, NUMBERS, USUAL
from ..graph import Graph, Literal, Node, Spelled, least, spell
from ..operands import any_axis, cast, clamp, indices, like, ordering, pick, without_nans
from .elementwise import activation_error, quick_formula_error
from .registry import step


def terms_of_each(y: Tensor, x: Tensor, *_: Any) -> int:
    return x.numel() // max(y.numel(), 1)


def some_axes(graph: Graph, x: Node) -> tuple[int, ...]:
    count = min(graph.choose(1, 1, 1, 2, 3, x.rank), x.rank)
    return tuple(
        axis - x.rank * graph.chance(0.3) for axis in graph.rng.sample(range(x.rank), count)
    )


def norm(x: Tensor, axes: tuple[int, ...], keep: bool) -> Tensor:
    return torch.linalg.vector_norm(x, 2, axes or None, keep)


def norm_error(precision: Precision, y: Tensor, x: Tensor, *rest: Any) -> Tensor:
    total, terms = norm(size(x), *rest), terms_of_each(y, x)
    error = precision.of_sum(terms) * total + math.sqrt(terms * precision.subnormal)
    return precision.unless_overflowing(total.square(), error)


@step("sum mean", weight=3)
def sum_step(graph: Graph, op: str) -> Node:
    x = pick(graph, USUAL if op == "sum" else FLOATS)
    compute, traits = getattr(torch, op), {}
    if x.dtype.is_floating_point:
        traits = {"error": sum_error(compute, terms_of_each), "monotonic": (0,)}
    return graph.op(op, compute, x, some_axes(graph, x), graph.chance(0.5), **traits)


@step("norm")
def norm_step(graph: Graph, op: str) -> Node:
    x = pick(graph, FLOATS)
    return graph.op(op, norm, x, some_axes(graph, x), graph.chance(0.5), error=norm_error)


@step("max min", weight=2)
def extreme(graph: Graph, op: str) -> Node:
    x = pick(graph, USUAL, empty=False)
    compute = getattr(torch, f"a{op}")
    return graph.op(op, compute, x, some_axes(graph, x), graph.chance(0.5), **ordering(x, 0))


@step("any all")
def truth(graph: Graph, op: str) -> Node:
    x = pick(graph, USUAL)
    return graph.op(op, getattr(torch, op), x, some_axes(graph, x), graph.chance(0.5))


@step("argmax argmin", weight=2)
def argmax(graph: Graph, op: str) -> Node:
    x = pick(graph, NUMBERS, range(1, 6), empty=False)
    return graph.op(op, getattr(torch, op), x, any_axis(graph, x), graph.chance(0.5))


def product(x: Tensor, axes: tuple[int, ...], keep: bool) -> Tensor:
    """torch.prod takes one axis."""
    axes = axes or tuple(range(x.dim()))
    for axis in axes:
        x = x.prod(axis, keepdim=True)
    return x.prod() if not axes else x if keep else x.squeeze(axes)


def product_error(precision: Precision, y: Tensor, x: Tensor, *rest: Any) -> Tensor:
    """In some order, the factors above 1 may overflow, or those below it underflow."""
    factors = size(x).where(size(x) > 0, 1)
    extreme = product(torch.maximum(factors, 1 / factors), *rest)
    return precision.unless_overflowing(4 * extreme, ulps(terms_of_each(y, x))(precision, y))


@step("prod")
def prod(graph: Graph, op: str) -> Node:
    x = pick(graph, USUAL)
    traits = {"error": product_error} if x.dtype.is_floating_point else {}
    return graph.op(op, product, x, some_axes(graph, x), graph.chance(0.5), **traits)


def variance(x: Tensor, axes: tuple[int, ...], correction: float, keep: bool) -> Tensor:
    return torch.var(x, axes or None, correction=correction, keepdim=keep)


def variance_error(
    precision: Precision, y: Tensor, x: Tensor, axes: tuple[int, ...], _: float, keep: bool
) -> Tensor:
    """An error in the mean adds its square to each deviation's, on average."""
    terms, length = terms_of_each(y, x), norm(size(x), axes, keep)
    of_mean = precision.of_sum(terms) * length
    error = 2 * precision.of_sum(terms) * size(y) + 2 * of_mean**2 + 4 * precision.subnormal
    return precision.unless_overflowing(4 * length**2, error)


def deviation_error(precision: Precision, y: Tensor, *arguments: Any) -> Tensor:
    error = variance_error(precision, y**2, *arguments)
    return size(y) - (size(y) ** 2 - error).clamp(min=0).sqrt() + error / (size(y) + error.sqrt())


@step("var std")
def spread(graph: Graph, op: str) -> Node:
    x = pick(graph, FLOATS, range(1, 6), empty=False)
    axes = some_axes(graph, x)
    has_two_terms = any(least(x.shape[axis]) > 1 for axis in axes)
    arguments = x, axes, float(has_two_terms and graph.chance(0.5)), graph.chance(0.5)
    if op == "var":
        return graph.op(op, variance, *arguments, error=variance_error)
    return graph.op(op, lambda *a: variance(*a).sqrt(), *arguments, error=deviation_error)


def logsumexp_error(precision: Precision, y: Tensor, x: Tensor, *_: Any) -> Tensor:
    return ulps(2)(precision, y) + precision.of_sum(terms_of_each(y, x)) + 32 * precision.unit


@step("logsumexp")
def logsumexp(graph: Graph, op: str) -> Node:
    x = pick(graph, FLOATS, range(1, 6))
    axes = some_axes(graph, x)
    return graph.op(op, torch.logsumexp, x, axes, graph.chance(0.5), error=logsumexp_error)


# ---- Along an axis


@step("cumsum", weight=3)
def cumsum(graph: Graph, op: str) -> Node:
    x, traits = pick(graph, USUAL, range(1, 6)), {}
    if x.dtype.is_floating_point:
        error = sum_error(torch.cumsum, lambda y, x, axis: x.shape[axis])
        traits = {"error": error, "monotonic": (0,)}
    return graph.op(op, torch.cumsum, x, any_axis(graph, x), **traits)


@step("topk topk_indices", weight=2)
def top_k(graph: Graph, op: str) -> Node:
    """torch.topk leaves the order of equal elements open. A stable sort has the promised one."""
    x = pick(graph, NUMBERS, range(1, 6), empty=False)
    axis = any_axis(graph, x)
    length = least(x.shape[axis])
    k = min(graph.choose(1, 2, 2, 3, graph.rng.randint(1, length), length), length)
    field = "values" if op == "topk" else "indices"

    def ranked(x: Tensor) -> Tensor:
        return getattr(x.sort(dim=axis, descending=True, stable=True), field).narrow(axis, 0, k)

    return graph.add(op, f"dt_tensor $ = dt_topk({x.name}, {k}, {axis}).{field};", ranked, x)


@step("sort sort_indices argsort")
def sort(graph: Graph, op: str) -> Node:
    x = pick(graph, USUAL, range(1, 6))
    axis, descending = any_axis(graph, x), graph.chance(0.5)
    field = "values" if op == "sort" else "indices"
    arguments = f"({x.name}, {axis}, {spell(descending)})"
    call = f"dt_argsort{arguments}" if op == "argsort" else f"dt_sort{arguments}.{field}"

    def ranked(x: Tensor) -> Tensor:
        return getattr(x.sort(dim=axis, descending=descending, stable=True), field)

    return graph.add(op, f"dt_tensor $ = {call};", ranked, x)


@step("median median_indices")
def median(graph: Graph, op: str) -> Node:
    x = pick(graph, NUMBERS, range(1, 6), empty=False)
    axis, keep = any_axis(graph, x), graph.chance(0.5)
    field = "values" if op == "median" else "indices"
    statement = f"dt_tensor $ = dt_median({x.name}, {axis}, {spell(keep)}).{field};"
    return graph.add(op, statement, lambda x: getattr(x.median(axis, keep), field), x)


def histc(x: Tensor, bins: int, low: float, high: float) -> Tensor:
    """Only CUDA has a kernel for integers."""
    return (x if x.is_floating_point() else x.double()).histc(bins, low, high).long().to(x.dtype)


@step("histc")
def histc_step(graph: Graph, op: str) -> Node:
    """With these ranges, no element is so near an edge that its bin depends on a rounding."""
    x = pick(graph, (torch.float32, torch.float64, torch.int32, torch.int64))
    bins = graph.choose(1, 4, 64, graph.dim(2, 16, 16))
    return graph.op(op, histc, x, bins, *graph.choose((0.0, 1.0), (0.0, 8.0), (-4.0, 4.0)))


@step("bincount")
def bincount(graph: Graph, op: str) -> Node:
    weights = pick(graph, (torch.float32, torch.float64), range(1, 2), empty=False)
    bins = graph.choose(1, 5, 300, graph.dim(3, 7, 7))
    x = indices(graph, weights.shape, bins, negative=False)
    if graph.chance(0.5):
        return graph.op(op, torch.bincount, x, None, bins)
    error = sum_error(torch.bincount, lambda _, x, *rest: len(x))
    return graph.op(op, torch.bincount, x, weights, bins, error=error)


def log_softmax_error(precision: Precision, y: Tensor, x: Tensor, axis: int) -> Tensor:
    """Taking away the maximum rounds, and so does each exponential and their sum."""
    return ulps(2)(precision, y) + precision.of_sum(x.shape[axis]) + 16 * precision.unit


def softmax_error(precision: Precision, y: Tensor, x: Tensor, axis: int) -> Tensor:
    relative = log_softmax_error(precision, y.log(), x, axis)
    return size(y) * relative + ulps(4)(precision, y) + quick_formula_error(precision, y)


@step("softmax log_softmax", weight=2)
def softmax(graph: Graph, op: str) -> Node:
    x = pick(graph, FLOATS, range(1, 6))
    error = softmax_error if op == "softmax" else log_softmax_error
    return graph.op(op, getattr(torch, op), x, any_axis(graph, x), error=error)


# ---- Losses


def some_reduction(graph: Graph) -> Spelled:
    name = graph.choose("mean", "sum", "none")
    return Spelled("DT_NO_REDUCTION" if name == "none" else f"DT_{name.upper()}", name)


def loss_error(precision: Precision, losses: Tensor, errors: Tensor, divisor: Any) -> Tensor:
    """That of the losses' sum over `divisor`, given their own. With None, they are not summed."""
    if divisor is None:
        return precision.unless_overflowing(size(losses), errors)
    total = size(losses).sum()
    error = errors.sum() + precision.of_sum(losses.numel()) * total
    return precision.unless_overflowing(total, error / divisor + precision.subnormal)


def divisor_of(reduction: str, count: Any) -> Any:
    return {"none": None, "sum": 1, "mean": max(count, 1)}[reduction]


def mse(x: Tensor, target: Tensor, reduction: str) -> Tensor:
    return functional.mse_loss(x, target, reduction=reduction)


def mse_error(precision: Precision, y: Tensor, x: Tensor, target: Tensor, reduction: str) -> Any:
    losses = (x - target).square().where(x.isfinite() & target.isfinite(), 0).nan_to_num()
    return loss_error(
        precision, losses, ulps(2)(precision, losses), divisor_of(reduction, x.numel())
    )


@step("mse_loss")
def mse_loss(graph: Graph, op: str) -> Node:
    x = pick(graph, FLOATS)
    return graph.op(
        op, mse, x, like(graph, x.dtype, x.shape), some_reduction(graph), error=mse_error
    )


def bce(x: Tensor, target: Tensor, reduction: str) -> Tensor:
    return functional.binary_cross_entropy(x, target, reduction=reduction)


def bce_error(precision: Precision, y: Tensor, x: Tensor, target: Tensor, reduction: str) -> Any:
    losses = bce(x, target, "none")
    errors = ulps(6)(precision, losses)
    return loss_error(precision, losses, errors, divisor_of(reduction, x.numel()))


def probabilities(graph: Graph, x: Node) -> Node:
    """PyTorch refuses what is not from 0 to 1."""
    x = without_nans(graph, x)
    if graph.chance(0.3):
        return clamp(graph, x, 0, 1)
    return graph.op("sigmoid", torch.sigmoid, x, error=activation_error)


@step("binary_cross_entropy")
def binary_cross_entropy(graph: Graph, op: str) -> Node:
    x = pick(graph, FLOATS)
    x, target = probabilities(graph, x), probabilities(graph, like(graph, x.dtype, x.shape))
    return graph.op(op, bce, x, target, some_reduction(graph), error=bce_error)


def entropy(x: Tensor, target: Tensor, reduction: str, ignored: int = -100) -> Tensor:
    return functional.cross_entropy(x, target, reduction=reduction, ignore_index=ignored)


def entropy_error(
    precision: Precision, y: Tensor, x: Tensor, target: Tensor, reduction: str, ignored: int = -100
) -> Tensor:
    axis = int(x.dim() > 1)
    logarithms = x.log_softmax(axis)
    errors = log_softmax_error(precision, logarithms, x, axis)
    errors = precision.unless_overflowing(size(logarithms), errors)
    if target.is_floating_point():
        losses, count = (size(logarithms) * size(target)).sum(axis), x.numel() // x.shape[axis]
        errors = (errors * size(target)).sum(axis) + precision.of_sum(x.shape[axis]) * losses
        errors = errors.nan_to_num(math.inf) + x.shape[axis] * precision.subnormal
    else:
        losses, count = entropy(x, target, "none", ignored), int((target != ignored).sum())
        errors = errors.gather(axis, target.unsqueeze(axis)).squeeze(axis)
    return loss_error(precision, losses, errors, divisor_of(reduction, count))


@step("cross_entropy", weight=2)
def cross_entropy(graph: Graph, op: str) -> Node:
    x = pick(graph, FLOATS, range(1, 5), empty=False)
    axis, rest = int(x.rank > 1), [some_reduction(graph)]
    if graph.chance(0.3):
        target = like(graph, x.dtype, x.shape)
    else:
        shape = x.shape[:axis] + x.shape[axis + 1 :]
        target = cast(graph, indices(graph, shape, x.shape[axis], negative=False), torch.int64)
        rest += [Literal(0)] * graph.chance(0.4)
    return graph.op(op, entropy, x, target, *rest, error=entropy_error)
