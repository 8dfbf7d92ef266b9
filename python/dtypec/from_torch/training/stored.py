"""Tells the builder which tensors are parameters and buffers, and shows it some of their values.

The warnings about lost updates, rounded buffers and packed weights need that only for narrow
dtypes. A tensor is described when the trace first meets it, and again after `Module.to`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from ...binding.training import StoredKind
from ...patches import Patches
from ...training import Stored, sample_positions
from ..nesting import join
from ..values import concrete_of, is_known, is_traced, slot_of

if TYPE_CHECKING:
    from ..tracer import Tracer

_NARROW = {torch.float16, torch.bfloat16, torch.uint8, torch.int8, torch.int32}


class _Held(NamedTuple):
    name: str
    tensor: Any
    owner: Any  # the module whose parameter or buffer it is, or None


def install(patches: Patches, tracer: Tracer) -> None:
    apply = torch.nn.Module._apply
    is_converting = False

    def convert(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        nonlocal is_converting
        if is_converting or not tracer.mode.is_on():
            return apply(module, *args, **kwargs)
        before = {each.name: dtype_of(tracer, each.tensor) for each in _tensors_of(module)}
        is_converting = True
        try:
            result = apply(module, *args, **kwargs)
        finally:
            is_converting = False
        path = tracer.inventory.paths.get(id(module), "")
        for each in _tensors_of(module):
            if dtype_of(tracer, each.tensor) != before.get(each.name):
                _describe(tracer, each._replace(name=join(path, each.name)))
        return result

    patches.attribute(torch.nn.Module, "_apply", convert)


def describe_given(tracer: Tracer, tensor: Any) -> None:
    """For a tensor from before the trace, which has just been declared."""
    entry = tracer.inventory.entries.get(id(tensor))
    if entry and entry.name and entry.dtype in _NARROW:
        _describe(tracer, _Held(entry.name, tensor, entry.owner))


def describe_module(tracer: Tracer, module: Any) -> None:
    """For a module that the traced code made, at its first call."""
    for each in _tensors_of(module):
        if dtype_of(tracer, each.tensor) in _NARROW and _is_made_in_trace(tracer, each.tensor):
            _describe(tracer, each._replace(name=name_of(tracer, each.tensor)))


def name_of(tracer: Tracer, tensor: Any) -> str:
    entry = tracer.inventory.entries.get(id(tensor))
    return entry.name if entry else ""


def dtype_of(tracer: Tracer, tensor: Any) -> Any:
    """The dtype that it has in the trace. Asking adds no statement."""
    with torch._C.DisableTorchFunction():
        if known := tracer.fakes.get(id(tensor)):
            return known[1].dtype
        entry = None if is_traced(tensor) else tracer.inventory.entries.get(id(tensor))
        return entry.dtype if entry else tensor.dtype


def _is_made_in_trace(tracer: Tracer, tensor: Any) -> bool:
    with torch._C.DisableTorchFunction():
        return is_traced(tensor) or bool(tracer.held_by_storage(tensor))


def _tensors_of(module: Any) -> Iterator[_Held]:
    seen = set()
    for path, part in module.named_modules():
        for name, tensor in (part._parameters | part._buffers).items():
            if tensor is not None and id(tensor) not in seen:
                seen.add(id(tensor))
                yield _Held(join(path, name), tensor, part)


def _kind_of(held: _Held) -> StoredKind:
    if isinstance(held.tensor, torch.nn.Parameter):
        return StoredKind.DTYPEC_STORED_PARAMETER
    is_buffer = held.owner is not None and id(held.tensor) in map(id, held.owner._buffers.values())
    return StoredKind.DTYPEC_STORED_BUFFER if is_buffer else StoredKind.DTYPEC_STORED_UNKNOWN


def _describe(tracer: Tracer, held: _Held) -> None:
    with torch._C.DisableTorchFunction():
        meta = tracer.fake(held.tensor)
        sample = _sample(meta) or _initial_values(held)
        stored = Stored(tracer.term(meta), held.name, _kind_of(held), sample)
    tracer.trace.tell(stored, (tracer.entry,), scope=tracer.scope)


def _initial_values(held: _Held) -> tuple[float, ...]:
    """A norm's weight starts as ones, whatever its path is."""
    is_weight = held.owner is not None and held.owner._parameters.get("weight") is held.tensor
    return (1.0,) if is_weight and "Norm" in type(held.owner).__name__ else ()


def _sample(meta: Any) -> tuple[float, ...]:
    values = concrete_of(meta) if is_known(meta) else slot_of(meta).original
    is_plain = type(values) in (torch.Tensor, torch.nn.Parameter)
    if not is_plain or values.is_meta or not torch._C._has_storage(values):
        return ()
    if not values.is_floating_point() or not values.is_contiguous():
        return ()
    return tuple(values.detach().view(-1)[sample_positions(values.numel())].tolist())
