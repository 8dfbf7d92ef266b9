"""What is known of each tensor in a trace, also after a write through one of its aliases.

Every op runs on fake tensors: meta tensors, which have a dtype and a shape but no data. Each tensor
of the caller's gets one, and is itself never touched. A small tensor whose values follow from the
arguments also has a concrete value on the CPU, which answers when Python asks for one.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .. import language
from ..language import Expression, Shape, Term, call, op
from ..source import Stack

_MAX_CONCRETE_FLOATS = 1 << 20
_MAX_CONCRETE_INTEGERS = 1 << 22


class Layout(NamedTuple):
    shape: Shape
    strides: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, meta: Any) -> Layout:
        return tuple.__new__(cls, (tuple(meta.shape), meta.stride(), meta.storage_offset()))

    @property
    def order(self) -> list[int]:
        """The axes, outermost in memory first."""
        return sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])

    @property
    def extent(self) -> range:
        """From its first element in memory to its last."""
        steps = zip(self.shape, self.strides, strict=True)
        return range(self.offset, self.offset + 1 + sum((size - 1) * step for size, step in steps))

    @property
    def is_dense(self) -> bool:
        step = 1
        for axis in reversed(self.order):
            if self.shape[axis] > 1 and self.strides[axis] != step:
                return False
            step *= self.shape[axis]
        return self.offset == 0


@dataclass(eq=False, slots=True)
class Memory:
    """Hangs on a storage. It has the value of the tensor that first had that storage."""

    owner: object
    layout: Layout
    term: Term
    writes: int = 0
    is_concrete_valid: bool = True
    is_invented: bool = False  # the concrete values were made up
    was_read: bool = False  # they were asked for, and not only computed with
    is_meta: bool = False  # the code moved it there, to mark a weight as not loaded yet
    first: Term | None = None  # its value before any write
    written: range = range(0)  # holds every element that has been written to


@dataclass(eq=False, slots=True)
class Slot:
    """Hangs on a meta tensor."""

    owner: object
    term: Term
    memory: Memory
    writes: int  # of the memory, when `term` was its value
    concrete: Any = None
    is_on_cpu: bool = False  # see placement.py
    original: Any = None  # the caller's tensor, for which this one stands
    same_as: Any = None  # the fake that a real run would have here, after a cast that does nothing


class Gradient(NamedTuple):
    """Hangs on the storage of a gradient that the traced code has not read yet."""

    owner: object
    of: Term | None = None  # the tensor whose dtype it has, if there is one
    stack: Stack = ()  # where that tensor was used, if that is known


def is_traced(tensor: Any) -> bool:
    return "_dtypec" in vars(tensor)


def slot_of(meta: Any) -> Slot:
    slot: Slot = meta._dtypec
    return slot


def autograd_tensor(meta: Any) -> Any:
    """The fake that has this one's `.grad`, hooks and place in the graph."""
    same = slot_of(meta).same_as
    return meta if same is None else same


def concrete_of(meta: Any) -> Any:
    """For whatever the traced code may come to depend on."""
    slot = slot_of(meta)
    slot.memory.was_read = True
    return slot.concrete if slot.memory.is_concrete_valid else None


def has_concrete(meta: Any) -> bool:
    slot: Slot = meta._dtypec
    return slot.concrete is not None and slot.memory.is_concrete_valid


def is_known(meta: Any) -> bool:
    """Whether its concrete value is the one that a real run would have."""
    return concrete_of(meta) is not None and not slot_of(meta).memory.is_invented


def is_small(tensor: Any) -> bool:
    most = _MAX_CONCRETE_FLOATS if tensor.is_floating_point() else _MAX_CONCRETE_INTEGERS
    return bool(tensor.numel() <= most)


def read_view(memory: Memory, layout: Layout, dtype: str) -> Expression:
    """A view's value, from the memory as it is now."""
    if layout == memory.layout and dtype == memory.term.dtype:
        return memory.term
    _require_addressable(memory, layout, dtype)
    elements = language.reshape(language.strided_positions(*layout), (math.prod(layout.shape),))
    return language.reshape(call("index_select", _flat(memory), 0, elements), layout.shape)


def note_write(memory: Memory, layout: Layout) -> None:
    extent, written = layout.extent, memory.written or layout.extent
    memory.first = memory.first or memory.term
    memory.written = range(min(written.start, extent.start), max(written.stop, extent.stop))


def read_unwritten(memory: Memory, layout: Layout, dtype: str) -> Expression:
    """The value of a view that no write has reached, without the ranges of what was written."""
    extent, written = layout.extent, memory.written
    if not memory.first or (extent.start < written.stop and written.start < extent.stop):
        raise language.UntranslatableError
    return read_view(replace(memory, term=memory.first), layout, dtype)


def write_view(memory: Memory, layout: Layout, value: Term) -> Expression:
    """The memory's value, after a view of it has been given this one."""
    _require_addressable(memory, layout, value.dtype)
    base = memory.layout
    box = _as_slice(base, layout)
    if box:
        axis, start, shape = box
        update = language.reshape(value, shape)
        return call("update_slice", memory.term, axis, language.tensor(start), update)
    written = op("index_put", _flat(memory), language.strided_positions(*layout), value)
    stored = language.reshape(written, [base.shape[axis] for axis in base.order])
    return language.permute(stored, [base.order.index(axis) for axis in range(len(base.shape))])


def or_else(spell: Callable[[], Expression], otherwise: Callable[[], Expression]) -> Expression:
    try:
        return spell()
    except language.UntranslatableError:
        return otherwise()


def _require_addressable(memory: Memory, layout: Layout, dtype: str) -> None:
    ranks = len(layout.shape), memory.term.rank
    if not memory.layout.is_dense or dtype != memory.term.dtype or max(ranks) > language.MAX_RANK:
        raise language.UntranslatableError


def _flat(memory: Memory) -> Expression:
    ordered = language.permute(memory.term, memory.layout.order)
    return language.reshape(ordered, (math.prod(memory.layout.shape),))


def _as_slice(base: Layout, view: Layout) -> tuple[int, int, Shape] | None:
    """The axis, start and shape of the slice that a view is, if it is one along a single axis."""

    def long_axes(shape: Shape, strides: tuple[int, ...]) -> list[tuple[int, int]]:
        return [pair for pair in zip(shape, strides, strict=True) if pair[0] != 1]

    for axis, (size, stride) in enumerate(zip(base.shape, base.strides, strict=True)):
        across = math.prod(base.shape[:axis] + base.shape[axis + 1 :])
        if not across or not stride or view.offset % stride:
            continue
        start, length = view.offset // stride, math.prod(view.shape) // across
        shape = (*base.shape[:axis], length, *base.shape[axis + 1 :])
        if start + length <= size and long_axes(shape, base.strides) == long_axes(*view[:2]):
            return axis, start, shape
    return None
