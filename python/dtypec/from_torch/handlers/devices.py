"""Where a tensor is, moving it, and the ops that an older card does not have."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from .. import placement
from ..complaints import complain
from ..nesting import mapped, tensors_in
from ..values import slot_of
from .registry import HANDLERS, Handler, answer, handles

if TYPE_CHECKING:
    from ..mode import Mode

handles("record_stream")(answer(None))


@handles("is_meta.__get__")
def _is_meta(mode: Mode, x: Any) -> bool:
    return slot_of(mode.tracer.fake(x)).memory.is_meta


@handles("is_cpu.__get__")
def is_on_cpu(mode: Mode, x: Any) -> bool:
    return slot_of(mode.tracer.fake(x)).is_on_cpu


@handles("is_cuda.__get__")
def _is_on_gpu(mode: Mode, x: Any) -> bool:
    return not is_on_cpu(mode, x) and not _is_meta(mode, x)


@handles("get_device")
def _index(mode: Mode, x: Any) -> int:
    return -1 if is_on_cpu(mode, x) else torch.cuda.current_device()


@handles("device.__get__")
def device_of(mode: Mode, x: Any) -> Any:
    if _is_meta(mode, x):
        return torch.device("meta")
    return torch.device("cpu") if is_on_cpu(mode, x) else _named(torch.cuda.current_device())


def _named(device: Any) -> Any:
    """A number alone is a GPU's, which PyTorch's native code would look for."""
    return torch.device("cuda", device) if type(device) is int else device


@handles("device")
def _make_device(mode: Mode, *args: Any, **kwargs: Any) -> Any:
    return torch.device(*map(_named, args[:1]), *args[1:], **kwargs)


@handles("_parse_to")
def _parse_to(mode: Mode, *args: Any, **kwargs: Any) -> Any:
    if "device" in kwargs:
        kwargs["device"] = _named(kwargs["device"])
    device, *rest = torch._C._nn._parse_to(*map(_named, mapped(mode.tracer.fake, args)), **kwargs)
    return device_of(mode, args[0]) if args and torch.is_tensor(args[0]) else device, *rest


@handles("cpu")
def _to_cpu(mode: Mode, x: Any, *args: Any, **kwargs: Any) -> Any:
    return placement.moved(mode.tracer, x, True)


@handles("cuda")
def _to_gpu(mode: Mode, x: Any, *args: Any, **kwargs: Any) -> Any:
    return placement.moved(mode.tracer, x, False)


def to_device(mode: Mode, x: Any, arguments: list[Any]) -> Any:
    """Moves a tensor to the device that is among the arguments of `to`, if one is."""
    for each in arguments:
        device = device_of(mode, each) if isinstance(each, torch.Tensor) else _named(each)
        if str(device) == "meta":
            return _to_meta(mode, x)
        if isinstance(device, str | torch.device):
            return placement.moved(mode.tracer, x, placement.is_cpu(device))
    return x


def _to_meta(mode: Mode, x: Any) -> Any:
    """It is marked on the storage, which `nn.Parameter(x)` shares."""
    if _is_meta(mode, x):
        return x
    copy = mode.apply("clone", torch.clone, x)
    slot_of(copy).memory.is_meta, slot_of(copy).is_on_cpu = True, False
    return copy


@handles("pin_memory share_memory_")
def _unchanged(mode: Mode, x: Any, *args: Any, **kwargs: Any) -> Any:
    return x


@handles("is_pinned")
def _is_pinned(mode: Mode, x: Any, *args: Any, **kwargs: Any) -> bool:
    """Pinning changes nothing in a trace, so any tensor on the CPU will do as pinned."""
    return is_on_cpu(mode, x)


def _product_of_fp8(name: str) -> Handler:
    def multiply(mode: Mode, *args: Any, **kwargs: Any) -> Any:
        card = torch.cuda.get_device_properties()
        if (card.major, card.minor) < (8, 9):
            complain(
                mode.tracer,
                name,
                "unsupported-dtype",
                {"input": tensors_in((args, kwargs))[0]},
                message=f"{name} needs a GPU of compute capability 8.9 or later, "
                f"but the {card.name} has {card.major}.{card.minor}",
                help="multiply in f16 or bf16 on this GPU",
                framework_message="torch._scaled_mm is only supported on CUDA devices with "
                "compute capability >= 9.0 or 8.9, or ROCm MI300+",
            )
        return mode.apply(name, getattr(torch, name), *args, **kwargs)

    return multiply


for _name in ("_scaled_mm", "_scaled_mm_v2"):
    HANDLERS[_name] = _product_of_fp8(_name)
