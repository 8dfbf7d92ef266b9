"""Ops that do the work of many."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

import torch

from .. import autocast
from ..nesting import tensors_in
from .registry import handles

if TYPE_CHECKING:
    from ..mode import Mode

_PLAIN_KEYWORDS = {"scalars": "value"}
# Those that are not a tensor's method of the same name.
_PLAIN_OPS = {
    "norm": ("linalg_vector_norm", torch.linalg.vector_norm),
    "powsum": ("linalg_vector_norm", torch.linalg.vector_norm),  # the same, but for a root
    "pow": ("pow", torch.pow),
    "maximum": ("clamp_min", torch.clamp_min),
    "minimum": ("clamp_max", torch.clamp_max),
    "maximum_": ("clamp_min_", torch.clamp_min_),
    "minimum_": ("clamp_max_", torch.clamp_max_),
}


def for_each(mode: Mode, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A `torch._foreach_` op, as the plain op on each tensor in turn."""
    count = len(next(each for each in args if isinstance(each, list | tuple)))
    if name.startswith("addc") and len(args) == 4:  # the plain op takes its factor by name
        kwargs = kwargs | {"value": args[-1]}
        args = args[:-1]
    kwargs = {_PLAIN_KEYWORDS.get(key, key): value for key, value in kwargs.items()}
    name, function = _PLAIN_OPS.get(name) or (name, getattr(torch.Tensor, name))

    def nth(value: Any, index: int, is_factor: bool = False) -> Any:
        if is_factor and isinstance(value, torch.Tensor):  # a vector of them, on the CPU
            return 1
        return value[index] if isinstance(value, list | tuple) else value

    def apply(index: int) -> Any:
        named = {key: nth(value, index, key == "value") for key, value in kwargs.items()}
        return mode.apply(name, function, *(nth(each, index) for each in args), **named)

    # Lists of one dtype go to a fused kernel, for which autocast has no rule.
    operands = tensors_in(args) if autocast.current() else []
    is_fused = len({mode.tracer.fake(x).dtype for x in operands}) == 1
    with torch.autocast("cuda", enabled=False) if is_fused else contextlib.nullcontext():
        return [apply(index) for index in range(count)]


@handles("_grouped_mm")
def _grouped_mm(
    mode: Mode, a: Any, b: Any, offs: Any = None, bias: Any = None, out_dtype: Any = None
) -> Any:
    def result(a: Any, b: Any, offs: Any, bias: Any, out_dtype: Any) -> Any:
        """The meta kernel takes only what the fastest CUDA kernel takes."""
        groups = {(2, 2): (len(offs) if offs is not None else 1,), (3, 3): (len(a),)}
        shape = (*groups.get((a.dim(), b.dim()), ()), a.shape[-2], b.shape[-1])
        return torch.empty(shape, dtype=out_dtype or a.dtype, device="meta")

    return mode.apply("grouped_mm", result, a, b, offs, bias, out_dtype)
