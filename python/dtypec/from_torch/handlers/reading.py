"""Python's questions about values. Each answer is reported, as the example's or as a guess."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import torch

from .. import guesses, plausible
from ..guards import truth
from ..values import concrete_of, is_known, slot_of
from .registry import HANDLERS, Handler, handles

if TYPE_CHECKING:
    from ..mode import Mode
    from ..tracer import Tracer


def read_values(mode: Mode, x: Any, what: str, *, truncates: bool = False) -> Any:
    """A tensor's values on the CPU. Their source is reported, and an export asserts them."""
    tracer = mode.tracer
    meta = tracer.fake(x)
    if tracer.guards and meta.dtype == torch.bool and meta.numel() == 1:
        return torch.full(meta.shape, _truth(mode, x), device="cpu")
    values = _choose_values(tracer, meta, what)
    if tracer.guards:
        tracer.guards.read(meta, values, truncates=truncates)
    return values


def _choose_values(tracer: Tracer, meta: Any, what: str) -> Any:
    concrete = concrete_of(meta)
    if concrete is None and (likely := plausible.value(tracer.trace, slot_of(meta).term)):
        tracer.guess(f"{what} depends on data; taken to be {likely:.3g}")
        return torch.full(meta.shape, likely, dtype=meta.dtype, device="cpu")
    if concrete is None:
        value = tracer.guesser.truth(tracer.stack(), tracer.scope)
        tracer.guess(f"{what} depends on data; taken to be {int(value)}")
        return torch.full(meta.shape, value, device="cpu").to(meta.dtype)
    if slot_of(meta).memory.is_invented:
        tracer.guess(f"{what} depends on data or on other ranks; a plausible one was taken")
    else:
        tracer.guess(f"{what} is that of the example", from_example=True)
    return concrete


@handles("__bool__ is_nonzero")
def _truth(mode: Mode, x: Any) -> bool:
    tracer = mode.tracer
    meta = tracer.fake(x)
    if meta.numel() != 1:
        raise RuntimeError(f"Boolean value of Tensor with {meta.numel()} values is ambiguous")
    if tracer.guards:
        return tracer.guards.decide(meta, lambda: _choose_truth(tracer, meta))
    return _choose_truth(tracer, meta)


def _choose_truth(tracer: Tracer, meta: Any) -> bool:
    concrete = concrete_of(meta)
    if is_known(meta):
        tracer.guess(f"this condition is {bool(concrete)} for the example", from_example=True)
        return bool(concrete)
    likely = plausible.value(tracer.trace, slot_of(meta).term) if concrete is None else concrete
    suggested = None if likely is None else bool(likely)
    answer: bool = tracer.guesser.truth(tracer.stack(), tracer.scope, suggested)
    if not any(site == tracer.stack()[0] for site, _ in tracer.trace.guesses):
        is_loop = guesses.decides_a_loop(tracer.stack())
        ending = f", until the loop has run {guesses.TRIPS} or {guesses.TRIPS + 1} times"
        tracer.guess(f"this condition depends on data; taken to be {answer}{ending * is_loop}")
    return answer


@handles("item")
def read_number(mode: Mode, x: Any) -> Any:
    return read_values(mode, x, "this number").item()


def _reader(name: str) -> Handler:
    def read(mode: Mode, x: Any, *args: Any, **kwargs: Any) -> Any:
        values = read_values(mode, x, "this value", truncates=name == "__int__")
        return getattr(values.clone(), name)(*args, **kwargs)

    return read


for _name in "__int__ __float__ __complex__ __index__ __array__ tolist numpy".split():
    HANDLERS[_name] = _reader(_name)


def _comparer(function: Any) -> Handler:
    def compare(mode: Mode, a: Any, b: Any, *args: Any, **kwargs: Any) -> bool:
        if mode.tracer.fake(a).shape != mode.tracer.fake(b).shape and function is torch.eq:
            return False
        each = mode.apply(function.__name__, function, a, b, *args, **kwargs)
        return _truth(mode, mode.apply("all", torch.all, each))

    return compare


HANDLERS["equal"] = _comparer(torch.eq)
HANDLERS["allclose"] = _comparer(torch.isclose)


@handles("_assert_async")
def _assert_async(mode: Mode, input: Any, assert_msg: str = "torch._assert_async") -> None:
    tracer = mode.tracer
    if tracer.guards:
        tracer.guards.require(truth(tracer.term(tracer.fake(input))), assert_msg)


@handles("__repr__")
def _describe(mode: Mode, x: Any, **kwargs: Any) -> str:
    meta = mode.tracer.fake(x)
    return f"tensor(..., size={tuple(meta.shape)}, dtype={meta.dtype})"


@handles("__format__")
def _format(mode: Mode, x: Any, specification: str) -> str:
    """An integer may become a key, as an expert's number does. A check only shows a float."""
    meta = mode.tracer.fake(x)
    if meta.dim():
        return _describe(mode, x)
    is_shown = meta.is_floating_point() and not mode.tracer.guards
    return format(math.nan if is_shown else read_number(mode, x), specification)
