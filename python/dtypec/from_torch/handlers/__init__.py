"""The calls that are no plain ops. Importing this fills their table."""

from . import autograd, batched, control, indexing, reading, storage, tensors
from .registry import HANDLERS

__all__ = [
    "HANDLERS",
    "autograd",
    "batched",
    "control",
    "indexing",
    "reading",
    "storage",
    "tensors",
]
