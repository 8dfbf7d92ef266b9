"""Views, and ops that only move elements."""

from __future__ import annotations

from typing import Any

from ... import language, sizes
from ...language import Expression, Term
from ...translation import Call
from ..table import Cost, as_traced, lowers

as_traced("view squeeze unsqueeze detach alias expand permute transpose t", Cost.VIEW)
as_traced("select unbind split split_with_sizes", Cost.VIEW)
as_traced("cat stack repeat constant_pad_nd")


@lowers("_unsafe_view", Cost.VIEW)
@lowers("clone lift_fresh_copy")
def _same_elements(call: Call, x: Term, *args: Any, **kwargs: Any) -> Expression:
    return language.reshape(x, call.shape)


def clamped(position: Any, size: Any) -> Any:
    """Where a slice's bound lies on an axis of this size."""
    return sizes.maximum(position + size, 0) if position < 0 else sizes.minimum(position, size)


@lowers("slice", Cost.VIEW)
def _slice(
    call: Call, x: Term, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Expression:
    if x.shape == call.shape:
        return x
    first = clamped(start or 0, x.shape[dim])
    return language.narrow(x, dim, first, first + (call.shape[dim] - 1) * step + 1, step)
