"""Runs PyTorch's fake kernels, for the shapes of an op's results.

They are slow on symbolic sizes, and a model's layers are alike, so fresh results are remembered.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import torch

from ..nesting import mapped, tensors_in
from .example import SYMBOLIC
from .symbols import Asker, Symbols


class _Layout(NamedTuple):
    dtype: Any
    shape: list[Any]
    order: list[int]  # of the axes in memory

    def make(self) -> Any:
        strides, step = [1] * len(self.shape), 1
        for axis in reversed(self.order):
            strides[axis], step = step, step * self.shape[axis]
        return torch.empty_strided(self.shape, strides, dtype=self.dtype, device="cpu")


class FakeKernels:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._known: dict[Hashable, _Layout | None] = {}  # None if it gives its first operand

    def run(self, func: Any, args: Any, kwargs: dict[str, Any], *, is_exact: bool) -> Any:
        key = func, _key((args, tuple(kwargs.items())))
        if key in self._known:
            known = self._known[key]
            with self._symbols.asked_by(Asker.KERNEL):
                return known.make() if known else args[0]
        with self._symbols.asked_by(Asker.EXACT_OP if is_exact else Asker.KERNEL):
            result = func(*args, **kwargs)
        operands = tensors_in((args, kwargs))
        if args and result is args[0]:
            self._known[key] = None
        if any(torch._C._is_alias_of(x, y) for x in tensors_in(result) for y in operands):
            return result
        with self._symbols.asked_by(Asker.KERNEL):
            if isinstance(result, torch.Tensor):
                self._known[key] = self._layout(result)
            return mapped(lambda fake: self._layout(fake).make(), result)

    def _layout(self, fake: Any) -> _Layout:
        strides = [x if isinstance(x, int) else self._symbols.hinted(x) for x in fake.stride()]
        order = sorted(range(fake.dim()), key=lambda axis: -strides[axis])
        return _Layout(fake.dtype, list(map(self._symbols.shortened, fake.shape)), order)


def _key(value: Any) -> Hashable:
    if isinstance(value, torch.Tensor):
        return value.dtype, _key(value.shape), _key(value.stride())
    if isinstance(value, tuple | list):
        return tuple(map(_key, value))
    return value.node.expr if isinstance(value, SYMBOLIC) else repr(value)
