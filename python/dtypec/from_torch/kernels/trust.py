"""Records the call of a kernel that is not run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from ... import language
from ...language import Term, dtype_name
from ...trace import Kind
from ..tracer import Tracer
from ..values import slot_of


def record(
    tracer: Tracer,
    name: str,
    operands: Sequence[Any],
    written: Sequence[Any],
    *,
    is_counted: bool = True,
) -> None:
    """What is written to keeps the origin of its dtype, which the kernel did not choose."""
    with torch._C.DisableTorchFunction():
        terms = [tracer.term(tracer.fake(tensor)) for tensor in operands]
        call = tracer.trace.variable(name, "bool", ())
        tracer.trace.define(
            call,
            language.opaque(name, _usable(terms), call.dtype, call.shape),
            tracer.stack(),
            op=name,
            kind=Kind.TRUSTED if is_counted else Kind.OTHER,
            operands=tuple(terms),
            scope=tracer.scope,
        )
        for meta in map(tracer.fake, written):
            slot_of(meta).memory.is_concrete_valid = False
            if _usable([old := tracer.term(meta)]):
                unknown = language.opaque(name, [call], old.dtype, old.shape)
                value = language.op("in_place", old, unknown)
                tracer.write(meta, tracer.define(name, meta, value, op=name, operands=(old,)))


def result_like(tracer: Tracer, name: str, model: Any) -> Any:
    """A new tensor of unknown values, with the dtype and the shape of another."""
    with torch._C.DisableTorchFunction():
        meta = torch.empty_like(tracer.fake(model))
        operands = _usable([tracer.term(tracer.fake(model))])
        value = language.opaque(name, operands, dtype_name(meta.dtype), tuple(meta.shape))
        tracer.bind(meta, tracer.define(name, meta, value, op=name))
    return meta


def _usable(terms: Sequence[Term]) -> list[Term]:
    return [term for term in terms if term.dtype and term.rank <= language.MAX_RANK]
