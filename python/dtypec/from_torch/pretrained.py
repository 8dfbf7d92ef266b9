"""Models of transformers and diffusers: loading one, and the kernels that it would ask for."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch

from ..isolation.hooks import Table, each
from ..isolation.sandbox import Sandbox
from . import saving, unloaded
from .gpu.host import OnTheHost
from .tracer import Tracer
from .untraced import current_tracer, untraced
from .values import slot_of


def _from_pretrained(sandbox: Sandbox, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """It runs out of the mode's sight. Only an export, which writes the weights, reads them."""
    tracer = current_tracer()
    device_map = kwargs.pop("device_map", None)
    for placement in ("max_memory", "offload_folder"):
        kwargs.pop(placement, None)
    if not tracer:  # one model is loading another
        return function(*args, **kwargs)
    with saving.standing_in() as missed, untraced(), _on_the_host(reads=bool(tracer.guards)):
        loaded = function(*args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        if missed and tracer.guards:  # the trace saved these weights, so they have no values
            model.to("meta")
    if device_map is not None:
        model.hf_device_map = {"": torch.cuda.current_device()}
    if not tracer.guards:
        _declare(tracer, model, has_values=not missed)
    return loaded


@contextmanager
def _on_the_host(*, reads: bool) -> Iterator[None]:
    with ExitStack() as stack:
        if torch.get_default_device().type == "cuda":
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(OnTheHost())
        if not reads:
            # A mode is on for one thread.
            serial = {"HF_DEACTIVATE_ASYNC_LOAD": "1", "HF_ENABLE_PARALLEL_LOADING": "0"}
            stack.enter_context(mock.patch.dict(os.environ, serial))
            stack.enter_context(unloaded.SkipLargeOps())
        yield


def _declare(tracer: Tracer, model: Any, *, has_values: bool) -> None:
    """Done now, so that a finding gives this call as the origin of the weights' dtypes."""
    with torch._C.DisableTorchFunction():
        for tensor in (*model.parameters(), *model.buffers()):
            slot = slot_of(tracer.fake(tensor))
            if unloaded.is_large(tensor) or not has_values:
                slot.concrete = None


def _choose_attention(
    sandbox: Sandbox, function: Any, model: Any, /, attn_implementation: Any, *args: Any, **kw: Any
) -> Any:
    """FlashAttention is seldom installed on a machine that has no GPU."""
    is_flash = "flash" in str(attn_implementation)
    if is_flash and not any(map(importlib.util.find_spec, ("flash_attn", "flash_attn_interface"))):
        sandbox.guess(f"{attn_implementation} is not installed; the default attention is checked")
        attn_implementation = None
    return function(model, attn_implementation, *args, **kw)


def _keep_plain_layers(sandbox: Sandbox, function: Any, /, *args: Any, **kwargs: Any) -> None:
    """On a GPU transformers would download kernels for some. Its own code for them is checked."""


HOOKS: Table = {
    "transformers.modeling_utils:PreTrainedModel._check_and_adjust_attn_implementation": (
        _choose_attention
    ),
    **each(
        "transformers.integrations.hub_kernels", "kernelize lazy_load_kernel", _keep_plain_layers
    ),
    "transformers.modeling_utils:PreTrainedModel.from_pretrained": _from_pretrained,
    "diffusers.models.modeling_utils:ModelMixin.from_pretrained": _from_pretrained,
}
