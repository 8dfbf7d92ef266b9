"""Ops that do the work of many."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from .registry import handles

if TYPE_CHECKING:
    from ..mode import Mode


def for_each(mode: Mode, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def nth(value: Any, index: int) -> Any:
        return value[index] if isinstance(value, list | tuple) else value

    method = getattr(torch.Tensor, name)
    return [
        mode.apply(name, method, *(nth(each, index) for each in args), **kwargs)
        for index in range(len(args[0]))
    ]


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
