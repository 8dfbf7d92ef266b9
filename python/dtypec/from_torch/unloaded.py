"""Lets a library load a model without reading its large tensors, or finding memory for them.

The library's own code runs, so it decides each weight's dtype as it really would: by "auto", by its
list of modules to keep in f32, by tying. Checkpoints are mapped into memory, which reads nothing.
An op on a large tensor, such as the cast of a weight, is run only for its result's type, and that
result gets pages that are never touched. Such tensors are still real CPU tensors, since loaders
take a meta tensor for a weight that is missing.
"""

from __future__ import annotations

import mmap
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .nesting import mapped, tensors_in

_MAX_LOADED_ELEMENTS = 1 << 16
# Without it, Linux refuses a private mapping that is larger than the machine's memory.
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)
_TOUCH_NO_DATA = {"aten::set_", "aten::resize_", "aten::_unsafe_view", "aten::is_pinned"}


def mapped_storage(descriptor: int, size: int) -> Any:
    """A private copy of a file, or zeros if the descriptor is -1. Pages are read on demand."""
    pages = mmap.mmap(descriptor, size, flags=mmap.MAP_PRIVATE | _NO_RESERVE)
    with torch._C.DisableTorchFunction():
        return torch.frombuffer(pages, dtype=torch.uint8).untyped_storage()


def is_large(tensor: Any) -> bool:
    return bool(tensor.numel() > _MAX_LOADED_ELEMENTS)


class SkipLargeOps(TorchDispatchMode):
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operands = tensors_in((args, kwargs))
        stays_meta = "device" not in kwargs and any(x.is_meta for x in operands)
        if op.is_view or op._schema.name in _TOUCH_NO_DATA or stays_meta:
            return op(*args, **kwargs)
        reads_large = any(map(is_large, operands))
        if reads_large and op is torch.ops.aten.equal.default:  # asked of weights that are tied
            return args[0].shape == args[1].shape
        if op._schema.is_mutable:
            target = kwargs.get("out", args[0])
            return target if any(map(is_large, tensors_in(target))) else op(*args, **kwargs)
        may_make_large = "device" in kwargs and str(kwargs["device"]) != "meta"
        if reads_large or may_make_large:
            results = _on_meta(op, args, kwargs)
            if any(map(is_large, tensors_in(results))) and str(kwargs.get("device")) != "meta":
                return mapped(_untouched_like, results)
        return op(*args, **kwargs)


def _on_meta(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """None if the op needs values."""
    args, kwargs = mapped(lambda x: torch.empty_like(x, device="meta"), (args, kwargs))
    try:
        return op(*args, **kwargs | ({"device": "meta"} if "device" in kwargs else {}))
    except RuntimeError:
        return None


def _untouched_like(meta: Any) -> Any:
    storage = mapped_storage(-1, max(meta.untyped_storage().nbytes(), 1))
    tensor = torch.empty(0, dtype=meta.dtype, device="cpu")
    return tensor.set_(storage, meta.storage_offset(), meta.shape, meta.stride())
