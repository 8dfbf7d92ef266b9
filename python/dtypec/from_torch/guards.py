"""Turns what Python learns of tensors' values into assertions of an exported graph.

A trace is right for every input that would have given Python the same answers. So each answer is
asserted, as weakly as is known to be enough: `x.item() > 0` needs only the comparison to come out
the same, and `print(x.item())` needs nothing.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import torch

from .. import language, uses
from ..language import Expression, Term, op
from ..options import Route
from ..provenance import Provenance, Source
from ..source import Location
from ..trace import Fork
from . import guesses
from .values import is_known

if TYPE_CHECKING:
    from .tracer import Tracer

# These functions of transformers test a mask only to skip work that would change nothing, or to
# warn. False leads to the path that is right for every mask.
_SHORTCUTS = {
    "_ignore_bidirectional_mask_sdpa",
    "_ignore_causal_mask_sdpa",
    "_prepare_4d_attention_mask_for_sdpa",
    "create_recurrent_attention_mask",
    "find_packed_sequence_indices",
    "warn_if_padding_and_no_attention_mask",
}
# How far a computed float may be from PyTorch's, as a share of the largest that was read with it.
_TOLERANCES = {"bf16": 2**-7, "f16": 2**-10, "f32": 2**-15, "f64": 2**-40}
_LONGEST_EXCERPT = 100


class Guards:
    def __init__(self, tracer: Tracer, route: Route) -> None:
        self.tracer = tracer
        self.route = route
        self._provenance = Provenance(tracer.trace)
        self._asserted: set[str] = set()

    # ---- Assertions

    def require(self, condition: Expression, message: str) -> bool:
        """Asserts the condition, unless it has been. Returns whether it did."""
        number = self._provenance.of(condition).value_number
        if number in self._asserted:
            return False
        tracer = self.tracer
        if not tracer.trace.is_in_brackets:
            self._asserted.add(number)
        tracer.trace.assertion(condition, message, tracer.stack(), scope=tracer.scope)
        return True

    def assume(self, condition: Expression, claim: str, *subjects: Any) -> bool:
        """Likewise for something that the trace took to be true of these tensors."""
        return not all(map(self._is_settled, subjects)) and self.assume_always(condition, claim)

    def assume_always(self, condition: Expression, claim: str) -> bool:
        stack = self.tracer.stack()
        if self._is_only_printed(stack[0]):
            return False
        message = f"the export holds only if {claim}"
        excerpt = stack[0].excerpt.strip()[:_LONGEST_EXCERPT]
        message += f", in `{excerpt}`" if excerpt else ""
        own = next((place for place in stack if "-packages/" not in place.file), stack[0])
        message += f" (called from {own.file}:{own.line})" if own != stack[0] else ""
        return self.require(condition, message)

    # ---- Python's questions

    def decide(self, meta: Any, usual_answer: Callable[[], bool]) -> bool:
        """The truth of a tensor of one element."""
        condition = truth(self.tracer.term(meta))
        facts, stack = self._provenance.of(condition), self.tracer.stack()
        if facts.source and _is_shortcut(stack[0]):
            return False
        answer = self.route.answers.get(facts.value_number)
        answer = usual_answer() if answer is None else answer
        holds = condition if answer else op("not", condition)
        is_new = self.assume(holds, f"this condition is {answer}", meta)
        is_free = not self.tracer.trace.is_in_brackets and not guesses.decides_a_loop(stack)
        if is_new and is_free and facts.source == Source.MASK:
            trace = self.tracer.trace
            trace.forks.append(Fork(len(trace.statements) - 1, holds, facts.value_number, answer))
        return answer

    def read(self, meta: Any, values: Any, *, truncates: bool = False) -> None:
        """Python has been told that the tensor has these values."""
        x = self.tracer.term(meta)
        if not values.numel() or values.is_complex():
            return
        location = self.tracer.stack()[0]
        test = uses.comparison(location) if values.numel() == 1 else None
        if test and (values.is_floating_point() or -(2**63) < test.bound < 2**63):
            answer = getattr(operator, test.name)(values.item(), test.bound)
            outcome = _compared(x, values.dtype, test)
            holds = outcome if answer else op("not", outcome)
            self.assume(holds, f"this comparison is {answer}", meta)
        elif truncates and values.is_floating_point():
            whole = int(values)
            holds = op("eq", _truncated(x), float(whole))
            self.assume(holds, f"Python reads the number {whole}", meta)
        elif not self._is_only_printed(location):
            self.pin(meta, values)

    def pin(self, meta: Any, values: Any, reader: str = "Python") -> None:
        """The tensor must have these values."""
        x = self.tracer.term(meta)
        if self._is_settled(meta):
            return
        is_rounded = self._provenance.of(x).is_rounded
        if is_rounded and x.dtype in _TOLERANCES and values.nan_to_num().frac().any():
            slack = values.double().nan_to_num(0, 0, 0).abs().max() * _TOLERANCES[x.dtype]
            low, high = (self._constant(values + side * slack.item()) for side in (-1, 1))
            same = op("and", op("ge", x, low), op("le", x, high))
        else:
            same = op("eq", x, self._constant(values))
        if values.isnan().any():
            same = op("where", self._constant(values.isnan()), op("isnan", x), same)
        if values.numel() == 1:
            self.assume(same, f"{reader} reads the number {values.item()!r}", meta)
        else:
            self.assume(same, f"{reader} reads the values that it was traced with", meta)

    def _is_settled(self, meta: Any) -> bool:
        """Whether its values are known, and no input or weight could change them."""
        return is_known(meta) and not self._provenance.of(self.tracer.term(meta)).source

    def _is_only_printed(self, location: Location) -> bool:
        return location != self.tracer.entry and uses.is_only_printed(location)

    def _constant(self, values: Any) -> Any:
        if values.numel() == 1:
            return values.item()
        return self.tracer.term(self.tracer.fake(values.clone()))


def truth(x: Term) -> Expression:
    return x if x.dtype == "bool" else op("ne", x, 0)


def _is_shortcut(location: Location) -> bool:
    return location.function in _SHORTCUTS and "transformers" in PurePath(location.file).parts


def _truncated(x: Term) -> Expression:
    return op("where", op("lt", x, 0), op("neg", op("floor", op("neg", x))), op("floor", x))


def _compared(x: Term, dtype: Any, test: uses.Comparison) -> Expression:
    """Python compares exactly, and the graph after rounding the bound to the tensor's dtype.

    The two differ at most where `x` is the rounded bound.
    """
    near: int | float
    if dtype.is_floating_point:
        near = torch.tensor(float(test.bound), dtype=dtype, device="cpu").item()
    else:
        x, near = Term(language.cast(x, "i64"), "i64", x.shape), math.floor(test.bound)
    compare = getattr(operator, test.name)
    outcome = op(test.name, x, near)
    is_exact = compare(near, test.bound) == compare(near, near)
    return outcome if is_exact else op("xor", outcome, op("eq", x, near))
