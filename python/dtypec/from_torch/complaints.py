"""Adds a finding about tensors where no op was refused, as for `loss.numpy()` of bf16."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..language import Term
from ..source import Stack
from ..trace import Complaint
from . import operand_names

if TYPE_CHECKING:
    from .tracer import Tracer


def complain(
    tracer: Tracer,
    op: str,
    code: str,
    values: Mapping[str, Any],
    *,
    stack: Stack = (),
    **details: Any,
) -> None:
    """`values` has tensors or terms by role, the culprit first. `details` are a Complaint's."""
    terms = {
        role: value if isinstance(value, Term) else tracer.term(tracer.fake(value))
        for role, value in values.items()
    }
    trace, stack = tracer.trace, stack or tracer.stack()
    names = operand_names.find(tracer, stack, len(trace.statements))
    trace.complain(Complaint(code, terms, **details), stack, op=op, scope=tracer.scope, names=names)
