"""Elementwise ops."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..bounds import Precision, size, ulps
from ..dtypes import ANY, BOOL, FLOATS, FP8, HALVES, INTEGERS, NUMBERS, USUAL
from ..graph import Graph, Literal, Node
from ..operands import (
    any_axis,
    broadcasting,
    cast,
    clamp,
    either_zero,
    like,
    literal_for,
    ordering,
    pick,
    without_nans,
)
from .registry import step
from .sources import full

# The function, its dtypes, and whether it is monotonic.
EXACT_UNARY = {
    "neg": (torch.neg, NUMBERS, False),
    "abs": (torch.abs, NUMBERS, False),
    "floor": (torch.floor, NUMBERS, True),
    "ceil": (torch.ceil, NUMBERS, True),
    "trunc": (torch.trunc, NUMBERS, True),
    "sign": (torch.sign, NUMBERS + BOOL, False),
    "isfinite": (torch.isfinite, USUAL, False),
    "round": (torch.round, NUMBERS, True),
    "reciprocal": (torch.reciprocal, USUAL, False),
    "isnan": (torch.isnan, USUAL, False),
    "isinf": (torch.isinf, USUAL, False),
    "not": (torch.bitwise_not, INTEGERS + BOOL, False),
}


@step(EXACT_UNARY)
def exact_unary(graph: Graph, op: str) -> Node:
    compute, dtypes, is_monotonic = EXACT_UNARY[op]
    return graph.op(op, compute, pick(graph, dtypes), monotonic=(0,) * is_monotonic)


@step("relu")
def relu(graph: Graph, op: str) -> Node:
    x = pick(graph, NUMBERS)
    return graph.op(op, torch.relu, x, **ordering(x, 0))


@step("relu6 hardtanh")
def clipped(graph: Graph, op: str) -> Node:
    x = pick(graph, NUMBERS)
    bounds = (1.0, 3.0) if op == "hardtanh" else ()
    return graph.op(op, getattr(functional, op), x, *bounds, **ordering(x, 0))


# ---- Maths functions

# The function, its error in units in the last place, and whether it is monotonic.
MATHS = {
    "exp": (torch.exp, 4, True),
    "log": (torch.log, 4, False),
    "sqrt": (torch.sqrt, 0, False),
    "rsqrt": (torch.rsqrt, 4, False),
    "sin": (torch.sin, 4, False),
    "cos": (torch.cos, 4, False),
    "tanh": (torch.tanh, 4, True),
    "erf": (torch.erf, 4, True),
    **{op: (getattr(torch, op), 4, True) for op in "exp2 expm1 atan sinh asinh erfc".split()},
    **{op: (getattr(torch, op), 4, False) for op in "log2 log10 log1p tan asin acos".split()},
    **{op: (getattr(torch, op), 4, False) for op in "cosh acosh atanh erfinv".split()},
}


@step(MATHS)
def maths(graph: Graph, op: str) -> Node:
    compute, units, is_monotonic = MATHS[op]
    x = pick(graph, USUAL)
    if (
        op in ("log", "log2", "log10", "sqrt", "rsqrt")
        and x.dtype != torch.bool
        and graph.chance(0.6)
    ):
        x = graph.op("abs", torch.abs, x)
    # For other dtypes, PyTorch's result is no wider than ours, and has an error of its own.
    error = ulps(units if x.dtype in (*HALVES, torch.float32) else max(units, 1))
    signs_zeros = op != "log1p"  # PyTorch's gives 0 for a tiny negative f64
    traits = {"signs_zeros": signs_zeros, "monotonic": (0,) * is_monotonic}
    return graph.op(op, compute, x, error=error, **traits)


def quick_formula_error(precision: Precision, y: Tensor) -> Any:
    """On CUDA, a 16-bit activation or softmax is only held to one unit of its own dtype."""
    if precision.device != "cuda" or precision.result not in HALVES:
        return 0
    limits = torch.finfo(precision.result)
    return limits.eps * (size(y) + limits.tiny)


def activation_error(precision: Precision, y: Tensor, x: Tensor) -> Tensor:
    return ulps(6)(precision, y) + quick_formula_error(precision, y)


def gelu_error(precision: Precision, y: Tensor, x: Tensor) -> Tensor:
    """1 + erf(x) cancels, and leaves an error relative to x."""
    return ulps(3)(precision, x) + quick_formula_error(precision, y)


# The function, its error, and where it has its minimum.
ACTIVATIONS = {
    "sigmoid": (torch.sigmoid, activation_error, None),
    "softplus": (functional.softplus, ulps(6), None),
    "silu": (functional.silu, activation_error, -1.278464542761074),
    "gelu": (functional.gelu, gelu_error, -0.7517915246935645),
    "gelu_tanh": (
        lambda x: functional.gelu(x, approximate="tanh"),
        gelu_error,
        -0.7524614220710163,
    ),
}


@step(ACTIVATIONS)
def activation(graph: Graph, op: str) -> Node:
    compute, error, turn = ACTIVATIONS[op]
    return graph.op(op, compute, pick(graph, FLOATS), error=error, monotonic=(0,), turn=turn)


def ramp_error(precision: Precision, y: Tensor, x: Tensor) -> Tensor:
    """PyTorch's hardswish multiplies by up to 6 before it divides, and so may overflow."""
    return precision.unless_overflowing(6 * size(x), ulps(3)(precision, y))


