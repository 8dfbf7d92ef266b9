"""torch.cond and torch.while_loop, as run-time branches and loops of the graph.

PyTorch would compile their functions. Here each is called once, between the brackets.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch.utils import _pytree as pytree

from ... import language
from ...control import Branch, Loop
from ...language import Expression, Term
from ...patches import Patches
from ..autograd import nodes
from ..guards import truth
from ..values import Memory, concrete_of, slot_of
from .registry import handles

if TYPE_CHECKING:
    from ..mode import Mode
    from ..tracer import Tracer

Function = Callable[..., Any]


def install(patches: Patches, tracer: Tracer) -> None:
    patches.function(torch.cond, functools.partial(_cond, tracer))
    patches.function(torch.while_loop, functools.partial(_while_loop, tracer))


# A program from torch.export calls the operators behind those two functions.


@handles("cond")
def _cond_operator(mode: Mode, *args: Any, **kwargs: Any) -> Any:
    with mode:
        return _cond(mode.tracer, *args, **kwargs)


@handles("while_loop")
def _while_loop_operator(
    mode: Mode, cond_fn: Function, body_fn: Function, carried: Any, captured: Any
) -> Any:
    with mode:
        return _while_loop(
            mode.tracer,
            lambda *carries: cond_fn(*carries, *captured),
            lambda *carries: body_fn(*carries, *captured),
            carried,
        )


# ---- Branches


def _cond(
    tracer: Tracer, pred: Any, true_fn: Function, false_fn: Function, operands: Any = ()
) -> Any:
    if not isinstance(pred, torch.Tensor):
        return true_fn(*operands) if pred else false_fn(*operands)
    if pred.numel() != 1:
        raise RuntimeError(f"cond needs a predicate of one element, not {list(pred.shape)}")
    condition = truth(_term(tracer, pred))
    branch = Branch(tracer.trace, tracer.stack(), "cond", tracer.scope)
    with _writes_distrusted(tracer, "cond"), branch.open(condition):
        names, trues, tree = _flatten(true_fn(*operands), "result")
        places = [index for index, leaf in enumerate(trues) if isinstance(leaf, torch.Tensor)]
        names = [names[index] for index in places]
        firsts = [_term(tracer, trues[index]) for index in places]
        results = [tracer.trace.variable("cond", x.dtype, x.shape) for x in firsts]
        branch.otherwise(results, firsts, names)

        _, falses, other_tree = _flatten(false_fn(*operands), "result")
        if (tree, _are_tensors(trues)) != (other_tree, _are_tensors(falses)):
            raise RuntimeError("the branches of cond return results of different structures")
        seconds = [_term(tracer, falses[index]) for index in places]
        branch.close(list(map(_in_shape_of, seconds, firsts)), names)

    # PyTorch lets sizes and integers differ. An export then holds for the example's arm only.
    if tracer.guards and not all(map(_have_one_size, trues, falses)) and not pred:
        return false_fn(*operands)
    for index, result in zip(places, results, strict=True):
        trues[index] = _merged(tracer, result, pred, trues[index], falses[index])
    return pytree.tree_unflatten(trues, tree)


def _are_tensors(leaves: Sequence[Any]) -> list[bool]:
    return [isinstance(leaf, torch.Tensor) for leaf in leaves]


def _have_one_size(a: Any, b: Any) -> bool:
    return bool(a.shape == b.shape if isinstance(a, torch.Tensor) else a == b)


def _in_shape_of(x: Term, other: Term) -> Expression:
    """If the sizes differ, the dtypes must still be compared."""
    if x.shape == other.shape:
        return x
    return language.expand(language.reshape(language.sample(x), ()), other.shape)


def _merged(tracer: Tracer, term: Term, *tensors: Any) -> Any:
    """The tensor for a result. Its values are known if those of the arm that is taken are."""
    with torch._C.DisableTorchFunction():
        pred, first, second = map(tracer.fake, tensors)
        holds = concrete_of(pred)
        taken = first if holds is None or holds else second
        is_alike = (taken.dtype, taken.shape) == (first.dtype, first.shape)
        concrete = concrete_of(taken) if holds is not None and is_alike else None
        meta = torch.empty_like(first)
        is_invented = any(slot_of(x).memory.is_invented for x in (pred, taken))
        tracer.bind(meta, term, None if concrete is None else concrete.clone(), is_invented)
        nodes.connect(tracer, [first, second], [meta])
    return meta


# ---- Loops


def _while_loop(tracer: Tracer, cond_fn: Function, body_fn: Function, carried_inputs: Any) -> Any:
    """The condition is one more carry: it is worked out before the loop, and after each trip."""
    names, leaves, tree = _flatten(tuple(carried_inputs), "carry")

    def with_condition(values: Sequence[Any]) -> list[Any]:
        holds = _as_tensor(cond_fn(*pytree.tree_unflatten(values, tree)))
        if holds.dim() or holds.dtype != torch.bool:
            raise RuntimeError("the cond_fn of while_loop must return a bool, or a 0-d bool tensor")
        return [*map(_as_tensor, values), holds]

    firsts = with_condition(leaves)
    terms = [_term(tracer, x) for x in firsts]
    carries = [tracer.trace.variable("carry", x.dtype, x.shape) for x in terms]
    loop = Loop(tracer.trace, tracer.stack(), "while_loop", tracer.scope)
    with _writes_distrusted(tracer, "while_loop"), loop.open(carries, terms, carries[-1]):
        inputs = [_carried(tracer, *pair) for pair in zip(carries[:-1], firsts, strict=False)]
        outputs = pytree.tree_leaves(body_fn(*pytree.tree_unflatten(inputs, tree)))
        if len(outputs) != len(inputs):
            raise RuntimeError(
                f"the body_fn of while_loop takes {len(inputs)} values, but returns {len(outputs)}"
            )
        lasts = with_condition(outputs)
        loop.close([_term(tracer, x) for x in lasts], [*names, ""])
    results = [_carried(tracer, *each) for each in zip(carries[:-1], firsts, lasts, strict=False)]
    return pytree.tree_unflatten(results, tree)


def _as_tensor(value: Any) -> Any:
    """An integer that a loop carries is known only at run time, so it is a 0-d tensor."""
    if not isinstance(value, torch.Tensor | int):
        raise RuntimeError(f"while_loop carries tensors and integers, not {type(value).__name__}")
    return value if isinstance(value, torch.Tensor) else torch.tensor(value)


def _carried(tracer: Tracer, term: Term, *sources: Any) -> Any:
    """A tensor of the first source's type, whose values are unknown."""
    with torch._C.DisableTorchFunction():
        fakes = [tracer.fake(x) for x in sources]
        meta = torch.empty_like(fakes[0])
        tracer.bind(meta, term)
        nodes.connect(tracer, fakes, [meta])
    return meta


