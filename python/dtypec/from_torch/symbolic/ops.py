"""Chooses how each ATen op is spelled, for sizes that are known only at run time.

The tracer's translations come first, so that a dynamic export has the same ops as any other. Those
here are for ops that Python never calls by ATen's name, or with ATen's arguments.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch

from ... import language, sizes
from ...aten import ops as aten_ops  # noqa: F401  (it fills the table)
from ...aten import table as aten
from ...language import Expression, Term, op
from ...translation import Call, Translation
from .. import table

# Their definitions in PyTorch are simpler than their translations, and can be written through.
_DECOMPOSED = {"to", "narrow", "chunk", "tensor_split", "movedim", "moveaxis", "as_strided"}
# The number or the shapes of their results come from comparing sizes.
EXACT = set("split split_with_sizes unbind unfold diagonal arange".split())
_RESHAPES = set(
    "view _unsafe_view reshape reshape_as view_as flatten unflatten ravel squeeze unsqueeze detach "
    "alias lift_fresh".split()
)


def translations(name: str, overload: str, is_in_place: bool) -> Iterator[Callable[..., Any]]:
    """Those to try for an op, the best first."""
    if name in _OWN:
        yield _OWN[name]
    rule = (table.RULES.get(f"{name}_") if is_in_place else None) or table.RULES.get(name)
    if rule and name not in _DECOMPOSED and name not in _OWN:
        yield rule.translate
    if lowering := aten.RULES.get(f"{name}.{overload}") or aten.RULES.get(name):
        yield lowering.translate


def inverse(name: str, args: Any) -> Callable[[Term, Term], Expression] | None:
    """Of a view op: gives the viewed tensor with a new value in the view's place."""
    if name in _RESHAPES and not any(isinstance(each, torch.dtype) for each in args):
        return lambda whole, part: language.reshape(part, whole.shape)
    if name == "transpose" and args[0].rank:
        return lambda whole, part: language.call("transpose", part, *args[1:])
    if name == "select" or (name == "slice" and args[4] == 1):
        axis, start = args[1] % args[0].rank, args[2]

        def write(whole: Term, part: Term) -> Expression:
            shape = (*whole.shape[:axis], 1, *whole.shape[axis + 1 :])
            update = language.reshape(part, shape) if name == "select" else part
            return language.call("update_slice", whole, axis, language.tensor(start), update)

        return write
    return None


# ---- Slices. The recorder has made their bounds lie inside the axis.


def slice_bounds(size: Any, start: Any, end: Any) -> tuple[Any, Any]:
    """Of SymInts. `x[:512]` has min(length, 512) rows, but `table[:length]` must have `length`."""
    is_clamped = not isinstance(size, int) and all(isinstance(x, int | None) for x in (start, end))
    least, most = (torch.sym_min, torch.sym_max) if is_clamped else (min, max)

    def inside(bound: Any) -> Any:
        return most(bound + size, 0) if bound < 0 else least(bound, size)

    first = inside(start) if start is not None else 0
    is_open = end is None or (isinstance(end, int) and end == sizes.UNBOUNDED)
    return first, size if is_open else most(inside(end), first)


def _slice(call: Call, x: Term, dim: int, start: Any, end: Any, step: int) -> Expression:
    return (
        x
        if (start, end, step) == (0, x.shape[dim], 1)
        else language.narrow(x, dim, start, end, step)
    )


def _select(call: Call, x: Term, dim: int, index: Any) -> Expression:
    return language.reshape(language.narrow(x, dim, index, index + 1), call.shape)


# ---- The rest


def squeezed_shape(shape: Any, dim: Any = None) -> list[Any]:
    """Of SymInts. The fake kernel would take it for granted that none of them is 1."""
    axes = range(len(shape)) if dim is None else table.listed(dim)
    return [
        size
        for axis, size in enumerate(shape)
        if (axis not in axes and axis - len(shape) not in axes) or size != 1
    ]


def _subscripts(indices: Any) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index for index in indices)


def _index(call: Call, x: Term, indices: Any) -> Any:
    return table.RULES["getitem"].translate(call, x, _subscripts(indices))


def _index_put(call: Call, x: Term, indices: Any, values: Term, accumulate: bool = False) -> Any:
    masks = [index for index in indices if index and index.dtype == "bool"]
    if accumulate or (masks and (len(masks) < sum(map(bool, indices)) or len(masks) > 1)):
        raise language.UntranslatableError
    if not masks:
        return table.RULES["setitem"].translate(call, x, _subscripts(indices), values)
    if any(size != 1 for size in values.shape):
        raise language.UntranslatableError
    after = x.rank - indices.index(masks[0]) - masks[0].rank
    mask = language.reshape(masks[0], masks[0].shape + (1,) * after)
    return op("where", mask, language.cast_like(language.reshape(values, ()), x), x)


def _arange(call: Call, *args: Any, **options: Any) -> Expression:
    start, step = args[0] if len(args) > 1 else 0, args[2] if len(args) > 2 else 1
    is_whole = all(isinstance(each, int | sizes.Size) for each in (start, step))
    values: Expression = language.call("arange", "DT_I64" if is_whole else "DT_F64", call.shape[0])
    values = values if step == 1 else op("mul", values, step)
    return values if start == 0 else op("add", values, start)


def _grouped_mm(
    call: Call, a: Term, b: Term, offs: Any = None, bias: Any = None, out_dtype: Any = None
) -> Any:
    return table.RULES["grouped_mm"].translate(call, a, b, offs, bias, out_dtype)


def _same(call: Call, x: Term, *args: Any, **options: Any) -> Expression:
    """The recorder casts it, if its dtype is to change."""
    return language.reshape(x, call.shape)


_OWN: dict[str, Translation] = {
    "slice": _slice,
    "select": _select,
    "index": _index,
    "index_put": _index_put,
    "arange": _arange,
    **dict.fromkeys(["_grouped_mm", "transformers::grouped_mm_fallback"], _grouped_mm),
    **dict.fromkeys("_to_copy _unsafe_view lift_fresh lift_fresh_copy".split(), _same),
}
