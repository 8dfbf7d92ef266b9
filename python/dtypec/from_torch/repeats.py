"""Makes an op cheap if it repeats one that was checked before.

A model's layers are alike, and so are a loop's batches and steps. Once an op has been recorded
twice, a third like it adds no statement. It gets results of the same types, and they stand for the
variables of the last one that was recorded. So in

    for layer in layers:
        h = layer.fc(h)

the `h` of the 20th layer may be the variable of the 3rd. If the 21st has an f32 weight, its op is
like none before it, and is recorded and refused as usual.

Two ops are alike if they have the same call stack, module path (apart from its numbers), autocast
region and arguments. Two tensors are alike if they have the same dtype, shape, strides and kind. A
kind says where the dtype began and which op made the tensor, so that a variable only stands for one
that would get the same notes in a finding. The builder knows the range of a tensor that is computed
from numbers alone, such as a mask, so its kind also has every op and number that went into it.

An op is always recorded if it is refused, promotes a float, reads values, adds to its own last
result or takes only 16-bit scalars, which may be a running sum. So is all of a short trace, of a
run-time branch or loop, and of an export.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from .. import evaluation, language
from ..language import Term
from ..source import Stack
from ..trace import Statement
from . import autocast
from .execution import Invocation, Outcome, describe
from .nesting import mapped
from .values import Layout, slot_of

if TYPE_CHECKING:
    from .tracer import Tracer

TIMES_RECORDED = 2
SHORT_TRACE = 256  # statements
_MOVES_STORAGE = {"set", "resize", "resize_as"}
_CELLS = {"lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell"}  # whose state is no sum
_FILLS = {"full_like", "ones_like", "zeros_like", "new_full", "new_ones", "new_zeros", "fill"}
_Operator = torch._ops.OpOverload | torch._ops.OpOverloadPacket
_NUMBER = re.compile(r"(?<![^.])\d+(?![^.])")


class _Kind(NamedTuple):
    number: int  # the same for equal kinds
    root: int  # where the dtype began
    is_declared: bool  # that is a weight or an input
    is_literal: bool = False  # it is computed from numbers alone


@dataclass(slots=True)
class Precedent:
    """The last op of its kind that was recorded."""

    stack: Stack  # held, so that its id stays its own
    times: int = 0
    terms: Sequence[Term] = ()
    statements: Sequence[Statement] = ()
    outcome: Outcome | None = None  # its tensors are only models for new ones
    layouts: Sequence[tuple[Layout, Any]] = ()  # with dtypes; empty unless the results are fresh


class Repeats:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._precedents: dict[Hashable, Precedent] = {}
        self._numbers: dict[Hashable, int] = {}
        self._kinds: dict[Term, _Kind] = {}
        self._by_name: dict[str, Term] = {}
        self._classified = 0  # how many of the statements
        self._paths: dict[str, str] = {}

    def is_possible(self) -> bool:
        return not self._tracer.guards and not self._tracer.trace.is_in_brackets

    def is_due(self, precedent: Precedent) -> bool:
        is_long = len(self._tracer.trace.statements) > SHORT_TRACE
        return precedent.times >= TIMES_RECORDED and is_long

    def precedent(self, stack: Stack, *details: Hashable) -> Precedent:
        key = id(stack), *details
        return self._precedents.get(key) or self._precedents.setdefault(key, Precedent(stack))

    # ---- Ops

    def find(self, invocation: Invocation, terms: dict[int, Term]) -> Precedent | None:
        """None for an op that is never repeated."""
        tracer, function = self._tracer, invocation.function
        is_local = "<locals>" in getattr(function, "__qualname__", "<locals>")
        if (is_local and not isinstance(function, _Operator)) or not self.is_possible():
            return None
        path = tracer.scope[-1] if tracer.scope else ""
        if path not in self._paths:
            self._paths[path] = _NUMBER.sub("", path)
        dtype = invocation.requested_dtype
        source = dtype and tracer.dtype_reads.get(dtype)
        return self.precedent(
            tracer.stack(),
            self._paths[path],
            invocation.name,
            function,
            invocation.rows,
            invocation.description,
            *[self.kind(term).number for term in terms.values()],
            source and self.kind(source).root,
            autocast.current(),
            torch.is_grad_enabled(),
            torch.get_default_dtype(),
        )

    def remember(
        self,
        precedent: Precedent,
        invocation: Invocation,
        outcome: Outcome,
        operands: Iterable[Term],
        terms: Sequence[Term],
        first: int,
    ) -> None:
        """`terms` are the results' variables, and `first` is the index of the first statement."""
        trace = self._tracer.trace
        statements, results = trace.statements[first:], outcome.tensors(invocation)
        is_refused = outcome.refusal or not evaluation.of(trace).refused.isdisjoint(statements)
        constants = describe(mapped(lambda meta: None, (invocation.args, invocation.kwargs)))
        maker = self._number((id(precedent.stack), invocation.name, constants, bool(is_refused)))
        literals = self._literal_operands(invocation, operands)
        for term in terms:
            kind = self.kind(term)
            root = maker if is_refused or not invocation.operands else kind.root
            number = self._number((root, maker, literals))
            self._kinds[term] = _Kind(number, root, kind.is_declared, literals is not None)
        if is_refused or outcome.reads_values or _promotes(invocation) or _may_sum(invocation):
            return
        if invocation.target is None and _are_fresh(results, invocation):
            precedent.layouts = [(Layout.of(meta), meta.dtype) for meta in results]
        elif not _is_plain_write(invocation) and not _are_views(results, invocation):
            return
        precedent.times += 1
        precedent.terms, precedent.statements = terms, statements
        precedent.outcome = replace(outcome, result=mapped(lambda meta: _MODEL, outcome.result))

    def repeat(
        self, precedent: Precedent, invocation: Invocation, terms: dict[int, Term]
    ) -> Outcome | None:
        """None if the op must be recorded after all."""
        model = precedent.outcome
        if not model or not self.is_due(precedent):
            return None
        if precedent.terms[0] in terms.values() and invocation.name not in _CELLS:
            return None
        if invocation.target is not None:
            result = invocation.target
        elif not precedent.layouts:
            result = invocation.function(*invocation.args, **invocation.kwargs)
        elif model.result is _MODEL:
            result = new_fake(*precedent.layouts[0])
        else:
            layouts = iter(precedent.layouts)
            result = mapped(lambda meta: new_fake(*next(layouts)), model.result)
        for statement in precedent.statements:
            statement.repeats += 1
        return Outcome(result, differentiable=model.differentiable, saved=model.saved)

    def tell_apart(self, invocation: Invocation, terms: dict[int, Term]) -> None:
        """Two operands may stand for one variable. The builder must not take them to be equal."""
        tracer = self._tracer
        if len(terms) < 2 or len(tracer.trace.statements) <= SHORT_TRACE or tracer.guards:
            return
        memories: dict[Term, Any] = {}
        for meta in invocation.operands:
            term, memory = terms[id(meta)], slot_of(meta).memory
            if memories.setdefault(term, memory) is not memory and term.dtype:
                value = language.call("reshape", term, term.shape)
                terms[id(meta)] = tracer.define("repeated", meta, value, op="reshape")

    # ---- Kinds

    def kind(self, term: Term) -> _Kind:
        found = self._kinds.get(term)
        if not found:
            self._classify()
            own = self._number(term)  # of the result of a branch, say
            found = self._kinds.setdefault(term, _Kind(own, own, False))
        return found

    def _literal_operands(self, invocation: Invocation, operands: Iterable[Term]) -> Hashable:
        """The kinds of those whose values it reads, or None unless the result is a literal."""
        if not invocation.rule or invocation.rule.is_random or "empty" in invocation.name:
            return None
        kinds = [self.kind(term) for term in operands][invocation.name in _FILLS :]
        return tuple(x.number for x in kinds) if all(x.is_literal for x in kinds) else None

    def _classify(self) -> None:
        statements = self._tracer.trace.statements
        for statement in statements[self._classified :]:
            if statement.target:
                self._by_name[statement.target.name] = statement.target
                self._kinds.setdefault(statement.target, self._kind_of(statement, statement.target))
        self._classified = len(statements)

    def _kind_of(self, statement: Statement, target: Term) -> _Kind:
        if name := language.label(statement.value, "param", "input"):
            is_named = not name.startswith("captured.")
            root = self._number((_NUMBER.sub("", name), () if is_named else statement.stack))
            return _Kind(root, root, True)
        place = self._number((statement.stack, statement.op))
        if statement.op == "constant" and not target.rank:
            place = self._number((place, repr(statement.value)))
            return _Kind(place, place, False, is_literal=True)
        read = statement.operands or map(self._by_name.get, statement.variables)
        sources = (self._kinds.get(x) for x in read if x and x.dtype == target.dtype)
        source = next(filter(None, sources), _Kind(place, place, False))
        return _Kind(self._number((source.root, place)), source.root, source.is_declared)

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))


