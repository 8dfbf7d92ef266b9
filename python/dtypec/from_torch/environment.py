"""Makes the rest of PyTorch fit a trace: modules are scopes, and compilers stand aside."""

from __future__ import annotations

import gc
import sys
import warnings
from typing import Any

import torch

from ..language import Term, Variable
from ..patches import Patches
from . import training, weights
from .handlers import control
from .nesting import named_tensors
from .tracer import Tracer

_OBJECTS_PER_COLLECTION = 100_000


def install(patches: Patches, tracer: Tracer) -> None:
    control.install(patches, tracer)
    patches.callback(torch.set_grad_enabled, torch.is_grad_enabled())
    patches.callback(torch.set_rng_state, torch.get_rng_state())
    patches.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", module=r"torch\.|dtypec\.")
    # Ops on meta tensors fail in inference mode if they write to a tensor made outside it.
    patches.attribute(torch.inference_mode, "__enter__", _enter_inference_mode)
    patches.attribute(torch.inference_mode, "__exit__", _leave_inference_mode)
    if "torch._dynamo" in sys.modules:
        patches.enter_context(torch.compiler.set_stance("force_eager"))
    collect_less_often(patches)
    _follow_modules(patches, tracer)
    training.install(patches, tracer)
    see_through_scripts(patches)


def collect_less_often(patches: Patches) -> None:
    """A trace makes many objects that live on, and a full collection scans all that is imported."""
    youngest, *older = gc.get_threshold()
    patches.callback(gc.set_threshold, youngest, *older)
    gc.set_threshold(youngest and max(youngest, _OBJECTS_PER_COLLECTION), *older)


def _enter_inference_mode(self: Any) -> None:
    self._had_grad = torch.is_grad_enabled()
    torch.set_grad_enabled(self._had_grad and not self.mode)


def _leave_inference_mode(self: Any, *exception: Any) -> None:
    torch.set_grad_enabled(self._had_grad)


def _follow_modules(patches: Patches, tracer: Tracer) -> None:
    call = torch.nn.Module._call_impl
    inventory = tracer.inventory
    inventory.fakes = tracer.fakes

    def call_in_scope(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        outer = tracer.scope
        if id(module) not in inventory.paths:
            with torch._C.DisableTorchFunction():
                weights.add_module(tracer, module)
        path = inventory.paths[id(module)]
        tracer.scope += (path,) if path else ()
        try:
            result = tracer.calls.run(call, module, args, kwargs)
        finally:
            tracer.scope = outer
        with torch._C.DisableTorchFunction():
            terms = [_output(tracer, x) for _, x in named_tensors(result, objects=False)]
        tracer.trace.module_outputs.append((path, terms))
        return result

    patches.attribute(torch.nn.Module, "_call_impl", call_in_scope)
    # Its own work only moves tensors between devices.
    patches.attribute(torch.nn.DataParallel, "__init__", _wrap)
    patches.attribute(torch.nn.DataParallel, "forward", lambda self, *a, **k: self.module(*a, **k))


def _wrap(self: Any, module: Any, *args: Any, **kwargs: Any) -> None:
    torch.nn.Module.__init__(self)
    self.module, self.dim = module, 0
    self.device_ids = list(range(torch.cuda.device_count()))
    self.output_device = self.device_ids[0]


def see_through_scripts(patches: Patches) -> None:
    """A scripted function runs out of the mode's sight, so its source runs instead."""
    run_script = torch.jit.ScriptFunction.__call__

    def run_source(script: Any, /, *args: Any, **kwargs: Any) -> Any:
        original = getattr(script, "_torchdynamo_inline", None)
        return original(*args, **kwargs) if original else run_script(script, *args, **kwargs)

    patches.attribute(torch.jit.ScriptFunction, "__call__", run_source)


def _output(tracer: Tracer, tensor: Any) -> Term:
    """One whose dtype the model language lacks, such as complex32, has PyTorch's name for it."""
    meta = tracer.fake(tensor)
    term = tracer.term(meta)
    name = str(meta.dtype).removeprefix("torch.")
    return term if term.dtype else Term(Variable(""), name, term.shape)
