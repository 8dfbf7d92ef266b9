"""What depends on how tensors lie in memory. Savers use addresses to tell which are shared."""

from __future__ import annotations

import mmap
import weakref
from typing import TYPE_CHECKING, Any

import torch

from ...isolation.callers import is_library
from ..values import Layout
from .registry import handles

if TYPE_CHECKING:
    from ..mode import Mode

_addresses: weakref.WeakKeyDictionary[mmap.mmap, int] = weakref.WeakKeyDictionary()


def is_pretended_address(value: Any) -> bool:
    return type(value) is int and any(
        0 <= value - start < len(pages) for pages, start in _addresses.items()
    )


@handles("untyped_storage")
def _storage(mode: Mode, x: Any) -> Any:
    """Every meta storage is at 0, so each is given pages of its own, which cost nothing unused."""
    storage = mode.tracer.fake(x).untyped_storage()
    if "data_ptr" not in vars(storage):
        pages = mmap.mmap(-1, max(storage.nbytes(), 1), flags=mmap.MAP_PRIVATE)
        storage.data_ptr = torch.frombuffer(pages, dtype=torch.uint8).untyped_storage().data_ptr
        _addresses[pages] = storage.data_ptr()
    return storage


@handles("data_ptr")
def _address(mode: Mode, x: Any) -> int:
    tracer = mode.tracer
    if not is_library(tracer.stack()[0].file):
        tracer.guess("what is done with this address is not seen")
    meta = tracer.fake(x)
    return int(_storage(mode, x).data_ptr() + meta.storage_offset() * meta.element_size())


@handles("as_strided")
def _as_strided(mode: Mode, input: Any, size: Any, stride: Any, storage_offset: Any = None) -> Any:
    """Its arguments refer to the operand's layout, which a translation is not otherwise told."""
    own = Layout.of(mode.tracer.fake(input))
    offset = own.offset if storage_offset is None else storage_offset

    def view(x: Any, size: Any, stride: Any, offset: Any, own: Layout) -> Any:
        return x.as_strided(size, stride, offset)

    return mode.apply("as_strided", view, input, size, stride, offset, own=own)
