"""Divides an ATen graph into regions that dtypec runs, and ops that are left to PyTorch.

Nodes are taken in order. One that dtypec can run joins the open region. Any other is left to
PyTorch at once, and closes the open region only if it needs one of its values. So in

    g = mm(x, a)    s = silu(g)    u = mm(x, b)    h = mul(s, u)    y = mm(h, c)

with the products left to PyTorch, silu and mul are one region, which runs just before the last.

A region holds all its inputs and outputs while it runs. So that memory is freed as early as in
eager PyTorch, a product that needs another product of the open region starts a new one. That also
cuts each layer of a model at the same places, so that the layers share their executables.

A view or a constant costs nothing to repeat, and is no region's input. Each region that needs it
has its own copy, and reads the tensor beneath the view.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Graph, Node

from ..aten.lowering import Declined, Lowered, Lowering, is_item
from ..aten.table import Cost
from ..errors import UntranslatableError
from ..sizes import Dim, Size


@dataclass(eq=False)
class Region:
    device: Any
    members: dict[Node, None] = field(default_factory=dict)  # in order
    # Found once the whole graph is divided:
    outputs: list[Node] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)  # all that the outputs need, views too
    inputs: list[Node] = field(default_factory=list)


@dataclass(frozen=True)
class Fallback:
    node: Node
    declined: Declined


class Partition:
    def __init__(self, graph: Graph) -> None:
        self.lowering = Lowering()
        self.lowered: dict[Node, Lowered] = {}
        self.steps: list[Region | Fallback] = []
        self.sizes: dict[Node, int | Size] = {}  # the nodes that are formulas of dims
        # Where each dim's value is found: in a number, or along a tensor's axis.
        self.dims: dict[Dim, tuple[Node, int | None]] = {}
        self._open: Region | None = None
        self._follows_product: set[Node] = set()  # among the open region's members
        self._order = {node: index for index, node in enumerate(graph.nodes)}
        for node in graph.nodes:
            self._place(node)
        self._close()
        self._find_boundaries(graph.output_node())

    def producer(self, node: Node) -> Lowered | None:
        """The lowered op whose result this node is."""
        return self.lowered.get(node.args[0] if is_item(node) else node)

    def reads(self, node: Node) -> tuple[Node, ...]:
        return node.args[:1] if is_item(node) else self.lowered[node].reads

    def is_view(self, node: Node) -> bool:
        lowered = self.producer(node)
        return lowered is not None and lowered.template.cost is Cost.VIEW

    def base(self, node: Node) -> Node:
        """The tensor that holds a view's elements."""
        while self.is_view(node):
            node = node.args[0]
        return node

    # ---- Placing each node

    def _place(self, node: Node) -> None:
        if node.op in ("placeholder", "get_attr"):
            self._find_dims(node)
        elif node.op == "output" or self._is_size(node) or (is_item(node) and self.producer(node)):
            pass
        elif isinstance(lowered := self._lower(node), Declined):
            self._leave_to_pytorch(node, lowered)
        else:
            self.lowered[node] = lowered
            if lowered.template.cost is not Cost.VIEW:
                self._fuse(node, lowered)

    def _lower(self, node: Node) -> Lowered | Declined:
        lowered = self.lowering.lower(node)
        if isinstance(lowered, Declined):
            return lowered
        if not lowered.template.dims <= self.dims.keys():
            return Declined("no input shows one of its sizes")
        if lowered.template.cost is Cost.COMPUTE and lowered.device.type == "cuda":
            return Declined("PyTorch calls NVIDIA's libraries for it")
        return lowered

    def _fuse(self, node: Node, lowered: Lowered) -> None:
        is_product = lowered.template.cost is Cost.COMPUTE
        follows_product = any(self.base(x) in self._follows_product for x in lowered.reads)
        if self._open and (self._open.device != lowered.device or (is_product and follows_product)):
            self._close()
        self._open = self._open or Region(lowered.device)
        results = [node, *filter(is_item, node.users)]
        self._open.members |= dict.fromkeys(results)
        if is_product or follows_product:
            self._follows_product.update(results)

    def _leave_to_pytorch(self, node: Node, declined: Declined) -> None:
        members = self._open.members if self._open else {}
        if _writes(node) or any(self.base(x) in members for x in node.all_input_nodes):
            self._close()
        self.steps.append(Fallback(node, declined))
        self._find_dims(node)

    def _close(self) -> None:
        if self._open:
            self.steps.append(self._open)
        self._open = None
        self._follows_product.clear()

    # ---- Sizes

    def _size(self, value: Any) -> int | Size | None:
        try:
            return self.lowering.types.size(value)  # type: ignore[no-any-return]
        except UntranslatableError:
            return None

    def _is_size(self, node: Node) -> bool:
        """Notes a size that follows from the dims, and so needs no tensor to be computed."""
        value = node.meta.get("val")
        size = self._size(value) if isinstance(value, torch.SymInt) else None
        if size is None or (isinstance(size, Size) and not set(size.dims) <= self.dims.keys()):
            return False
        self.sizes[node] = size
        return True

    def _find_dims(self, node: Node) -> None:
        value = node.meta.get("val")
        places: Iterable[tuple[int | None, Any]] = ()
        if isinstance(value, torch.SymInt):
            places = [(None, value)]
        elif isinstance(value, torch.Tensor) and not value.is_nested:
            places = enumerate(value.shape)
        for axis, symbolic in places:
            if isinstance(size := self._size(symbolic), Dim):
                self.dims.setdefault(size, (node, axis))

    # ---- What crosses each region's boundary

    def _find_boundaries(self, output: Node) -> None:
        """Goes backwards, since a value is an output only if a later step needs it."""
        needed = set(map(self.base, output.all_input_nodes))
        for step in reversed(self.steps):
            if isinstance(step, Fallback):
                needed.update(map(self.base, step.node.all_input_nodes))
                continue
            step.outputs = [node for node in step.members if node in needed]
            step.nodes = sorted(self._ancestors(step), key=self._order.__getitem__)
            inside = set(step.nodes)
            read = (x for node in step.nodes for x in self.reads(node) if x not in inside)
            step.inputs = list(dict.fromkeys(read))
            needed.update(step.inputs)
        self.steps = [x for x in self.steps if isinstance(x, Fallback) or x.outputs]

    def _ancestors(self, region: Region) -> Iterator[Node]:
        pending, seen = list(region.outputs), set(region.outputs)
        while pending:
            node = pending.pop()
            yield node
            for read in self.reads(node):
                if read not in seen and (read in region.members or self._is_free(read)):
                    seen.add(read)
                    pending.append(read)

    def _is_free(self, node: Node) -> bool:
        return self.is_view(node) or (node in self.lowered and not self.lowered[node].reads)


def _writes(node: Node) -> bool:
    """Whether it may change a tensor that the open region has yet to read."""
    if isinstance(node.target, torch._ops.OpOverload):
        return bool(node.target._schema.is_mutable)
    return isinstance(node.target, torch._ops.HigherOrderOperator)
