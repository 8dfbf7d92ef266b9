"""Works out the values of an op's results, where that is cheap, in case Python asks for them."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import torch

from . import autocast, guesses, signatures, values
from .execution import Invocation, Outcome
from .nesting import tensors_in
from .values import slot_of

if TYPE_CHECKING:
    from .tracer import Tracer

_TOP_K_OPS = {
    "topk",
    "sort",
    "argsort",
    "argmax",
    "argmin",
    "max",
    "min",
    "multinomial",
    "randperm",
}


def results(tracer: Tracer, invocation: Invocation, outcome: Outcome) -> tuple[list[Any], bool]:
    """A tensor on the CPU for each result, or None; and whether any value was made up."""
    operands, fakes = invocation.operands, outcome.tensors(invocation)
    is_known = all(map(values.has_concrete, operands))
    if not is_known and outcome.concretes is None and invocation.name not in _TOP_K_OPS:
        return [None] * len(fakes), False
    is_invented = any(slot_of(meta).memory.is_invented for meta in operands)
    if outcome.concretes is not None:
        is_invented |= not is_known
        message = f"the result of {invocation.name} depends on values"
        tracer.guess(
            f"{message}; taken to have shape {list(fakes[0].shape)}", from_example=not is_invented
        )
        # What is selected from unknown values is unknown, though its size had to be chosen.
        pairs = zip(fakes, tensors_in(outcome.concretes), strict=True)
        kept = [x if is_known or not meta.is_floating_point() else None for meta, x in pairs]
        return kept, is_invented
    if not tracer.computes_values and not all(map(values.is_small, fakes)):
        return [None] * len(fakes), False
    if is_known and _is_repeatable(tracer, invocation) and not outcome.refusal:
        return _run(invocation, fakes), is_invented
    # Random offsets are added to before they are read, as in `data[i : i + length]`.
    is_drawn = fakes[0].numel() == 1 or (invocation.name == "randint" and fakes[0].dim() == 1)
    if is_drawn and invocation.name == "randint" and (bounds := _bounds(invocation)):
        return [_going_round(fakes[0], bounds)], True
    if is_drawn and (median := _median_draw(invocation)) is not None:
        return [_filled(invocation, fakes[0], median)], True
    if invocation.name in _TOP_K_OPS and fakes[-1].dtype == torch.int64:
        return [None] * (len(fakes) - 1) + [_invent_top_k(invocation, fakes[-1])], True
    return [None] * len(fakes), False


def _median_draw(invocation: Invocation) -> float | None:
    """Of a random number, such as an augmentation's scale, for which 0 would be out of range."""
    numbers = [each for each in invocation.args if type(each) in (int, float)]
    named = invocation.kwargs
    if invocation.name == "rand":
        return 0.5
    if invocation.name == "uniform":
        low, high = *numbers, *[named.get("from", 0), named.get("to", 1)][len(numbers) :]
        return float(low + high) / 2
    return None


def _bounds(randint: Invocation) -> range:
    numbers = [each for each in (*randint.args, randint.kwargs.get("high")) if type(each) is int]
    low = int(randint.kwargs.get("low", sum(numbers[:-1])))
    return range(low, numbers[-1] if numbers else low)


def _going_round(meta: Any, bounds: range) -> Any:
    """From the median on, so that random labels have every class."""
    size = min(bounds.stop - bounds.start, 1 << 62)
    turns = (torch.arange(meta.numel(), device="cpu") + (size - 1) // 2) % size
    return (turns + bounds.start).reshape(meta.shape).to(meta.dtype)


def _filled(invocation: Invocation, meta: Any, value: float) -> Any:
    if invocation.target is None:
        return torch.full(meta.shape, value, dtype=meta.dtype, device="cpu")
    concrete = values.concrete_of(meta)
    return None if concrete is None else concrete.fill_(value)


def _is_repeatable(tracer: Tracer, invocation: Invocation) -> bool:
    """Whether it is one of PyTorch's own ops, and gives the same values on every run."""
    if invocation.rule:
        return not invocation.rule.is_random
    name = invocation.name
    return signatures.exists(tracer.trace, name) and not _is_random(name) and "empty" not in name


@functools.cache
def _is_random(name: str) -> bool:
    """What ATen does not know, such as an initialiser of torch.nn.init, may be."""
    spellings = name, f"{name}_", f"special_{name}"
    packets: list[Any] = [x for each in spellings if (x := getattr(torch.ops.aten, each, None))]
    overloads = [getattr(packet, each) for packet in packets for each in packet.overloads()]
    return not overloads or any(torch.Tag.nondeterministic_seeded in x.tags for x in overloads)


def _run(invocation: Invocation, fakes: list[Any]) -> list[Any]:
    dtype = autocast.operand_dtype(invocation, fakes[0])

    def operand(meta: Any) -> Any:
        is_cast = dtype and autocast.is_eligible(meta)
        return slot_of(meta).concrete.to(dtype) if is_cast else slot_of(meta).concrete

    on_cpu = {"device": "cpu"} if "device" in invocation.kwargs else {}
    try:
        real = invocation.with_operands(operand, **on_cpu)
    except (RuntimeError, TypeError, IndexError, ValueError):
        return [None] * len(fakes)
    if invocation.target is not None:
        return [slot_of(invocation.target).concrete]
    return [x.to(meta.dtype) for x, meta in zip(tensors_in(real), fakes, strict=True)]


def _invent_top_k(invocation: Invocation, indices: Any) -> Any:
    if not invocation.operands:
        return guesses.spread_indices(indices, -1, indices.numel())
    scores, name = invocation.operands[0], invocation.name
    positional = invocation.args[2 if name == "topk" else 1 :]
    axis = invocation.kwargs.get("dim", positional[0] if positional else -1)
    if type(axis) is not int or name == "multinomial" or not scores.dim():
        axis = -1
    count = scores.shape[axis] if scores.dim() else 1
    return guesses.spread_indices(indices, axis if indices.dim() == scores.dim() else -1, count)
