"""Asks the builder about an op that has a signature. The rows are in analyzer/rules/.

An op may have both a signature and a translation. The signature then says whether the call is
accepted, and the translation spells it, so that an export can run.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

import torch

from .. import evaluation, language
from ..binding import signature
from ..binding.runtime import DTYPES
from ..language import Argument, SignedCall, SignedResult, Term, Variable
from ..trace import Statement, Trace
from . import implied

_IRRELEVANT = {"device", "layout", "memory_format", "non_blocking", "out"}
_LARGEST_SIZE = 1 << 62


def exists(trace: Trace, op: str) -> bool:
    return signature.find(trace.rules, op).has_rows


def limits_backward(trace: Trace, op: str) -> bool:
    """Whether the op's backward pass refuses any dtypes that its forward pass takes."""
    return signature.find(trace.rules, op).has_backward


def call_of(
    op: str, args: Sequence[Any], kwargs: Mapping[str, Any], results: Sequence[Term], rows: str = ""
) -> SignedCall:
    """The arguments have a Term for each tensor."""
    named = {**kwargs, **implied.arguments(op, args, kwargs, results)}
    arguments = [("", _argument(value)) for value in args]
    arguments += [(key, _argument(value)) for key, value in named.items() if key not in _IRRELEVANT]
    types = tuple(language.held_type(x.dtype, x.shape) for x in results)
    return SignedCall(op, tuple(arguments), types, rows)


def preview(trace: Trace, call: SignedCall, results: Sequence[Term], **details: Any) -> bool | None:
    """Whether the call is accepted, or None if no row fits. The results get the row's dtypes."""
    answer = evaluation.of(trace).preview(Statement(None, **details), call)
    if answer and not answer.refusal:
        for term, result in zip(results, answer.results, strict=True):
            term.dtype = term.dtype and DTYPES[result.dtype]
    return answer and not answer.refusal


def check_backward(
    trace: Trace, call: SignedCall, operands: Sequence[Term], wanted: Set[str], **details: Any
) -> None:
    """Records a finding if the call's backward pass is refused.

    `wanted` names the operands whose gradients it gives, and `details` are a Statement's fields.
    """
    gradients = tuple(
        any(isinstance(node, Variable) and node.name in wanted for node in language.walk(argument))
        for _, argument in call.arguments
    )
    call = replace(call, types=(), is_backward=True, gradients=gradients)
    if preview(trace, call, (), **details) is False:
        value = SignedResult.of(call, 0, operands, "bool", ())
        trace.add(Statement(None, requirements=(value,), operands=tuple(operands), **details))


def _argument(value: Any) -> Argument:
    """What is no tensor, dtype or number is a word, which a row's `when` may test."""
    if isinstance(value, Term | bool | float) or value is None:
        return language.tensor(value)
    if isinstance(value, int):
        return language.Literal(language.number(value))
    if isinstance(value, torch.dtype) and language.dtype_name(value):
        return language.dtype_name(value)
    if isinstance(value, tuple | list):
        if terms := _terms_in(value):
            return language.tensors(terms)
        if all(isinstance(each, int) and abs(each) < _LARGEST_SIZE for each in value):
            return language.sizes(value)
    return language.string(value if isinstance(value, str) else type(value).__name__)


def _terms_in(value: Any) -> list[Term]:
    if isinstance(value, tuple | list):
        return [term for each in value for term in _terms_in(each)]
    return [value] if isinstance(value, Term) else []
