"""Saving a model for deployment: TorchScript, torch.export and ONNX.

Each has a tracer of its own, which cannot run inside this one. The model is traced on the example
inputs instead, and the file that is saved is empty.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import torch

from ..isolation.hooks import Table
from ..isolation.sandbox import Sandbox


class _Program(torch.nn.Module):
    """Stands for a ScriptModule, an ExportedProgram or an ONNXProgram."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.model(*args, **kwargs)

    def module(self) -> Any:
        return self.model

    def save(self, f: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(f, str | os.PathLike):
            Path(f).write_bytes(b"")

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(vars(self).get("model", self._modules.get("model")), name)


def _traced(model: Any, inputs: Any, named: Any) -> _Program:
    if inputs is not None or named:
        positional = (
            inputs if isinstance(inputs, tuple | list) else [] if inputs is None else [inputs]
        )
        model(*positional, **(named or {}))
    return _Program(model)


def _script(sandbox: Sandbox, function: Any, /, obj: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(obj, torch.nn.Module):
        return _Program(obj)
    if len(args) < 2:  # names are looked up in the caller's frame, past this one and the hook's
        kwargs["_frames_up"] = kwargs.get("_frames_up", 0) + 2
    return function(obj, *args, **kwargs)


def _trace(
    sandbox: Sandbox,
    function: Any,
    /,
    func: Any,
    example_inputs: Any = None,
    *_: Any,
    **options: Any,
) -> _Program:
    return _traced(func, example_inputs, options.get("example_kwarg_inputs"))


def _export(
    sandbox: Sandbox, function: Any, /, mod: Any, args: Any, kwargs: Any = None, **options: Any
) -> _Program:
    return _traced(mod, args, kwargs)


def _to_onnx(
    sandbox: Sandbox, function: Any, /, model: Any, args: Any = (), f: Any = None, **options: Any
) -> _Program:
    named = options.get("kwargs")
    if isinstance(args, tuple) and args and isinstance(args[-1], dict) and not named:
        *args, named = args
    program = _traced(model, args, named)
    program.save(f)
    return program


def _save(
    sandbox: Sandbox, function: Any, program: Any, /, f: Any, *args: Any, **kwargs: Any
) -> Any:
    return (
        program.save(f) if isinstance(program, _Program) else function(program, f, *args, **kwargs)
    )


def _compile(sandbox: Sandbox, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The compiler may not have been imported when the trace began, and so not been turned off."""
    sandbox.patches.enter_context(torch.compiler.set_stance("force_eager"))
    return function(*args, **kwargs)


HOOKS: Table = {
    "torch:compile": _compile,
    "torch.jit._script:script": _script,
    "torch.jit._trace:trace": _trace,
    "torch.jit:trace": _trace,  # torch.compile replaces it with a wrapper
    "torch.jit._serialization:save": _save,
    "torch.export:export": _export,
    "torch.export:save": _save,
    "torch.onnx:export": _to_onnx,
}
