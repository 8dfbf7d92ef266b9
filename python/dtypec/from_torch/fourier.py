"""The lengths of a Fourier transform, on which cuFFT's dtypes depend."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..language import Term
from .table import listed

_TRANSFORM = re.compile(r"fft_(?P<kind>i?[rh]?)fft(?P<axes>[2n]?)")


def implied_arguments(
    op: str, args: Sequence[Any], kwargs: Mapping[str, Any], results: Sequence[Term]
) -> dict[str, Any]:
    """`lengths`, for a function of torch.fft. They are those of the whole signal, not of a half."""
    match = _TRANSFORM.fullmatch(op)
    if not match or not results:
        return {}
    given = dict(zip(("input", "n", "dim"), args, strict=False)) | dict(kwargs)
    sizes, axes = given.get("s", given.get("n")), given.get("dim")
    shape = list(results[0].shape)
    if axes is None:
        count = {"": 1, "2": 2}.get(match["axes"]) or len(sizes or shape)
        axes = list(range(-count, 0))
    last = listed(axes)[-1]
    if match["kind"] in ("r", "ih"):  # the result has only half of its last axis
        length = -1 if sizes is None else listed(sizes)[-1]
        shape[last] = given["input"].shape[last] if length == -1 else length
    return {"lengths": [shape[axis] for axis in listed(axes)]}
