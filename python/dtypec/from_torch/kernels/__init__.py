"""Kernels that run outside PyTorch's dispatcher: Triton's, and compiled extensions'.

Such a kernel would follow the pointers of tensors that have no data, so it is never run. Its call
is counted as an op taken on trust, and the tensors that it may write to get unknown values.
"""

from __future__ import annotations

from ...isolation.hooks import Table
from . import extensions, triton_launches


def hooks() -> Table:
    return {**triton_launches.HOOKS, **extensions.HOOKS, **extensions.hooks_of_imported()}
