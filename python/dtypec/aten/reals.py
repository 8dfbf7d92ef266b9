"""Python floats that are computed from run-time sizes, as 2 / (n - 1) in a variance's gradient is.

The kernel computes such a number itself, in f64. Most translations look at a number's value, so
only those of a few ops are given one.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Node

from .. import language
from ..errors import UntranslatableError
from .formula import Formula, apply, formula
from .types import Types

_TAKERS = {"add", "sub", "rsub", "mul", "div", "full", "full_like", "new_full", "scalar_tensor"}

# By the name of the sympy class.
_OPERATORS = {
    "Add": "add",
    "Mul": "mul",
    "FloatTrueDiv": "div",
    "IntTrueDiv": "div",
    "FloatPow": "pow",
    "Pow": "pow",
}


def arguments(node: Node, types: Types) -> tuple[Any, ...]:
    """A node's positional arguments, with an expression for each such float that its op takes."""
    if node.target.overloadpacket.__name__ not in _TAKERS:
        return tuple(node.args)
    values = (x.meta.get("val") if isinstance(x, Node) else x for x in node.args)
    return tuple(
        _expression(value, types) if isinstance(value, torch.SymFloat) else argument
        for argument, value in zip(node.args, values, strict=True)
    )


def value_of(number: Any, dims: Mapping[str, int]) -> float:
    """Of such a float, in a run with these sizes."""
    expression = number.node.expr
    return float(expression.subs({x: dims[x.name] for x in expression.free_symbols}))


def _expression(value: Any, types: Types) -> Formula:
    def convert(part: Any) -> Formula:
        name = type(part).__name__
        if part.is_Number:
            return formula(language.cast(float(part), "f64"))
        if part.is_integer:
            return formula(language.cast(types.size_of(part, value.node.shape_env), "f64"))
        if name == "ToFloat":
            return convert(part.args[0])
        if name == "OpaqueUnaryFn_sqrt":
            return apply("sqrt", convert(part.args[0]))
        if name not in _OPERATORS:
            raise UntranslatableError("an argument is known only at run time")
        return functools.reduce(functools.partial(apply, _OPERATORS[name]), map(convert, part.args))

    return convert(value.node.expr)
