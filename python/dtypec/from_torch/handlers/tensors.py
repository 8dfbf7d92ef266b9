"""Devices, casts, and making tensors from Python data."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch

from .. import placement
from ..nesting import mapped, tensors_in
from ..values import autograd_tensor, slot_of
from .devices import device_of, is_on_cpu, to_device
from .reading import read_values
from .registry import HANDLERS, Handler, ask_fake, handles

if TYPE_CHECKING:
    from ..mode import Mode


for _name in "dim size numel stride is_floating_point is_contiguous __len__".split():
    HANDLERS[_name] = ask_fake(_name)


@handles("_pack_padded_sequence")
def _pack(mode: Mode, x: Any, lengths: Any, batch_first: bool) -> Any:
    def pack(x: Any, lengths: Any) -> Any:
        if x.is_meta:
            raise NotImplementedError("the packed length is data-dependent")
        return torch._pack_padded_sequence(x, lengths.clamp(min=1), batch_first)

    data, batch_sizes = mode.apply("pack_padded_sequence", pack, x, lengths)
    slot_of(batch_sizes).is_on_cpu = True
    return data, batch_sizes


@handles("dtype.__get__")
def _dtype(mode: Mode, x: Any) -> Any:
    meta = mode.tracer.fake(x)
    mode.tracer.dtype_reads[meta.dtype] = slot_of(meta).term
    return meta.dtype


@handles("to type_as")
def _convert_and_move(mode: Mode, x: Any, *args: Any, **kwargs: Any) -> Any:
    return to_device(mode, convert(mode, x, *args, **kwargs), [*args, *kwargs.values()])


def convert(mode: Mode, x: Any, *args: Any, copy: bool = False, **kwargs: Any) -> Any:
    given = mapped(mode.tracer.fake, [*args, *kwargs.values()])
    dtypes = [_dtype(mode, each) if isinstance(each, torch.Tensor) else each for each in given]
    dtypes = [
        torch.empty(0, dtype=each).dtype if isinstance(each, type) else each for each in dtypes
    ]
    dtype = next((each for each in dtypes if isinstance(each, torch.dtype)), None)
    if dtype is None:
        return mode.apply("clone", torch.clone, x) if copy else x
    source = mode.tracer.fake(x)
    if copy or source.dtype != dtype or not source.requires_grad:
        return mode.apply("to", _copy_as if copy else _cast, x, dtype)
    with torch.enable_grad():
        alias = mode.apply("to", _alias, x, dtype)
    slot_of(alias).same_as = autograd_tensor(source)
    return alias


def _alias(x: Any, dtype: Any) -> Any:
    """A cast that does nothing returns its operand, but here needs a variable of its own."""
    return torch.ops.aten.alias.default(x)


def _cast(x: Any, dtype: Any) -> Any:
    return x.detach().to(dtype)


def _copy_as(x: Any, dtype: Any) -> Any:
    return x.to(dtype, copy=True)


def _cast_to(dtype: Any) -> Handler:
    return lambda mode, x, **kwargs: convert(mode, x, dtype)


for _name in "float double half bfloat16 long int short bool cfloat cdouble".split():
    HANDLERS[_name] = _cast_to(getattr(torch, _name))
HANDLERS["byte"] = _cast_to(torch.uint8)
HANDLERS["char"] = _cast_to(torch.int8)


@handles("type")
def _type(mode: Mode, x: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    if dtype is None:
        return mode.tracer.fake(x).type().replace(".meta.", "." if is_on_cpu(mode, x) else ".cuda.")
    if isinstance(dtype, str):
        dtype = getattr(torch.cuda if ".cuda." in dtype else torch, dtype.rpartition(".")[2])
    if isinstance(dtype, torch.dtype):
        return convert(mode, x, dtype)
    return placement.moved(mode.tracer, convert(mode, x, dtype.dtype), not dtype.is_cuda)


@handles("tensor")
def _copy_data(mode: Mode, data: Any, *args: Any, **kwargs: Any) -> Any:
    """Unlike `as_tensor`, it leaves the graph."""
    if not isinstance(data, torch.Tensor):
        return make_tensor(mode, data, *args, **kwargs)
    with torch.no_grad():
        copy = convert(mode, data, *args, kwargs.get("dtype"), copy=True)
        copy = to_device(mode, copy, [kwargs.get("device")])
    return copy.requires_grad_(bool(kwargs.get("requires_grad")))


@handles("as_tensor asarray")
def make_tensor(mode: Mode, data: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    if isinstance(data, torch.Tensor):
        converted = convert(mode, data, dtype) if dtype else data
        return to_device(mode, converted, [*args, kwargs.get("device")])
    parts = tensors_in(data)
    if parts and mode.tracer.guards:
        blanks = mapped(
            lambda part: torch.zeros((), dtype=mode.tracer.fake(part).dtype, device="cpu"), data
        )
        return _stacked(mode, data, dtype or torch.tensor(blanks, device="cpu").dtype)
    if not parts:
        made = torch.as_tensor(data, dtype=dtype, device="cpu").clone()
    else:
        numbers = mapped(lambda part: read_values(mode, part, "its value"), data)
        made = torch.tensor(numbers, dtype=dtype, device="cpu")
    meta = mode.tracer.fake(made)
    mode.tracer.trace.statements[-1].dtype_of = mode.tracer.dtype_source(dtype)
    slot_of(meta).original = None
    slot_of(meta).is_on_cpu = placement.is_made_on_cpu(args[0] if args else kwargs.get("device"))
    meta.requires_grad_(bool(kwargs.get("requires_grad")))
    slot_of(meta).memory.is_invented = bool(parts)
    return meta


def _stacked(mode: Mode, data: Any, dtype: Any) -> Any:
    """PyTorch reads each tensor in the list as a number. An export can leave them in the graph."""
    if isinstance(data, list | tuple):
        return mode.apply("stack", torch.stack, [_stacked(mode, each, dtype) for each in data])
    return mode.apply("reshape", torch.reshape, make_tensor(mode, data, dtype), ())


@handles("new_tensor")
def _new_tensor(mode: Mode, x: Any, data: Any, dtype: Any = None, **kwargs: Any) -> Any:
    kwargs["device"] = kwargs.get("device") or device_of(mode, x)
    return _copy_data(mode, data, dtype or _dtype(mode, x), **kwargs)


@handles("new")
def _new(mode: Mode, x: Any, *args: Any, **kwargs: Any) -> Any:
    if args and not isinstance(args[0], int | torch.Size):
        return _new_tensor(mode, x, args[0])
    size = args[0] if args and isinstance(args[0], torch.Size) else args or (0,)
    return mode.apply("new_empty", torch.Tensor.new_empty, x, size)


@handles("__deepcopy__")
def _deepcopy(mode: Mode, x: Any, memo: Any) -> Any:
    return _copy_data(mode, x, requires_grad=mode.tracer.fake(x).requires_grad)


def _attribute(name: str) -> Handler:
    get = getattr(torch.Tensor, name).__get__
    return lambda mode, x: mode.apply(name, get, x)


for _name in "T mT H mH real imag".split():
    HANDLERS[f"{_name}.__get__"] = _attribute(_name)


@handles("data.__get__")
def _data(mode: Mode, x: Any) -> Any:
    return mode.apply("detach", _without_history, x)


def _without_history(x: Any) -> Any:
    """Unlike `detach`, it has a version counter of its own."""
    return x.data


@handles("data.__set__")
def set_data(mode: Mode, x: Any, value: Any) -> None:
    """The fake stays the same tensor to autograd, with its hooks and its `.grad`."""
    old, new = mode.tracer.fake(x), _data(mode, value)
    old.data = new
    old._dtypec = replace(slot_of(new), original=slot_of(old).original)
