"""Autograd, of which only the dtypes of gradients are modelled."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from ... import language
from ..nesting import tensors_in
from ..values import slot_of
from .registry import answer, handles

if TYPE_CHECKING:
    from ..mode import Mode


handles("retain_grad record_stream _assert_tensor_metadata")(answer(None))


@handles("register_hook register_post_accumulate_grad_hook")
def _register_hook(mode: Mode, x: Any, hook: Any) -> Any:
    return torch.utils.hooks.RemovableHandle(torch.utils.hooks.OrderedDict())


@handles("requires_grad.__get__")
def _requires_grad(mode: Mode, x: Any) -> bool:
    return slot_of(mode.tracer.fake(x)).requires_grad


@handles("requires_grad.__set__ requires_grad_")
def _set_requires_grad(mode: Mode, x: Any, requires_grad: bool = True) -> Any:
    slot_of(mode.tracer.fake(x)).requires_grad = requires_grad
    return x


@handles("grad.__get__ _grad.__get__")
def _grad(mode: Mode, x: Any) -> Any:
    return slot_of(mode.tracer.fake(x)).grad


@handles("grad.__set__ _grad.__set__ grad.__delete__")
def _set_grad(mode: Mode, x: Any, value: Any = None) -> None:
    slot_of(mode.tracer.fake(x)).grad = value


def _gradient(mode: Mode, x: Any) -> Any:
    tracer = mode.tracer
    meta = torch.empty_like(tracer.fake(x))
    value = language.opaque("gradient", [], language.dtype_name(meta.dtype), tuple(meta.shape))
    tracer.bind(meta, tracer.define("gradient", meta, value, op="gradient"))
    return meta


@handles("backward")
def _backward(mode: Mode, *args: Any, **kwargs: Any) -> None:
    for _, meta in list(mode.tracer.fakes.values()):
        if slot_of(meta).requires_grad and slot_of(meta).grad is None:
            slot_of(meta).grad = _gradient(mode, meta)


@handles("grad")
def _autograd_grad(mode: Mode, outputs: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    return tuple(_gradient(mode, x) for x in tensors_in(inputs))
