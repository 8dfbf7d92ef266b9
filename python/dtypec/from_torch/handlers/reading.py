"""Python's questions about values. Each answer is reported, as the example's or as a guess."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import torch

from .. import guesses
from ..values import shadow_of, slot_of
from .registry import HANDLERS, Handler, handles

if TYPE_CHECKING:
    from ..mode import Mode


def read_values(mode: Mode, x: Any, what: str) -> Any:
    """A tensor's values on the CPU. Where they come from is reported."""
    tracer = mode.tracer
    meta = tracer.twin(x)
    shadow = shadow_of(meta)
    if shadow is None:
        value = tracer.guesser.truth(tracer.stack(), tracer.scope)
        tracer.guess(f"{what} depends on data; taken to be {int(value)}")
        return torch.full(meta.shape, value, device="cpu").to(meta.dtype)
    if slot_of(meta).memory.is_invented:
        tracer.guess(f"{what} depends on data or on other ranks; a plausible one was taken")
    else:
        tracer.guess(f"{what} is that of the example", from_example=True)
    return shadow


@handles("__bool__ is_nonzero")
def _truth(mode: Mode, x: Any) -> bool:
    tracer = mode.tracer
    meta = tracer.twin(x)
    shadow = shadow_of(meta)
    if meta.numel() != 1:
        raise RuntimeError(f"Boolean value of Tensor with {meta.numel()} values is ambiguous")
    if shadow is not None and not slot_of(meta).memory.is_invented:
        tracer.guess(f"this condition is {bool(shadow)} for the example", from_example=True)
        return bool(shadow)
    suggested = None if shadow is None else bool(shadow)
    truth: bool = tracer.guesser.truth(tracer.stack(), tracer.scope, suggested)
    if not any(site == tracer.stack()[0] for site, _ in tracer.trace.guesses):
        is_loop = guesses.decides_a_loop(tracer.stack())
        ending = f", until the loop has run {guesses.TRIPS} or {guesses.TRIPS + 1} times"
        tracer.guess(f"this condition depends on data; taken to be {truth}{ending * is_loop}")
    return truth


@handles("item")
def read_number(mode: Mode, x: Any) -> Any:
    return read_values(mode, x, "this number").item()


def _reader(name: str) -> Handler:
    def read(mode: Mode, x: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(read_values(mode, x, "this value").clone(), name)(*args, **kwargs)

    return read


for _name in "__int__ __float__ __complex__ __index__ __array__ tolist numpy".split():
    HANDLERS[_name] = _reader(_name)


def _comparer(function: Any) -> Handler:
    def compare(mode: Mode, a: Any, b: Any, *args: Any, **kwargs: Any) -> bool:
        if mode.tracer.twin(a).shape != mode.tracer.twin(b).shape and function is torch.eq:
            return False
        each = mode.apply(function.__name__, function, a, b, *args, **kwargs)
        return _truth(mode, mode.apply("all", torch.all, each))

    return compare


HANDLERS["equal"] = _comparer(torch.eq)
HANDLERS["allclose"] = _comparer(torch.isclose)


@handles("__repr__")
def _describe(mode: Mode, x: Any, **kwargs: Any) -> str:
    meta = mode.tracer.twin(x)
    return f"tensor(..., size={tuple(meta.shape)}, dtype={meta.dtype})"


@handles("__format__")
def _format(mode: Mode, x: Any, specification: str) -> str:
    """An integer may become a key, as an expert's number does. A float is only ever shown."""
    meta = mode.tracer.twin(x)
    if meta.dim():
        return _describe(mode, x)
    return format(math.nan if meta.is_floating_point() else read_number(mode, x), specification)
