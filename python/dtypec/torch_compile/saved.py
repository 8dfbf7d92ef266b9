"""Divides a joint graph into a forward and a backward graph, and so decides what is saved.

The backward graph computes cheap values again, so it reads tensors that eager would not have kept,
and that the program is free to overwrite. If the graph itself does, a copy is saved. If the caller
does, the backward pass raises.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C._autograd import _top_saved_tensors_default_hooks as saved_tensor_hooks
from torch._dispatch.python import enable_python_dispatcher
from torch._functorch import config as functorch_config
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput, PlainAOTOutput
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


# ---- Results that share memory with a saved tensor


def results_to_watch(forward: Graph) -> list[int]:
    """The results that the caller could write to without autograd's noticing.

    A view that a graph returns is given a version counter of its own. So is the 3-d result of a
    linear layer, which the backward pass may read to compute something again.
    """
    output = forward.output_node()
    described = list(zip(output.args[0], output.meta.get("desc") or (), strict=False))
    saved = (x for x, role in described if type(role).__name__.startswith("SavedForBackwards"))
    tensors = (x for x in forward.nodes if fake(x) is not None)
    counts = Counter(storage for x in tensors for storage in writes.storages([x]))
    shared = {x for x in writes.storages(filter(None, saved)) if counts[x] > 1}
    return [
        role.idx
        for x, role in described
        if isinstance(role, PlainAOTOutput)
        and fake(x) is not None
        and writes.storages([x]) & shared
    ]


def watching(compiled: Callable[..., Any], indices: Sequence[int]) -> Callable[..., Any]:
    """The backward pass raises if one of these results has been written to since the call."""

    def run(*inputs: Any) -> Any:
        outputs = compiled(*inputs)
        if not saved_tensor_hooks(False):  # or else the hooks answer for what is saved
            counters = [_version_counter(outputs[index]) for index in indices]
            check = functools.partial(_check_versions, [(x, x._version) for x in counters])
            for node in _compiled_nodes(outputs):
                node.register_prehook(check)
        return outputs

    return run if indices else compiled


def _version_counter(x: Any) -> Any:
    """A tensor that counts the writes to x, and does not keep its memory."""
    counter = x.detach()
    counter.data = x.new_empty(0)
    return counter


def _compiled_nodes(outputs: Sequence[Any]) -> set[Any]:
    tensors = filter(torch.is_tensor, outputs)
    nodes = ((x if x._base is None else x._base).grad_fn for x in tensors)
    return {node for node in nodes if hasattr(node, "_forward_cls")}


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _check_versions(counters: Sequence[tuple[Any, int]], seeds: Any) -> None:
    if any(counter._version != version for counter, version in counters):
        raise RuntimeError(
            "a result of a compiled graph is needed for gradient computation, and has been "
            "modified by an inplace operation: write to a clone of it"
        )
