"""Keeps on the CPU what untraced code would move to the pretended GPU.

That code is a library that loads a model, or another thread, such as one that prefetches batches.
"""

from __future__ import annotations

import threading
from typing import Any

import torch

from ...patches import Patches
from . import driver

_MOVES = (torch.Tensor.cuda, torch.Tensor.cpu, torch.Tensor.pin_memory, torch.Tensor.record_stream)


class OnTheHost(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if not driver.is_pretending():  # a thread may outlive the trace
            return function(*args, **kwargs)
        if function in _MOVES:
            return args[0]
        host = "cpu"
        if function is torch.Tensor.to:
            host = "meta" if args[0].is_meta else host
            args = (*(_instead_of_gpu(each, host) for each in args[:2]), *args[2:])
        elif function is torch._C._nn._parse_to:
            args = (*(_instead_of_gpu(each, host) for each in args[:1]), *args[1:])
        if "device" in kwargs:
            kwargs = kwargs | {"device": _instead_of_gpu(kwargs["device"], host)}
        if "pin_memory" in kwargs:
            kwargs = kwargs | {"pin_memory": False}
        return function(*args, **kwargs)


def _instead_of_gpu(value: Any, host: str) -> Any:
    is_gpu = isinstance(value, str | torch.device) and str(value).startswith("cuda")
    return host if is_gpu or type(value) is int else value


def install(patches: Patches) -> None:
    bootstrap = vars(threading.Thread)["_bootstrap_inner"]

    def bootstrap_on_the_host(thread: threading.Thread) -> None:
        with OnTheHost():
            bootstrap(thread)

    patches.attribute(threading.Thread, "_bootstrap_inner", bootstrap_on_the_host)
