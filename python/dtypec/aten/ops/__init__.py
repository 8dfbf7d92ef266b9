"""The translations of ATen's ops. Importing this fills the table."""

from . import elementwise, indexing, layout, losses, norms, products, reductions, sources

__all__ = [
    "elementwise",
    "indexing",
    "layout",
    "losses",
    "norms",
    "products",
    "reductions",
    "sources",
]
