"""Hooks on gradients. One may replace its gradient, but not with one of another dtype."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch.utils.hooks import BackwardHook

from ...patches import Patches
from ...source import Stack
from ..complaints import complain

if TYPE_CHECKING:
    from ..tracer import Tracer

Hook = Callable[..., Any]


def install(patches: Patches, tracer: Tracer) -> None:
    create = BackwardHook.__init__

    def create_checked(self: Any, module: Any, user_hooks: Any, user_pre_hooks: Any) -> None:
        checked = [[_on_module(tracer, x) for x in each] for each in (user_hooks, user_pre_hooks)]
        create(self, module, *checked)

    patches.attribute(BackwardHook, "__init__", create_checked)


def register(tracer: Tracer, meta: Any, hook: Hook) -> Any:
    def checked(gradient: Any) -> Any:
        first = len(tracer.trace.statements)
        return _replacement(tracer, gradient, hook(gradient), first)

    return meta.register_hook(checked)


def register_post_accumulate(tracer: Tracer, meta: Any, hook: Hook) -> Any:
    """The hook gets the caller's own parameter, which it may use as a key."""
    return meta.register_post_accumulate_grad_hook(lambda leaf: hook(tracer.outward(leaf)))


def inherit(tracer: Tracer, meta: Any, tensor: Any) -> None:
    """Gives a fake the hooks that the caller's tensor had before the check."""
    for hook in (tensor._backward_hooks or {}).values():
        register(tracer, meta, hook)
    for hook in (tensor._post_accumulate_grad_hooks or {}).values():
        register_post_accumulate(tracer, meta, hook)


def _on_module(tracer: Tracer, hook: Hook) -> Hook:
    def checked(module: Any, gradients: Any, *more: Any) -> Any:
        first = len(tracer.trace.statements)
        replaced = hook(module, gradients, *more)
        if replaced is None or len(replaced) != len(gradients):
            return replaced
        pairs = zip(gradients, replaced, strict=True)
        return tuple(_replacement(tracer, old, new, first) for old, new in pairs)

    return checked


def _replacement(tracer: Tracer, old: Any, new: Any, first: int) -> Any:
    """What the engine goes on with. `first` is the index of the hook's first statement."""
    if not isinstance(new, torch.Tensor):
        return new
    with torch._C.DisableTorchFunction():
        new = tracer.fake(new)
        if old is None or new.dtype == old.dtype:
            return new
        complain(
            tracer,
            "a gradient hook",
            "operand-mismatch",
            {"result": new, "gradient": old},
            stack=_place_of(tracer, new, first),
            wanted=tracer.term(tracer.fake(old)).dtype,
            framework_message="hook has changed the type of value",
        )
    return old


def _place_of(tracer: Tracer, meta: Any, first: int) -> Stack:
    """The hook has returned, so this is the line on which it made its result."""
    term = tracer.term(meta)
    return next((x.stack for x in tracer.trace.statements[first:] if x.target is term), ())
