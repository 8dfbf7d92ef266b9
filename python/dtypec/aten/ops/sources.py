"""Ops that make a tensor from numbers alone."""

from __future__ import annotations

from typing import Any

from ... import language
from ...language import Expression
from ...translation import Call
from ..table import as_traced, lowers

as_traced("arange")


def filled(call: Call, value: Any) -> Expression:
    return language.expand(language.call("cast", language.tensor(value), call.dtype), call.shape)


lowers("zeros zeros_like new_zeros")(lambda call, *args, **options: filled(call, 0))
lowers("ones ones_like new_ones")(lambda call, *args, **options: filled(call, 1))
lowers("full full_like new_full scalar_tensor")(lambda call, *args, **_: filled(call, args[-1]))
