"""Ops that only move elements."""

from __future__ import annotations

import itertools
import math
from typing import Any

from ... import language
from ...language import Expression, Term, UntranslatableError, op, sample
from ...translation import Call
from ..table import listed, spread, translates
from ..values import Layout
from .selection import repeated_positions
from .sources import diagonals


@translates(
    "reshape reshape_as view_as flatten unflatten ravel squeeze unsqueeze detach alias contiguous "
    "clone atleast_1d atleast_2d atleast_3d resolve_conj positive",
    is_view=True,
)
def _reshape(call: Call, input: Term, *args: Any, **kwargs: Any) -> Expression:
    return language.reshape(input, call.shape)


@translates("view", is_view=True)
def _view(call: Call, x: Term, *args: Any, **kwargs: Any) -> Expression:
    if x.dtype != call.results[0].dtype:
        return language.call("bitcast", x, call.dtype)
    return language.reshape(x, call.shape)


@translates("expand expand_as broadcast_to", is_view=True)
def _expand(call: Call, input: Term, *args: Any, **kwargs: Any) -> Expression:
    return language.expand(input, call.shape)


@translates("broadcast_tensors", is_view=True)
def _broadcast_tensors(call: Call, *tensors: Any) -> list[Expression]:
    return [language.expand(x, call.shape) for x in spread(tensors)]


