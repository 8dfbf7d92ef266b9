"""Makes the rest of PyTorch fit a trace: modules are scopes, and the GPU is only pretended."""

from __future__ import annotations

import contextlib
import sys
import warnings
from types import SimpleNamespace
from typing import Any

import torch

from ..patches import Patches
from . import optimizers
from .handlers import control
from .nesting import join, named_tensors
from .tracer import Tracer

_CUDA_ANSWERS = {
    "current_device": 0,
    "get_device_capability": (9, 0),
    "is_bf16_supported": True,
    "is_current_stream_capturing": False,
    "set_device": None,
    "synchronize": None,
    "device": contextlib.nullcontext(),
}
# Those of an H100, whose capability is the one above.
_DEVICE_PROPERTIES = SimpleNamespace(
    name="NVIDIA H100",
    major=9,
    minor=0,
    total_memory=80 << 30,
    multi_processor_count=132,
    memory_clock_rate=2_619_000,
    memory_bus_width=5120,
    is_integrated=0,
    warp_size=32,
)


def install(patches: Patches, tracer: Tracer) -> None:
    for name, answer in _CUDA_ANSWERS.items():
        patches.attribute(torch.cuda, name, lambda *args, answer=answer, **kwargs: answer)
    if not torch.cuda.is_available():  # libraries cache what they conclude from these
        patches.attribute(torch.cuda, "get_device_properties", lambda *_, **__: _DEVICE_PROPERTIES)
    patches.attribute(torch, "Generator", _CpuGenerator)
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
    _follow_modules(patches, tracer)
    optimizers.install(patches, tracer)
    _see_through_scripts(patches)


class _AnyGenerator(type(torch._C.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, torch._C.Generator)


class _CpuGenerator(torch._C.Generator, metaclass=_AnyGenerator):
    def __new__(cls, device: Any = None) -> Any:
        return torch._C.Generator()


def _enter_inference_mode(self: Any) -> None:
    self._had_grad = torch.is_grad_enabled()
    torch.set_grad_enabled(self._had_grad and not self.mode)


def _leave_inference_mode(self: Any, *exception: Any) -> None:
    torch.set_grad_enabled(self._had_grad)


def _follow_modules(patches: Patches, tracer: Tracer) -> None:
    call = torch.nn.Module._call_impl
    inventory = tracer.inventory

    def call_in_scope(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        outer = tracer.scope
        if id(module) not in inventory.paths:
            with torch._C.DisableTorchFunction():
                inventory.add_module(
                    module, join(outer[-1] if outer else "", type(module).__name__)
                )
        path = inventory.paths[id(module)]
        tracer.scope += (path,) if path else ()
        try:
            result = call(module, *args, **kwargs)
        finally:
            tracer.scope = outer
        with torch._C.DisableTorchFunction():
            terms = [tracer.term(tracer.fake(x)) for _, x in named_tensors(result, objects=False)]
        tracer.trace.module_outputs.append((path, terms))
        return result

    patches.attribute(torch.nn.Module, "_call_impl", call_in_scope)
    # The wrappers' own work is on real devices, and concerns only gradients.
    for wrapper in (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel):
        patches.attribute(wrapper, "__init__", _wrap)
        patches.attribute(wrapper, "forward", lambda self, *a, **k: self.module(*a, **k))


def _wrap(self: Any, module: Any, *args: Any, **kwargs: Any) -> None:
    torch.nn.Module.__init__(self)
    self.module = module
    self.require_backward_grad_sync = True


def _see_through_scripts(patches: Patches) -> None:
    """A scripted function runs out of the mode's sight, so its source runs instead."""
    run_script = torch.jit.ScriptFunction.__call__

    def run_source(script: Any, /, *args: Any, **kwargs: Any) -> Any:
        original = getattr(script, "_torchdynamo_inline", None)
        return original(*args, **kwargs) if original else run_script(script, *args, **kwargs)

    patches.attribute(torch.jit.ScriptFunction, "__call__", run_source)
