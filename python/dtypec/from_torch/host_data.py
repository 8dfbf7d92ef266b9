"""`torch.from_numpy`, which no mode sees. It is often where an f64 enters a script."""

from __future__ import annotations

from typing import Any

import torch

from .. import language
from ..isolation.hooks import Table
from ..isolation.sandbox import Sandbox
from .tracer import Tracer
from .untraced import current_tracer
from .values import is_small, slot_of


def _from_numpy(sandbox: Sandbox, function: Any, array: Any, /) -> Any:
    """An export waits for the tensor's first use, since the array may be filled before then."""
    tensor, tracer = function(array), current_tracer()
    if tracer and not tracer.guards:
        with torch._C.DisableTorchFunction():
            if tensor.numel() > language.MAX_CONSTANT_ELEMENTS:
                _declare(tracer, tensor)
            slot_of(tracer.fake(tensor)).is_on_cpu = True
    return tensor


def _declare(tracer: Tracer, tensor: Any) -> None:
    dtype = language.dtype_name(tensor.dtype)
    meta = torch.empty_like(tensor, device="meta")
    value = language.opaque("from_numpy", [], dtype, tuple(meta.shape))
    term = tracer.define("from_numpy", meta, value, op="from_numpy")
    tracer.bind(meta, term, tensor.clone() if is_small(tensor) else None)
    slot_of(meta).original = tensor
    tracer.fakes[id(tensor)] = tensor, meta


HOOKS: Table = {"torch:from_numpy": _from_numpy}
