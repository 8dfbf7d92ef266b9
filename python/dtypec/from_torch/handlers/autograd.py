"""What a tensor has for autograd: its `.grad`, its hooks, and its place in the graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from ...language import dtype_name
from ..autograd import hooks, nodes
from ..complaints import complain
from ..values import Gradient, autograd_tensor, is_traced, slot_of
from .registry import HANDLERS, Handler, answer, handles

if TYPE_CHECKING:
    from ..mode import Mode


def _fake(mode: Mode, x: Any) -> Any:
    return autograd_tensor(mode.tracer.fake(x))


def _getter(name: str) -> Handler:
    return lambda mode, x: getattr(_fake(mode, x), name)


def _setter(name: str) -> Handler:
    return lambda mode, x, value: setattr(_fake(mode, x), name, value)


HANDLERS["_set_grad_enabled"] = lambda mode, is_on: torch._C._set_grad_enabled(is_on)
HANDLERS["_assert_tensor_metadata"] = answer(None)
for _name in "requires_grad is_leaf grad_fn output_nr retains_grad grad_dtype".split():
    HANDLERS[f"{_name}.__get__"] = _getter(_name)
for _name in "grad_dtype _backward_hooks _post_accumulate_grad_hooks".split():
    HANDLERS[f"{_name}.__set__"] = _setter(_name)


@handles("requires_grad.__set__ requires_grad_")
def _set_requires_grad(mode: Mode, x: Any, requires_grad: bool = True) -> Any:
    meta = _fake(mode, x)
    if meta.requires_grad != requires_grad:
        meta.requires_grad_(requires_grad)
    return x


@handles("detach_")
def _detach_in_place(mode: Mode, x: Any) -> Any:
    _fake(mode, x).detach_()
    return x


@handles("retain_grad")
def _retain_grad(mode: Mode, x: Any) -> None:
    _fake(mode, x).retain_grad()


@handles("register_hook")
def _register_hook(mode: Mode, x: Any, hook: Any) -> Any:
    return hooks.register(mode.tracer, _fake(mode, x), hook)


@handles("register_post_accumulate_grad_hook")
def _register_post_accumulate_hook(mode: Mode, x: Any, hook: Any) -> Any:
    return hooks.register_post_accumulate(mode.tracer, _fake(mode, x), hook)


@handles("grad.__get__ _grad.__get__")
def _grad(mode: Mode, x: Any) -> Any:
    meta = _fake(mode, x)
    gradient = meta.grad
    if gradient is None:
        return None
    if is_traced(gradient):
        return mode.tracer.outward(gradient)
    storage = gradient.untyped_storage()
    if isinstance(held := vars(storage).get("_dtypec"), Gradient):
        storage._dtypec = held._replace(of=slot_of(meta).term)
    return gradient


@handles("grad.__set__ _grad.__set__ grad.__delete__")
def _set_grad(mode: Mode, x: Any, value: Any = None) -> None:
    tracer, meta = mode.tracer, _fake(mode, x)
    gradient = tracer.fake(value) if isinstance(value, torch.Tensor) else value
    wanted = meta.grad_dtype if meta.is_leaf else meta.dtype
    if isinstance(gradient, torch.Tensor) and wanted not in (None, gradient.dtype):
        is_own = wanted == meta.dtype
        complain(
            tracer,
            "setting .grad",
            "operand-mismatch" if is_own else "unsupported-dtype",
            {"gradient": gradient} | ({"tensor": meta} if is_own else {}),
            accepted=() if is_own else (dtype_name(wanted),),
            wanted=dtype_name(wanted),
            framework_message=f"attempting to assign a gradient with dtype '{gradient.dtype}' "
            f"to a tensor with grad_dtype '{wanted}'",
        )
        gradient = nodes.new_gradient(Gradient(tracer, slot_of(meta).term), wanted, meta.shape)
    meta.grad = gradient
