"""Cuts short the loops of transformers' Trainer and of Lightning, which are not instrumented.

Their data loaders are shortened by loaders.py. What is left is to log, validate and save early, and
to stop after a few steps. Likewise for the denoising loop of a diffusers pipeline.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

from ..isolation.hooks import Handler, Table, each
from ..isolation.sandbox import Sandbox
from .loaders import Loaders
from .loops import Cut

_EPOCHS = 2
_DENOISING_STEPS = 4  # the least that every scheduler takes


def hooks(loaders: Loaders) -> Table:
    def drive(sandbox: Sandbox, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Trainer.train must see a stream go on, or it may never finish accumulating a step."""
        loaders.trainers.append(function.__name__ != "train")
        try:
            return function(*args, **kwargs)
        finally:
            loaders.trainers.pop()

    def note(ran: int, length: int | None) -> None:
        loaders.loops.record(None, Cut(loaders.place(), ran - 1, length))

    first_steps: dict[int, int] = {}  # of each run, which may have been resumed

    def end_step(
        sandbox: Sandbox, function: Any, flow: Any, args: Any, state: Any, control: Any, **more: Any
    ) -> Any:
        control = function(flow, args, state, control, **more)
        count = state.global_step - first_steps.setdefault(id(state), state.global_step - 1)
        is_last = count >= loaders.batches or control.should_training_stop
        if is_last or count == loaders.batches - 1:
            control.should_log |= args.logging_strategy == "steps"
            control.should_evaluate |= args.eval_strategy == "steps" and count < loaders.batches
            control.should_save |= args.save_strategy == "steps"
        if is_last and not control.should_training_stop:
            note(count, args.max_steps if args.max_steps > 0 else None)
            control.should_training_stop = True
        return control

    def fit(sandbox: Sandbox, function: Any, loop: Any) -> Any:
        trainer, epochs = loop.trainer, loop.max_epochs
        most = loop.epoch_progress.current.processed + _EPOCHS
        if epochs is None or not 0 <= epochs <= most:
            note(_EPOCHS, epochs if epochs and epochs > 0 else None)
            loop.max_epochs = most
        loop.min_epochs = loop.epoch_loop.min_steps = None
        trainer.log_every_n_steps = min(trainer.log_every_n_steps, 1)
        trainer.check_val_every_n_epoch = 1
        if isinstance(trainer.val_check_interval, int | float):
            trainer.val_check_interval = 1.0
        for callback in trainer.checkpoint_callbacks:
            for name in ("_every_n_train_steps", "_every_n_epochs"):
                if getattr(callback, name, 0):
                    setattr(callback, name, min(getattr(callback, name), _EPOCHS))
        return function(loop)

    def limit(sandbox: Sandbox, function: Any, stage: Any, length: Any, share: Any) -> Any:
        """A fraction of a shortened loader may come to no batch, which Lightning refuses."""
        return function(stage, length, 1.0 if isinstance(share, float) and share else share)

    def assemble(sandbox: Sandbox, function: Any, pipeline: Any, /, **modules: Any) -> Any:
        """Each class of pipeline has a loop of its own."""
        kind = type(pipeline)
        if callable(pipeline) and kind not in shortened:
            shortened.add(kind)
            sandbox.patches.attribute(kind, "__call__", _with_fewer_steps(kind.__call__, note))
        return function(pipeline, **modules)

    shortened: set[type] = set()
    table: dict[str, Handler] = {
        "diffusers.pipelines.pipeline_utils:DiffusionPipeline.register_modules": assemble,
        **each("transformers.trainer", "Trainer.train Trainer.evaluate", drive),
        "transformers.trainer_callback:DefaultFlowCallback.on_step_end": end_step,
    }
    for package in ("lightning.pytorch", "pytorch_lightning"):
        table[f"{package}.trainer.trainer:Trainer._run"] = drive
        table[f"{package}.loops.fit_loop:_FitLoop.run"] = fit
        for loop in ("fit_loop", "evaluation_loop", "prediction_loop"):
            table[f"{package}.loops.{loop}:_parse_num_batches"] = limit
    return table


def _with_fewer_steps(call: Any, note: Callable[[int, int], None]) -> Any:
    signature = inspect.signature(call)

    @functools.wraps(call)
    def denoise(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        named = bound.arguments
        steps, share = named.get("num_inference_steps"), named.get("strength") or 1
        is_scheduled = any(named.get(name) is not None for name in ("timesteps", "sigmas"))
        if isinstance(steps, int) and isinstance(share, int | float) and not is_scheduled:
            fewer = math.ceil(_DENOISING_STEPS / share)
            if 0 < fewer < steps:
                named["num_inference_steps"] = fewer
                note(fewer, steps)
        return call(*bound.args, **bound.kwargs)

    return denoise
