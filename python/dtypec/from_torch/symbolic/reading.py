"""Ops that give Python a tensor's values. The example answers, and the export asserts that."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from ..guards import Guards, truth

if TYPE_CHECKING:
    from .recorder import Recorder


class SymbolicGuards(Guards):
    def _is_settled(self, meta: Any) -> bool:
        """Even a tensor that no input went into may depend on the sizes."""
        return False


def _is_nonzero(recorder: Recorder, x: Any) -> bool:
    with recorder.untraced():
        return recorder.guards.decide(x, lambda: bool(recorder.example.value_of(x)))


def _item(recorder: Recorder, x: Any) -> Any:
    if x.dtype == torch.bool:
        return _is_nonzero(recorder, x)
    with recorder.untraced():
        value = recorder.example.value_of(x)
        recorder.guards.read(x, value)
        return value.item()


def _equal(recorder: Recorder, a: Any, b: Any) -> bool:
    with recorder:
        return bool(a.shape == b.shape and (a == b).all())


def _allclose(recorder: Recorder, *args: Any, **kwargs: Any) -> bool:
    with recorder:
        return bool(torch.isclose(*args, **kwargs).all())


def _assert_async(recorder: Recorder, x: Any, message: str = "the condition is false") -> None:
    recorder.guards.require(truth(recorder.term(x)), message)


READERS: dict[str, Callable[..., Any]] = {
    "is_nonzero": _is_nonzero,
    "item": _item,
    "_local_scalar_dense": _item,
    "equal": _equal,
    "allclose": _allclose,
    "_assert_async": _assert_async,
}
