"""Operands for a step: what earlier steps left, or new tensors, made to suit it."""

import math
import random
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .dtypes import BOOL, FLOATS, FP8, INTEGERS, STORAGE, USUAL, DTypes, random_tensor
from .graph import RUNS, Graph, Literal, Node, Shape, Size, Symbolic, at, least, most, spell

MAX_ELEMENTS = 12_000

# On either side of the lengths at which a back end changes its vectors, tiles or method.
SMALL_SIZES = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8)
MIDDLE_SIZES = (9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 100, 128, 129)
LARGE_SIZES = (255, 256, 257, 300, 513, 1024, 1031, 2050, 4100, 9000)


def new_size(graph: Graph, room: int, symbolic: float = 0.25) -> Size:
    kind = graph.choose(*[SMALL_SIZES] * 5, *[MIDDLE_SIZES] * 3, LARGE_SIZES)
    fitting = [size for size in kind if size <= room] or [max(min(room, 3), 1)]
    size = graph.choose(*fitting)
    if size == 1 or not graph.chance(symbolic):
        return size
    other = 0 if graph.chance(0.08) else graph.choose(1, size - 1, graph.rng.randrange(1, size))
    return graph.dim(*graph.choose((size, other, other), (other, size, size)))


def new_shape(graph: Graph, rank: int, room: int = MAX_ELEMENTS) -> Shape:
    sizes: list[Size] = []
    for _ in range(rank):
        sizes.append(new_size(graph, room // math.prod(map(most, sizes))))
    graph.rng.shuffle(sizes)
    return tuple(sizes)


def room_beside(count: Size) -> int:
    """By how much a tensor of so many elements may be multiplied."""
    return max(MAX_ELEMENTS // max(most(count), 1), 1)


def replaced(shape: Shape, axis: int, size: Size) -> Shape:
    sizes = list(shape)
    sizes[axis] = size
    return tuple(sizes)


def any_axis(graph: Graph, x: Node) -> int:
    return graph.rng.randrange(-x.rank, x.rank)


# ---- Ops that steps use on the way


def cast(graph: Graph, x: Node, dtype: torch.dtype) -> Node:
    if x.dtype == dtype:
        return x
    if x.dtype.is_floating_point and not dtype.is_floating_point and dtype != torch.bool:
        # C++, and so PyTorch, leaves it open what becomes of a float that does not fit.
        x = cast(graph, x, torch.float32) if x.dtype in FP8 else x
        x = clamp(graph, without_nans(graph, x), -100.0 * dtype.is_signed, 100.0)
    elif dtype == torch.float8_e4m3fn:
        # Versions of PyTorch differ in whether too large a value saturates.
        x = clamp(graph, x if x.dtype in FLOATS else cast(graph, x, torch.float32), -448.0, 448.0)
    keeps_order = x.dtype in FLOATS and dtype in FLOATS
    return graph.op("cast", Tensor.to, x, dtype, monotonic=(0,) * keeps_order)


def either_zero(*_: Any) -> int:
    """The error of an op that is exact, but may choose either of 0 and -0."""
    return 0


def ordering(x: Node, *monotonic: int) -> dict[str, Any]:
    """The traits of an op that picks the larger or the smaller of some values."""
    return {"monotonic": monotonic, "error": either_zero if x.dtype.is_floating_point else None}


def clamp(graph: Graph, x: Node, low: float | None, high: float | None) -> Node:
    bounds = [None if bound is None else Literal(bound) for bound in (low, high)]
    return graph.op("clamp", torch.clamp, x, *bounds, **ordering(x, 0))


def without_nans(graph: Graph, x: Node) -> Node:
    nans = graph.op("isnan", torch.isnan, x)
    return graph.op("masked_fill", torch.masked_fill, x, nans, Literal(1))


def view(graph: Graph, op: str, compute: Callable[..., Tensor], x: Node, *rest: Any) -> Node:
    return graph.op(op, compute, x, *rest, monotonic=(0,))


def reshape(graph: Graph, x: Node, shape: Shape) -> Node:
    return view(graph, "reshape", torch.reshape, x, shape)


def permute(graph: Graph, x: Node, axes: tuple[int, ...]) -> Node:
    return view(graph, "permute", torch.permute, x, axes)


def take_slice(x: Tensor, axis: int, start: int, stop: int, step: int) -> Tensor:
    return x[(slice(None),) * (axis % x.dim()) + (slice(start, stop, step),)]


def settled(graph: Graph, x: Node) -> Node:
    """A size of 1 broadcasts only if it is constant, and dt_dim / 4 is not, whatever the runs."""
    return reshape(graph, x, x.shape) if graph.dims and 1 in x.shape else x


# ---- New tensors


def given(graph: Graph, shape: Shape, make: Callable[[int], Tensor], weight: bool = False) -> Node:
    """`make` gives its value in a run. A weight is most often a parameter."""
    is_constant = not any(isinstance(size, Symbolic) for size in shape)
    if is_constant and graph.chance(0.8 if weight else 0.1):
        return graph.given("param", [make(0)] * len(RUNS), shape)
    return graph.given("input", [make(run) for run in RUNS], shape)


def fresh(graph: Graph, dtype: torch.dtype, shape: Shape, weight: bool = False) -> Node:
    """A new tensor, or a view of one."""
    way = graph.rng.random() if shape else 1
    axis = graph.rng.randrange(len(shape)) if shape else 0
    if way < 0.12 and len(shape) > 1:
        order = graph.rng.sample(range(len(shape)), len(shape))
        x = fresh(graph, dtype, tuple(shape[i] for i in order), weight)
        return permute(graph, x, tuple(order.index(i) for i in range(len(shape))))
    if way < 0.2 and most(math.prod(shape)) < MAX_ELEMENTS:
        start, step = graph.choose(0, 1, 3), graph.choose(1, 1, 2)
        x = fresh(graph, dtype, replaced(shape, axis, shape[axis] * step + start), weight)
        x = view(graph, "slice", take_slice, x, axis, start, 2**63 - 1, step)
        return reshape(graph, x, shape)
    if way < 0.24:
        x = fresh(graph, dtype, replaced(shape, axis, 1), weight)
        return view(graph, "expand", Tensor.expand, x, shape)
    special = graph.special and graph.chance(0.3 if weight else 0.8)
    rng = random.Random(graph.rng.getrandbits(32))
    return given(graph, shape, lambda r: random_tensor(rng, dtype, at(shape, r), special), weight)


def indices(graph: Graph, shape: Shape, extent: Size, negative: bool = True) -> Node:
    """Integers below `extent`, which is never 0. They are worked out or given."""
    dtype = graph.choose(torch.int64, torch.int64, torch.int32)
    if graph.chance(0.3):
        x = cast(graph, like(graph, graph.choose(*INTEGERS), shape), dtype)
        return graph.op("mod", torch.remainder, x, Literal(extent))
    source = torch.Generator().manual_seed(graph.rng.getrandbits(32))
    lowest = -1 if negative and graph.chance(0.3) else 0

    def make(run: int) -> Tensor:
        end = least(extent) if not any(isinstance(s, Symbolic) for s in shape) else at(extent, run)
        return torch.randint(lowest * end, end, at(shape, run), generator=source, dtype=dtype)

    return given(graph, shape, make)


def positions(graph: Graph, count: Size, dtype: torch.dtype = torch.int64) -> Node:
    return graph.op("arange", lambda dtype, count: torch.arange(count).to(dtype), dtype, count)


# ---- What earlier steps left


def like(graph: Graph, dtype: torch.dtype, shape: Shape, weight: bool = False) -> Node:
    """A tensor of this dtype and shape."""
    found = [x for x in graph.results if x.count == math.prod(shape)]
    if not found or graph.chance(0.4):
        return fresh(graph, dtype, shape, weight)
    x = graph.choose(*found)
    return converted(graph, x if x.shape == shape else reshape(graph, x, shape), (dtype,))


def broadcasting(graph: Graph, dtype: torch.dtype, shape: Shape) -> Node:
    """A tensor that broadcasts to this shape."""
    if graph.chance(0.4):
        kept = shape[graph.rng.randrange(len(shape) + 1) :]
        shape = tuple(1 if graph.chance(0.4) else size for size in kept)
    return like(graph, dtype, shape)


def converted(graph: Graph, x: Node, dtypes: DTypes) -> Node:
    if x.dtype in dtypes:
        return x
    if dtypes == BOOL and x.dtype in USUAL and graph.chance(0.8):
        return graph.op("gt", torch.gt, x, Literal(0), monotonic=(0,))
    if x.dtype in STORAGE and dtypes[0] in STORAGE:
        x = cast(graph, x, torch.float32)
    return cast(graph, x, graph.choose(*dtypes))


def with_rank(graph: Graph, x: Node, rank: int) -> Node:
    sizes = list(x.shape)
    while len(sizes) > max(rank, 1):
        axis = graph.rng.randrange(len(sizes) - 1)
        sizes[axis : axis + 2] = [sizes[axis] * sizes[axis + 1]]
    while len(sizes) < rank:
        axis = graph.rng.randrange(len(sizes) + 1)
        whole = sizes[axis] if axis < len(sizes) and isinstance(sizes[axis], int) else 1
        factor = graph.choose(*(n for n in (1, 2, 3, 4, 5, 8, 16) if whole % n == 0))
        sizes[axis : axis + (factor > 1)] = [whole // factor, factor] if factor > 1 else [1]
    return x if rank == x.rank else reshape(graph, x, tuple(sizes))


def pick(graph: Graph, dtypes: DTypes, ranks: range = range(6), empty: bool = True) -> Node:
    """A step's main operand. It is most often the last step's result, so that steps fuse."""
    found = [x for x in graph.results if empty or least(x.count)]
    found = [x for x in found if most(x.count) <= MAX_ELEMENTS]
    if found and graph.chance(0.9):
        x = found[-1] if graph.chance(0.7) else graph.choose(*found)
        if most(x.count) > 3 or graph.chance(0.3):
            x = x if x.rank in ranks else with_rank(graph, x, graph.choose(*ranks[:2]))
            return converted(graph, x, dtypes)
    while True:
        rank = graph.choose(*(r for r in (0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5) if r in ranks))
        shape = new_shape(graph, rank)
        if empty or least(math.prod(shape)):
            return fresh(graph, graph.choose(*dtypes), shape)


def literal_for(graph: Graph, dtype: torch.dtype) -> Literal:
    """One that leaves the dtype as it is."""
    if dtype == torch.bool:
        return Literal(graph.chance(0.5))
    if not dtype.is_floating_point:
        return Literal(graph.choose(0, 1, 2, 3, 7, 100, -1 * dtype.is_signed, -5 * dtype.is_signed))
    unusual = (-0.0, math.inf, -math.inf, math.nan, 1e-7) if graph.special else ()
    return Literal(graph.choose(0, 1, -1, 2, 0.0, 0.5, 1.0, 0.1, -1.7, 3.0, 1000.0, *unusual))


def c_array(kind: str, items: list[Any]) -> str:
    return f"(const {kind}[]){{{', '.join(map(spell, items))}}}"
