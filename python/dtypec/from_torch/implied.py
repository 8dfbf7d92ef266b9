"""Facts of a call that are not among its arguments, but decide which dtypes PyTorch takes.

A signature knows no shapes, so a row's `when` is given these as further arguments.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..language import Shape, Term
from .execution import Invocation
from .table import listed

_TRANSFORM = re.compile(r"fft_(?P<kind>i?[rh]?)fft(?P<axes>[2n]?)")
_MOST_ROWS_WITHOUT_MATMUL = 25  # of cdist


def circumstances(invocation: Invocation) -> dict[str, Any]:
    is_in_place = invocation.target is not None and "out" not in invocation.kwargs
    facts = {"in_place": is_in_place, "needs_gradient": invocation.needs_gradient}
    return {name: True for name, holds in facts.items() if holds}


def arguments(
    op: str, args: Sequence[Any], kwargs: Mapping[str, Any], results: Sequence[Term]
) -> dict[str, Any]:
    def named(*names: str) -> list[Any]:
        given = {"input": kwargs.get("self"), **dict(zip(names, args, strict=False)), **kwargs}
        return [given.get(name) for name in names]

    if transform := _TRANSFORM.fullmatch(op):
        x, sizes, axes = named("input", "s" if transform["axes"] else "n", "dim")
        return {"lengths": _lengths(transform, x.shape, results[0].shape, sizes, axes)}
    if op == "stft":
        return {"lengths": named("input", "n_fft")[1:]}
    if op == "linalg_norm":
        x, _, axes = named("input", "ord", "dim")
        return {"of_matrices": (x.rank if axes is None else len(listed(axes))) == 2}
    if op == "cdist":
        a, b, p, mode = named("x1", "x2", "p", "compute_mode")
        is_large = max(a.shape[-2], b.shape[-2]) > _MOST_ROWS_WITHOUT_MATMUL
        return {"by_matmul": p in (2, None) and (mode == 1 or (not mode and is_large))}
    if op == "cross_entropy_loss":
        x, target = named("input", "target")
        return {"with_probabilities": x.shape == target.shape}
    return {}


def _lengths(transform: re.Match[str], old: Shape, new: Shape, sizes: Any, axes: Any) -> list[int]:
    """Those of the whole signal, though a real one's transform has only half of its last axis."""
    if axes is None:
        count = {"": 1, "2": 2}.get(transform["axes"]) or len(sizes or old)
        axes = list(range(-count, 0))
    shape, last = list(new), listed(axes)[-1]
    if transform["kind"] in ("r", "ih"):
        length = -1 if sizes is None else listed(sizes)[-1]
        shape[last] = old[last] if length == -1 else length
    return [shape[axis] for axis in listed(axes)]
