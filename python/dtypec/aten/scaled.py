"""Ops that take a 0-d tensor where eager PyTorch has a Python number, and round as it then would.

ATen's own `add`, `addcmul` and `addcdiv` take their factor only as a number, and `div` on CUDA
rounds a 0-d divisor to bf16. Only the passes that rewrite a graph make these ops. They run in
PyTorch if their region cannot.
"""

from __future__ import annotations

from typing import Any

import torch

from .. import language
from ..language import Term
from .formula import formula
from .table import RULES, AtenCall, lowers

_library = torch.library.Library("dtypec", "FRAGMENT")


def _define(name: str, operands: str, keyword: str | None) -> Any:
    """`keyword` is the one by which PyTorch's op takes the number."""

    def apply(function: Any, operands: Any, number: Any) -> Any:
        return function(*operands, **{keyword: number}) if keyword else function(*operands, number)

    def run(*args: Any) -> Any:
        return apply(getattr(torch, name), args[:-1], args[-1].item())

    @lowers(f"dtypec.{name}")
    def translate(call: AtenCall, *args: Term) -> Any:
        number = formula(language.cast(args[-1], args[-1].dtype))  # no Term, so it is not rounded
        return apply(RULES[name].translate, (call, *args[:-1]), number)

    tensors = ", ".join(f"Tensor {each}" for each in (*operands.split(), "number"))
    _library.define(f"{name}({tensors}) -> Tensor")
    _library.impl(name, run, "CompositeExplicitAutograd")
    return getattr(torch.ops.dtypec, name).default


add = _define("add", "x y", "alpha")
addcmul = _define("addcmul", "x a b", "value")
addcdiv = _define("addcdiv", "x a b", "value")
div = _define("div", "x", None)
