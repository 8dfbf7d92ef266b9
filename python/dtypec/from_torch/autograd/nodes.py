"""The nodes that join a traced op's results to autograd's graph.

PyTorch's own node would not do: autocast does not reach meta tensors, so its formula would work in
other dtypes than a GPU's, and meta kernels are slow and refuse nothing. A light node has no
formula. Each gradient has the dtype and shape of its operand, which the engine ensures in any case.
A few ops have backward kernels that are stricter than their forward ones. Their signatures say so,
and the node asks the builder about that if the engine reaches it.

A gradient gets no variable until the traced code reads it. Till then its storage holds a Gradient.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from ...language import Term, dtype_name
from ...source import Stack
from .. import autocast, implied, signatures
from ..execution import Invocation, Outcome, is_differentiable
from ..nesting import mapped
from ..values import Gradient, slot_of

if TYPE_CHECKING:
    from ..tracer import Tracer

# What `Function.apply` calls once it has dealt with functorch. functions.py patches the former.
NATIVE_APPLY = vars(torch._C._FunctionBase)["apply"]


@dataclass(slots=True)
class Step:
    """One op of the forward pass."""

    tracer: Tracer
    stack: Stack
    results: Sequence[Any]  # only until the node has them, since they lead to it
    is_in_place: bool = False
    types: Sequence[tuple[Term | None, Any, Any]] = ()  # each input's variable, dtype and shape
    saved: Sequence[Any] = ()  # what saved-tensor hooks are shown
    has_users_hooks: bool = False  # and not a checkpoint's
    on_unpack: Callable[[Sequence[Any]], None] | None = None
    check: Callable[[], None] | None = None  # of the dtypes that its backward kernel takes


def connect(tracer: Tracer, operands: Sequence[Any], results: Sequence[Any]) -> None:
    """Makes fresh fakes depend on others, for a handler that has made them by hand."""
    results = [meta for meta in results if is_differentiable(meta)]
    if results and torch.is_grad_enabled():
        _attach(Step(tracer, tracer.stack(), results), operands)


def connect_op(
    tracer: Tracer, stack: Stack, invocation: Invocation, outcome: Outcome, terms: dict[int, Term]
) -> None:
    """`terms` has the variable that each operand had before the op, by its id."""
    every = outcome.tensors(invocation)
    results = [every[index] for index in outcome.differentiable if is_differentiable(every[index])]
    if not results:
        return
    step = Step(tracer, stack, results, invocation.target is not None)
    if outcome.saved and has_saved_tensor_hooks():
        _save(step, invocation, outcome.saved, terms)
    if invocation.rows or signatures.limits_backward(tracer.trace, invocation.name):
        step.check = _backward_check(step, invocation, terms)
    _attach(step, invocation.operands)


def _save(step: Step, invocation: Invocation, saved: Sequence[int], terms: dict[int, Term]) -> None:
    """Autocast saves its own copies of the operands, whose dtype is usually the result's."""
    result, operands = step.results[0], invocation.operands
    indices = [-1] * len(saved) if autocast.current() else saved
    if _is_checkpointed():
        # One tensor stands for all, since their number may itself depend on the dtypes.
        described = {i: terms[id(operands[i])] for i in indices if i >= 0}
        step.saved = [torch.empty(0, device="meta")]
        step.saved[0].untyped_storage()._dtypec_saved = described | {-1: slot_of(result).term}
        return
    step.has_users_hooks = True
    step.saved = [result if index < 0 else operands[index] for index in indices]
    place = step.tracer.scope, step.stack
    step.on_unpack = functools.partial(_check_unpacked, step.tracer, *place, invocation, indices)


def _is_checkpointed() -> bool:
    pack, _ = torch._C._autograd._top_saved_tensors_default_hooks(True)
    return getattr(pack, "__module__", "") == "torch.utils.checkpoint"


