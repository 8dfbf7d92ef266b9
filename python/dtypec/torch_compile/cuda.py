"""A launch on an NVIDIA GPU: PyTorch's allocator and current stream, and no waiting.

Outputs and the workspace come from the caching allocator, on the stream that the kernels are queued
on. So the workspace can be dropped at once, and in a capture it all belongs to the graph's pool.
The library makes the tensors' context current for each run, so any thread may launch.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from ..binding.executable import Executable

# They are never freed. A CUDA graph that captured one may be replayed after Dynamo has dropped it,
# and freeing waits for the device, which the garbage collector must not do inside a capture.
_executables: list[Executable] = []


class Cuda:
    def __init__(self, device: Any) -> None:
        index = device.index or 0
        # Nothing here may wait to look at a fault record. An assertion fails as eager's does: in
        # the next call that waits, and also when a CUDA graph is replayed.
        self.options: dict[str, Any] = {"gpu": index, "device_asserts": True}
        self.new_fault: Any = None
        self.stream: Callable[[], int] = functools.partial(
            torch._C._cuda_getCurrentRawStream, index
        )
        self.empty = _allocator(index)

    def adopt(self, executable: Executable) -> None:
        _executables.append(executable)


def _allocator(index: int) -> Callable[..., Any]:
    """Inductor's, which skips the dispatcher and allocates on the thread's current device."""
    on_current_device = torch._C._dynamo.guards._empty_strided_cuda
    if torch.cuda.device_count() == 1:
        return on_current_device  # type: ignore[no-any-return]
    current_device, device = torch._C._cuda_getDevice, torch.device("cuda", index)

    def empty(shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any) -> Any:
        if current_device() == index:
            return on_current_device(shape, strides, dtype)
        return torch.empty_strided(shape, strides, dtype=dtype, device=device)

    return empty
