"""Runs each op on meta tensors, and writes it down."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from types import FrameType
from typing import Any

import torch

from .. import frameworks, language, source, versions
from ..language import Expression, Term, UntranslatableError, dtype_name
from ..options import Route
from ..source import Location, Stack
from ..trace import Kind, Trace
from ..translation import Call
from . import autocast, guesses, hidden_reads, values
from .execution import Executor, Invocation, Outcome
from .guards import Guards
from .inventory import Inventory
from .nesting import mapped, named_tensors, tensors_in
from .table import call_overload, torch_dtype
from .values import Layout, Memory, Slot, concrete_of, slot_of

_IRRELEVANT = {"device", "layout", "memory_format", "non_blocking", "out"}
_NUMPY_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}
_NAMES_A_DTYPE = re.compile(r"torch\.(b?float|double|half)\w*[^()]*\)$|\.\w+\(\)$")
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


class Tracer:
    def __init__(
        self, inventory: Inventory, guesser: guesses.Guesser, entry: Location, route: Route | None
    ) -> None:
        self.trace = Trace(
            versions.torch_rules(), prevailing=inventory.prevailing, aliases=inventory.aliases
        )
        self.inventory = inventory
        self.guesser = guesser
        self.entry = entry
        self.guards = Guards(self, route) if route else None
        self._computes_values = bool(route and route.computes_values)
        self.scope: tuple[str, ...] = ()
        self.fakes: dict[int, tuple[Any, Any]] = {}
        self.dtype_reads: dict[Any, Term] = {}  # whose `.dtype` was last found to be this one
        self._memories: dict[int, Memory] = {}
        self._executor = Executor()
        self._internal: dict[str, bool] = {}

    def enter(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Stacks end at this frame."""
        return function(*args, **kwargs)

    def finish(self, result: Any) -> None:
        for path, tensor in named_tensors(result):
            name = path if path[:1].isalpha() else f"output.{path}".rstrip(".")
            self.trace.output(name, self.term(self.fake(tensor)), (self.entry,))

    # ---- Where the trace is

    def _frames(self) -> list[FrameType]:
        frames = []
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code is not Tracer.enter.__code__:
            file = frame.f_code.co_filename
            if file not in self._internal:
                self._internal[file] = frameworks.is_internal(file)
            if not self._internal[file]:
                frames.append(frame)
            frame = frame.f_back
        return frames if frame else []

    def stack(self) -> Stack:
        return tuple(map(source.locate_frame, self._frames())) or (self.entry,)

    def guess(self, message: str, *, from_example: bool = False) -> None:
        self.trace.guess(self.stack()[0], message, from_example=from_example)

    def define(self, name: str, meta: Any, value: Expression, **details: Any) -> Term:
        term = self.trace.variable(name, dtype_name(meta.dtype), meta.shape)
        return self.trace.define(term, value, self.stack(), scope=self.scope, **details)

    def dtype_source(self, dtype: Any) -> Term | None:
        """The tensor that a dtype argument was probably read from, as in `y.to(x.dtype)`."""
        read = self.dtype_reads.get(dtype)
        return read if read and not _NAMES_A_DTYPE.search(self.stack()[0].text) else None

    # ---- Tensors

    def fake(self, tensor: Any) -> Any:
        """The meta tensor that stands for any tensor."""
        known = self.fakes.get(id(tensor))
        if known:
            return known[1]
        slot = vars(tensor).get("_dtypec")
        if slot and slot.owner is self:
            return tensor
        meta = self._adopt(tensor)
        slot_of(meta).original = tensor
        slot_of(meta).requires_grad = tensor.requires_grad
        self.fakes[id(tensor)] = tensor, meta
        return meta

    def _adopt(self, tensor: Any) -> Any:
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
        if is_plain and tensor.is_meta and torch._C._has_storage(tensor):
            memory = self._memories.get(tensor.untyped_storage()._cdata)
            if memory:  # made out of the mode's sight, as by nn.Parameter(x)
                meta = tensor.detach()
                meta._dtypec = Slot(self, memory.term, memory, -1)
                return meta
        entry = self.inventory.entries.get(id(tensor))
        meta = torch.empty(
            tensor.shape, dtype=entry.dtype if entry else tensor.dtype, device="meta"
        )
        concrete = None
        is_weight = isinstance(tensor, torch.nn.Parameter)
        is_readable = is_plain and not tensor.is_meta and torch._C._has_storage(tensor)
        if is_readable and (self._computes_values or (not is_weight and values.is_small(tensor))):
            concrete = torch.empty_like(meta, device="cpu").copy_(tensor)
        self.bind(meta, self._declare(tensor, meta, concrete), concrete)
        return meta

    def _declare(self, tensor: Any, meta: Any, concrete: Any) -> Term:
        entry = self.inventory.entries.get(id(tensor))
        dtype, shape = dtype_name(meta.dtype), tuple(meta.shape)
        if not dtype or len(shape) > language.MAX_RANK:
            return self.define("unknown", meta, language.opaque("tensor", [], dtype, shape))
        if not entry and concrete is not None and _can_be_spelled(concrete):
            value = language.constant(dtype, shape, concrete.flatten().tolist())
            return self.define("constant", meta, value, op="constant")
        is_input = bool(entry and entry.is_input)
        name = entry.name if entry and entry.name else "captured"
        if name == "captured" or name in self.trace.inputs or name in self.trace.parameters:
            name += f".{len(self.fakes)}"
        (self.trace.inputs if is_input else self.trace.parameters)[name] = tensor
        value = language.call(
            "input" if is_input else "param",
            language.string(name),
            language.enumerator(dtype),
            shape,
        )
        term = self.define(name.rpartition(".")[2], meta, value)
        if is_input:
            self.trace.statements[-1].stack = (self.entry,)
        return term

    def bind(self, meta: Any, term: Term, concrete: Any = None, is_invented: bool = False) -> None:
        """Gives a fresh tensor, or a view, its value."""
        storage = meta.untyped_storage()
        memory = self._memories.get(storage._cdata)
        if not memory:
            memory = Memory(storage, Layout.of(meta), term, is_invented=is_invented)
            self._memories[storage._cdata] = memory
        if values.is_traced(meta):
            slot_of(meta).term, slot_of(meta).writes = term, memory.writes
        else:
            meta._dtypec = Slot(self, term, memory, memory.writes, concrete)

    def term(self, meta: Any) -> Term:
        slot = slot_of(meta)
        memory, dtype = slot.memory, dtype_name(meta.dtype)
        if slot.writes != memory.writes:
            value = values.or_else(
                lambda: values.read_view(memory, Layout.of(meta), dtype),
                lambda: language.opaque("alias", [memory.term], dtype, tuple(meta.shape)),
            )
            self.bind(meta, value if isinstance(value, Term) else self.define("alias", meta, value))
        return slot.term

    def write(self, meta: Any, term: Term) -> None:
        """Gives a tensor a new value in place, which all its aliases then see."""
        memory = slot_of(meta).memory
        base = memory.term
        if Layout.of(meta) == memory.layout and term.dtype == base.dtype:
            memory.term = term
        else:
            value = values.or_else(
                lambda: values.write_view(memory, Layout.of(meta), term),
                lambda: language.opaque("alias", [base, term], base.dtype, base.shape),
            )
            memory.term = self.trace.variable("written", base.dtype, base.shape)
            self.trace.define(memory.term, value, self.stack(), op="write", scope=self.scope)
        memory.writes += 1
        self.bind(meta, term)

    def outward(self, result: Any) -> Any:
        """An op that returns its operand must return the caller's own object."""

        def original(meta: Any) -> Any:
            own = slot_of(meta).original
            return meta if own is None else own

        return mapped(original, result)

    # ---- Ops

    def apply(self, invocation: Invocation) -> Any:
        operands, target, rule = invocation.operands, invocation.target, invocation.rule
        terms = {id(meta): self.term(meta) for meta in operands}
        region = autocast.current()
        if region:
            self.trace.prevailing = dtype_name(region)
        prevailing = region or torch_dtype(self.inventory.prevailing or "f32")
        outcome = self._executor.run(invocation, prevailing)
        if self.guards and outcome.reads_values:
            if simpler := hidden_reads.with_numbers(self.guards, invocation):
                return self.apply(simpler)
            constants = hidden_reads.as_constants(self.guards, invocation, outcome.concretes)
            if constants is not None:
                return constants
        outcome.result = mapped(_on_meta, outcome.result)
        results = tensors_in(outcome.result) if target is None else [target]
        if not results:
            return outcome.result
        if target is None and all(id(meta) in terms for meta in results):
            return self.outward(outcome.result)

        concretes, is_invented = self._concrete_results(invocation, outcome, results)
        made = self._record(invocation, outcome, results, terms)
        needs_grad = any(slot_of(meta).requires_grad for meta in operands)
        for meta, term, concrete in zip(results, made, concretes, strict=True):
            if meta is target and not (rule and rule.is_view):
                self.write(meta, term)
                slot_of(meta).memory.is_concrete_valid &= concrete is not None
                slot_of(meta).memory.is_invented |= is_invented
            else:
                self.bind(meta, term, concrete, is_invented)
            if needs_grad and meta.is_floating_point() and invocation.name != "detach":
                slot_of(meta).requires_grad |= torch.is_grad_enabled()
        return self.outward(outcome.result)

    def _concrete_results(
        self, invocation: Invocation, outcome: Outcome, results: list[Any]
    ) -> tuple[list[Any], bool]:
        operands, rule = invocation.operands, invocation.rule
        is_known = all(concrete_of(meta) is not None for meta in operands)
        is_invented = any(slot_of(meta).memory.is_invented for meta in operands)
        if outcome.concretes is not None:
            is_invented |= not is_known
            message = f"the result of {invocation.name} depends on values"
            self.guess(
                f"{message}; taken to have shape {list(results[0].shape)}",
                from_example=not is_invented,
            )
            # What is selected from unknown values is unknown, though its size had to be chosen.
            reals = zip(results, tensors_in(outcome.concretes), strict=True)
            return [
                x if is_known or not meta.is_floating_point() else None for meta, x in reals
            ], is_invented
        if not self._computes_values and not all(map(values.is_small, results)):
            return [None] * len(results), False
        if is_known and rule and not rule.is_random and not outcome.refusal:
            return _run_concretely(invocation, outcome, results), is_invented
        if invocation.name in _TOP_K_OPS and results[-1].dtype == torch.int64:
            return [None] * (len(results) - 1) + [_invent_top_k(invocation, results[-1])], True
        return [None] * len(results), False

    def _record(
        self, invocation: Invocation, outcome: Outcome, results: list[Any], terms: dict[int, Term]
    ) -> list[Term]:
        name, rule = invocation.name, invocation.rule
        made = [self.trace.variable(name, dtype_name(x.dtype), x.shape) for x in results]
        call = Call(name, made, is_exported=bool(self.guards))
        operands = tuple(terms.values())
        is_formula = bool(rule and rule.is_formula)
        fault = None
        try:
            expressions, kind = _translate(invocation, outcome, call, terms), Kind.CHECKED
        except Exception as error:  # noqa: BLE001 - raised later, as the traced code might catch it
            fault = None if isinstance(error, UntranslatableError) else error
            expressions = [language.opaque(name, operands, x.dtype, x.shape) for x in call.results]
            kind, call.requirements, call.intermediates = Kind.TRUSTED, [], []
        steps = [*call.intermediates, *zip(call.results, expressions, strict=True)]
        if self.guards and kind is Kind.CHECKED:
            for condition, claim in call.assumptions:
                self.guards.assume(condition, claim, *invocation.operands)
            if outcome.reads_values:
                hidden_reads.pin_unused(
                    self.guards, invocation, terms, [value for _, value in steps]
                )
        follows_autocast = invocation.target is None and not is_formula
        region = dtype_name(autocast.current()) if follows_autocast else ""
        stack = self.stack()
        requested = invocation.args[1] if name == "to" else invocation.kwargs.get("dtype")
        for index, (term, value) in enumerate(steps):
            self.trace.define(
                term,
                value,
                stack,
                op=name,
                kind=Kind.OTHER if index else kind,
                operands=operands,
                scope=self.scope,
                autocast=region,
                requirements=() if index else tuple(call.requirements),
                is_formula=is_formula,
                is_redundant=name == "to" and operands[0].dtype == term.dtype,
                dtype_of=requested and self.dtype_source(requested),
                refusal="" if index else outcome.refusal,
                fault=fault,
            )
        if outcome.refusal or len({term.dtype for term in operands}) > 1:
            self.trace.statements[-len(steps)].names = self._names(invocation.operands, terms)
        return made

    def _names(self, operands: list[Any], terms: dict[int, Term]) -> dict[str, str]:
        """What the operands are called in the innermost frame of the user's."""
        frames = self._frames()
        variables = frames[0].f_locals if frames else {}
        local = {id(value): name for name, value in reversed(list(variables.items()))}
        modules = {
            self.inventory.paths[id(value)]: name
            for name, value in variables.items()
            if id(value) in self.inventory.paths
        }
        names = {}
        for meta in operands:
            original = slot_of(meta).original
            identity = id(meta if original is None else original)
            entry = self.inventory.entries.get(identity)
            if identity in local:
                names[terms[id(meta)].name] = local[identity]
            elif entry:
                names[terms[id(meta)].name] = _attribute_path(entry.name, modules)
        return names


