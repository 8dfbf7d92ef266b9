"""Skips the call of a module that would only do again what it did before, as in evaluation.

    for batch in batches:            the first calls are traced, and two of them are observed
        total += model(batch).sum()  the rest get new tensors of the same types at once

A call is like another if it has the same module, call stack and settings, and arguments that are
alike (repeats.py). It is skipped only if it needs no gradient, and an observed one showed that:

- it changed nothing, in Python (purity.py) or in a tensor, and none of that has changed since;
- it ran only plain ops, of which none was refused, and nothing was guessed;
- any argument whose values it used, as a padding mask's are, has those values again.

Otherwise the call runs, and the modules within it are considered in turn.
"""

from __future__ import annotations

import copy
import gc
import sys
from collections import ChainMap, Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from .. import evaluation
from ..language import Term
from ..source import Stack
from ..trace import Statement
from . import autocast
from .execution import describe
from .nesting import ATOMS, tensors_in
from .purity import ImpureError, Profile, State
from .repeats import SHORT_TRACE, TIMES_RECORDED, new_fake
from .values import Layout, Memory, concrete_of, has_concrete, is_traced, slot_of

if TYPE_CHECKING:
    from .tracer import Tracer

_MAX_FAILURES = 3  # observations in a row that led to no skipped call
_BOOKKEEPING = {"", "constant", "write", "reshape"}  # the statements that are not ops
_SETTINGS = (
    autocast.current,
    torch.get_default_dtype,
    torch._C._get_flash_sdp_enabled,
    torch._C._get_mem_efficient_sdp_enabled,
    torch._C._get_math_sdp_enabled,
    torch.is_grad_enabled,
)


class Observation:
    """What a call does in the trace."""

    def __init__(self) -> None:
        self.counts: Counter[Statement] = Counter()
        self._derived: list[tuple[list[Memory], list[Memory]]] = []

    def derive(self, results: Sequence[Any], operands: Sequence[Any]) -> None:
        """The results' concrete values were computed from the operands'."""
        self._derived.append((_memories(results), _memories(operands)))

    def used(self, arguments: Sequence[Any], results: Sequence[Any]) -> list[int]:
        """The indices of the arguments whose values Python read, or the results have."""
        needed = {slot_of(meta).memory for meta in results if has_concrete(meta)}
        for made, sources in reversed(self._derived):
            if any(memory.was_read or memory in needed for memory in made):
                needed.update(sources)
        memories = enumerate(_memories(arguments))
        return [index for index, memory in memories if memory.was_read or memory in needed]


class _Made(NamedTuple):
    """A tensor that a call made and returned."""

    layout: Layout
    dtype: Any
    term: Term
    concrete: Any
    is_invented: bool
    is_on_cpu: bool

    @classmethod
    def of(cls, tracer: Tracer, meta: Any) -> _Made:
        slot, term = slot_of(meta), tracer.term(meta)
        concrete = slot.concrete.clone() if has_concrete(meta) else None
        return cls(
            Layout.of(meta), meta.dtype, term, concrete, slot.memory.is_invented, slot.is_on_cpu
        )

    def again(self, tracer: Tracer) -> Any:
        meta = new_fake(self.layout, self.dtype)
        concrete = None if self.concrete is None else self.concrete.clone()
        tracer.bind(meta, self.term, concrete, self.is_invented)
        slot_of(meta).is_on_cpu = self.is_on_cpu
        return meta


@dataclass
class _Summary:
    """All that it takes to stand in for a call."""

    state: State
    versions: list[Any]  # of the state's tensors
    values: dict[int, Any]  # of the arguments whose values were used, by index
    result: Any  # a copy, whose tensors are the keys of the next two
    passed_on: dict[int, int]  # for a tensor that is an argument, the argument's index
    made: dict[int, _Made]
    counts: Counter[Statement]
    module_outputs: list[tuple[str, list[Term]]]


@dataclass
class _Call:
    module: Any  # held with the stack, so that their ids stay their own
    stack: Stack
    times: int = 0
    failures: int = 0
    profile: Profile = field(default_factory=Profile)
    summary: _Summary | None = None


