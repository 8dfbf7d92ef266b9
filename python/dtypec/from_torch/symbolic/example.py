"""Computes the example's values, if the traced code asks for one. Most code never does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ...errors import DtypecError
from ..nesting import tensors_in

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


class Example:
    def __init__(self, hinted: Callable[[Any], Any]) -> None:
        self._hinted = hinted
        self._pending: list[tuple[Any, Any, Any, Any]] = []
        self._sources: dict[int, Any] = {}  # the caller's tensors, by the ids of their fakes
        self._values: dict[int, Any] = {}

    def add_source(self, fake: Any, tensor: Any) -> None:
        self._sources[id(fake)] = tensor

    def add_op(self, function: Any, args: Any, kwargs: Any, result: Any) -> None:
        self._pending.append((function, args, kwargs, result))

    def value_of(self, fake: Any) -> Any:
        """Runs the ops so far. No mode may be active."""
        pending, self._pending = self._pending, []
        for function, args, kwargs, result in pending:
            args, kwargs = pytree.tree_map(self._real, (args, kwargs))
            computed = tensors_in(function(*args, **kwargs))
            self._values.update(zip(map(id, tensors_in(result)), computed, strict=True))
        return self._real(fake)

    def _real(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return self._hinted(value) if isinstance(value, SYMBOLIC) else value
        if id(value) not in self._values:
            self._values[id(value)] = self._copy_of_source(value)
        return self._values[id(value)]

    def _copy_of_source(self, fake: Any) -> Any:
        """An axis of 1 is repeated if the trace took it to be longer."""
        tensor = self._sources.get(id(fake))
        if tensor is None or tensor.is_meta:
            raise DtypecError("the code reads a tensor's values, which this example does not have")
        shape, strides = pytree.tree_map(self._real, (tuple(fake.shape), fake.stride()))
        for axis, size in enumerate(shape):
            if size != tensor.shape[axis]:
                tensor = tensor.cpu().index_select(axis, torch.arange(size) % tensor.shape[axis])
        return torch.empty_strided(shape, strides, dtype=fake.dtype, device="cpu").copy_(tensor)