def mish_error(precision: Precision, y: Tensor, x: Tensor) -> Tensor:
    """exp(x) may be subnormal where the result is not."""
    return ulps(10)(precision, y) + 4 * size(x.clamp(-1000, 0)) * precision.subnormal


# The function, its error, and the values that its parameter is given.
COMPOSITE_ACTIVATIONS = {
    "leaky_relu": (functional.leaky_relu, ulps(1), (0.01, -0.5)),
    "elu": (functional.elu, ulps(6), (1.0, 0.3)),
    "celu": (functional.celu, ulps(8), (1.0, 0.3)),
    "selu": (functional.selu, ulps(6), ()),
    "hardsigmoid": (functional.hardsigmoid, ulps(2), ()),
    "hardswish": (functional.hardswish, ramp_error, ()),
    "mish": (functional.mish, mish_error, ()),
    "softsign": (functional.softsign, ulps(2), ()),
    "log_sigmoid": (functional.logsigmoid, ulps(6), ()),
}


@step(COMPOSITE_ACTIVATIONS)
def composite_activation(graph: Graph, op: str) -> Node:
    compute, error, values = COMPOSITE_ACTIVATIONS[op]
    parameters = [graph.choose(*values)] if values else []
    return graph.op(op, compute, pick(graph, FLOATS), *parameters, error=error)


@step("prelu")
def prelu(graph: Graph, op: str) -> Node:
    x = pick(graph, FLOATS, range(1, 6), empty=False)
    count = x.shape[1] if x.rank > 1 and graph.chance(0.7) else 1
    return graph.op(op, functional.prelu, x, like(graph, x.dtype, (count,)), error=either_zero)


def glu_error(precision: Precision, y: Tensor, x: Tensor, axis: int) -> Tensor:
    """The gate may underflow where its product would not."""
    return ulps(8)(precision, y) + size(x.chunk(2, axis)[0]) * torch.finfo(precision.working).tiny


@step("glu")
def glu(graph: Graph, op: str) -> Node:
    x = pick(graph, FLOATS, range(1, 6), empty=False)
    axis = any_axis(graph, x)
    shape = list(x.shape)
    shape[axis] *= 2
    return graph.op(op, functional.glu, like(graph, x.dtype, tuple(shape)), axis, error=glu_error)


# ---- Two operands


def partner(graph: Graph, x: Node, dtypes: tuple[torch.dtype, ...]) -> Node | Literal:
    """A second operand: a literal, or a tensor that may be of another dtype."""
    if graph.chance(0.3):
        return literal_for(graph, x.dtype)
    y = broadcasting(graph, x.dtype if graph.chance(0.8) else graph.choose(*dtypes), x.shape)
    # On the CPU, PyTorch does not round a 0-d operand to the common dtype, as it does on CUDA.
    return y if x.rank and y.rank else cast(graph, y, x.dtype)


