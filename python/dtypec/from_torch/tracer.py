"""Follows PyTorch code op by op, without computing it.

mode.py hands over each op that the code calls, with a fake tensor for each operand (values.py).
`Tracer.apply` then takes four steps. For `h = F.linear(x, w)` on f32 under bf16 autocast:

1. It runs the op on the fake tensors, for the result's shape: [4, 8] (execution.py).
2. It translates the op, and records `linear_1 = linear(x_1, w_1, NONE)` (recording.py).
3. The builder checks that statement, and answers bf16. The fake result takes that dtype, so the
   code sees it in `h.dtype`. If the builder refuses the op, a likely dtype is chosen instead.
4. If the operands' values are known and the result is small, it also runs the op on the CPU, in
   case Python asks for the result's values (concrete.py).

An op that repeats an earlier one skips the first three steps (repeats.py). If gradients are needed,
the results are then joined to autograd's graph (autograd/).

Statements never change a variable. An op that works in place defines a new one for the tensor's
storage, and each other view of that storage is read from it again when it is next used.
"""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any

import torch
from torch.utils._python_dispatch import _pop_mode, _push_mode

from .. import evaluation, expressions, language, source
from ..language import Expression, Term, dtype_name
from ..options import Route
from ..source import Stack
from ..trace import Trace
from . import autocast, concrete, guesses, hidden_reads, recording, values
from .autograd import hooks, nodes
from .calls import Calls
from .execution import Executor, Invocation, Outcome, is_differentiable
from .guards import Guards
from .inventory import Inventory
from .nesting import mapped
from .repeats import Repeats
from .stacks import Stacks
from .states import States, named_outputs
from .table import torch_dtype
from .training import stored
from .values import Gradient, Layout, Memory, Slot, slot_of

if TYPE_CHECKING:
    from .mode import Mode

_PLAIN_OR_LAZY = (
    torch.Tensor,
    torch.nn.Parameter,
    torch.nn.UninitializedParameter,
    torch.nn.UninitializedBuffer,
)
_NAMES_A_DTYPE = re.compile(r"torch\.(b?float|double|half|u?int)\w*[^()]*\)$|\.\w+\(\)$")


