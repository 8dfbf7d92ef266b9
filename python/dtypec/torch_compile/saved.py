"""Divides a joint graph into a forward and a backward graph, and so decides what is saved."""

from __future__ import annotations

from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._functorch import config as functorch_config
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import Graph, GraphModule, Node

from ..aten.fakes import correct_norms
from ..aten.rewrite import fake
from . import layouts, writes
from .cross_entropy import split_cross_entropies
from .dropout import split_dropouts

aten = torch.ops.aten


def forward_and_backward(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """AOTAutograd's `partition_fn`."""
    _drop_detaches(joint.graph)
    split_dropouts(joint.graph)
    split_cross_entropies(joint.graph)
    correct_norms(joint.graph)
    # Elementwise results that feed a product, such as activations, are computed again and not
    # saved. That more than pays for what a region holds while it runs.
    with functorch_config.patch(ban_recompute_materialized_backward=False):
        forward, backward = min_cut_rematerialization_partition(joint, *args, **kwargs)
    layouts.link_saved_tensors(forward, backward, kwargs["num_fwd_outputs"])
    # What the backward pass writes to must be the input itself.
    written = _written_inputs(forward.graph) - _written_inputs(backward.graph)
    _save_copies(forward, written, kwargs["num_fwd_outputs"])
    return forward, backward


def _drop_detaches(joint: Graph) -> None:
    """Autograd detaches each result that it saves, which would cost every call one more tensor."""
    for node in joint.find_nodes(op="call_function", target=aten.detach.default):
        if all(user.op != "output" for user in node.users):
            node.replace_all_uses_with(node.args[0])
            joint.erase_node(node)


def _written_inputs(graph: Graph) -> set[int]:
    """Their storages. The graph writes to some itself, and AOTAutograd to the others after it."""
    outputs = graph.output_node().meta.get("desc") or ()
    later = [x.mutated_input for x in outputs if isinstance(x, InputMutationAOTOutput)]
    inputs = [x for x in graph.find_nodes(op="placeholder") if x.meta.get("desc") in later]
    copies = graph.find_nodes(op="call_function", target=aten.copy_.default)
    return writes.storages([*inputs, *map(writes.target, copies)])


def _save_copies(forward: GraphModule, written: set[int], result_count: int) -> None:
    """The partitioner takes every input to keep its value. For

        y = x * (mean * 2)      mean.add_(1)

    it saves `mean`, from which the backward pass would compute another product than eager saved.
    """
    output = forward.graph.output_node()
    results, saved = output.args[0][:result_count], output.args[0][result_count:]
    copies = {x: _copy(x) for x in saved if fake(x) is not None and writes.storages([x]) & written}
    if copies:
        output.args = ((*results, *(copies.get(x, x) for x in saved)),)
        forward.recompile()


def _copy(node: Node) -> Node:
    """It is made as early as it can be, and so before any write."""
    following = node.next
    while following.op == "placeholder":
        following = following.next
    with node.graph.inserting_before(following):
        copy = node.graph.call_function(aten.clone.default, (node,))
    with fake(node).fake_mode, enable_python_dispatcher():
        copy.meta["val"] = fake(node).clone()
    return copy
