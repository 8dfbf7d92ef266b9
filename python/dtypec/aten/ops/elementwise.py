"""Elementwise ops and casts."""

from __future__ import annotations

from typing import Any

from ...language import Expression, Term
from ...translation import Call
from ..formula import apply, rounded, wide
from ..table import as_traced, lowers

as_traced("neg abs relu exp log reciprocal sqrt rsqrt sin cos tanh erf sigmoid silu gelu")
as_traced("add sub rsub mul div pow maximum minimum eq ne lt le gt ge where masked_fill")
as_traced("bitwise_not bitwise_and bitwise_or bitwise_xor")


@lowers("_to_copy")
def _to_copy(call: Call, x: Term, **options: Any) -> Expression:
    return rounded(call, x)


@lowers("silu_backward")
def _silu_backward(call: Call, grad: Term, x: Term) -> Expression:
    sigmoid = apply("sigmoid", wide(x))
    return rounded(call, wide(grad) * sigmoid * (1 + wide(x) * (1 - sigmoid)))
