"""Ops that make a tensor of nothing."""

import math
import random

import torch
from torch import Tensor

from ..bounds import Precision, ulps
from ..dtypes import ANY, FLOATS, NUMBERS, USUAL, random_tensor
from ..graph import RUNS, Graph, Node, Shape, Spelled, Symbolic, at, most, spell
from ..operands import c_array, literal_for, new_shape, new_size, pick, positions, reshape
from .registry import step


def full(dtype: torch.dtype, shape: tuple[int, ...], value: float) -> Tensor:
    return torch.full(shape, value, dtype=dtype)


def some_shape(graph: Graph) -> Shape:
    """That of the last result, as a rule, so that a later step may read both."""
    return graph.results[-1].shape if graph.results else new_shape(graph, 2)


@step("input param", weight=0.3)
def given(graph: Graph, op: str) -> Node:
    shape, dtype = some_shape(graph), graph.choose(*ANY)
    shape = shape if op == "input" else tuple(map(most, shape))
    values = [random_tensor(graph.rng, dtype, at(shape, run), graph.special) for run in RUNS]
    return graph.given(op, values if op == "input" else values[:1] * len(RUNS), shape)


@step("full")
def full_step(graph: Graph, op: str) -> Node:
    dtype = graph.choose(*USUAL)
    return graph.op(op, full, dtype, some_shape(graph), literal_for(graph, dtype).value)


@step("size")
def size_step(graph: Graph, op: str) -> Node:
    size = graph.dim(*graph.choose((3, 100, 100), (77, 0, 0)))
    dtype = graph.choose(*NUMBERS)
    graph.ops.add(op)
    return graph.op("full", full, dtype, some_shape(graph), size)


@step("constant")
def constant(graph: Graph, op: str) -> Node:
    dtype, shape = graph.choose(*USUAL), graph.choose((), (1,), (5,), (2, 3), (4, 1, 8))
    rng = random.Random(graph.rng.getrandbits(32))
    value = random_tensor(rng, dtype, shape, graph.special and dtype != torch.int64)
    items = Spelled(c_array("double", value.double().flatten().tolist()), value)
    return graph.op(op, lambda _dtype, _shape, value: value, dtype, shape, items)


@step("arange", weight=2)
def arange(graph: Graph, op: str) -> Node:
    x = pick(graph, NUMBERS, range(1, 6))
    axis = graph.rng.randrange(x.rank)
    count = x.shape[axis] if most(x.shape[axis]) < 128 or x.dtype.itemsize > 2 else 1
    places = reshape(graph, positions(graph, count, x.dtype), (count, *[1] * (x.rank - axis - 1)))
    return graph.op("add", torch.add, x, places)


# ---- Random numbers, as graph/random.h defines them

STEP, MASK = 0x9E3779B97F4A7C15, 2**64 - 1


def mix(bits: int) -> int:
    bits &= MASK
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & MASK
    return bits ^ bits >> 31


def random_words(shape: tuple[int, ...], run: int, draw: int) -> list[int]:
    key = mix(mix(mix(mix(STEP) + run + STEP) + draw + STEP) + STEP)
    return [mix(key + (i + 1) * STEP) for i in range(math.prod(shape))]


def uniform_draw(dtype: torch.dtype, shape: tuple[int, ...], run: int, draw: int) -> Tensor:
    bits = 1 - round(math.log2(torch.finfo(dtype).eps))
    fractions = [(word >> 64 - bits) / 2**bits for word in random_words(shape, run, draw)]
    return torch.tensor(fractions, dtype=dtype).reshape(shape)


def normal_draw(shape: tuple[int, ...], run: int, draw: int) -> Tensor:
    words = random_words(shape, run, draw)
    radius = torch.tensor([(word >> 40) + 1 for word in words], dtype=torch.float64) / 2**24
    turn = torch.tensor([word & 0xFFFFFF for word in words], dtype=torch.float64) / 2**24
    return ((-2 * radius.log()).sqrt() * (2 * math.pi * turn).cos()).reshape(shape)


def draw_error(_: Precision, y: Tensor, *_arguments: object) -> float:
    """It is worked out in f32, from a radius of up to 6."""
    return 6 * 4 * 2.0**-23


@step("randn")
def randn(graph: Graph, op: str) -> Node:
    dtype, shape = graph.choose(*FLOATS), (new_size(graph, 8), new_size(graph, 130))
    own, run = graph.draws, Symbolic("run", tuple(RUNS))
    graph.draws += 1
    return graph.add(
        op,
        f"dt_tensor $ = dt_randn({spell(dtype)}, {spell(shape)});",
        lambda shape, run: normal_draw(shape, run, graph.earlier_draws + own),
        shape,
        run,
        result=dtype,
        error=draw_error,
    )


@step("rand")
def rand(graph: Graph, op: str) -> Node:
    dtype, shape = graph.choose(*FLOATS), (new_size(graph, 8), new_size(graph, 130))
    own, run = graph.draws, Symbolic("run", tuple(RUNS))
    graph.draws += 1

    def draw(shape: tuple[int, ...], run: int) -> Tensor:
        return uniform_draw(dtype, shape, run, graph.earlier_draws + own)

    statement = f"dt_tensor $ = dt_rand({spell(dtype)}, {spell(shape)});"
    return graph.add(op, statement, draw, shape, run)


@step("dropout")
def dropout(graph: Graph, op: str) -> Node:
    """PyTorch's own formula, with the mask from dtypec's stream."""
    x, p = pick(graph, FLOATS), graph.choose(0.0, 0.1, 0.5, 0.9, 1.0)
    own, run = graph.draws, Symbolic("run", tuple(RUNS))
    graph.draws += 1

    def drop(x: Tensor, run: int) -> Tensor:
        is_kept = uniform_draw(torch.float32, x.shape, run, graph.earlier_draws + own) >= p
        return x * is_kept * (1 / (1 - p) if p < 1 else 0)

    statement = f"dt_tensor $ = dt_dropout({x.name}, {p});"
    return graph.add(op, statement, drop, x, run, error=ulps(1))
