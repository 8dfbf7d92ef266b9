"""The translations of PyTorch's ops. Importing this fills the table."""

from . import (
    distributions,
    elementwise,
    indexing,
    layers,
    layout,
    losses,
    products,
    recurrent,
    reductions,
    resampling,
    selection,
    sources,
    windows,
)

__all__ = [
    "distributions",
    "elementwise",
    "indexing",
    "layers",
    "layout",
    "losses",
    "products",
    "recurrent",
    "reductions",
    "resampling",
    "selection",
    "sources",
    "windows",
]
