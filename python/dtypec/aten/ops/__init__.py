"""The translations of ATen's ops. Importing this fills the table."""

from . import (
    activations,
    elementwise,
    indexing,
    layout,
    losses,
    norms,
    products,
    reductions,
    sources,
)

__all__ = [
    "activations",
    "elementwise",
    "indexing",
    "layout",
    "losses",
    "norms",
    "products",
    "reductions",
    "sources",
]
