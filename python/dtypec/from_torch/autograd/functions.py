"""Subclasses of `torch.autograd.Function`, whose forward and backward are traced like any code.

The engine must only ever see fakes, or it would write to the `.grad` of the caller's parameters.
The function must see the caller's own objects, since it may read their attributes. So `apply` calls
a wrapper of the class with the fakes, and the wrapper hands the originals on.

An alias such as `swish = Swish.apply` that was made before the check would go round that. The ones
that can be found are bound anew. For any other, `_reroute` keeps the engine off the real tensors.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Iterator, Sequence
from types import BuiltinMethodType, CellType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import torch
from torch.autograd.function import BackwardCFunction, Function, _is_setup_context_defined

from ... import language
from ...isolation.hooks import scope_of
from ...patches import Patches
from ...source import Stack
from .. import autocast
from ..values import autograd_tensor, slot_of
from .nodes import NATIVE_APPLY, has_saved_tensor_hooks

if TYPE_CHECKING:
    from ..tracer import Tracer

_OWN_APPLY = vars(Function)["apply"]
_FLAGS = ("clear_saved_tensors_on_access", "boxed_grads_call")
# A module that is imported during a trace may keep the patched `apply` for good.
_tracers: list[Tracer] = []


def install(patches: Patches, tracer: Tracer) -> None:
    _tracers.append(tracer)
    patches.callback(_tracers.pop)
    patches.attribute(Function, "apply", classmethod(apply))
    for name in {"apply", "apply_boxed"} & vars(BackwardCFunction).keys():
        run = functools.partialmethod(_run_backward, tracer, vars(BackwardCFunction)[name])
        patches.attribute(BackwardCFunction, name, run)
    patches.attribute(BackwardCFunction, "save_for_backward", _save_for_backward)
    _rebind_aliases(patches, tracer)


# ---- Forward


def apply(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not _tracers or not _tracers[-1].mode.is_on():
        return _OWN_APPLY.__get__(None, cls)(*args, **kwargs)
    tracer = _tracers[-1]
    tracer.mode.kernels.check_if_signed(cls, args, kwargs)
    has_setup = _is_setup_context_defined(cls.setup_context)
    if has_setup or kwargs:
        bound = inspect.signature(cls.forward).bind(*[None] * (not has_setup), *args, **kwargs)
        if has_setup:
            bound.apply_defaults()
        args, kwargs = bound.args[not has_setup :], bound.kwargs

    def forward(ctx: Any, *fakes: Any) -> Any:
        ctx._dtypec_place = tracer.scope, tracer.stack()
        if has_setup:
            result = cls.forward(*args, **kwargs)
            cls.setup_context(ctx, args, result)
        else:
            result = cls.forward(ctx, *args, **kwargs)
        # Without hooks the saved objects themselves come back, so they may be the caller's own.
        for name in (
            "dirty_tensors",
            "non_differentiable",
            *["to_save"] * has_saved_tensor_hooks(),
        ):
            if getattr(ctx, name):
                setattr(ctx, name, _fakes(tracer, getattr(ctx, name)))
        return _fakes(tracer, result)

    wrapper = _wrapper_of(cls)
    wrapper.forward = forward  # the engine takes it before any other call can replace it
    try:
        return _originals(tracer, NATIVE_APPLY.__get__(None, wrapper)(*_fakes(tracer, args)))
    finally:
        wrapper.forward = None


@functools.lru_cache(maxsize=256)
def _wrapper_of(cls: Any) -> Any:
    """Its nodes are of the class's own kind, so they have the usual name and backward."""
    flags = {name: getattr(cls, name) for name in _FLAGS if hasattr(cls, name)}
    wrapper = type(Function)(cls.__name__, (Function,), flags)
    wrapper._backward_cls = cls._backward_cls
    return wrapper


def _fakes(tracer: Tracer, value: Any) -> Any:
    """The engine looks for tensors in a tuple, and no deeper."""
    if isinstance(value, tuple):
        return tuple(x if isinstance(x, tuple) else _fakes(tracer, x) for x in value)
    if not isinstance(value, torch.Tensor):
        return value
    with torch._C.DisableTorchFunction():
        return autograd_tensor(tracer.fake(value))


