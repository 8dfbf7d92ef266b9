"""What a script has done so far, from which loops.py tells a loop that trains from any other."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any, NamedTuple

from ..patches import Patches
from ..trace import Trace
from ..training import skip_iterations

# More terms than either can count.
from .joining import COLLECTIVES


class Counts(NamedTuple):
    updates: int  # backward passes and optimizer steps
    calls: int  # of a model
    novelty: int  # the different things that were traced


class Activity:
    """Before a framework's own is installed, nothing happens."""

    steps = 0  # of training
    is_in_model = False
    max_layers = 0  # in a loop over a model's layers that `is_in_model` does not tell of
    position = 0  # in the trace

    def counts(self) -> Counts:
        return Counts(0, 0, 0)

    def has_synced(self, start: int) -> bool:
        """Whether there was a collective since this position, other than a model's own."""
        return False

    def continue_sums(self, start: int, times: int) -> None:
        """Adds the skipped terms to each running sum in a 16-bit float since this position.

        Such a sum stops growing, which the checker can tell only from the number of its terms.
        """


class TorchActivity(Activity):
    def __init__(self, patches: Patches, trace: Trace) -> None:
        import torch
        from torch.optim.optimizer import register_optimizer_step_post_hook

        self._trace = trace
        self._statements = trace.statements
        self._read = 0
        self._seen: set[Hashable] = set()
        self._weighted: dict[int, Any] = {}  # the modules with parameters that have been called
        self._backward_passes = self._optimizer_steps = self._calls = 0
        self._follow_modules(patches, torch.nn.Module)
        self._follow_backward(patches, torch.autograd)
        patches.callback(register_optimizer_step_post_hook(self._count_step).remove)

    @property
    def steps(self) -> int:  # type: ignore[override]
        return self._optimizer_steps or self._backward_passes

    def counts(self) -> Counts:
        if self._read != len(self._statements):
            self._seen.update(
                (each.stack[0], each.op, each.autocast, *(x.dtype for x in each.operands))
                for each in self._statements[self._read :]
                if each.operands
            )
            self._read = len(self._statements)
        novelty = len(self._seen) + len(self._weighted)
        return Counts(self._backward_passes + self._optimizer_steps, self._calls, novelty)

    @property
    def position(self) -> int:  # type: ignore[override]
        return len(self._statements)

    def continue_sums(self, start: int, times: int) -> None:
        skip_iterations(self._trace, start, times)

    def has_synced(self, start: int) -> bool:
        statements = (self._statements[index] for index in range(start, self.position))
        return any(each.op in COLLECTIVES and not each.scope for each in statements)

    def _count_step(self, *details: Any) -> None:
        self._optimizer_steps += 1

    def _follow_modules(self, patches: Patches, kind: Any) -> None:
        call = kind._call_impl

        def call_and_count(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            if module._parameters:
                self._weighted[id(module)] = module
            self._calls += bool(module._parameters or module._modules)
            was_in_model, self.is_in_model = self.is_in_model, True
            try:
                return call(module, *args, **kwargs)
            finally:
                self.is_in_model = was_in_model

        patches.attribute(kind, "_call_impl", call_and_count)

    def _follow_backward(self, patches: Patches, owner: Any) -> None:
        """Wrapping `backward` itself would keep the mode from tracing through it."""
        run = owner._engine_run_backward

        @functools.wraps(run)
        def backward(*args: Any, **kwargs: Any) -> Any:
            was_in_model, self.is_in_model = self.is_in_model, True
            # `autograd.grad` may be for a Jacobian, whose rows are all needed.
            self._backward_passes += not was_in_model and bool(kwargs.get("accumulate_grad"))
            try:
                return run(*args, **kwargs)
            finally:
                self.is_in_model = was_in_model

        patches.attribute(owner, "_engine_run_backward", backward)
