"""The attention functions of FlashAttention and xFormers.

Their own code picks a kernel by asking the GPU, and differs between releases. So each is replaced
by its signature, in analyzer/rules/libraries.signatures, and by the shapes that are given here.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

from ...isolation.hooks import Table
from ..untraced import current_tracer

Arguments = dict[str, Any]  # by name, with the defaults

_FLASH = """flash_attn_func flash_attn_qkvpacked_func flash_attn_kvpacked_func
    flash_attn_varlen_func flash_attn_varlen_qkvpacked_func flash_attn_varlen_kvpacked_func
    flash_attn_with_kvcache"""
_XFORMERS = "memory_efficient_attention memory_efficient_attention_forward"


def _call(
    library: str,
    make_results: Callable[[Arguments], Any],
    sandbox: Any,
    function: Any,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    tracer = current_tracer()
    if not tracer:
        return function(*args, **kwargs)
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    tensors = {key: x for key, x in bound.arguments.items() if isinstance(x, torch.Tensor)}
    with torch._C.DisableTorchFunction():
        arguments = bound.arguments | {key: tracer.fake(x) for key, x in tensors.items()}
    if "value" in tensors:
        tensors["value_dtype"] = arguments["value"].dtype
    name = f"{library}.{function.__name__}"
    rows = tracer.mode.kernels.rows_for(name)
    return tracer.mode.kernels.apply(name, rows, (), tensors, lambda: make_results(arguments))


def _empty(shape: Any, dtype: Any) -> Any:
    return torch.empty(shape, dtype=dtype, device="meta")


def _flash(arguments: Arguments) -> tuple[Any, Any]:
    """The output, and the log of each softmax's denominator."""
    q = arguments["q" if "q" in arguments else "qkv"]
    *lengths, heads, width = q.shape
    if arguments.get("num_heads_q") and q.dim() == 4:  # the heads of q, k and v are concatenated
        heads = arguments["num_heads_q"]
    elif "qkv" in arguments:
        lengths.pop()
    values = arguments.get("v_cache", arguments.get("v"))
    width = width if values is None else values.shape[-1]
    dtype = torch.bfloat16 if q.dtype == torch.float8_e4m3fn else q.dtype
    sums = _empty((*lengths[:-1], heads, lengths[-1]), torch.float32)
    return _empty((*lengths, heads, width), dtype), sums


def _flash_2(arguments: Arguments) -> Any:
    output, sums = _flash(arguments)
    if arguments.get("return_attn_probs"):
        shape = (*sums.shape, sums.shape[-1]) if arguments.get("dropout_p") else (0,)
        return output, sums, _empty(shape, output.dtype)
    return (output, sums) if arguments.get("return_softmax_lse") else output


def _flash_3(arguments: Arguments) -> Any:
    """Early releases have neither flag, and always return both."""
    output, sums = _flash(arguments)
    if arguments.get("return_softmax_lse"):
        return output, sums, _empty((0,), torch.float32), _empty((0,), torch.float32)
    has_sums = arguments.get("return_attn_probs", "return_softmax_lse" not in arguments)
    return (output, sums) if has_sums else output


def _xformers(arguments: Arguments) -> Any:
    query, value = arguments["query"], arguments["value"]
    width = (query if value.dtype == torch.int32 else value).shape[-1]
    return _empty((*query.shape[:-1], width), arguments.get("output_dtype") or query.dtype)


HOOKS: Table = {
    f"{module}:{name}": functools.partial(_call, library, make_results)
    for module, library, names, make_results in [
        ("flash_attn.flash_attn_interface", "flash_attn", _FLASH, _flash_2),
        ("flash_attn_interface", "flash_attn_3", _FLASH, _flash_3),
        ("flash_attn_3.flash_attn_interface", "flash_attn_3", _FLASH, _flash_3),
        ("xformers.ops.fmha", "xformers", _XFORMERS, _xformers),
    ]
    for name in names.split()
}
