"""Asks PyTorch's own kernel whether it takes an op's dtypes.

Fake tensors accept mixtures that real kernels refuse, such as an f32 input to a bf16 layer norm. A
translation that widens its operands would accept them too, and so hide the user's bug. Such an op
is therefore tried once, on tensors of one element. If it is refused it is left to PyTorch, which
raises when the op runs.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Hashable
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import _disable_current_modes

_ABOUT_DTYPES = re.compile(
    r"dtype|\btypes?\b|scalar_?type|not implemented for|\b(bfloat16|half|float|double|long|bool)",
    re.IGNORECASE,
)
_INDICES_AND_MASKS = {torch.int64, torch.bool}
_refusals: dict[Hashable, str] = {}


def is_about_dtypes(error: BaseException) -> bool:
    return isinstance(error, RuntimeError) and bool(_ABOUT_DTYPES.search(str(error)))


def refusal(node: Node) -> str:
    """PyTorch's message, or nothing."""
    tensors = [x for each in node.all_input_nodes if torch.is_tensor(x := each.meta.get("val"))]
    is_mixed = len({x.dtype for x in tensors} - _INDICES_AND_MASKS) > 1
    if not is_mixed or torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
        return ""
    key = node.target, str(map_aggregate((node.args, node.kwargs), _kind))
    if key not in _refusals:
        _refusals[key] = _try(node)
    return _refusals[key]


def _kind(argument: Any) -> Any:
    value = argument.meta.get("val") if isinstance(argument, Node) else argument
    if torch.is_tensor(value):
        return value.dtype, value.device.type, value.ndim > 0
    return value if isinstance(value, torch.dtype | bool) else type(value)


def _try(node: Node) -> str:
    with _disable_current_modes(), torch._C._DisableAutocast(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            args, kwargs = map_aggregate((node.args, node.kwargs), _smallest)
            node.target(*args, **kwargs)
        except Exception as error:  # noqa: BLE001 - most complain of the sizes that were made up
            return str(error).partition("\n")[0] if is_about_dtypes(error) else ""
    return ""


def _smallest(argument: Any) -> Any:
    value = argument.meta["val"] if isinstance(argument, Node) else argument
    if torch.is_tensor(value):
        return torch.zeros([1] * value.ndim, dtype=value.dtype, device=value.device)
    if isinstance(value, torch.SymInt):
        return 1
    return min(value, 1) if type(value) is int else value
