"""Has the builder judge each step of torch.optim as a whole, in place of its ops.

An optimizer's own Python still runs: it makes its state, and chooses among its single-tensor,
foreach and fused kernels as it would on a GPU. Those kernels are replaced. Each describes the step
to the builder, which knows that kernel's rule, and records no op. Parameters of equal dtypes behave
alike, so one of them stands for all, and a step that repeats an earlier one adds nothing. Only a
16-bit parameter is judged by itself, because its size decides whether a step moves it.
"""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
from collections import ChainMap
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ... import expressions
from ...binding.training import Kernel
from ...patches import Patches
from ...source import Stack
from ...trace import Kind
from ...training import Settings, Step
from ..values import concrete_of, is_traced, slot_of
from .stored import dtype_of, name_of

if TYPE_CHECKING:
    from ..tracer import Tracer

_MODULES = "adadelta _adafactor adagrad adam adamax asgd _muon nadam radam rmsprop rprop sgd"
_KERNELS = {
    "_single_tensor_": Kernel.DTYPEC_KERNEL_SINGLE_TENSOR,
    "_multi_tensor_": Kernel.DTYPEC_KERNEL_FOREACH,
    "_fused_": Kernel.DTYPEC_KERNEL_FUSED,
}
# The key in the optimizer's state, for each list of tensors that a kernel takes.
_KEYS = {
    f"{key}s": key
    for key in "acc_delta ax col_var exp_avg exp_avg_sq exp_inf grad_avg max_exp_avg_sq prev "
    "row_var square_avg step_size variance".split()
} | {
    "momentum_buffer_list": "momentum_buffer",
    "muon_momentum_bufs": "momentum_buffer",
    "state_sums": "sum",
}


class _Origin(NamedTuple):
    """Where a parameter was given to an optimizer, and its group's `lr` then."""

    stack: Stack
    lr: float


def install(patches: Patches, tracer: Tracer) -> None:
    steps = _Steps(tracer)
    for name in _MODULES.split():
        module, algorithm = importlib.import_module(f"torch.optim.{name}"), name.lstrip("_")
        single = getattr(module, f"_single_tensor_{algorithm}")
        for prefix, kernel in _KERNELS.items():
            if original := getattr(module, prefix + algorithm, None):
                run = functools.partial(steps.run_kernel, algorithm, kernel, single)
                patches.attribute(module, prefix + algorithm, _stand_in(original, run))
    add_group = torch.optim.Optimizer.add_param_group

    def add_param_group(optimizer: Any, param_group: Any) -> None:
        add_group(optimizer, param_group)
        steps.note_group(optimizer.param_groups[-1])

    patches.attribute(torch.optim.Optimizer, "add_param_group", add_param_group)
    patches.attribute(torch.optim.SparseAdam, "step", _sparse_adam_step)
    patches.callback(register_optimizer_step_pre_hook(steps.begin).remove)


def _stand_in(original: Any, run: Callable[..., None]) -> Any:
    """Importing torch.distributed.optim compiles the kernels, so TorchScript gets the original."""

    def kernel(*args: Any, **named: Any) -> None:
        run(*args, **named)

    vars(kernel)["__prepare_scriptable__"] = lambda: original
    return kernel