def _originals(tracer: Tracer, result: Any) -> Any:
    def original(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        with torch._C.DisableTorchFunction():
            return tracer.outward(tracer.fake(value))

    return tuple(map(original, result)) if isinstance(result, tuple) else original(result)


def _save_for_backward(ctx: Any, *tensors: Any) -> None:
    ctx.to_save = tensors
    if _tracers and _tracers[-1].mode.is_on() and (region := autocast.current()):
        tracer = _tracers[-1]
        with torch._C.DisableTorchFunction():
            fakes = [tracer.fake(x) for x in tensors if isinstance(x, torch.Tensor)]
            uncast = [slot_of(x) for x in fakes if autocast.is_eligible(x) and x.dtype != region]
        ctx._dtypec_uncast = tracer.stack(), uncast


# ---- Backward


def _run_backward(ctx: Any, tracer: Tracer, run: Any, /, *incoming: Any) -> Any:
    if not tracer.mode.is_on():
        return run(ctx, *incoming)
    stack, slots = getattr(ctx, "_dtypec_uncast", ((), ()))
    place = getattr(ctx, "_dtypec_place", None)
    with (
        tracer.on_behalf_of(*place or (tracer.scope, tracer.stack())),
        _blaming_the_save(tracer, stack, () if _keeps_autocast(ctx) else slots),
    ):
        gradients = _fakes(tracer, run(ctx, *incoming))
    return gradients if place else _reroute(tracer, ctx, gradients)


def _keeps_autocast(ctx: Any) -> bool:
    """A checkpoint turns it on again, and so does a function with `custom_bwd`."""
    is_decorated = hasattr(ctx._forward_cls.backward, "__wrapped__")
    return bool(
        autocast.current()
        or hasattr(ctx, "run_function")
        or (is_decorated and getattr(ctx, "_fwd_used_autocast", False))
    )


@contextlib.contextmanager
def _blaming_the_save(tracer: Tracer, stack: Stack, slots: Sequence[Any]) -> Iterator[None]:
    """Autocast cast these tensors for each op of the forward, but they were saved as they were.

    If the backward then fails on one, the save is the cause. So meanwhile each stands for a
    variable whose dtype begins there.
    """
    before = [(slot, slot.term) for slot in slots]
    stand_ins = []
    for slot, term in before:
        value = language.opaque_like("saved", term, term.shape)
        variable = tracer.trace.variable("saved", term.dtype, term.shape)
        slot.term = tracer.trace.define(variable, value, stack, op="save_for_backward")
        stand_ins.append(slot.term)
    try:
        yield
    finally:
        for (slot, term), stand_in in reversed(list(zip(before, stand_ins, strict=True))):
            if slot.term is stand_in:
                slot.term = term


def _reroute(tracer: Tracer, ctx: Any, gradients: Any) -> Any:
    """Gives each gradient that is bound for a tensor of the caller's to its fake instead."""
    listed = list(gradients) if isinstance(gradients, tuple) else [gradients]
    places = [index for index, is_needed in enumerate(ctx.needs_input_grad) if is_needed]
    nodes = [node for node, _ in ctx.next_functions if node is not None]
    for index, node in zip(places, nodes, strict=False):
        leaf = getattr(node, "variable", None)
        if leaf is None or index >= len(listed) or listed[index] is None:
            continue
        if (meta := _fakes(tracer, leaf)) is not leaf:
            if meta.requires_grad:
                torch.autograd.backward(meta, listed[index].sum_to_size(meta.shape))
            listed[index] = None
    return tuple(listed)


# ---- Aliases


def _rebind_aliases(patches: Patches, tracer: Tracer) -> None:
    """Looks in what the checked call leads to, and in each package that defines a function."""
    packages = {str(cls.__module__).partition(".")[0] for cls in _subclasses(Function)}
    packages -= {"torch", "dtypec"}
    if not packages:
        return
    reached = list(tracer.inventory.snapshot.seen.values())
    scopes = [x for x in reached if type(x) is dict]
    scopes += [x.__globals__ for x in reached if type(x) is FunctionType]
    modules = list(sys.modules.items())
    scopes += [scope_of(module) for name, module in modules if name.partition(".")[0] in packages]
    for scope in {id(each): each for each in scopes}.values():
        for key in [key for key, value in scope.items() if _is_alias(value)]:
            patches.item(scope, key, MethodType(apply, scope[key].__self__))
    for cell in reached:
        with contextlib.suppress(ValueError):  # it is empty
            if type(cell) is CellType and _is_alias(alias := cell.cell_contents):
                patches.callback(setattr, cell, "cell_contents", alias)
                cell.cell_contents = MethodType(apply, alias.__self__)


def _subclasses(cls: type) -> Iterator[type]:
    for each in cls.__subclasses__():
        yield each
        yield from _subclasses(each)


def _is_alias(value: Any) -> bool:
    if type(value) not in (MethodType, BuiltinMethodType):
        return False
    owner = value.__self__
    return issubclass(type(owner), type(Function)) and value == _OWN_APPLY.__get__(None, owner)
