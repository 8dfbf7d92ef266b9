"""Puts together again the in-place ops that Dynamo takes apart.

So that a factor may be a tensor, Dynamo traces four ops as several, each of which then rounds:

    x.add_(y, alpha=s)             add(x, mul(y, s))
    x.addcmul_(a, b, value=s)      add(x, mul(mul(a, b), s))
    x.addcdiv_(a, b, value=s)      add(x, mul(div(a, b), s)), as is torch.addcdiv
    _foreach_lerp_(x, y, s)        add(x, mul(sub(y, x), s))

A user may have written those same ops, and only the source line tells. Later releases of PyTorch
have `fma` in place of the last two, which nobody writes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Graph, Node

from . import scaled
from .rewrite import fake, is_number, is_scalar, operands, replace, source_line, traced_function

aten = torch.ops.aten

# The op for a factor that is a number, its keyword there, and the op for one that is a tensor.
_Op = tuple[Any, str, Any]
_ADD = aten.add.Tensor, "alpha", scaled.add
_ADDCMUL = aten.addcmul.default, "value", scaled.addcmul
_ADDCDIV = aten.addcdiv.default, "value", scaled.addcdiv
_LERP = aten.lerp.Scalar, "weight", None


def recompose(graph: Graph) -> None:
    for node in list(graph.nodes):
        if parts := _as_multiply_add(node):
            _recompose(node, *parts)


def _as_multiply_add(node: Node) -> tuple[Any, ...]:
    """The x, y and s of `x + y * s`, if Dynamo made it."""
    if str(node.target) == "prims.fma.default":
        y, factor, x = node.args
        return x, y, factor
    product = operands(node, aten.add.Tensor) and operands(node.args[1], aten.mul.Tensor)
    if not product:
        return ()
    traced, line = traced_function(node), source_line(node)[1]
    if traced is torch._foreach_add_:
        is_dynamos = "_foreach_lerp_(" in line
    elif traced is torch.add:
        is_dynamos = "addcdiv(" in line
    else:
        is_dynamos = traced == "add_" and bool(line) and ("add_(" not in line or "alpha=" in line)
    return (node.args[0], *product) if is_dynamos else ()


def _recompose(node: Node, x: Node, y: Node, factor: Any) -> None:
    dtype = fake(node).dtype

    def keeps_dtype(operand: Any) -> bool:
        return is_scalar(operand) or (fake(operand) is not None and fake(operand).dtype == dtype)

    if not dtype.is_floating_point or fake(x) is None or fake(x).dtype != dtype:
        return
    for (on_number, keyword, on_tensor), others in _candidates(x, y, source_line(node)[1]):
        if not others or not all(map(keeps_dtype, others)):
            continue
        if is_number(factor):
            replace(node, on_number, x, *others, **{keyword: factor})
        elif is_scalar(factor) and on_tensor:
            replace(node, on_tensor, x, *others, factor)
        return


def _candidates(x: Node, y: Node, line: str) -> Iterator[tuple[_Op, tuple[Any, ...]]]:
    """What it may have been, with the operands after x."""
    if "_foreach_lerp_(" in line:
        ends = operands(y, aten.sub.Tensor)
        yield _LERP, ends[:1] if ends[1:] == (x,) and fake(y).dtype == fake(x).dtype else ()
        return
    if "alpha=" not in line:
        yield _ADDCMUL, operands(y, aten.mul.Tensor)
        yield _ADDCDIV, operands(y, aten.div.Tensor)
    yield _ADD, (y,)
