"""`torch.cuda.FloatTensor` and its kin, which older scripts call, cast to and make the default."""

from __future__ import annotations

from typing import Any

import torch

from ...patches import Patches

_NAMES = "Half BFloat16 Float Double Byte Char Short Int Long Bool".split()


class _TensorType(type):
    dtype: Any
    is_cuda = True
    is_sparse = False
    layout = torch.strided

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        if args and not isinstance(args[0], int | torch.Size):
            return torch.as_tensor(args[0], dtype=cls.dtype, device="cuda")
        return torch.empty(*(args or (0,)), dtype=cls.dtype, device="cuda")

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, torch.Tensor) and x.is_cuda and x.dtype == cls.dtype


_TYPES = {
    name: _TensorType(name, (), {"dtype": getattr(torch, name).dtype, "__module__": "torch.cuda"})
    for name in (f"{stem}Tensor" for stem in _NAMES)
}


class _HostTensorType(type):
    """A traced tensor claims the GPU also where it is really on the host, as in a data set."""

    real: Any

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls.real(*args, **kwargs)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.real, name)

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, torch.Tensor) and x.dtype == cls.real.dtype


# torchvision's ToTensor scales an image only if it is a torch.ByteTensor.
_BYTE_TENSOR = _HostTensorType("ByteTensor", (), {"real": torch.ByteTensor, "__module__": "torch"})


def install(patches: Patches) -> None:
    set_default = torch._C._set_default_tensor_type

    def set_any_default(kind: Any) -> None:
        if kind.is_cuda:
            torch.set_default_dtype(kind.dtype)
            torch.set_default_device("cuda")
        else:
            set_default(kind)
            torch.set_default_device(None)

    for name, kind in _TYPES.items():
        patches.attribute(torch.cuda, name, kind)
    patches.attribute(torch, "ByteTensor", _BYTE_TENSOR)
    patches.attribute(torch._C, "_set_default_tensor_type", set_any_default)