class _Steps:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self._optimizer: Any = None  # the last to begin a step
        self._origins: dict[int, _Origin] = {}  # by the parameter's id
        self._judged: dict[tuple[Settings, Stack], set[Hashable]] = {}

    def note_group(self, group: dict[str, Any]) -> None:
        origin = _Origin(self.tracer.stack(), self._number(group.get("lr")))
        self._origins.update(dict.fromkeys(map(id, group["params"]), origin))

    def begin(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        self.tracer.inventory.snapshot.take_attributes(optimizer)
        self._optimizer = optimizer

    def run_kernel(
        self,
        algorithm: str,
        kernel: Kernel,
        single: Callable[..., Any],
        /,
        *args: Any,
        **named: Any,
    ) -> None:
        given = _signature(single).bind(*args, **named).arguments
        if self.tracer.guards or given.get("differentiable") or not self.tracer.mode.is_on():
            # An export, and a gradient through the step, need its ops.
            unused = {key: None for key in ("grad_scale", "found_inf") if key in given}
            single(**given | unused)
            return
        if not given["params"]:
            return
        if algorithm == "sgd" and given["momentum"]:
            buffers = given["momentum_buffer_list"]
            pairs = zip(buffers, given["grads"], strict=True)
            buffers[:] = [grad.detach().clone() if old is None else old for old, grad in pairs]
        with torch._C.DisableTorchFunction():
            self._judge(self._settings(algorithm, kernel, given), given)
            for count in given.get("state_steps", ()):
                self._count_step(count)

    def _number(self, value: Any) -> float:
        """A setting, or 0 if it is a tensor whose value is unknown."""
        if isinstance(value, torch.Tensor):
            with torch._C.DisableTorchFunction():
                known = concrete_of(self.tracer.fake(value))
                return 0.0 if known is None else float(known)
        return float(value) if isinstance(value, int | float) else 0.0

    def _group_of(self, parameter: Any) -> dict[str, Any]:
        groups = self._optimizer.param_groups if self._optimizer else []
        return next((each for each in groups if id(parameter) in map(id, each["params"])), {})

    def _settings(self, algorithm: str, kernel: Kernel, given: dict[str, Any]) -> Settings:
        """A warm-up starts far below the `lr` that the optimizer or its scheduler was given."""
        first = given["params"][0]
        group = self._group_of(first)
        default = self._optimizer.defaults.get("lr") if group else 0
        origin = self._origins.get(id(first)) or _Origin((), self._number(default))
        rates = given.get("lr"), group.get("initial_lr"), group.get("max_lr"), origin.lr
        momentum = given.get("momentum") if algorithm != "muon" else 0
        lr, eps = max(map(self._number, rates)), self._number(given.get("eps"))
        return Settings(algorithm, kernel, lr, eps, self._number(momentum), origin.stack)

    def _judge(self, settings: Settings, given: dict[str, Any]) -> None:
        tracer = self.tracer
        stack = tracer.stack()
        judged = self._judged.setdefault((settings, stack), set())
        lists = {key: given[name] for name, key in _KEYS.items() if given.get(name)}
        optimizer = functools.cache(lambda: _name_on_line(tracer, self._optimizer))
        for index, (parameter, gradient) in enumerate(
            zip(given["params"], given["grads"], strict=True)
        ):
            states = {key: each[index] for key, each in lists.items() if each[index] is not None}
            dtypes = tuple(dtype_of(tracer, x) for x in (parameter, gradient, *states.values()))
            key = dtypes, id(parameter) if dtypes[0].itemsize <= 2 else None
            if key in judged:
                continue
            judged.add(key)
            own, slope, *rest = (
                tracer.term(tracer.fake(x)) for x in (parameter, gradient, *states.values())
            )
            name = name_of(tracer, parameter) or f"params[{index}]"
            step = Step(
                settings, optimizer(), name, own, slope, dict(zip(states, rest, strict=True))
            )
            op = type(self._optimizer).__name__ if self._group_of(parameter) else settings.algorithm
            tracer.trace.tell(step, stack, op=op, kind=Kind.CHECKED, scope=tracer.scope)

    def _count_step(self, count: Any) -> None:
        """Schedules and logs may read it."""
        meta = count if is_traced(count) else self.tracer.fake(count)
        if concrete_of(meta) is not None:
            slot_of(meta).concrete = concrete_of(meta) + 1


_signature = functools.cache(inspect.signature)


def _sparse_adam_step(self: Any, closure: Any = None) -> Any:
    """A trace's gradients are all dense. These ops cast their results, so no dtype is refused."""
    with torch.enable_grad():
        loss = closure() if closure else None
    for parameter in (each for group in self.param_groups for each in group["params"]):
        if parameter.grad is not None:
            state = self.state[parameter]
            for key in ("exp_avg", "exp_avg_sq"):
                state[key] = state[key] if key in state else torch.zeros_like(parameter)
            state["step"] = state.get("step", 0) + 1
    return loss


def _name_on_line(tracer: Tracer, optimizer: Any) -> str:
    """What the calling line calls it, as in `optimizer.step()` or `scaler.step(optimizer)`."""
    frames, location = tracer.frames(), tracer.stack()[0]
    line = tracer.reader.line(location)
    if not frames or not line or optimizer is None:
        return ""
    operands = list(line.operands)
    if line.callee and isinstance(line.callee.node, ast.Attribute):
        operands.append(expressions.operand(line.callee.node.value, location.file))
    variables = ChainMap(frames[0].f_locals, frames[0].f_globals)
    named = (text for node, text in operands if expressions.value_of(node, variables) is optimizer)
    return next(named, "")
