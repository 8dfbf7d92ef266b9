"""`torch.FloatTensor`, `torch.cuda.FloatTensor` and their kin, which know only real tensors.

Older code calls them, casts to them, tests for them, and makes one the default.
"""

from __future__ import annotations

from typing import Any

import torch

from ...patches import Patches

_STEMS = "Half BFloat16 Float Double Byte Char Short Int Long Bool".split()


class _TensorType(type):
    real: Any  # the class that it stands for

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.real, name)

    def __call__(cls, *args: Any, device: Any = None, data: Any = None) -> Any:
        args = args if data is None else (data,)
        device = "cuda" if cls.is_cuda else "cpu"
        if args and not isinstance(args[0], int | torch.Size):
            return torch.as_tensor(args[0], dtype=cls.dtype, device=device)
        return torch.empty(*(args or (0,)), dtype=cls.dtype, device=device)

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, torch.Tensor) and (x.is_cuda, x.dtype) == (cls.is_cuda, cls.dtype)

    def __subclasscheck__(cls, other: type) -> bool:
        return other in (cls, cls.real)


def _stand_in(module: Any, name: str) -> _TensorType:
    """The native `Tensor.type` goes by a class's name, in full."""
    members = {"real": getattr(module, name), "__module__": module.__name__, "__qualname__": name}
    return _TensorType(f"{module.__name__}.{name}", (), members)


_TYPES = {
    (module, f"{stem}Tensor"): _stand_in(module, f"{stem}Tensor")
    for module in (torch, torch.cuda)
    for stem in _STEMS
}


def _set_default(kind: Any) -> None:
    torch.set_default_dtype(kind.dtype)
    torch.set_default_device("cuda" if kind.is_cuda else None)


def install(patches: Patches) -> None:
    for (module, name), kind in _TYPES.items():
        patches.attribute(module, name, kind)
    patches.attribute(torch._C, "_set_default_tensor_type", _set_default)