def _attribute_path(name: str, modules: dict[str, str]) -> str:
    """`self.layers[0].weight`, from a tensor's name and the local variables that hold modules."""
    owners = [path for path in modules if not path or name.startswith(f"{path}.")]
    if not owners:
        return name.rpartition(".")[2]
    owner = max(owners, key=len)
    steps = name[len(owner) :].strip(".").split(".")
    return modules[owner] + "".join(f"[{s}]" if s.isdigit() else f".{s}" for s in steps)


def _can_be_spelled(constant: Any) -> bool:
    """A model file gives a constant's elements as doubles."""
    if constant.is_complex() or constant.numel() > language.MOST_CONSTANT_ELEMENTS:
        return False
    return constant.is_floating_point() or all(x == float(x) for x in constant.flatten().tolist())


def _on_meta(tensor: Any) -> Any:
    return tensor if tensor.is_meta else torch.empty_like(tensor, device="meta")


def _run_concretely(invocation: Invocation, outcome: Outcome, results: list[Any]) -> list[Any]:
    def operand(meta: Any) -> Any:
        is_cast = outcome.autocast_to and autocast.is_eligible(meta)
        return concrete_of(meta).to(outcome.autocast_to) if is_cast else concrete_of(meta)

    on_cpu = {"device": "cpu"} if "device" in invocation.kwargs else {}
    try:
        real = invocation.with_operands(operand, **on_cpu)
    except (RuntimeError, TypeError, IndexError, ValueError):
        return [None] * len(results)
    if invocation.target is not None:
        return [concrete_of(invocation.target)]
    return [x.to(meta.dtype) for x, meta in zip(tensors_in(real), results, strict=True)]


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