_MODEL = torch.empty(0, device="meta")


def new_fake(layout: Layout, dtype: Any) -> Any:
    return torch.empty_strided(layout.shape, layout.strides, dtype=dtype, device="meta")


def _are_fresh(results: list[Any], invocation: Invocation) -> bool:
    """Whether each has a storage of its own."""
    memories = {slot_of(meta).memory for meta in results if not meta.storage_offset()}
    is_new = memories.isdisjoint(slot_of(meta).memory for meta in invocation.operands)
    return is_new and len(memories) == len(results)


def _are_views(results: list[Any], invocation: Invocation) -> bool:
    """Such an op is run again, which is quick and gives autograd its node."""
    memories = {slot_of(meta).memory for meta in invocation.operands}
    is_view = invocation.target is None and (invocation.is_view or invocation.name == "to")
    return is_view and all(slot_of(meta).memory in memories for meta in results)


def _is_plain_write(invocation: Invocation) -> bool:
    """Whether it changes its target's values, and nothing else."""
    may_reshape = invocation.is_view or invocation.name in _MOVES_STORAGE
    return invocation.target is not None and not may_reshape and "out" not in invocation.kwargs


def _may_sum(invocation: Invocation) -> bool:
    operands = invocation.operands
    is_narrow = any(meta.dtype in (torch.float16, torch.bfloat16) for meta in operands)
    return is_narrow and not any(meta.dim() for meta in operands)


def _promotes(invocation: Invocation) -> bool:
    """Each such op may get a warning. Under autocast, floats of two dtypes are the rule."""
    floats = {meta.dtype for meta in invocation.operands if meta.is_floating_point()}
    return len(floats) > 1 and invocation.target is None and not autocast.current()
