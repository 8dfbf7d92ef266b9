"""Roundings that differ between releases of PyTorch. Each is found by running the kernel once."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes


def _probe(question: Callable[[], Any]) -> Callable[[], bool]:
    @functools.cache
    def ask() -> bool:
        with _disable_current_modes():  # a graph is lowered among fake tensors
            return bool(question())

    return ask


def _bf16(value: float) -> Any:
    return torch.full((1,), value, dtype=torch.bfloat16, device="cpu")


@_probe
def fp8_saturates() -> Any:
    """Whether a number that is too large for f8e4m3 becomes the largest one, and not NaN."""
    return _bf16(1000).to(torch.float8_e4m3fn).float().isfinite()


@_probe
def softshrink_rounds_its_bound() -> Any:
    return torch.nn.functional.softshrink(_bf16(0.3), 0.3) == 0


@_probe
def short_loops_round_each_step() -> Any:
    """Whether the CPU's 16-bit kernels have a scalar loop, for fewer elements than two vectors."""
    return _bf16(1).add(_bf16(3), alpha=-1 / 3) == 0