class Calls:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._calls: dict[Hashable, _Call] = {}
        self.observation: Observation | None = None
        self.patience = TIMES_RECORDED  # like calls that are run before one is observed

    def count(self, statements: Sequence[Statement]) -> None:
        """An op was recorded as these, or repeated them."""
        if self.observation:
            self.observation.counts.update(statements)

    def run(self, function: Callable[..., Any], module: Any, args: Any, kwargs: Any) -> Any:
        """`function` calls a module."""
        call = self._find(module, args, kwargs)
        if not call or call.times <= self.patience or call.failures >= _MAX_FAILURES:
            return function(module, *args, **kwargs)
        given = tensors_in((args, kwargs))
        with torch._C.DisableTorchFunction():
            if call.summary and not self._is_current(call.summary):
                call.summary = None
            if call.summary and self._has_values(call.summary, given):
                call.failures = 0
                return self._skip(call.summary, given)
        if call.summary or not call.profile.is_pure or sys.getprofile():
            return function(module, *args, **kwargs)
        return self._observe(call, given, lambda: function(module, *args, **kwargs))

    def _find(self, module: Any, args: Any, kwargs: Any) -> _Call | None:
        tracer = self._tracer
        if self.observation or torch.is_grad_enabled() or not tracer.repeats.is_possible():
            return None
        is_one_op = not module._modules and type(module).__module__.startswith("torch.")
        if is_one_op or len(tracer.trace.statements) <= SHORT_TRACE or not tracer.mode.is_on():
            return None
        try:
            with torch._C.DisableTorchFunction():
                arguments = self._describe((args, kwargs), {})
        except ImpureError:
            return None
        stack = tracer.stack()
        key = id(module), id(stack), arguments, *[get() for get in _SETTINGS]
        call = self._calls.get(key) or self._calls.setdefault(key, _Call(module, stack))
        call.times += 1
        return call

    def _describe(self, value: Any, memories: dict[Memory, int]) -> Hashable:
        """`memories` numbers the storages, since arguments may share one."""
        kind = type(value)
        if kind in ATOMS or kind is torch.device:
            return kind, value
        if kind in (tuple, list):
            return kind, *[self._describe(item, memories) for item in value]
        if kind is dict:
            return kind, *[self._describe(item, memories) for item in value.items()]
        if kind is not torch.Tensor:
            raise ImpureError
        meta = self._tracer.fake(value)
        memory, term = slot_of(meta).memory, self._tracer.term(meta)
        return (
            describe(meta),
            self._tracer.repeats.kind(term).number,
            memories.setdefault(memory, len(memories)),
            has_concrete(meta),
            memory.is_invented,
            slot_of(meta).is_on_cpu,
        )

    # ---- Observing

    def _observe(self, call: _Call, given: list[Any], run: Callable[[], Any]) -> Any:
        """The first observation only finds out which code runs."""
        tracer, trace, profile = self._tracer, self._tracer.trace, call.profile
        call.failures += bool(profile.scopes)
        try:
            state = State(call.module, profile) if profile.scopes else None
        except ImpureError:
            state, profile.is_pure = None, False
        with torch._C.DisableTorchFunction():
            arguments = [tracer.fake(tensor) for tensor in given]
        watched = [*(state.tensors if state else ()), *arguments]
        before = self._versions(watched), len(profile.scopes), tracer.guesser.questions
        first, first_output = len(trace.statements), len(trace.module_outputs)
        for memory in _memories(arguments):
            memory.was_read = False
        observation = self.observation = Observation()
        try:
            with profile.running():
                result = run()
        finally:
            self.observation = None
        after = self._versions(watched), len(profile.scopes), tracer.guesser.questions
        is_pure = state and profile.is_pure and before == after and state.is_unchanged()
        if state and is_pure and self._are_plain(trace.statements[first:], observation):
            with torch._C.DisableTorchFunction():
                outputs = trace.module_outputs[first_output:]
                call.summary = self._summarize(state, observation, given, result, outputs)
        return result

    def _versions(self, tensors: Sequence[Any]) -> list[Any]:
        """One changes with a tensor's type or value. A tensor that no op has read has none."""
        fakes = self._tracer.fakes
        metas = [fakes.get(id(tensor), (None, tensor))[1] for tensor in tensors]
        slots = [vars(meta).get("_dtypec") for meta in metas]
        with torch._C.DisableTorchFunction():
            pairs = zip(slots, metas, strict=True)
            return [slot and (slot, slot.memory.writes, x.requires_grad) for slot, x in pairs]

    def _are_plain(self, statements: Sequence[Statement], observation: Observation) -> bool:
        return evaluation.of(self._tracer.trace).refused.isdisjoint(statements) and all(
            each in observation.counts or (each.target and each.op in _BOOKKEEPING)
            for each in statements
        )

    def _summarize(
        self, state: State, observation: Observation, given: list[Any], result: Any, outputs: Any
    ) -> _Summary | None:
        tracer = self._tracer
        arguments = [tracer.fake(tensor) for tensor in given]
        versions = self._versions(state.tensors)
        older = {*_memories(arguments), *(each[0].memory for each in versions if each)}
        indices = {id(tensor): index for index, tensor in enumerate(given)}
        models: dict[int, Any] = {}
        passed_on, made, fresh = {}, {}, []
        for tensor in _tensors_within(result, state.seen):
            model = models[id(tensor)] = torch.empty(0, device="meta")
            if id(tensor) in indices:
                passed_on[id(model)] = indices[id(tensor)]
                continue
            is_own = type(tensor) is torch.Tensor and is_traced(tensor) and not tensor.requires_grad
            if not is_own or slot_of(tensor).memory in older:
                return None
            made[id(model)] = _Made.of(tracer, tensor)
            fresh.append(tensor)
        try:
            kept = _copy(result, models, state)
        except Exception:  # noqa: BLE001 - a result may be any object, and may refuse in any way
            return None
        state.accept_changes()  # copying caches a list on each class
        used = [i for i in observation.used(arguments, fresh) if has_concrete(arguments[i])]
        known = {index: concrete_of(arguments[index]).clone() for index in used}
        return _Summary(state, versions, known, kept, passed_on, made, observation.counts, outputs)

    # ---- Skipping

    def _is_current(self, summary: _Summary) -> bool:
        state = summary.state
        return state.is_unchanged() and self._versions(state.tensors) == summary.versions

    def _has_values(self, summary: _Summary, given: list[Any]) -> bool:
        return all(
            torch.equal(concrete_of(self._tracer.fake(given[index])), values)
            for index, values in summary.values.items()
        )

    def _skip(self, summary: _Summary, given: list[Any]) -> Any:
        tracer = self._tracer
        tensors = {key: given[index] for key, index in summary.passed_on.items()}
        tensors |= {key: each.again(tracer) for key, each in summary.made.items()}
        for statement, count in summary.counts.items():
            statement.repeats += count
        tracer.trace.module_outputs += summary.module_outputs
        return _copy(summary.result, tensors, summary.state)


def _memories(metas: Sequence[Any]) -> list[Memory]:
    return [slot_of(meta).memory for meta in metas]


def _tensors_within(value: Any, older: dict[int, Any]) -> list[Any]:
    seen: dict[int, Any] = {}
    pending = [value]
    while pending:
        part = pending.pop()
        is_code = issubclass(type(part), type | FunctionType | ModuleType)
        if not (is_code or id(part) in seen or id(part) in older):
            seen[id(part)] = part
            pending += [] if isinstance(part, torch.Tensor) else gc.get_referents(part)
    return [part for part in seen.values() if isinstance(part, torch.Tensor)]


def _copy(value: Any, tensors: dict[int, Any], state: State) -> Any:
    """With other tensors. What was there before the call is shared."""
    return copy.deepcopy(value, ChainMap(dict(tensors), state.seen))  # type: ignore[arg-type]
