"""Runs an op on meta tensors, for its shapes and for dtypes to go on with.

Meta kernels are no judge of dtypes: they pass most of what a GPU refuses. So all that is needed
here is a plausible result. Where the operands do not suit the op, they are cast until they do.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from . import autocast, guesses
from .nesting import mapped, tensors_in
from .table import Rule

_NEEDS_VALUES = re.compile(
    r"meta|data.dependent|output_size|fake impl|not allocated", re.IGNORECASE
)
_MOST_INVENTED_ELEMENTS = 1 << 26


@dataclass
class Invocation:
    name: str  # without the underscore of an in-place op
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    rule: Rule | None
    target: Any  # the operand that is written to, or None

    @property
    def operands(self) -> list[Any]:
        return tensors_in((self.args, self.kwargs))

    def with_operands(self, change: Callable[[Any], Any], **more: Any) -> Any:
        return self.function(*mapped(change, self.args), **mapped(change, self.kwargs) | more)


@dataclass
class Outcome:
    result: Any
    refusal: str = ""
    autocast_to: Any = None  # what autocast cast the operands to
    reads_values: bool = False  # it failed on meta tensors
    concretes: Any = None  # the result on the CPU, if it took values to get its shape


class Executor:
    """Meta kernels are slow, and a model's layers are alike, so fresh results are remembered."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Outcome] = {}

    def run(self, invocation: Invocation, prevailing: Any) -> Outcome:
        rule = invocation.rule
        if not rule or rule.is_view or invocation.target is not None:
            return _run(invocation, prevailing)
        arguments = _describe((invocation.args, tuple(invocation.kwargs.items())))
        key = invocation.function, arguments, prevailing, autocast.current()
        known = self._known.get(key)
        if known:
            return replace(known, result=_fresh_like(known.result))
        outcome = _run(invocation, prevailing)
        result = outcome.result
        is_fresh = isinstance(result, torch.Tensor) and not any(
            torch._C._is_alias_of(result, operand) for operand in invocation.operands
        )
        if is_fresh and outcome.concretes is None:
            self._known[key] = replace(outcome, result=_fresh_like(result))
        return outcome


def _describe(value: Any) -> Hashable:
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.stride()
    if isinstance(value, tuple | list):
        return tuple(map(_describe, value))
    return type(value), repr(value)


def _fresh_like(meta: Any) -> Any:
    return torch.empty_strided(meta.shape, meta.stride(), dtype=meta.dtype, device="meta")


def _run(invocation: Invocation, prevailing: Any) -> Outcome:
    rule, operands = invocation.rule, invocation.operands
    dtypes = []
    if autocast.current() and invocation.target is None and not (rule and rule.is_view):
        dtypes = autocast.result_dtypes(
            invocation.name, invocation.function, invocation.args, invocation.kwargs
        )
    is_cast = dtypes and dtypes[0].is_floating_point and autocast.casts_operands(invocation.name)
    casts = {id(x): dtypes[0] for x in operands if is_cast and autocast.is_eligible(x)}
    floats = [casts.get(id(x), x.dtype) for x in operands if x.is_floating_point()]
    if invocation.target is not None and invocation.target.is_floating_point():
        common = invocation.target.dtype
    else:
        common = prevailing if prevailing in floats or not floats else floats[-1]
    if rule and rule.is_uniform and floats:
        casts = {id(x): common for x in operands if x.is_floating_point() or x is operands[0]}
        casts = (
            casts if len(set(floats)) > 1 or is_cast or not operands[0].is_floating_point() else {}
        )

    outcome = _run_somehow(invocation, casts, common)
    outcome.autocast_to = dtypes[0] if is_cast else None
    if dtypes and not outcome.refusal and len(dtypes) == len(tensors_in(outcome.result)):
        wanted = iter(dtypes)
        outcome.result = mapped(lambda meta: meta.to(next(wanted)), outcome.result)
    return outcome


def _run_somehow(invocation: Invocation, casts: dict[int, Any], common: Any) -> Outcome:
    def attempt(chosen: dict[int, Any]) -> Any:
        return invocation.with_operands(lambda x: x.to(chosen[id(x)]) if id(x) in chosen else x)

    try:
        return Outcome(attempt(casts))
    except (RuntimeError, TypeError, IndexError, ValueError, AssertionError) as error:
        if _NEEDS_VALUES.search(str(error)):
            return _run_on_values(invocation, error)
        for other in _other_casts(invocation.operands, common):
            try:
                result = attempt(casts | other)
            except (RuntimeError, TypeError, IndexError, ValueError, AssertionError):
                continue
            result = result if invocation.target is None else invocation.target
            return Outcome(result, str(error).partition("\n")[0] or type(error).__name__)
        raise


def _other_casts(operands: list[Any], common: Any) -> Iterator[dict[int, Any]]:
    floats = {id(x): common for x in operands if x.is_floating_point()}
    yield floats
    for dtype in (common, torch.int64, torch.bool, torch.float32):
        for operand in reversed(operands):
            yield {id(operand): dtype}
            yield floats | {id(operand): dtype}
        yield {id(x): dtype for x in operands}


def _run_on_values(invocation: Invocation, error: Exception) -> Outcome:
    """For an op whose shape depends on values, or that has no meta kernel."""
    if any(x.numel() > _MOST_INVENTED_ELEMENTS for x in invocation.operands):
        raise error

    real = invocation.with_operands(
        guesses.values_or_invented, **({"device": "cpu"} if "device" in invocation.kwargs else {})
    )
    if invocation.target is not None:
        return Outcome(invocation.target, reads_values=True)
    result = mapped(lambda x: torch.empty_like(x, device="meta"), real)
    return Outcome(result, reads_values=True, concretes=real)
