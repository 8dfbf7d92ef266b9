"""Keeps the interpolation of images whole while AOTAutograd traces.

PyTorch always decomposes it there into indexing, whose backward is a scatter of single elements.
That is many times slower than the op's own backward, and bilinear interpolation rounds otherwise
than in eager. The decompositions are kernels of the Python dispatcher, which only tracing uses.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._C import DispatchKey
from torch._decomp.decompositions import upsample_compute_output_size
from torch._prims_common import suggest_memory_format

_OPS = "upsample_nearest2d", "_upsample_nearest_exact2d", "upsample_bilinear2d"
_DECOMPOSING = DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd


@contextlib.contextmanager
def kept_whole() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name in _OPS:
            op, backward = (getattr(torch.ops.aten, name + end) for end in ("", "_backward"))
            with_size = functools.partial(_with_size, op.default)
            stack.enter_context(_kernels(op.vec, dict.fromkeys(_DECOMPOSING, with_size)))
            stack.enter_context(_kernels(op.default, dict.fromkeys(_DECOMPOSING)))
            if DispatchKey.Meta not in backward.default.py_kernels:
                stack.enter_context(_kernels(backward.default, {DispatchKey.Meta: _gradient}))
        yield


@contextlib.contextmanager
def _kernels(op: Any, changes: dict[Any, Any]) -> Iterator[None]:
    """None removes a kernel."""

    def install(kernels: dict[Any, Any]) -> None:
        op.py_kernels.clear()
        op.py_kernels.update({key: kernel for key, kernel in kernels.items() if kernel})
        op._dispatch_cache.clear()

    original = dict(op.py_kernels)
    install(original | changes)
    try:
        yield
    finally:
        install(original)


def _with_size(op: Any, x: Any, size: Any, *options: Any) -> Any:
    """As the op's `vec` overload in C++, but for symbolic sizes too."""
    *others, factors = options
    size = upsample_compute_output_size(x.shape, size, factors)
    return op(x, size, *others, *(factors or ()))


def _gradient(grad: Any, size: Any, input_size: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
    """The shape function in C++ takes no symbolic size."""
    layout = suggest_memory_format(grad)
    return torch.empty(input_size, dtype=grad.dtype, device=grad.device, memory_format=layout)
