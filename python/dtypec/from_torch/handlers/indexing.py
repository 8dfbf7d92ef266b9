"""Indexing, whose meta kernels would read values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from ..nesting import mapped, tensors_in
from .reading import read_number
from .registry import handles
from .tensors import make_tensor

if TYPE_CHECKING:
    from ..mode import Mode


def _is_mask(index: Any) -> bool:
    return isinstance(index, torch.Tensor) and index.dtype in (torch.bool, torch.uint8)


def _plain_indices(mode: Mode, indices: Any) -> tuple[Any, ...]:
    """With numbers for the bounds of slices, and a meta tensor for each other kind of array."""
    plain = []
    for index in indices if isinstance(indices, tuple) else _legacy_tuple(indices):
        if isinstance(index, slice):
            bounds = (index.start, index.stop, index.step)
            index = slice(
                *(read_number(mode, x) if isinstance(x, torch.Tensor) else x for x in bounds)
            )
        elif isinstance(index, list | tuple | range) or len(getattr(index, "shape", ())):
            is_empty = isinstance(index, list | tuple | range) and not index
            index = make_tensor(mode, index, torch.int64 if is_empty else None)
        elif hasattr(index, "__index__") and not isinstance(index, bool | torch.Tensor):
            index = index.__index__()
        plain.append(mapped(mode.tracer.fake, index))
    return tuple(plain)


def _legacy_tuple(index: Any) -> tuple[Any, ...]:
    is_tuple = isinstance(index, list) and any(
        isinstance(x, slice | list) or x is None for x in index
    )
    return tuple(index) if is_tuple else (index,)


def _without_masks(mode: Mode, indices: tuple[Any, ...]) -> tuple[Any, ...]:
    expanded: list[Any] = []
    for index in indices:
        if _is_mask(index) and not index.dim():  # True adds an axis
            truth = bool(read_number(mode, index))
            expanded.append(None if truth and len(tensors_in(indices)) == 1 else truth)
        elif _is_mask(index):
            positions = mode.apply("nonzero", torch.nonzero, index)
            expanded += mode.apply("unbind", torch.unbind, positions, 1)
        else:
            expanded.append(index)
    return tuple(expanded)


def _select(x: Any, indices: tuple[Any, ...]) -> Any:
    """PyTorch reads the value of a 0-d index, which a meta tensor has not."""
    for index in tensors_in(indices):
        if index.is_floating_point():
            raise IndexError("tensors used as indices must be long, int, byte or bool tensors")
    if not x.is_meta or all(index.dim() for index in tensors_in(indices)):
        return x[indices]
    return x[mapped(lambda index: index if index.dim() else 0, indices)].clone()


def _assign(x: Any, indices: tuple[Any, ...], value: Any) -> Any:
    if not x.is_meta:
        x[indices] = value
    return x


@handles("__getitem__")
def _getitem(mode: Mode, x: Any, indices: Any) -> Any:
    return mode.apply("getitem", _select, x, _without_masks(mode, _plain_indices(mode, indices)))


def _is_one_mask(indices: tuple[Any, ...]) -> bool:
    """As in `x[:, mask]`. A number can be written there however many places the mask selects."""
    masks = tensors_in(indices)
    rest = [index for index in indices if not torch.is_tensor(index)]
    is_whole = all(index is ... or index == slice(None) for index in rest)
    return len(masks) == 1 and masks[0].dtype == torch.bool and is_whole


def _aligned_mask(indices: tuple[Any, ...], rank: int) -> tuple[Any, tuple[Any, ...]]:
    """The mask, and the index that gives it an axis of 1 for each of the tensor's that follows."""
    at = next(place for place, index in enumerate(indices) if torch.is_tensor(index))
    is_from_end = any(index is ... for index in indices[:at])
    later = len(indices) - at - 1 if is_from_end else rank - at - indices[at].dim()
    return indices[at], (..., *[None] * later)


@handles("__setitem__")
def _setitem(mode: Mode, x: Any, indices: Any, value: Any) -> None:
    indices = _plain_indices(mode, indices)
    if not isinstance(value, torch.Tensor | int | float):
        value = make_tensor(mode, value, mode.tracer.fake(x).dtype)
    if not tensors_in(indices):
        view = mode.apply("getitem", _select, x, indices)
        if not isinstance(value, torch.Tensor):
            mode.apply("fill_", torch.Tensor.fill_, view, value)
            return
        shape = mode.tracer.fake(value).shape
        if len(shape) > view.dim():
            value = mode.apply("reshape", torch.reshape, value, shape[len(shape) - view.dim() :])
        mode.apply("copy_", torch.Tensor.copy_, view, value)
    elif len(indices) == 1 and _is_mask(indices[0]):
        mode.apply("setitem_", _assign, x, indices, value)
    elif mode.tracer.guards and not torch.is_tensor(value) and _is_one_mask(indices):
        mask = mode.apply("getitem", _select, *_aligned_mask(indices, mode.tracer.fake(x).dim()))
        mode.apply("masked_fill_", torch.Tensor.masked_fill_, x, mask, value)
    else:
        mode.apply("setitem_", _assign, x, _without_masks(mode, indices), value)


@handles("index_put_")
def _index_put(mode: Mode, x: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
    if accumulate:
        return mode.apply("index_put_", torch.Tensor.index_put_, x, indices, values, True)
    _setitem(mode, x, tuple(indices), values)
    return x


@handles("where")
def _where(mode: Mode, *args: Any, **kwargs: Any) -> Any:
    if len(args) + len(kwargs) == 1:
        return _nonzero(mode, (*args, *kwargs.values())[0], as_tuple=True)
    return mode.apply("where", torch.where, *args, **kwargs)


@handles("Tensor.where")
def _where_method(mode: Mode, x: Any, condition: Any, other: Any) -> Any:
    return _where(mode, condition, x, other)


@handles("nonzero")
def _nonzero(mode: Mode, x: Any, as_tuple: bool = False) -> Any:
    positions = mode.apply("nonzero", torch.nonzero, x)
    return mode.apply("unbind", torch.unbind, positions, 1) if as_tuple else positions
