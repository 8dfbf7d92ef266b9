"""Corrects what PyTorch's fake kernels say wrongly about its real ones."""

from __future__ import annotations

from typing import Any

import torch
from torch.fx import Graph, Node

from .lowering import is_item

_NORMS = {
    "aten::native_layer_norm",
    "aten::native_group_norm",
    "aten::native_batch_norm",
    "aten::_native_batch_norm_legit.no_stats",
    "aten::_native_batch_norm_legit_functional",
    "aten::_native_batch_norm_legit_no_training",
    "aten::_batch_norm_with_update_functional",
    "aten::_batch_norm_no_update",
}
_COPIES = torch.ops.aten.detach.default, torch.ops.aten.alias.default


def correct_norms(graph: Graph) -> None:
    """On the CPU, a norm's statistics have the dtype of its parameters: f32 under autocast.

    The fake kernel gives the saved ones the input's dtype, so backward would be less exact than
    eager's. Do this before a joint graph is divided, so that both parts agree.
    """
    for node in graph.nodes:
        if isinstance(node.target, torch._ops.OpOverload) and node.target.name() in _NORMS:
            _correct(node)


def _correct(node: Node) -> None:
    given = (x.meta.get("val") for x in node.args[1:] if isinstance(x, Node))
    parameter = next(filter(torch.is_tensor, given), None)
    fakes = node.meta.get("val")
    if not fakes or parameter is None or parameter.device.type != "cpu":
        return
    node.meta["val"] = fakes[0], *(_with_dtype(x, parameter.dtype) for x in fakes[1:])
    for item in filter(is_item, node.users):
        if (fake := node.meta["val"][item.args[1]]) is not fakes[item.args[1]]:
            _set(item, fake)


def _with_dtype(fake: Any, dtype: Any) -> Any:
    if fake.dtype == dtype or not fake.is_floating_point():
        return fake
    with fake.fake_mode:
        return torch.empty(fake.shape, dtype=dtype, device=fake.device)


def _set(node: Node, fake: Any) -> None:
    node.meta["val"] = fake
    node.meta.pop("tensor_meta", None)
    for user in node.users:
        if user.target in _COPIES:
            _set(user, fake)