# ---- Both


def _term(tracer: Tracer, tensor: Any) -> Term:
    with torch._C.DisableTorchFunction():
        return tracer.term(tracer.fake(tensor))


def _flatten(value: Any, root: str) -> tuple[list[str], list[Any], Any]:
    """Each leaf's name, such as "result.0.loss"; the leaves; and their structure."""
    pairs, tree = pytree.tree_flatten_with_path(value)
    steps = [[str(key).strip("[].'") for key in path] for path, _ in pairs]
    return [".".join([root, *each]) for each in steps], [leaf for _, leaf in pairs], tree


@contextmanager
def _writes_distrusted(tracer: Tracer, name: str) -> Iterator[None]:
    """A write to a tensor from outside is checked, but an export that has one cannot run."""
    outer, first = tracer.on_write, len(tracer.trace.statements)
    written: dict[Memory, Term] = {}  # with the value that each had before

    def note(memory: Memory) -> None:
        written.setdefault(memory, memory.term)
        if outer:
            outer(memory)

    tracer.on_write = note
    try:
        yield
    finally:
        tracer.on_write = outer
    inside = {statement.target for statement in tracer.trace.statements[first:]}
    # The caller's own tensors are from outside too, even if they were first used inside.
    adopted = {slot_of(meta).memory for _, meta in tracer.fakes.values()}
    for memory, before in written.items():
        if before not in inside or memory in adopted:
            old = memory.term
            value = language.opaque(f"a write in {name}", [], old.dtype, old.shape)
            memory.term = tracer.trace.variable("written", old.dtype, old.shape)
            tracer.trace.define(memory.term, value, tracer.stack(), op=name, scope=tracer.scope)
            memory.writes += 1
            memory.is_concrete_valid = False
