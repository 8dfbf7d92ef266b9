"""Makes an optimizer's step fit a trace, and explains the errors inside it."""

from __future__ import annotations

import ast
from collections import ChainMap
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from .. import expressions
from ..language import dtype_name
from ..patches import Patches
from .tracer import Tracer


def install(patches: Patches, tracer: Tracer) -> None:
    def before_step(optimizer: Any, args: Any, kwargs: Any) -> None:
        tracer.inventory.snapshot.take_attributes(optimizer)
        # The batched kernels sort their tensors by real device. The dtypes are the same without.
        for group in optimizer.param_groups:
            group.update({key: False for key in ("foreach", "fused", "capturable") if key in group})
        _advise_on_state(tracer, optimizer)

    patches.callback(register_optimizer_step_pre_hook(before_step).remove)


def _advise_on_state(tracer: Tracer, optimizer: Any) -> None:
    """A model that is cast after its first step, or after resuming, leaves its moments behind.

    The operands of the op that then fails are the optimizer's own, and no cast of the user's can
    reach them. Loading a state dict casts each to the dtype of its parameter.
    """
    stale = (
        f'the optimizer\'s "{key}" is {dtype_name(value.dtype)}, '
        f"but its parameter is {dtype_name(parameter.dtype)}"
        for parameter, state in optimizer.state.items()
        if isinstance(parameter, torch.Tensor) and isinstance(state, dict)
        for key, value in state.items()
        if isinstance(value, torch.Tensor) and key != "step" and value.shape == parameter.shape
        if value.is_floating_point() and value.dtype != parameter.dtype
    )
    if reason := next(stale, ""):
        name = _name_of(tracer, optimizer)
        code = f": {name}.load_state_dict({name}.state_dict())" if name else ""
        advice = f"{reason}; reload the state after casting the model{code}"
        tracer.trace.advice[tracer.stack()[0]] = advice


def _name_of(tracer: Tracer, optimizer: Any) -> str:
    """What the calling line calls it, as in `optimizer.step()` or `scaler.step(optimizer)`."""
    frames, location = tracer.frames(), tracer.stack()[0]
    line = tracer.reader.line(location)
    if not frames or not line:
        return ""
    operands = list(line.operands)
    if line.callee and isinstance(line.callee.node, ast.Attribute):
        operands.append(expressions.operand(line.callee.node.value, location.file))
    variables = ChainMap(frames[0].f_locals, frames[0].f_globals)
    named = (text for node, text in operands if expressions.value_of(node, variables) is optimizer)
    return next(named, "")