BINARY = {
    "add": (torch.add, USUAL),
    "sub": (torch.sub, NUMBERS),
    "mul": (torch.mul, USUAL),
    "div": (torch.div, USUAL),
    "eq": (torch.eq, USUAL),
    "ne": (torch.ne, USUAL),
    "lt": (torch.lt, USUAL),
    "le": (torch.le, USUAL),
    "gt": (torch.gt, USUAL),
    "ge": (torch.ge, USUAL),
    "and": (torch.bitwise_and, INTEGERS + BOOL),
    "or": (torch.bitwise_or, INTEGERS + BOOL),
    "xor": (torch.bitwise_xor, INTEGERS + BOOL),
}


@step("add sub mul", weight=3)
@step(BINARY)
def binary(graph: Graph, op: str) -> Node:
    compute, dtypes = BINARY[op]
    x = pick(graph, dtypes)
    y = partner(graph, x, dtypes)
    # Integers wrap round, and so keep no order.
    are_floats = all(each.dtype in FLOATS for each in (x, y) if isinstance(each, Node))
    is_monotonic = are_floats and op in ("add", "sub", "mul", "lt", "le", "gt", "ge")
    operands = (y, x) if isinstance(y, Node) and graph.chance(0.5) else (x, y)
    return graph.op(op, compute, *operands, monotonic=(0, 1) * is_monotonic)


@step("atan2")
def angle(graph: Graph, op: str) -> Node:
    x = pick(graph, FLOATS)
    y = broadcasting(graph, x.dtype, x.shape)
    return graph.op(op, torch.atan2, x, y, error=ulps(4), signs_zeros=True)


@step("shift_left shift_right")
def shift(graph: Graph, op: str) -> Node:
    x = pick(graph, INTEGERS)
    count = Literal(graph.choose(0, 1, 5, 40)) if graph.chance(0.5) else None
    compute = torch.bitwise_left_shift if op == "shift_left" else torch.bitwise_right_shift
    return graph.op(op, compute, x, count or broadcasting(graph, x.dtype, x.shape))


@step("maximum minimum")
def extreme(graph: Graph, op: str) -> Node:
    x = pick(graph, USUAL)
    y = broadcasting(graph, x.dtype, x.shape)
    return graph.op(op, getattr(torch, op), x, y, **ordering(x, 0, 1))


def remainder(x: Tensor, y: Tensor, function: Any = torch.remainder) -> Any:
    """PyTorch's vectorised fmod gives NaN where x / y overflows. It is not used with strides."""
    x, y = (torch.stack([each, each], -1)[..., 0] for each in torch.broadcast_tensors(x, y))
    return function(x, y)


DIVISIONS = {
    "floor_div": torch.floor_divide,
    "mod": remainder,
    "fmod": lambda x, y: remainder(x, y, torch.fmod),
}


@step(DIVISIONS)
def rounded_division(graph: Graph, op: str) -> Node:
    x = pick(graph, NUMBERS)
    y = broadcasting(graph, x.dtype, x.shape)
    compute = DIVISIONS[op]
    if x.dtype.is_floating_point:
        return graph.op(op, compute, x, y, error=either_zero)
    # Dividing by 0 fails the run, and PyTorch traps on the lowest integer over -1.
    for avoided in (0, -1) if x.dtype.is_signed else (0,):
        is_avoided = graph.op("eq", torch.eq, y, Literal(avoided))
        y = graph.op("masked_fill", torch.masked_fill, y, is_avoided, Literal(3))
    return graph.op(op, compute, x, y)


# PyTorch works out the first few without pow().
EXPONENTS = (0.5, -0.5, -1, -1.0, 2, 2.0, -2, 3, 0, 1, 4, -3, 1.5, 0.25, -2.5, math.inf, -math.inf)