def _translate(
    invocation: Invocation, outcome: Outcome, call: Call, terms: dict[int, Term]
) -> list[Expression]:
    rule, target = invocation.rule, invocation.target
    if not rule or any(term.rank > language.MAX_RANK or not term.dtype for term in call.results):
        raise UntranslatableError
    if any(not term.dtype for term in terms.values()):
        raise UntranslatableError

    def operand(meta: Any) -> Term:
        term, dtype = terms[id(meta)], outcome.autocast_to
        if rule.is_formula and dtype and autocast.is_eligible(meta) and meta.dtype != dtype:
            return Term(language.cast(term, dtype_name(dtype)), dtype_name(dtype), term.shape)
        return term

    kwargs = {
        _NUMPY_SPELLINGS.get(key, key): mapped(operand, value)
        for key, value in invocation.kwargs.items()
        if key not in _IRRELEVANT
    }
    spelled = call_overload(rule.translate, call, *mapped(operand, invocation.args), **kwargs)
    expressions = [spelled] if isinstance(spelled, Expression) else list(spelled)
    if len(expressions) != len(call.results):
        raise UntranslatableError
    if target is not None and not (rule.is_write or rule.is_view):
        if terms[id(target)].shape != call.shape:  # as after resize_
            raise UntranslatableError
        return [language.op("in_place", terms[id(target)], expressions[0])]
    return expressions
