"""torch.cond and torch.while_loop, as run-time branches and loops. Each function is called once."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ...control import Branch, Loop
from ...errors import DtypecError
from ...language import Term
from ...patches import Patches
from ..guards import truth
from .aliases import Value
from .recorder import Recorder


def install(patches: Patches, recorder: Recorder) -> None:
    patches.function(torch.cond, functools.partial(_cond, recorder))
    patches.function(torch.while_loop, functools.partial(_while_loop, recorder))


def _cond(recorder: Recorder, pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
    if not isinstance(pred, torch.Tensor):
        return true_fn(*operands) if pred else false_fn(*operands)
    branch = Branch(recorder.trace, recorder.stack(), "cond", recorder.scope)
    with _without_outer_writes(recorder, "cond"), branch.open(truth(recorder.term(pred))):
        trues, tree = pytree.tree_flatten(true_fn(*operands))
        firsts = _terms(recorder, trues)
        results = [recorder.trace.variable("cond", x.dtype, x.shape) for x in firsts]
        branch.otherwise(results, firsts, ())
        falses = tree.flatten_up_to(false_fn(*operands))
        branch.close(_terms(recorder, falses), ())
    merged = _tensors(recorder, results, trues)
    recorder.example.add_op(lambda p, a, b: a if p else b, (pred, trues, falses), {}, merged)
    return tree.unflatten(merged)


def _while_loop(recorder: Recorder, cond_fn: Any, body_fn: Any, carried_inputs: Any) -> Any:
    leaves, tree = pytree.tree_flatten(tuple(carried_inputs))
    leaves = [torch.as_tensor(leaf) for leaf in leaves]

    def condition(values: Sequence[Any]) -> Term:
        return recorder.term(torch.as_tensor(cond_fn(*tree.unflatten(values))).bool().reshape(()))

    firsts: list[Term] = [*_terms(recorder, leaves), condition(leaves)]
    carries = [recorder.trace.variable("carry", x.dtype, x.shape) for x in firsts]
    loop = Loop(recorder.trace, recorder.stack(), "while_loop", recorder.scope)
    with _without_outer_writes(recorder, "while_loop"), loop.open(carries, firsts, carries[-1]):
        given = tree.unflatten(_tensors(recorder, carries[:-1], leaves))
        nexts = [torch.as_tensor(leaf) for leaf in pytree.tree_leaves(body_fn(*given))]
        loop.close([*_terms(recorder, nexts), condition(nexts)], ())
    return tree.unflatten(_tensors(recorder, carries[:-1], leaves))


def _terms(recorder: Recorder, leaves: Sequence[Any]) -> list[Term]:
    if not all(isinstance(leaf, torch.Tensor) for leaf in leaves):
        raise DtypecError("with dynamic shapes, a branch can return only tensors")
    return list(map(recorder.term, leaves))


def _tensors(recorder: Recorder, terms: Sequence[Term], models: Sequence[Any]) -> list[Any]:
    fakes = list(map(recorder.fake, models))
    with recorder.untraced(), recorder.fake_mode:
        made = [torch.empty(x.shape, dtype=x.dtype, device="cpu") for x in fakes]
    for fake, term in zip(made, terms, strict=True):
        recorder.bind(fake, Value(term))
    return made


@contextmanager
def _without_outer_writes(recorder: Recorder, name: str) -> Iterator[None]:
    statements, first, outer = (
        recorder.trace.statements,
        len(recorder.trace.statements),
        recorder.on_write,
    )

    def on_write(base: Value) -> None:
        is_own = any(each.target is base.term for each in statements[first:])
        if not is_own or any(base.term is x for x in recorder.declared.values()):
            raise DtypecError(f"a function of {name} writes to a tensor that was made outside it")

    recorder.on_write = on_write
    try:
        yield
    finally:
        recorder.on_write = outer