@translates("meshgrid", is_view=True)
def _meshgrid(call: Call, *tensors: Any, indexing: str | None = None) -> list[Expression]:
    lines = spread(tensors)
    axes = list(range(len(lines)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shapes = [(call.shape[axis],) + (1,) * (len(lines) - axis - 1) for axis in axes]
    columns = map(language.reshape, lines, shapes)
    return [language.expand(column, call.shape) for column in columns]


@translates("permute", is_view=True)
def _permute(call: Call, input: Term, *axes: Any, dims: Any = None) -> Expression:
    return language.permute(input, [axis % input.rank for axis in dims or spread(axes)])


@translates("transpose swapaxes swapdims", is_view=True)
def _transpose(call: Call, input: Term, dim0: int, dim1: int) -> Expression:
    return language.call("transpose", input, dim0, dim1) if input.rank else input


@translates("t T H", is_view=True)
def _reverse_axes(call: Call, input: Term) -> Expression:
    return language.permute(input, range(input.rank)[::-1])


translates("mT mH", is_view=True)(lambda call, x: _transpose(call, x, -2, -1))


@translates("movedim moveaxis", is_view=True)
def _movedim(call: Call, input: Term, source: Any, destination: Any) -> Expression:
    pairs = zip(listed(destination), listed(source), strict=True)
    moved = {new % input.rank: old % input.rank for new, old in pairs}
    rest = (axis for axis in range(input.rank) if axis not in moved.values())
    return language.permute(
        input, [moved[i] if i in moved else next(rest) for i in range(input.rank)]
    )


@translates("narrow", is_view=True)
def _narrow(call: Call, input: Term, dim: int, start: int, length: int) -> Expression:
    start += input.shape[dim] if start < 0 else 0
    return language.narrow(input, dim, start, start + length)


@translates("select", is_view=True)
def _select(call: Call, input: Term, dim: int, index: int) -> Expression:
    return language.reshape(_narrow(call, input, dim, index, 1), call.shape)


@translates("unbind", is_view=True)
def _unbind(call: Call, input: Term, dim: int = 0) -> list[Expression]:
    return [_select(call, input, dim, index) for index in range(input.shape[dim])]


@translates("split split_with_sizes chunk tensor_split", is_view=True)
def _split(
    call: Call, input: Term, sizes: Any = None, dim: int = 0, **kwargs: Any
) -> list[Expression]:
    ends = list(itertools.accumulate(part.shape[dim] for part in call.results))
    return [
        language.narrow(input, dim, start, end) for start, end in itertools.pairwise([0, *ends])
    ]


@translates("cat concat concatenate")
def _cat(call: Call, tensors: list[Term], dim: int = 0) -> Expression:
    # An empty vector may stand beside tensors of any rank, and still has its say in the dtype.
    dtypes = {x.dtype for x in tensors if x.shape != (0,)}
    nothing = list(call.shape)
    nothing[dim] = 0
    parts = [
        language.reshape(x, nothing) if x.shape == (0,) else x
        for x in tensors
        if x.shape != (0,) or x.dtype not in dtypes
    ]
    return language.call("concat", language.tensors(parts), dim)


@translates("stack")
def _stack(call: Call, tensors: list[Term], dim: int = 0) -> Expression:
    shape = list(call.shape)
    shape[dim] = 1
    return language.call(
        "concat", language.tensors(language.reshape(x, shape) for x in tensors), dim
    )


@translates("hstack vstack")
def _side_by_side(call: Call, tensors: list[Term]) -> Expression:
    rank = len(call.shape)
    parts = [language.reshape(x, (1,) * (rank - x.rank) + x.shape) for x in tensors]
    return language.call("concat", language.tensors(parts), int(call.name == "hstack" and rank > 1))


def repeated(
    x: Expression, shape: tuple[int, ...], axis: int, times: int, each: bool
) -> Expression:
    at = axis + each
    copies = language.expand(
        language.reshape(x, (*shape[:at], 1, *shape[at:])), (*shape[:at], times, *shape[at:])
    )
    return language.reshape(copies, (*shape[:axis], shape[axis] * times, *shape[axis + 1 :]))


@translates("repeat tile")
def _repeat(call: Call, input: Term, *args: Any, **kwargs: Any) -> Expression:
    shape = (1,) * (len(call.shape) - input.rank) + input.shape
    x = language.reshape(input, shape)
    for axis, size in enumerate(call.shape):
        if size != shape[axis]:
            x = repeated(x, shape, axis, size // shape[axis], each=False)
            shape = (*shape[:axis], size, *shape[axis + 1 :])
    return x


@translates("repeat_interleave", is_formula=True)
def _repeat_interleave(
    call: Call, input: Term, repeats: Any = None, dim: Any = None, **kwargs: Any
) -> Expression:
    if repeats is None:
        return language.cast_like(repeated_positions(call, input, input.shape[0], 0), input)
    shape = (math.prod(input.shape),) if dim is None else input.shape
    if isinstance(repeats, Term):
        call.require(language.call("index_select", sample(input), 0, sample(repeats)))
        axis = (dim or 0) % len(shape)
        sources = repeated_positions(call, repeats, shape[axis], axis)
        return language.call("index_select", language.reshape(input, shape), axis, sources)
    return repeated(
        language.reshape(input, shape), shape, (dim or 0) % len(shape), repeats, each=True
    )


@translates("flip")
def _flip(call: Call, input: Term, *axes: Any, dims: Any = None) -> Expression:
    x: Expression = input
    for axis in spread(axes) if dims is None else listed(dims):
        x = language.flip(x, axis, input.shape[axis])
    return x


@translates("roll")
def _roll(call: Call, input: Term, shifts: Any, dims: Any = ()) -> Expression:
    if dims == ():
        count = math.prod(input.shape)
        flat = Term(language.reshape(input, (count,)), input.dtype, (count,))
        return language.reshape(_roll(call, flat, shifts, 0), input.shape)
    x: Expression = input
    for shift, axis in zip(listed(shifts), listed(dims), strict=True):
        size = input.shape[axis]
        sources = op("mod", op("sub", language.call("arange", "DT_I64", size), shift), size)
        x = language.call("index_select", x, axis, sources)
    return x


@translates("pad")
def _pad(
    call: Call, input: Term, pad: Any, mode: str = "constant", value: Any = None
) -> Expression:
    x: Expression = input
    for index in range(len(pad) // 2):
        axis, before, after = input.rank - 1 - index, pad[2 * index], pad[2 * index + 1]
        size = input.shape[axis]
        if mode != "constant" and (before or after):
            x = language.call("index_select", x, axis, _padding_sources(mode, size, before, after))
            continue
        if before < 0 or after < 0:
            x = language.narrow(x, axis, max(-before, 0), size + min(after, 0))
        if before > 0 or after > 0:
            x = language.call("pad", x, axis, max(before, 0), max(after, 0), value or 0)
    return x


translates("constant_pad_nd")(lambda call, x, pad, value=0: _pad(call, x, pad, "constant", value))


def _padding_sources(mode: str, size: int, before: int, after: int) -> Expression:
    places = op("sub", language.call("arange", "DT_I64", size + before + after), before)
    if mode == "reflect":
        return op("sub", size - 1, op("abs", op("sub", size - 1, op("abs", places))))
    return op("mod", places, size) if mode == "circular" else op("clamp", places, 0, size - 1)


@translates("tril triu", is_write=True)
def _triangle(call: Call, input: Term, diagonal: int = 0) -> Expression:
    outside = op("gt" if call.name == "tril" else "lt", diagonals(input.shape), diagonal)
    return op("masked_fill", input, outside, False)


@translates("pixel_shuffle")
def _pixel_shuffle(call: Call, input: Term, upscale_factor: int) -> Expression:
    planes, side = math.prod(call.shape[:-2]), upscale_factor
    blocks = language.reshape(input, (planes, side, side, *input.shape[-2:]))
    return language.reshape(language.permute(blocks, (0, 3, 1, 4, 2)), call.shape)


@translates("pixel_unshuffle")
def _pixel_unshuffle(call: Call, input: Term, downscale_factor: int) -> Expression:
    planes, side = math.prod(input.shape[:-2]), downscale_factor
    blocks = language.reshape(input, (planes, call.shape[-2], side, call.shape[-1], side))
    return language.reshape(language.permute(blocks, (0, 2, 4, 1, 3)), call.shape)


@translates("channel_shuffle")
def _channel_shuffle(call: Call, input: Term, groups: int) -> Expression:
    batch, channels, *rest = input.shape
    grouped = language.reshape(input, (batch, groups, channels // groups, math.prod(rest)))
    return language.reshape(language.permute(grouped, (0, 2, 1, 3)), call.shape)


translates("flipud")(lambda call, input: _flip(call, input, 0))
translates("fliplr")(lambda call, input: _flip(call, input, 1))


@translates("rot90")
def _rot90(call: Call, input: Term, k: int = 1, dims: Any = (0, 1)) -> Expression:
    flipped = _flip(call, input, dims=((), dims[1:], dims, dims[:1])[k % 4])
    return language.call("transpose", flipped, *dims) if k % 2 else flipped


@translates("as_strided", is_view=True)
def _as_strided(
    call: Call, x: Term, size: Any, stride: Any, offset: Any = 0, own: Layout | None = None
) -> Expression:
    """It can run if all that it reads is within x, and not only within x's storage.

    Its handler adds the layout of x. The in-place form has no handler.
    """
    if own is None or any(isinstance(each, Term) for each in (*stride, offset)):
        raise UntranslatableError
    first, count = offset - own.offset, math.prod(x.shape)
    last = first + sum((length - 1) * step for length, step in zip(call.shape, stride, strict=True))
    if not own._replace(offset=0).is_dense or first < 0 or last >= count:
        raise UntranslatableError
    memory = language.reshape(language.permute(x, own.order), (count,))
    positions = language.strided_positions(call.shape, stride, first)
    elements = language.reshape(positions, (math.prod(call.shape),))
    return language.reshape(language.call("index_select", memory, 0, elements), call.shape)


@translates("diagonal")
def _diagonal(call: Call, input: Term, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Expression:
    pair = dim1 % input.rank, dim2 % input.rank
    rows, columns = (input.shape[axis] for axis in pair)
    matrices = language.permute(input, [*(i for i in range(input.rank) if i not in pair), *pair])
    flat = language.reshape(matrices, (*call.shape[:-1], rows * columns))
    first, step = max(offset, -offset * columns), columns + 1
    return language.narrow(flat, -1, first, first + step * call.shape[-1], step)


@translates("diag_embed")
def _diag_embed(
    call: Call, input: Term, offset: int = 0, dim1: int = -2, dim2: int = -1
) -> Expression:
    row = language.call("pad", input, -1, max(offset, 0), max(-offset, 0), 0)
    side = input.shape[-1] + abs(offset)
    shape = (*input.shape[:-1], side, side)
    rows = language.expand(language.reshape(row, (*input.shape[:-1], 1, side)), shape)
    matrices = op("masked_fill", rows, op("ne", diagonals(shape), offset), False)
    return _movedim(call, Term(matrices, input.dtype, shape), (-2, -1), (dim1, dim2))


@translates("diag")
def _diag(call: Call, input: Term, diagonal: int = 0) -> Expression:
    return (_diag_embed if input.rank == 1 else _diagonal)(call, input, diagonal)
