"""Asks the builder what JAX's promotion gives, so that the importer needs no table of its own.

jax.numpy writes each promotion into the jaxpr as a cast, or as the result dtype of a product. The
importer leaves out those that the builder would arrive at by itself. The builder then reports them
as promotions, and not as dtypes that the user chose.
"""

from __future__ import annotations

import functools

from .. import language
from ..binding import builder as api
from ..binding.runtime import DTYPES


@functools.cache
def result_dtype(op: str, *dtypes: str) -> str:
    """Of an op on vectors of these dtypes, or nothing if it is refused."""
    builder = api.Builder("DT_JAX_X64")
    try:
        vectors = [
            builder.apply(0, "full", [api.string(language.enumerator(dtype)), api.sizes([1])])[0]
            for dtype in dtypes
        ]
        code: int = builder.apply(0, op, [api.value(x.value) for x in vectors])[0].dtype
    except (api.RefusedError, language.UntranslatableError):
        return ""
    return DTYPES[code]
