"""State that a script's main() changes where no snapshot reaches: in PyTorch, or in native code."""

from __future__ import annotations

import functools
import sys
from typing import Any

import torch
import torch.distributed._composable_state

from ..isolation.hooks import Table
from ..isolation.sandbox import Sandbox
from ..patches import Patches
from .values import is_traced

_FLAGS = {
    torch.backends.cudnn: "enabled benchmark deterministic",
    torch.backends.cuda.matmul: (
        "allow_fp16_reduced_precision_reduction allow_bf16_reduced_precision_reduction"
    ),
}
_PRECISIONS = [("generic", "all")] + [
    (backend, op) for backend in ("cuda", "mkldnn") for op in ("all", "matmul", "conv", "rnn")
]
_ACCELERATE_SINGLETONS = ("PartialState", "AcceleratorState", "GradientState")


def preserve(patches: Patches) -> None:
    def keep(get: Any, put: Any) -> None:
        before = get()
        patches.callback(lambda: get() == before or put(before))

    keep(torch.get_default_dtype, torch.set_default_dtype)
    keep(torch.get_num_threads, torch.set_num_threads)
    keep(torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode)
    keep(torch.is_anomaly_enabled, torch.set_anomaly_enabled)
    keep(_default_device, torch.set_default_device)
    keep(_precisions, _set_precisions)
    for owner, names in _FLAGS.items():
        for name in names.split():
            keep(functools.partial(getattr, owner, name), functools.partial(setattr, owner, name))
    for module in ("torch.nn.modules.module", "torch.optim.optimizer"):
        for name, hooks in vars(sys.modules[module]).items():
            if name.startswith("_global_") and isinstance(hooks, dict):
                patches.contents(hooks)
    patches.contents(torch.distributed._composable_state._module_state_mapping.data)
    patches.callback(_reset_accelerate, {id(state): dict(state) for state in _accelerate_states()})


def _default_device() -> Any:
    context = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)
    return context and context.device


def _precisions() -> tuple[Any, ...]:
    """TF32 has an old interface and a new one, and the old getters raise if the two disagree."""
    old = []
    for get in (torch.get_float32_matmul_precision, torch._C._get_cudnn_allow_tf32):
        try:
            old.append(get())
        except RuntimeError:
            old.append(None)
    return *old, [torch._C._get_fp32_precision_getter(*key) for key in _PRECISIONS]


def _set_precisions(precisions: tuple[Any, ...]) -> None:
    matmul, cudnn, new = precisions
    if matmul is not None:
        torch.set_float32_matmul_precision(matmul)
    if cudnn is not None:
        torch._C._set_cudnn_allow_tf32(cudnn)
    for key, precision in zip(_PRECISIONS, new, strict=True):
        torch._C._set_fp32_precision_setter(*key, precision)


def _accelerate_states() -> list[Any]:
    module = sys.modules.get("accelerate.state")
    return [getattr(module, name)._shared_state for name in _ACCELERATE_SINGLETONS if module]


def _reset_accelerate(before: dict[int, dict[str, Any]]) -> None:
    for state in _accelerate_states():
        state.clear()
        state.update(before.get(id(state), {}))


def _swap(sandbox: Sandbox, function: Any, /, t1: Any, t2: Any) -> None:
    """Module.to does this to a sharded weight, and no mode would see it."""
    t1.data, t2.data = t2.data, t1.data


def _resume_random_state(sandbox: Sandbox, function: Any, /, new_state: Any) -> None:
    if not is_traced(new_state):
        function(new_state)


HOOKS: Table = {
    "torch.utils:swap_tensors": _swap,
    "torch.random:set_rng_state": _resume_random_state,
    "torch.nn.parallel.distributed:DistributedDataParallel.register_comm_hook": (
        lambda *args, **kwargs: None
    ),
}