class Tracer:
    def __init__(
        self, trace: Trace, inventory: Inventory, guesser: guesses.Guesser, route: Route | None
    ) -> None:
        self.trace = trace
        trace.inventory, trace.modules = inventory.tensors, inventory.paths
        self.times_named: Counter[Stack] = Counter()  # see operand_names
        self.reader = expressions.Reader(trace.statements)
        self.inventory = inventory
        self.guesser = guesser
        self.entry = source.caller()
        self._outside = (self.entry,)
        self.guards = Guards(self, route) if route else None
        self.computes_values = bool(route and route.computes_values)
        self.states: States | None = None  # of an export
        self._declared: dict[int, Term] = {}  # the first value of each tensor of the caller's
        self.scope: tuple[str, ...] = ()
        self.fakes: dict[int, tuple[Any, Any]] = {}
        self.dtype_reads: dict[Any, Term] = {}  # whose `.dtype` was last found to be this one
        self.mode: Mode  # it sets this
        self.on_write: Callable[[Memory], None] | None = None
        self._executor = Executor()
        self._behalf: dict[int, Stack] = {}  # by a stack's id
        self.stacks = Stacks(Tracer.enter.__code__)
        self.repeats = Repeats(self)
        self.calls = Calls(self)

    def enter(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Stacks end at this frame."""
        try:
            return function(*args, **kwargs)
        finally:
            self.stacks.forget_frames()

    def finish(self, result: Any) -> None:
        def value_of(tensor: Any) -> Term:
            return self.term(self.fake(tensor))

        for name, tensor in named_outputs(result, self.states):
            self.trace.output(name, value_of(tensor), (self.entry,))
        if self.states:
            self.states.finish(self._declared, value_of, (self.entry,))
        if self.guards and self.guards.route.declares_unused_inputs:
            for entry in self.inventory.entries.values():
                if entry.is_input:
                    self.fake(entry.tensor)

    # ---- Where the trace is

    def frames(self) -> list[FrameType]:
        """Those of the traced code, innermost first, without PyTorch's own."""
        return self.stacks.frames()

    def stack(self) -> Stack:
        stack = self.stacks.current() or self._outside
        return self._behalf.get(id(stack), stack) if self._behalf else stack

    @contextlib.contextmanager
    def on_behalf_of(self, scope: tuple[str, ...], stack: Stack) -> Iterator[None]:
        """For a node's backward. An op that has no line of its own stands on the forward line."""
        outer = self.scope, self._behalf
        self._behalf = {}
        self.scope, self._behalf = scope, {id(self.stack()): stack}
        try:
            yield
        finally:
            self.scope, self._behalf = outer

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
        held = self.held_by_storage(tensor)
        if held and type(tensor) is torch.Tensor:  # autograd made it, and its graph must be kept
            return self._recognize(tensor, held)
        if not held:
            meta = self._adopt(tensor)
        elif tensor.is_leaf:
            meta = self._recognize(tensor.detach(), held)
        else:
            with torch.enable_grad():
                return self._recognize(tensor.as_subclass(torch.Tensor), held)
        slot_of(meta).original = tensor
        self.fakes[id(tensor)] = tensor, meta
        if not held:
            stored.describe_given(self, tensor)
        if tensor.requires_grad and is_differentiable(meta):
            self._inherit_autograd_state(meta.requires_grad_(), tensor)
        return meta

    def held_by_storage(self, tensor: Any) -> Memory | Gradient | None:
        """For a tensor that was made of a fake out of the mode's sight, as by nn.Parameter(x)."""
        is_plain = type(tensor) in _PLAIN_OR_LAZY or (
            tensor.grad_fn and not torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)
        )
        if not (is_plain and tensor.is_meta and torch._C._has_storage(tensor)):
            return None
        held: Memory | Gradient | None = vars(tensor.untyped_storage()).get("_dtypec")
        return held if held and held.owner is self else None

    def _recognize(self, meta: Any, held: Memory | Gradient) -> Any:
        vars(meta).pop("_dtypec", None)
        if isinstance(held, Gradient):
            self.bind(meta, self.define_gradient(meta, held))
        else:
            meta._dtypec = Slot(self, held.term, held, -1)
        return meta

    def define_gradient(self, meta: Any, gradient: Gradient) -> Term:
        stack, repeats = gradient.stack or self.stack(), self.repeats
        root = gradient.of and repeats.kind(gradient.of).root
        precedent = repeats.precedent(stack, "gradient", root, meta.dtype, meta.shape)
        if repeats.is_possible() and repeats.is_due(precedent):
            return precedent.terms[0]
        term = self.trace.variable("gradient", dtype_name(meta.dtype), meta.shape)
        if repeats.is_possible():
            precedent.times, precedent.terms = precedent.times + 1, [term]
        if gradient.of and gradient.of.dtype == term.dtype:
            value = language.opaque_like("gradient", gradient.of, term.shape)
        else:
            value = language.opaque("gradient", [], term.dtype, term.shape)
        return self.trace.define(term, value, stack, op="gradient", scope=self.scope)

    def _inherit_autograd_state(self, meta: Any, tensor: Any) -> None:
        if not tensor.is_leaf:
            return
        hooks.inherit(self, meta, tensor)
        if tensor.grad_dtype != tensor.dtype:
            meta.grad_dtype = tensor.grad_dtype
        if tensor.grad is not None:
            gradient = Gradient(self, slot_of(meta).term)
            meta.grad = nodes.new_gradient(gradient, meta.grad_dtype or meta.dtype, meta.shape)

    def _adopt(self, tensor: Any) -> Any:
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
        entry = self.inventory.entries.get(id(tensor))
        dtype = entry.dtype if entry else tensor.dtype
        has_storage = is_plain and torch._C._has_storage(tensor)
        if has_storage:  # the order of its axes decides what `view` takes
            meta = torch.empty_like(tensor, dtype=dtype, device="meta")
        else:
            meta = torch.empty(tensor.shape, dtype=dtype, device="meta")
        known = None
        is_weight = isinstance(tensor, torch.nn.Parameter)
        is_readable = has_storage and not tensor.is_meta
        if is_readable and (self.computes_values or (not is_weight and values.is_small(tensor))):
            known = torch.empty_like(meta, device="cpu").copy_(tensor.detach())
        self._declared[id(tensor)] = self._declare(tensor, meta, known)
        self.bind(meta, self._declared[id(tensor)], known)
        return meta

    def _declare(self, tensor: Any, meta: Any, known: Any) -> Term:
        entry = self.inventory.entries.get(id(tensor))
        dtype, shape = dtype_name(meta.dtype), tuple(meta.shape)
        if not dtype or len(shape) > language.MAX_RANK:
            return self.define("unknown", meta, language.opaque("tensor", [], dtype, shape))
        if self.states and (state := self.states.declare(tensor, dtype, shape)):
            return self.define("state", meta, state)
        if not entry and known is not None and can_be_spelled(known):
            value = language.constant(dtype, shape, known.flatten().tolist())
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

    def bind(self, meta: Any, term: Term, known: Any = None, is_invented: bool = False) -> None:
        """Gives a fresh tensor, or a view, its value."""
        storage = meta.untyped_storage()
        memory = vars(storage).get("_dtypec")
        if type(memory) is not Memory or memory.owner is not self:
            memory = storage._dtypec = Memory(self, Layout.of(meta), term, is_invented=is_invented)
        if values.is_traced(meta):
            slot_of(meta).term, slot_of(meta).writes = term, memory.writes
        else:
            meta._dtypec = Slot(self, term, memory, memory.writes, known)

    def term(self, meta: Any) -> Term:
        slot = slot_of(meta)
        memory = slot.memory
        if slot.writes != memory.writes:
            dtype = dtype_name(meta.dtype)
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
        if self.on_write:
            self.on_write(memory)
        if not meta.is_floating_point():
            values.note_write(memory, Layout.of(meta))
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

        return original(result) if type(result) is torch.Tensor else mapped(original, result)

    # ---- Ops

    def apply(self, invocation: Invocation) -> Any:
        if not torch._C._len_torch_dispatch_stack():
            return self._apply(invocation)
        # Dispatch modes are meant for the op, and not for the work of tracing it.
        modes = [_pop_mode() for _ in range(torch._C._len_torch_dispatch_stack())]
        try:
            return self._apply(invocation)
        finally:
            for mode in reversed(modes):
                _push_mode(mode)

    def _apply(self, invocation: Invocation) -> Any:
        terms = {id(meta): self.term(meta) for meta in invocation.operands}
        precedent = self.repeats.find(invocation, terms)
        if precedent and (outcome := self.repeats.repeat(precedent, invocation, terms)):
            self.calls.count(precedent.statements)
            kept = self._kept(invocation)
            return self._finish_op(
                precedent.stack, invocation, outcome, terms, kept or precedent.terms
            )
        region = autocast.current()
        prevailing = region or torch_dtype(evaluation.of(self.trace).model_dtype or "f32")
        outcome = self._executor.run(invocation, prevailing)
        if self.guards and outcome.reads_values:
            if simpler := hidden_reads.with_numbers(self.guards, invocation):
                return self.apply(simpler)
            constants = hidden_reads.as_constants(self.guards, invocation, outcome.concretes)
            if constants is not None:
                return constants
        outcome.result = mapped(_on_meta, outcome.result)
        results = outcome.tensors(invocation)
        if not results:
            return outcome.result
        if invocation.target is None and all(id(meta) in terms for meta in results):
            return self.outward(outcome.result)

        self.repeats.tell_apart(invocation, terms)
        first = len(self.trace.statements)
        made = recording.record(self, invocation, outcome, terms)
        self.calls.count(self.trace.statements[first:])
        result = self._finish_op(self.stack(), invocation, outcome, terms, made)
        if precedent:
            self.repeats.remember(precedent, invocation, outcome, terms.values(), made, first)
        return result

    def _kept(self, invocation: Invocation) -> list[Term]:
        """A weight keeps its own variable through a repeated write, so that findings name it."""
        if invocation.target is None or slot_of(invocation.target).original is None:
            return []
        term = slot_of(invocation.target).term
        return [term] if self.repeats.kind(term).is_declared else []

    def _finish_op(
        self,
        stack: Stack,
        invocation: Invocation,
        outcome: Outcome,
        terms: dict[int, Term],
        made: Sequence[Term],
    ) -> Any:
        self._give_values(invocation, outcome, made)
        if outcome.differentiable:
            nodes.connect_op(self, stack, invocation, outcome, terms)
        return self.outward(outcome.result)

    def _give_values(self, invocation: Invocation, outcome: Outcome, terms: Sequence[Term]) -> None:
        """Ties each result of an op to its variable, and to its concrete value if it has one."""
        results = outcome.tensors(invocation)
        known, is_invented = concrete.results(self, invocation, outcome)
        for meta, term, value in zip(results, terms, known, strict=True):
            if meta is invocation.target and not invocation.is_view:
                self.write(meta, term)
                slot_of(meta).memory.is_concrete_valid &= value is not None
                slot_of(meta).memory.is_invented |= is_invented
            else:
                self.bind(meta, term, value, is_invented)
                if slot_of(meta).memory.first and not self.guards:
                    self._read_past_writes(meta)
        if self.calls.observation and any(value is not None for value in known):
            self.calls.observation.derive(results, invocation.operands)

    def _read_past_writes(self, view: Any) -> None:
        """`batch[i] += image` fills rows of zeros, and so cannot overflow in u8."""
        with contextlib.suppress(language.UntranslatableError):
            memory, dtype = slot_of(view).memory, dtype_name(view.dtype)
            value = values.read_unwritten(memory, Layout.of(view), dtype)
            self.bind(view, self.define("alias", view, value))


def can_be_spelled(constant: Any) -> bool:
    """A model file gives a constant's elements as doubles."""
    if constant.is_complex() or constant.numel() > language.MAX_CONSTANT_ELEMENTS:
        return False
    return constant.is_floating_point() or all(x == float(x) for x in constant.flatten().tolist())


def _on_meta(tensor: Any) -> Any:
    return tensor if tensor.is_meta else torch.empty_like(tensor, device="meta")
