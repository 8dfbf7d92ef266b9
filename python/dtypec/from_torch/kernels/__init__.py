"""Kernels that are not PyTorch's own.

    triton_launches.py, extensions.py   those that run outside PyTorch's dispatcher
    custom_ops.py, trials.py            the ops of torch.library
    attention.py                        FlashAttention and xFormers
    signed.py                           holds any of them to the signature that a user gave it

A compiled kernel would follow the pointers of tensors that have no data, so it is never run on
them. Without a signature, its call is counted as an op taken on trust, and the tensors that it may
write to get unknown values.
"""

from __future__ import annotations

from ...isolation.hooks import Table
from . import attention, extensions, triton_launches
from .signed import Kernels

__all__ = ["Kernels", "hooks"]


def hooks() -> Table:
    fixed = {**attention.HOOKS, **triton_launches.HOOKS, **extensions.HOOKS}
    return {**fixed, **extensions.hooks_of_imported()}
