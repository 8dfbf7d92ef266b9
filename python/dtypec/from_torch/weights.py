"""Gives names to the modules and parameters that the traced code makes itself.

A layer does not know its path while it is being built, and wrappers such as PEFT's change it later.
So a model is named when a part of it is first called. Its root is the largest module, among the
callers' variables, that contains that part. Each parameter is then declared anew under its name,
at the line that chose its dtype:

    model = Net().bfloat16()       bf16 comes from the parameter "body.weight"
    model.head = nn.Linear(8, 2)   f32 comes from the parameter "head.weight"

As for the arguments of a check, paths start with a variable only if there are several models.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from .. import language, libraries
from ..source import Stack
from ..trace import Statement
from .nesting import join
from .tracer import Tracer
from .training import stored
from .values import Layout, slot_of


class _Variable(NamedTuple):
    name: str
    module: Any
    is_the_users: bool


def add_module(tracer: Tracer, module: Any) -> None:
    """For one that is about to be called, and that the inventory does not have."""
    inventory = tracer.inventory
    if tracer.scope and not _has_weights(module):  # often made anew for each call
        inventory.add_module(module, join(tracer.scope[-1], type(module).__name__))
        return
    root, prefix = _root_and_prefix(tracer, module)
    new = [weight for weight in root.parameters() if id(weight) not in inventory.entries]
    inventory.add_module(root, prefix)
    new = [weight for weight in new if id(weight) in inventory.entries]  # a lazy one is not
    if new and not tracer.guards:  # an export must compute what the code computed
        _declare(tracer, new)
    stored.describe_module(tracer, root)


def _has_weights(module: Any) -> bool:
    return next(module.parameters(), None) is not None


def _contains(root: Any, module: Any) -> bool:
    return any(part is module for part in root.modules())


def _variables(tracer: Tracer) -> Iterator[_Variable]:
    """Those that hold modules, the innermost caller's first."""
    for frame in tracer.frames():
        is_the_users = not libraries.is_library(frame.f_code.co_filename, tracer.entry.file)
        used = [name for name in frame.f_code.co_names if name in frame.f_globals]
        scope = {name: frame.f_globals[name] for name in used} | dict(frame.f_locals)
        for name, value in scope.items():
            # A module that is calling from its __init__ may not have called Module's yet.
            if issubclass(type(value), torch.nn.Module) and "_modules" in vars(value):
                yield _Variable(name, value, is_the_users and name != "self")


def _root_and_prefix(tracer: Tracer, module: Any) -> tuple[Any, str]:
    paths, variables = tracer.inventory.paths, list(_variables(tracer))
    holders = [each.module for each in variables if _contains(each.module, module)]
    root = max(holders or [module], key=lambda holder: sum(1 for _ in holder.modules()))
    if id(root) in paths:
        return root, paths[id(root)]
    if tracer.scope or not _has_weights(root):
        return root, join("".join(tracer.scope[-1:]), type(root).__name__)
    others = (each.module for each in variables if each.is_the_users)
    is_alone = not any(_has_weights(other) and not _contains(root, other) for other in others)
    taken = set(paths.values())
    if is_alone and "" not in taken:
        return root, ""
    names = [each for each in variables if each.module is root and each.name != "self"]
    names.sort(key=lambda each: not each.is_the_users)
    stem = name = names[0].name if names else type(root).__name__
    count = 1
    while name in taken:
        count += 1
        name = f"{stem}_{count}"
    return root, name


def _declare(tracer: Tracer, weights: list[Any]) -> None:
    trace = tracer.trace
    # One that the trace has not met is declared when it is first used.
    metas = [
        (tracer.inventory.entries[id(weight)].name, tracer.fake(weight))
        for weight in weights
        if id(weight) in tracer.fakes or weight.is_meta
    ]
    terms = [tracer.term(meta) for _, meta in metas]
    definitions = {each.target.name: each for each in trace.statements if each.target}
    for (name, meta), old in zip(metas, terms, strict=True):
        is_whole = Layout.of(meta) == slot_of(meta).memory.layout
        if (
            name in trace.parameters
            or not is_whole
            or not old.dtype
            or old.rank > language.MAX_RANK
        ):
            continue
        trace.parameters[name] = meta
        dtype = language.enumerator(old.dtype)
        value = language.call("param", language.string(name), dtype, old.shape)
        term = trace.variable(name.rpartition(".")[2], old.dtype, old.shape)
        origin = _origin(definitions[old.name], definitions)
        tracer.write(meta, trace.define(term, value, _users_part(tracer, origin.stack)))


def _origin(statement: Statement, definitions: dict[str, Statement]) -> Statement:
    """The statement that first gave a variable's dtype, which later ones only handed on."""
    while True:
        names = [*(term.name for term in statement.operands), *statement.variables]
        earlier = [definitions[name] for name in names if name in definitions]
        alike = [each for each in earlier if _dtype_of(each) == _dtype_of(statement)]
        if not alike:
            return statement
        statement = alike[0]


def _dtype_of(statement: Statement) -> str:
    return statement.target.dtype if statement.target else ""


def _users_part(tracer: Tracer, stack: Stack) -> Stack:
    for depth, place in enumerate(stack):
        if not libraries.is_library(place.file, tracer.entry.file):
            return stack[depth:]
    return stack
