"""Resizing, and sampling at given coordinates."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

from ... import language
from ...language import Expression, Term, UntranslatableError, op
from ...translation import Call
from ..table import translates, widened

# ---- interpolate


def _resized(
    call: Call, x: Term, mode: str, scales: tuple[Any, ...], **options: bool
) -> Expression:
    """F.interpolate passes either a size or a list of factors, and ATen's own ops take both."""
    lengths = call.shape[2:]
    factors = scales[0] if scales and isinstance(scales[0], list | tuple) else scales
    named: dict[str, Any] = {"mode": mode} | {key: True for key in options if options[key]}
    if not any(factors):
        return language.call("interpolate", x, lengths, **named)
    ratios = (float(factor or 0).as_integer_ratio() for factor in factors)
    scaled = (
        int(old * (a / b)) if isinstance(old, int) else old * a // b
        for old, (a, b) in zip(x.shape[2:], ratios, strict=False)
    )
    if tuple(scaled) != lengths:
        raise UntranslatableError
    return language.call("interpolate", x, scale_factor=language.reals(factors), **named)


@translates(" ".join(f"upsample_nearest{n}d _upsample_nearest_exact{n}d" for n in (1, 2, 3)))
def _nearest(call: Call, input: Term, output_size: Any, *scales: Any) -> Expression:
    mode = "DT_NEAREST_EXACT" if "exact" in call.name else "DT_NEAREST"
    return _resized(call, input, mode, scales)


@translates(
    "upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d "
    "_upsample_bilinear2d_aa _upsample_bicubic2d_aa"
)
def _interpolate(
    call: Call, input: Term, output_size: Any, align_corners: bool, *scales: Any
) -> Expression:
    if input.dtype == "u8":  # only the CPU takes these, and images are often resized there
        raise UntranslatableError
    mode = "DT_CUBIC" if "cubic" in call.name else "DT_LINEAR"
    antialias = call.name.endswith("_aa")
    return _resized(call, input, mode, scales, align_corners=align_corners, antialias=antialias)


# ---- grid_sample. The numbers are those of PyTorch's enumerations.

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)


def _unnormalized(coordinate: Expression, length: int, align_corners: bool) -> Expression:
    """From [-1, 1] to pixels."""
    shifted = op("add", coordinate, 1)
    if align_corners:
        return op("mul", shifted, (length - 1) / 2)
    return op("sub", op("mul", shifted, length / 2), 0.5)


def _brought_inside(place: Expression, length: int, padding: int, align_corners: bool) -> Any:
    low, span = (0, length - 1) if align_corners else (-0.5, length)
    if padding == _REFLECTION and span:
        folded = op("mod", op("abs", op("sub", place, low)), 2 * span)
        place = op("sub", low + span, op("abs", op("sub", folded, span)))
    return place if padding == _ZEROS else op("clamp", place, 0, length - 1)


def _taps(call: Call, place: Term, mode: int) -> list[tuple[Term, Any]]:
    """The pixels that a coordinate reads along one axis, each with its weight."""

    def named(value: Expression) -> Term:
        return call.let(value, place.dtype, place.shape)

    if mode == _NEAREST:
        return [(named(op("round", place)), 1)]
    below = named(op("floor", place))
    fraction = named(op("sub", place, below))
    return [(below, op("sub", 1, fraction)), (named(op("add", below, 1)), fraction)]


def _pixels(planes: Term, lengths: tuple[int, ...], pixel: tuple[Term, ...]) -> Expression:
    """planes[images, channels, pixels] at these coordinates, or 0 where they are outside."""
    position: Any = 0
    inside: Any = True
    for length, coordinate in zip(lengths, pixel, strict=True):
        fits = op("and", op("ge", coordinate, 0), op("lt", coordinate, length))
        index = language.cast(op("where", fits, coordinate, 0), "i64")
        position, inside = op("add", op("mul", position, length), index), op("and", inside, fits)
    positions = language.expand(position, (*planes.shape[:2], pixel[0].shape[2]))
    return op("where", inside, language.call("gather", planes, 2, positions), 0)


@translates("grid_sampler", is_formula=True)
def _grid_sample(
    call: Call, input: Term, grid: Term, mode: int, padding: int, align_corners: bool
) -> Expression:
    if mode == _CUBIC:
        raise UntranslatableError
    lengths, wide = input.shape[2:], widened(input)
    shape = (*input.shape[:2], math.prod(lengths))
    planes = call.let(language.reshape(wide, shape), wide.dtype, shape)
    points = input.shape[0], 1, math.prod(call.shape[2:])
    axes = []
    for column, length in zip(reversed(range(len(lengths))), lengths, strict=True):
        given = language.reshape(language.narrow(widened(grid), -1, column, column + 1), points)
        place = _unnormalized(given, length, align_corners)
        place = _brought_inside(place, length, padding, align_corners)
        axes.append(_taps(call, call.let(place, wide.dtype, points), mode))
    terms = []
    for corner in itertools.product(*axes):
        pixel, weights = zip(*corner, strict=True)
        weight = functools.reduce(functools.partial(op, "mul"), weights)
        terms.append(op("mul", _pixels(planes, lengths, pixel), weight))
    total = functools.reduce(functools.partial(op, "add"), terms)
    return language.reshape(language.cast_like(total, input), call.shape)
