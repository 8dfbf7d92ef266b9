"""Lets a GradScaler run as on CUDA, and has the builder judge the gradients that it unscales.

The scaler's own Python runs. Only its two kernels are replaced, so no gradient is ever infinite and
no step is skipped.
"""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch.amp import GradScaler

from ...patches import Patches
from ...trace import Kind
from ...training import Unscale
from .stored import dtype_of, name_of

if TYPE_CHECKING:
    from ..tracer import Tracer


def install(patches: Patches, tracer: Tracer) -> None:
    unscaler = _Unscaler(tracer)
    patches.attribute(torch, "_amp_foreach_non_finite_check_and_unscale_", unscaler.unscale)
    patches.attribute(torch, "_amp_update_scale_", lambda scale, *args: scale)
    unscale_grads = GradScaler._unscale_grads_

    def go_past_f16(scaler: Any, optimizer: Any, scale: Any, found: Any, allow_fp16: bool) -> Any:
        """The scaler would raise before it reaches the kernel."""
        unscaler.optimizer, unscaler.allow_f16 = optimizer, allow_fp16
        try:
            return unscale_grads(scaler, optimizer, scale, found, True)
        finally:
            unscaler.optimizer, unscaler.allow_f16 = None, True

    patches.attribute(GradScaler, "_unscale_grads_", go_past_f16)
    _enable_earlier_scalers(patches, tracer)


class _Unscaler:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.optimizer: Any = None
        self.allow_f16 = True
        self._judged: set[Hashable] = set()

    def unscale(self, gradients: Sequence[Any], found_inf: Any, inv_scale: Any) -> None:
        tracer, stack = self.tracer, self.tracer.stack()
        by_dtype = {dtype_of(tracer, gradient): gradient for gradient in reversed(gradients)}
        for dtype, gradient in by_dtype.items():
            if (stack, dtype, self.allow_f16) in self._judged:
                continue
            self._judged.add((stack, dtype, self.allow_f16))
            name, parameter = self._owner(gradient)
            with torch._C.DisableTorchFunction():
                own, slope = (tracer.term(tracer.fake(x)) for x in (parameter, gradient))
            event = Unscale(name, own, slope, self.allow_f16)
            tracer.trace.tell(event, stack, op="unscale_", kind=Kind.CHECKED, scope=tracer.scope)

    def _owner(self, gradient: Any) -> tuple[str, Any]:
        """The parameter that has this gradient, with its name. Else the gradient stands for it."""
        if self.optimizer:
            known = [each for group in self.optimizer.param_groups for each in group["params"]]
        else:
            known = [each for each, _ in list(self.tracer.fakes.values())]
        for index, parameter in enumerate(known):
            if parameter.is_leaf and parameter.grad is gradient:
                return name_of(self.tracer, parameter) or f"params[{index}]", parameter
        return "?", gradient


def _enable_earlier_scalers(patches: Patches, tracer: Tracer) -> None:
    """Without a GPU, a scaler that was made before the check has switched itself off.

    It keeps no sign of whether it was meant to be on. It is taken to be if f16 autocast is used.
    """
    create, scale = GradScaler.__init__, GradScaler.scale
    settled: weakref.WeakSet[Any] = weakref.WeakSet()

    def create_in_trace(scaler: Any, /, *args: Any, **kwargs: Any) -> None:
        settled.add(scaler)
        create(scaler, *args, **kwargs)

    def enable_and_scale(scaler: Any, outputs: Any) -> Any:
        was_switched_off = (
            scaler not in settled and not scaler._enabled and scaler._device == "cuda"
        )
        settled.add(scaler)
        if was_switched_off and any(each.autocast == "f16" for each in tracer.trace.statements):
            tracer.inventory.snapshot.take_attributes(scaler)
            create(scaler, "cuda")
            tracer.guess("this GradScaler was made before the check, and is off; taken to be on")
        return scale(scaler, outputs)

    patches.attribute(GradScaler, "__init__", create_in_trace)
    patches.attribute(GradScaler, "scale", enable_and_scale)
