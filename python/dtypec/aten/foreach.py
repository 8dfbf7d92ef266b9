"""Replaces each `_foreach_` op in a graph with one op for each of its tensors.

    a, b = _foreach_add.ScalarList([x, y], [1, 2])     becomes     a = add(x, 1); b = add(y, 2)

That is how PyTorch defines them, so the roundings are those of the per-tensor translations. Each
tensor's ops then fuse, and the plan makes kernels with one formula into one launch again: see
codegen/plan/multi_tensor.c.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, Node

from .lowering import is_item
from .rewrite import fake, is_number, is_view_op, traced_function

aten = torch.ops.aten

_PREFIX = "_foreach_"
_UNSCALE = aten._amp_foreach_non_finite_check_and_unscale.default

# An op, with its arguments and keywords.
_Call = tuple[Any, tuple[Any, ...], dict[str, Any]]


def _either(on_tensor: Any, on_number: Any) -> Callable[..., _Call]:
    """An op whose last operand is a tensor or a number."""
    return lambda *args: (on_tensor if _is_tensor(args[-1]) else on_number, args, {})


def _arithmetic(op: Any) -> Callable[..., _Call]:
    return lambda *args, **options: (op.Tensor, args, options)


def _scaled(op: Any) -> Callable[..., _Call]:
    return lambda x, a, b, value=1: (op.default, (x, a, b), {"value": value})


def _pow(base: Any, exponent: Any) -> _Call:
    if not _is_tensor(base):
        return aten.pow.Scalar, (base, exponent), {}
    return _either(aten.pow.Tensor_Tensor, aten.pow.Tensor_Scalar)(base, exponent)


def _multiply_in_place(x: Node, factor: Any) -> _Call:
    """The CPU's kernel takes a number as its first operand, which rounds it to the dtype of x."""
    return aten.mul.Tensor, (factor, x) if is_number(factor) else (x, factor), {}


def _norm(x: Node, order: float = 2, dtype: Any = None) -> _Call:
    return aten.linalg_vector_norm.default, (x, order), {"dtype": dtype}


_UNARY = (
    "abs acos asin atan ceil clone cos cosh erf erfc exp expm1 floor frac lgamma log log10 log1p "
    "log2 max neg reciprocal round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc"
).split()

_PER_TENSOR: dict[str, Callable[..., _Call]] = {
    **{name: _arithmetic(getattr(aten, name)) for name in ("add", "sub", "mul", "div")},
    "addcmul": _scaled(aten.addcmul),
    "addcdiv": _scaled(aten.addcdiv),
    "lerp": _either(aten.lerp.Tensor, aten.lerp.Scalar),
    "maximum": _either(aten.maximum.default, aten.clamp_min.default),
    "minimum": _either(aten.minimum.default, aten.clamp_max.default),
    "clamp_min": _either(aten.clamp_min.Tensor, aten.clamp_min.default),
    "clamp_max": _either(aten.clamp_max.Tensor, aten.clamp_max.default),
    "pow": _pow,
    "norm": _norm,
    "copy": lambda *args, **options: (aten.copy.default, args, options),
    "zero": lambda x: (aten.zeros_like.default, (x,), {}),
}


def expand_foreach(graph: Graph) -> None:
    for node in list(graph.nodes):
        per_tensor = _per_tensor(node)
        if per_tensor:
            _expand(node, per_tensor)
    for node in graph.find_nodes(op="call_function", target=_UNSCALE):
        _unscale_in_place(node)


def _per_tensor(node: Node) -> Callable[..., _Call] | None:
    """None for an op that is to stay as it is."""
    op = node.target
    if not isinstance(op, torch._ops.OpOverload) or not op.name().startswith("aten::" + _PREFIX):
        return None
    if op._schema.is_mutable or "val" not in node.meta or not all(map(is_item, node.users)):
        return None
    if op in (aten._foreach_addcmul.Tensor, aten._foreach_addcdiv.Tensor):
        return None  # PyTorch reads their factors on the host
    name = op.overloadpacket.__name__.removeprefix(_PREFIX)
    if name in ("norm", "max") and any(x.is_cuda for x in node.meta["val"]):
        return None  # a reduction of ours would be a launch for each tensor
    if traced_function(node) is torch._foreach_mul_ and all(x.is_cpu for x in node.meta["val"]):
        return _multiply_in_place
    if name in _UNARY:
        return lambda x, **options: (getattr(aten, name).default, (x,), options)
    return _PER_TENSOR.get(name)


def _expand(node: Node, per_tensor: Callable[..., _Call]) -> None:
    graph = node.graph
    for item in list(node.users):
        index = item.args[1]
        args = (each[index] if isinstance(each, list | tuple) else each for each in node.args)
        with graph.inserting_before(node):
            own = graph.call_function(*per_tensor(*args, **node.kwargs))
        own.meta = node.meta | {"val": node.meta["val"][index]}
        item.replace_all_uses_with(own)
        graph.erase_node(item)
    graph.erase_node(node)


def _unscale_in_place(node: Node) -> None:
    """GradScaler's op is a few launches of PyTorch's, but its pure form first copies each gradient.

    It may write to inputs that the graph overwrites anyway, and that nothing else reads.
    """
    gradients, found, _ = node.args
    copy = aten.copy_.default
    for x in (*gradients, found):
        others = [user for user in x.users if user is not node]
        if x.op != "placeholder" or [(y.target, y.args[0]) for y in others] != [(copy, x)]:
            return
    results = {y: found for y in node.users if y.args[1] == 1}
    lists = [y for y in node.users if y not in results]
    results |= {item: gradients[item.args[1]] for y in lists for item in y.users}
    if any(user.op == "output" or is_view_op(user) for result in results for user in result.users):
        return
    for result, x in results.items():
        for user in result.replace_all_uses_with(x):
            if user.target is copy and user.args[0] is x:
                user.replace_all_uses_with(x)
                node.graph.erase_node(user)
    for each in (*results, *lists):
        node.graph.erase_node(each)
    node.target, node.meta["val"] = aten._amp_foreach_non_finite_check_and_unscale_.default, None


def _is_tensor(argument: Any) -> bool:
    return fake(argument) is not None
