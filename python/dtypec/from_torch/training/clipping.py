"""Clips one gradient of each dtype, since the others would add the same ops again."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch.nn.utils import clip_grad

from ...patches import Patches
from .stored import dtype_of

if TYPE_CHECKING:
    from ..tracer import Tracer


def install(patches: Patches, tracer: Tracer) -> None:
    def of_each_dtype(tensors: Any, gradient: Callable[[Any], Any]) -> list[Any]:
        listed = [tensors] if isinstance(tensors, torch.Tensor) else list(tensors)
        if tracer.guards or not tracer.mode.is_on():  # an export computes the norm
            return listed
        pairs = ((each, gradient(each)) for each in listed)
        return list({dtype_of(tracer, g): each for each, g in pairs if g is not None}.values())

    def thinned(function: Any, gradient: Callable[[Any], Any]) -> Any:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            given = signature.bind(*args, **kwargs).arguments
            first = next(iter(given))
            return function(**given | {first: of_each_dtype(given[first], gradient)})

        return call

    for name, gradient in (
        ("_get_total_norm", lambda x: x),
        ("_clip_grads_with_norm_", lambda x: x.grad),
        ("clip_grad_value_", lambda x: x.grad),
    ):
        replacement = thinned(getattr(clip_grad, name), gradient)
        patches.attribute(clip_grad, name, replacement)
        patches.attribute(torch.nn.utils, name.lstrip("_"), replacement)
