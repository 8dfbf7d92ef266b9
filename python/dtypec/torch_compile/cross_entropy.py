"""Keeps a cross-entropy's log-probabilities out of memory.

They are as large as the logits, which in a language model are the largest tensor. Eager writes them
only for `nll_loss` to pick one from each row, and keeps them for the backward pass. This pass
spells out `log_softmax` with the same roundings:

    top = amax(x)
    y = (x - top) - log(sum(exp(x - top)))

and tells the partitioner to compute y again, from the logits and two numbers a row. The forward
pass then computes only the elements that it picks, and the backward pass is still one kernel.
"""

from __future__ import annotations

import functools

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils.checkpoint import CheckpointPolicy

from ..aten.rewrite import insert_traced

aten = torch.ops.aten
_LOSS_OPS = {
    aten.nll_loss_forward.default,
    aten.nll_loss_backward.default,
    aten.nll_loss2d_forward.default,
    aten.nll_loss2d_backward.default,
    aten._log_softmax_backward_data.default,
}


def split_cross_entropies(graph: Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=aten._log_softmax.default):
        if _can_split(node) and all(user.target in _LOSS_OPS for user in node.users):
            _split(node)


def _can_split(node: Node) -> bool:
    """In 16 bits, each of the new ops would round. A checkpoint already says what is kept."""
    logits = node.args[0].meta.get("val")
    if not isinstance(logits, torch.Tensor) or "recompute" in node.meta or node.args[2]:
        return False
    if logits.layout is not torch.strided or logits.dtype is not torch.float32 or logits.ndim < 2:
        return False
    return logits.device.type in ("cpu", "cuda") and statically_known_true(logits.numel() > 0)


def _split(node: Node) -> None:
    x, dim, _ = node.args
    insert = functools.partial(insert_traced, node)
    top = insert(aten.amax.default, x, [dim], True)
    weights = insert(aten.exp.default, insert(aten.sub.Tensor, x, top))
    total = insert(aten.log.default, insert(aten.sum.dim_IntList, weights, [dim], True))
    # `rsub` is not merged with the `sub` above. A value that two kernels shared would be stored.
    shifted = insert(aten.rsub.Tensor, top, x)
    logs = insert(aten.sub.Tensor, shifted, total)
    shifted.meta["recompute"] = logs.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
    node.replace_all_uses_with(logs)
    node.graph.erase_node(node)
