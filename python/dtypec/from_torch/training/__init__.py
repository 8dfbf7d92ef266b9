"""What a training loop does besides the model's passes: casts, optimizers, scalers and clipping."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...patches import Patches
from . import clipping, grouping, optimizers, scalers, stored

if TYPE_CHECKING:
    from ..tracer import Tracer


def install(patches: Patches, tracer: Tracer) -> None:
    for part in (stored, optimizers, scalers, clipping, grouping):
        part.install(patches, tracer)
