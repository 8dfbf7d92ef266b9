"""Tracks which tensors would be on the CPU, as a data set's are. The rest claim the current GPU.

No rule depends on this, but code branches on it: torchvision scales an image only if it is a
`torch.ByteTensor`. A tensor is on the CPU if it was made there or moved there, or if all that it
was computed from is. The arguments of a check, and parameters until `.cpu()`, are on the GPU.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch.utils._device import DeviceContext

from .nesting import tensors_in
from .values import autograd_tensor, concrete_of, is_traced, slot_of

if TYPE_CHECKING:
    from .execution import Invocation
    from .tracer import Tracer


def is_cpu(device: Any) -> bool:
    return str(device).startswith("cpu")


def is_made_on_cpu(device: Any) -> bool:
    """In a trace autocast casts every op, so what is made under it claims the GPU."""
    if device is not None:
        return is_cpu(device)
    modes = torch.overrides._get_current_function_mode_stack()
    defaults = [mode.device for mode in modes if isinstance(mode, DeviceContext)]
    return all(map(is_cpu, defaults)) and not torch.is_autocast_enabled("cuda")


def follow(invocation: Invocation, device: Any, result: Any) -> None:
    """Places an op's new tensors. `device` is its argument of that name."""
    operands = invocation.operands
    if device is None and operands:
        is_on_cpu = all(slot_of(meta).is_on_cpu for meta in operands)
    else:
        is_on_cpu = is_made_on_cpu(device)
    for meta in tensors_in(result) if is_on_cpu and invocation.target is None else ():
        if is_traced(meta):
            slot_of(meta).is_on_cpu = True


def moved(tracer: Tracer, x: Any, to_cpu: bool) -> Any:
    """A move is no op: the result is another tensor, with the same variable."""
    meta = tracer.fake(x)
    is_plain = type(x) in (torch.Tensor, torch.nn.Parameter) and torch._C._has_storage(meta)
    if slot_of(meta).is_on_cpu == to_cpu or not is_plain:
        return x
    needs_gradient = meta.requires_grad and torch.is_grad_enabled()
    result = torch.ops.aten.alias.default(meta) if needs_gradient else meta.detach()
    tracer.bind(result, tracer.term(meta), concrete_of(meta))
    slot_of(result).is_on_cpu = to_cpu
    if needs_gradient:
        slot_of(result).same_as = autograd_tensor(meta)
    # A parameter that only claims the GPU would really have been returned as it is.
    result.__class__ = type(x) if to_cpu else torch.Tensor
    return result
