"""The translations of ATen's ops. Importing this fills the table."""

from . import (
    activations,
    batch_norm,
    convolution,
    elementwise,
    indexing,
    layout,
    losses,
    norms,
    pooling,
    products,
    reductions,
    resampling,
    sources,
)

__all__ = [
    "activations",
    "batch_norm",
    "convolution",
    "elementwise",
    "indexing",
    "layout",
    "losses",
    "norms",
    "pooling",
    "products",
    "reductions",
    "resampling",
    "sources",
]
