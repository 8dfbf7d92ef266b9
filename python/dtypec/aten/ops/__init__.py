"""The translations of ATen's ops. Importing this fills the table."""

from . import elementwise, layout, products, reductions, sources

__all__ = ["elementwise", "layout", "products", "reductions", "sources"]
