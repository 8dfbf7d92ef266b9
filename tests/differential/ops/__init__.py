"""The steps that random graphs are made of. Importing a family registers its own."""

from . import (
    attention,
    control,
    elementwise,
    indexing,
    layers,
    layout,
    reductions,
    resampling,
    sources,
)
from .registry import STEPS, WEIGHTS

__all__ = [
    "STEPS",
    "WEIGHTS",
    "attention",
    "control",
    "elementwise",
    "indexing",
    "layers",
    "layout",
    "reductions",
    "resampling",
    "sources",
]
