"""Matrix products and attention, on the CPU."""

from __future__ import annotations

import math
from typing import Any

import torch

from ... import language
from ...language import Expression, Term, UntranslatableError, op
from ..formula import formula, rounded, wide
from ..table import AtenCall, Cost, lowers


def require_fast_products(call: AtenCall, *operands: Term) -> None:
    """Declines a product that PyTorch's libraries do better than dtypec's micro-kernels."""
    dtypes = {x.dtype for x in operands}
    if call.device != "cpu" or len(dtypes) > 1:
        return  # the partition leaves the first to PyTorch, and the builder refuses the second
    (dtype,) = dtypes
    if dtype not in ("f32", "bf16", "f16"):
        raise UntranslatableError(f"PyTorch's products in {dtype} are as fast")
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        raise UntranslatableError("dtypec's products need AVX2")
    if dtype != "f32" and torch.cpu._is_amx_tile_supported():
        raise UntranslatableError("PyTorch's products use AMX")


@lowers("mm bmm mv dot", Cost.COMPUTE)
def _product(call: AtenCall, a: Term, b: Term) -> Expression:
    require_fast_products(call, a, b)
    return language.call("matmul", a, b)


@lowers("addmm baddbmm addmv", Cost.COMPUTE)
def _product_with_addend(
    call: AtenCall, addend: Term, a: Term, b: Term, *, beta: Any = 1, alpha: Any = 1
) -> Expression:
    """The sums stay wide until the addend has joined them."""
    require_fast_products(call, addend, a, b)
    if call.name == "addmm" and addend.shape == call.shape[1:] and beta == alpha == 1:
        return op("linear", a, language.permute(b, (1, 0)), addend)
    if alpha == 0 or addend.dtype != a.dtype:
        raise UntranslatableError
    sums = formula(language.call("matmul", a, b, result="DT_F32"))
    total = sums if alpha == 1 else sums * alpha
    if beta != 0:  # which also ignores a NaN in the addend
        total += wide(addend) if beta == 1 else wide(addend) * beta
    return rounded(call, total)


@lowers("_scaled_dot_product_flash_attention_for_cpu", Cost.COMPUTE)
def _attention(
    call: AtenCall,
    query: Term,
    key: Term,
    value: Term,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: Term | None = None,
    scale: float | None = None,
) -> list[Expression | None]:
    if call.is_used[1]:
        raise UntranslatableError("PyTorch's backward kernel needs its statistics")
    if dropout_p or scale == 0 or not math.isfinite(scale or 1):
        raise UntranslatableError
    require_fast_products(call, query, key, value)
    options = {"causal": is_causal, "scale": scale or 0.0}
    return [language.call("attention", query, key, value, attn_mask, **options), None]


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward", Cost.COMPUTE)
def _attention_backward(call: AtenCall, *args: Any, **kwargs: Any) -> Expression:
    raise UntranslatableError("PyTorch's kernel is fused already")