@step("pow", weight=3)
def power(graph: Graph, op: str) -> Node:
    x = pick(graph, NUMBERS)
    if not x.dtype.is_floating_point:
        y = Literal(graph.choose(0, 1, 2, 3, 7))
        y = y if graph.chance(0.5) else broadcasting(graph, x.dtype, x.shape)
        return graph.op(op, torch.pow, x, y)
    exponent = graph.choose(*EXPONENTS[: graph.choose(2, 8, None)])
    match graph.choose("literal", "literal", "constant", "tensor", "base"):
        case "literal":
            operands = x, Literal(exponent)
        case "constant":
            operands = x, graph.op("full", full, x.dtype, (), exponent)
        case "tensor":
            operands = x, broadcasting(graph, x.dtype, x.shape)
        case _:
            operands = Literal(graph.choose(2.0, 0.5, 1.0, 10.0, -2.0)), x
    return graph.op(op, torch.pow, *operands, error=ulps(4), signs_zeros=True)


# ---- Three operands


@step("where select", weight=2)
def choice(graph: Graph, op: str) -> Node:
    x = pick(graph, USUAL)
    if op == "select":
        condition, y = like(graph, torch.bool, x.shape), like(graph, x.dtype, x.shape)
    else:
        condition, y = broadcasting(graph, torch.bool, x.shape), partner(graph, x, USUAL)
    keeps_order = not isinstance(y, Node) or y.dtype == x.dtype
    values = (x, y) if graph.chance(0.5) else (y, x)
    return graph.op(op, torch.where, condition, *values, monotonic=(1, 2) * keeps_order)


@step("masked_fill")
def masked_fill(graph: Graph, op: str) -> Node:
    x = pick(graph, USUAL)
    mask = broadcasting(graph, torch.bool, x.shape)
    return graph.op(op, torch.masked_fill, x, mask, literal_for(graph, x.dtype), monotonic=(0,))


@step("clamp")
def clamp_step(graph: Graph, op: str) -> Node:
    x = pick(graph, NUMBERS)
    sides = graph.choose((True, True), (True, False), (False, True))
    if graph.chance(0.5):
        return clamp(graph, x, *(graph.choose(0, 1, 3) if side else None for side in sides))
    bounds = [broadcasting(graph, x.dtype, x.shape) if side else None for side in sides]
    return graph.op(op, torch.clamp, x, *bounds, **ordering(x, 0, 1, 2))


def lerp_error(precision: Precision, y: Tensor, start: Tensor, end: Tensor, weight: Tensor) -> Any:
    total = (size(start) + size(end)) * (size(weight) + 1)
    return precision.unless_overflowing(total, ulps(2)(precision, total))


@step("lerp")
def lerp(graph: Graph, op: str) -> Node:
    x = pick(graph, FLOATS)
    end, weight = (broadcasting(graph, x.dtype, x.shape) for _ in range(2))
    return graph.op(op, torch.lerp, x, end, weight, error=lerp_error)


@step("in_place")
def in_place(graph: Graph, op: str) -> Node:
    x = pick(graph, FLOATS)
    target = like(graph, graph.choose(*FLOATS), x.shape)
    return graph.op(op, lambda target, x: target.clone().copy_(x), target, x, monotonic=(1,))


# ---- Casts


@step("cast", weight=6)
def cast_step(graph: Graph, op: str) -> Node:
    x = pick(graph, ANY)
    return cast(graph, x, graph.choose(*(dtype for dtype in ANY if dtype != x.dtype)))


def reinterpret(x: Tensor, dtype: torch.dtype) -> Tensor:
    return (
        x.clone(memory_format=torch.contiguous_format)
        .flatten()
        .view(dtype)
        .reshape((*x.shape[:-1], x.shape[-1] * x.itemsize // dtype.itemsize) if x.dim() else ())
    )


@step("bitcast", weight=2)
def bitcast(graph: Graph, op: str) -> Node:
    x = pick(graph, tuple(dtype for dtype in ANY if dtype not in BOOL + FP8), empty=False)
    if x.dtype.is_floating_point and x.compute:
        x = without_nans(graph, x)  # whose bits are not promised
    last = x.shape[-1] if x.rank else 0
    row_bytes = x.dtype.itemsize * (last if isinstance(last, int) else 1)
    fitting = [
        dtype
        for dtype in ANY
        if dtype not in (x.dtype, torch.bool)
        and (row_bytes % dtype.itemsize == 0 if x.rank else dtype.itemsize == x.dtype.itemsize)
    ]
    return graph.op(op, reinterpret, x, graph.choose(*fitting))
