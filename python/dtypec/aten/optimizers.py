"""Gives the steps of torch.optim the arithmetic that they have in eager PyTorch.

Eagerly, an optimizer reads its step count and works out its corrections in Python floats. Dynamo
traces another branch, which keeps them in 0-d tensors of f32. There `1 - 0.999 ** step` loses five
digits, and Adam's update is also rearranged. So here the corrections are computed in f64, and Adam
gets its eager form back:

    traced   p + m / (sqrt(v) / (root * size) + eps / size)
    or       p + m / ((sqrt(v) / root + eps) / size)
    eager    p + size * m / (sqrt(v) / root + eps)

Only ops that were traced from torch/optim are changed.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from torch.fx import Graph, Node

from . import scaled
from .rewrite import empty_like, fake, insert, is_number, is_scalar, operands, replace, source_line

aten = torch.ops.aten

_FOLDER = Path(torch.optim.__file__).parent
_ADAM = str(_FOLDER / "adam.py")
_SCALED = (scaled.add, scaled.addcmul, scaled.addcdiv, scaled.div)
_ARITHMETIC = {
    getattr(aten, name) for name in "add sub rsub mul div neg reciprocal sqrt pow".split()
}


def restore_optimizers(graph: Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=aten.addcdiv.default):
        if source_line(node)[0] == _ADAM and node.kwargs.get("value", 1) == 1:
            _restore_adam(node)
    sums = graph.find_nodes(op="call_function", target=aten.add.Tensor)
    if steps := set(filter(_counts_a_step, sums)):
        _widen(graph, steps)


# ---- Adam


def _restore_adam(update: Node) -> None:
    parameter, average, denominator = update.args
    parts = _single_tensor_form(denominator) or _foreach_form(denominator)
    if not parts:
        return
    deviation, root, eps, size = parts
    if is_scalar(root) and is_number(eps) and is_scalar(size):
        corrected = insert(update, denominator, scaled.div, deviation, root)
        padded = insert(update, denominator, aten.add.Tensor, corrected, eps)
        replace(update, scaled.addcdiv, parameter, average, padded, size)


def _single_tensor_form(denominator: Any) -> tuple[Any, ...]:
    try:
        quotient, padding = operands(denominator, aten.add.Tensor)
        deviation, product = operands(quotient, aten.div.Tensor)
        root, size = operands(product, aten.mul.Tensor)
        inverse, eps = operands(padding, aten.mul.Tensor)
    except ValueError:
        return ()
    is_adams = operands(inverse, aten.reciprocal.default) == (size,)
    return (deviation, root, eps, size) if is_adams else ()


def _foreach_form(denominator: Any) -> tuple[Any, ...]:
    try:
        padded, size = operands(denominator, aten.div.Tensor)
        corrected, eps = operands(padded, aten.add.Tensor)
        deviation, root = operands(corrected, aten.div.Tensor)
    except ValueError:
        return ()
    return deviation, root, eps, size


# ---- Corrections in f64


def _is_correction(node: Node) -> bool:
    return (
        getattr(node.target, "overloadpacket", None) in _ARITHMETIC
        and is_scalar(node)
        and fake(node).dtype == torch.float32
        and source_line(node)[0].startswith(f"{_FOLDER}/")
    )


def _counts_a_step(add: Node) -> bool:
    count, amount = add.args
    return amount == 1 and getattr(count, "op", "") == "placeholder" and _is_correction(add)


def _widen(graph: Graph, steps: set[Node]) -> None:
    """Computes in f64 all the 0-d arithmetic that follows from the steps' new counts."""
    wide: set[Node] = set()
    casts: dict[Node, Node] = {}

    def cast(x: Node, user: Node, dtype: Any) -> None:
        if x not in casts:
            casts[x] = insert(user, x, aten._to_copy.default, x, dtype=dtype)
        user.replace_input_with(x, casts[x])

    for node in list(graph.nodes):
        given = [x for x in node.all_input_nodes if x in wide]
        if (given or not steps.isdisjoint(node.all_input_nodes)) and _is_correction(node):
            for x in node.all_input_nodes:
                if x not in wide and is_scalar(x):
                    cast(x, node, torch.float64)
            node.meta["val"] = empty_like(fake(node), torch.float64)
            wide.add(node)
            continue
        for x in given:
            if node.target not in _SCALED or x in node.args[:-1]:
                cast(x, node, torch.float32)
