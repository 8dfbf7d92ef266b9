"""Guards the ops that read a tensor's values without Python seeing it, as `x.view(n, -1)` does.

Such an op fails on meta tensors, which is how it is found. One whose translation says what it
assumes, as that of `nonzero` does, needs nothing from here.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from .. import language
from ..language import Expression, Term
from . import guesses
from .execution import Invocation
from .guards import Guards
from .nesting import mapped
from .values import is_known, slot_of

# Their translations take a tensor for a number, unless it is a size.
_TAKE_TENSORS = set("full full_like new_full fill masked_fill index_fill clamp clip".split())


def with_numbers(guards: Guards, invocation: Invocation) -> Invocation | None:
    """The same call, with Python numbers for tensors that stand where the op takes numbers."""
    for places in _candidates(invocation):
        changed, read = _substituted(invocation, places)
        if read and _is_accepted(changed):
            for meta in read:
                _pin(guards, meta, invocation.name)
            return changed
    return None


def pin_unused(
    guards: Guards,
    invocation: Invocation,
    terms: dict[int, Term],
    expressions: Sequence[Expression],
) -> None:
    """An operand that the translation does not mention has gone into its shapes."""
    mentioned = {node for each in expressions for node in language.walk(each)}
    for meta in invocation.operands[1:]:
        if language.node(terms[id(meta)]) not in mentioned:
            _pin(guards, meta, invocation.name)


def as_constants(guards: Guards, invocation: Invocation, results: Any) -> Any:
    """The results of an op that has no translation, if its operands can be pinned; else None."""
    operands = invocation.operands
    is_discrete = "unique" in invocation.name or not any(x.is_floating_point() for x in operands)
    if invocation.rule or not is_discrete or not all(map(is_known, operands)):
        return None
    for meta in operands:
        _pin(guards, meta, invocation.name)

    def constant(values: Any) -> Any:
        meta = guards.tracer.fake(values)
        slot_of(meta).original = None
        return meta

    return mapped(constant, results)


def _candidates(invocation: Invocation) -> Iterator[Sequence[int | str]]:
    """The arguments to try as numbers: those in lists, then all but the first, then that too."""
    arguments: list[tuple[int | str, Any]] = [
        *enumerate(invocation.args),
        *invocation.kwargs.items(),
    ]
    yield [place for place, value in arguments if isinstance(value, list | tuple)]
    if invocation.name not in _TAKE_TENSORS:
        scalars = [place for place, value in arguments if getattr(value, "ndim", 1) == 0]
        yield [place for place in scalars if place != 0]
        yield scalars


def _substituted(
    invocation: Invocation, places: Sequence[int | str]
) -> tuple[Invocation, list[Any]]:
    read = []

    def number(meta: Any) -> Any:
        if meta.numel() != 1:
            return meta
        read.append(meta)
        return guesses.values_or_invented(meta).item()

    def argument(place: int | str, value: Any) -> Any:
        return mapped(number, value) if place in places else value

    args = tuple(argument(place, value) for place, value in enumerate(invocation.args))
    kwargs = {name: argument(name, value) for name, value in invocation.kwargs.items()}
    return replace(invocation, args=args, kwargs=kwargs), read


def _is_accepted(invocation: Invocation) -> bool:
    """Whether PyTorch has an overload for these arguments, which may still need other values."""
    try:
        invocation.with_operands(lambda meta: meta)
    except (TypeError, AttributeError):
        return False
    except (RuntimeError, IndexError, ValueError):
        return True
    return True


def _pin(guards: Guards, meta: Any, name: str) -> None:
    guards.tracer.guess(f"{name} reads the values of an operand", from_example=is_known(meta))
    guards.pin(meta, guesses.values_or_invented(meta), name)
