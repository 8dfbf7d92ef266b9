"""Works out how the result of an op on DTensors is placed.

That matters only to `to_local`, whose shape it gives, and to `redistribute`, whose collective it
chooses. Most ops are elementwise, and keep their operands' placements. Any other is run once on
real DTensors without data, so PyTorch's own rules decide: `linear` of a replicated input and a
weight in Shard(0) gives Shard(2).
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes

from ..nesting import mapped, tensors_in

_COPIES = set(
    "to type type_as cpu cuda float double half bfloat16 long int bool clone contiguous detach "
    "data grad _grad __deepcopy__ pin_memory truediv rtruediv radd rsub rmul rpow".split()
)


class Sharding(NamedTuple):
    mesh: Any
    placements: tuple[Any, ...]


class Operand(NamedTuple):
    """What a tensor is to the rules."""

    shape: tuple[int, ...]
    dtype: Any
    sharding: Sharding | None


class Propagator:
    def __init__(self) -> None:
        self._known: dict[Hashable, list[tuple[Any, ...]]] = {}

    def placements(
        self, function: Any, arguments: Any, operands: list[Operand], shapes: list[tuple[int, ...]]
    ) -> list[tuple[Any, ...]]:
        """Those of each result. `operands` describes the tensors in the args and kwargs.

        The tracing mode must be off.
        """
        from torch.distributed.tensor import Replicate

        first = next(each.sharding for each in operands if each.sharding)
        replicated = (Replicate(),) * len(first.placements)
        sharded = [x for x in operands if x.sharding and x.sharding.placements != replicated]
        if not sharded:
            return [replicated] * len(shapes)
        if _keeps_placements(function, sharded, shapes):
            return [sharded[0].sharding.placements] * len(shapes)  # type: ignore[union-attr]
        key = function, repr(mapped(lambda _: ..., arguments)), tuple(operands)
        if key not in self._known:
            self._known[key] = _ask_pytorch(function, arguments, operands)
        found = self._known[key]
        return found if len(found) == len(shapes) else [replicated] * len(shapes)

    def close(self) -> None:
        if self._known:
            forget_cached_shapes()


def forget_cached_shapes() -> None:
    """PyTorch remembers a rank's local shapes, which are wrong for the next, and for real runs."""
    from torch.distributed.tensor import DTensor

    DTensor._op_dispatcher.sharding_propagator.propagate_op_sharding.cache_clear()
    torch._C._clear_DTensor_sharding_propagator_cache()


def spec_of(sharding: Sharding, shape: tuple[int, ...], dtype: Any) -> Any:
    from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta

    strides = torch._prims_common.make_contiguous_strides_for(shape)
    return DTensorSpec(*sharding, tensor_meta=TensorMeta(torch.Size(shape), strides, dtype))


def local_box(sharding: Sharding, shape: tuple[int, ...]) -> list[range]:
    """The indices of the whole tensor that this rank holds, split as by `torch.chunk`."""
    box, place = list(map(range, shape)), sharding.mesh.get_coordinate()
    for axis, placement in enumerate(sharding.placements):
        if place is not None and hasattr(placement, "dim"):
            indices = box[placement.dim]
            size = -(-len(indices) // sharding.mesh.size(axis))
            box[placement.dim] = indices[place[axis] * size :][:size]
    return box


@functools.cache
def _name(function: Any) -> str:
    name: str = getattr(function, "__name__", "")
    if name == "__get__":
        return str(getattr(function.__self__, "__name__", ""))
    return name if name in _COPIES else name.removeprefix("_foreach_").strip("_")


@functools.cache
def _is_elementwise(name: str) -> bool:
    packet = getattr(torch.ops.aten, name, None)
    overloads = [getattr(packet, each) for each in packet.overloads()] if packet else []
    return name.endswith("_like") or any(torch.Tag.pointwise in each.tags for each in overloads)


def _keeps_placements(function: Any, sharded: list[Operand], shapes: list[Any]) -> bool:
    first, name = sharded[0], _name(function)
    if any(shape != first.shape for shape in shapes):
        return False
    if name in _COPIES:
        return True
    alike = all((x.shape, x.sharding) == (first.shape, first.sharding) for x in sharded)
    is_partial = first.sharding and any(each.is_partial() for each in first.sharding.placements)
    return alike and not is_partial and _is_elementwise(name)


@contextlib.contextmanager
def _mixing_allowed() -> Iterator[None]:
    """As `implicit_replication`, whose package takes long to import."""
    was_allowed = torch._C._get_dtensor_allow_implicit_replication()
    torch._C._set_dtensor_allow_implicit_replication(True)
    try:
        yield
    finally:
        torch._C._set_dtensor_allow_implicit_replication(was_allowed)


def _ask_pytorch(function: Any, arguments: Any, operands: list[Operand]) -> list[tuple[Any, ...]]:
    """Nothing, if it has no rule. Floats all become f32, as their dtypes are not at issue."""
    from torch.distributed.tensor import DTensor, Partial

    def real(operand: Operand) -> Any:
        shape, dtype, sharding = operand
        dtype = torch.float32 if dtype.is_floating_point else dtype
        if not sharding:
            return torch.empty(shape, dtype=dtype, device="meta")
        sizes = list(map(len, local_box(sharding, shape)))
        local = torch.empty(sizes, dtype=dtype, device="meta")
        return DTensor(local, spec_of(sharding, shape, dtype), requires_grad=False)

    def stateless(placement: Any) -> Any:
        return Partial(placement.reduce_op) if placement.is_partial() else placement

    remaining = iter(operands)
    with _disable_current_modes(), _mixing_allowed(), contextlib.suppress(Exception):
        args, kwargs = mapped(lambda _: real(next(remaining)), arguments)
        results = tensors_in(function(*args, **kwargs))
        return [tuple(map(stateless, result.placements)) for result in results]
    return []
