"""Finds the graphs to which AOTAutograd would give wrong results. They run as Dynamo made them."""

from __future__ import annotations

from torch import SymFloat
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import GlobalStateSource
from torch._functorch._aot_autograd.descriptors import SyntheticBaseAOTInput, ViewBaseAOTInput
from torch._guards import TracingContext
from torch.autograd import forward_ad
from torch.fx import GraphModule


class OverlappingInputsError(Exception):
    pass


def needs_tangents() -> bool:
    """Whether forward-mode differentiation is on, whose tangents a compiled graph would drop.

    Dynamo is asked to compile again when that changes.
    """
    if TracingContext.try_get():
        install_guard(GlobalStateSource().make_guard(GuardBuilder.DUAL_LEVEL))
    return bool(forward_ad._current_level >= 0)


def refuse_overlapping_inputs(graph: GraphModule) -> None:
    """If an input that is written to overlaps another, AOTAutograd makes them views of one tensor.

    It can then put the views that the graph returns in the wrong places.
    """
    inputs = (node.meta.get("desc") for node in graph.graph.find_nodes(op="placeholder"))
    if any(isinstance(x, SyntheticBaseAOTInput | ViewBaseAOTInput) for x in inputs):
        raise OverlappingInputsError


def restart_would_drop_a_write(module: GraphModule) -> bool:
    """Whether the graph has a statement such as `total.add_(1)`, on a 0-d f64 tensor on the CPU.

    AOTAutograd takes that tensor for a Python float, and has Dynamo start again to specialize it.
    PyTorch 2.10 then removes each unread node that gives the tensor, even one that writes to it.
    """
    unread = (x for x in module.graph.nodes if x.op != "placeholder" and not x.users)
    return any(
        isinstance(getattr(node.meta.get("example_value"), "item_memo", None), SymFloat)
        for node in unread
    )