def _check_unpacked(
    tracer: Tracer,
    scope: tuple[str, ...],
    stack: Stack,
    invocation: Invocation,
    indices: Sequence[int],
    unpacked: Sequence[Any],
) -> None:
    """A hook may give back another dtype, which the formula then meets as the op itself would."""
    with torch._C.DisableTorchFunction(), torch.no_grad(), tracer.on_behalf_of(scope, stack):
        for index, tensor in zip(indices, unpacked, strict=True):
            old, new = invocation.operands[index], tracer.fake(tensor)
            if index >= 0 and new.dtype != old.dtype and new.shape == old.shape:
                tracer.apply(invocation.with_operand(old, new))


def _backward_check(
    step: Step, invocation: Invocation, terms: dict[int, Term]
) -> Callable[[], None] | None:
    if not all(term.dtype for term in terms.values()):
        return None
    args, kwargs = mapped(lambda meta: terms[id(meta)], (invocation.args, invocation.kwargs))
    kwargs |= implied.circumstances(invocation)
    results = [slot_of(meta).term for meta in step.results]
    return functools.partial(
        signatures.check_backward,
        step.tracer.trace,
        signatures.call_of(invocation.name, args, kwargs, results, invocation.rows),
        list(terms.values()),
        {terms[id(meta)].name for meta in invocation.operands if meta.requires_grad},
        stack=step.stack,
        scope=step.tracer.scope,
        op=invocation.name,
        autocast="" if step.is_in_place else dtype_name(autocast.current()),
    )


def _attach(step: Step, operands: Sequence[Any]) -> None:
    inputs = [meta for meta in operands if meta.requires_grad]
    if not inputs:
        return
    if step.is_in_place:
        inputs = [step.results[0], *(meta for meta in inputs if meta is not step.results[0])]
    step.types = [(_term(meta), meta.dtype, meta.shape) for meta in inputs]
    if step.is_in_place:
        target = inputs[0]
        # Autograd's own rules on writes are no concern of a dtype check, and they would be applied
        # too widely: `leaf.cuda()` is a copy on a GPU, but the leaf itself here.
        base = target._base if target._is_view() else target
        with contextlib.suppress(RuntimeError):
            if not (base.requires_grad and base.is_leaf):
                _apply(step, *inputs)
    elif step.has_users_hooks:
        with step.tracer.mode:  # the hooks are traced code
            _apply(step, *inputs)
    else:
        _apply(step, *inputs)


def has_saved_tensor_hooks() -> bool:
    return torch._C._autograd._top_saved_tensors_default_hooks(True) is not None


def new_gradient(gradient: Gradient, dtype: Any, shape: Sequence[int]) -> Any:
    meta = torch.empty(shape, dtype=dtype, device="meta")
    meta.untyped_storage()._dtypec = gradient
    return meta


class Traced(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, step: Step, *inputs: Any) -> Any:
        results, step.results = tuple(step.results), ()
        ctx.step = step
        ctx.inputs = inputs[step.is_in_place :]
        ctx.materialize_grads = False
        if step.is_in_place:
            ctx.dirty_tensors = results
        ctx.has_saved = bool(step.saved)
        if step.saved:
            ctx.to_save, step.saved = tuple(step.saved), ()
        return results

    @staticmethod
    def backward(ctx: Any, *incoming: Any) -> Any:
        step: Step = ctx.step
        given = [each for each in incoming if each is not None]
        if not given:
            return (None,) * (1 + len(step.types))
        if ctx.has_saved:
            unpacked = ctx.saved_tensors  # a checkpoint recomputes now
            if step.on_unpack:
                step.on_unpack(unpacked)
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            if step.check:
                step.check()
            gradients = [
                new_gradient(Gradient(step.tracer, term, step.stack), dtype, shape)
                for term, dtype, shape in step.types
            ]
            if torch.is_grad_enabled():  # create_graph
                _attach(Step(step.tracer, step.stack, gradients), [*given, *ctx.inputs])
        return None, *gradients


def _term(meta: Any) -> Any:
    """None for a gradient that nothing has read."""
    return slot_of(meta).term if "_dtypec" in vars(meta) else None


_apply = NATIVE_APPLY.__get__(None, Traced)
Traced._backward_cls.apply = Traced.backward
