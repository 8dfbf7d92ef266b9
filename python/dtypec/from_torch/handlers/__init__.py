"""The calls that are no plain ops. Importing this fills their table."""

from . import autograd, batched, control, devices, indexing, reading, shapes, storage, tensors
from .registry import HANDLERS

__all__ = [
    "HANDLERS",
    "autograd",
    "batched",
    "control",
    "devices",
    "indexing",
    "reading",
    "shapes",
    "storage",
    "tensors",
]
