"""Divides an ATen graph into regions that dtypec runs, and ops that are left to PyTorch.

Nodes are taken in order. One that dtypec can run joins the open region. Any other is left to
PyTorch at once, and closes the open region only if it needs one of its values. So in

    g = mm(x, a)    s = silu(g)    u = mm(x, b)    h = mul(s, u)    y = mm(h, c)

with the products left to PyTorch, silu and mul are one region, which runs just before the last.

A region holds all its inputs and outputs while it runs. That costs a forward graph nothing, since
its caller holds them too. But a backward graph must free activations as it makes gradients. So
there, a product that needs another product of the open region starts a new one. That cuts each
layer of a model at the same places, so that the layers share their executables. A batch norm's
gradient starts one too, since it stores what it reads anyway. In any graph, so does a strided
convolution: otherwise the workspace for the large, early images would be held with all the outputs.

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
from . import acceptance, writes
from .failure import fall_back

_BATCH_NORM_BACKWARD = torch.ops.aten.native_batch_norm_backward.default


@dataclass(eq=False)
class Region:
    device: Any
    members: dict[Node, None] = field(default_factory=dict)  # in order
    # Found once the whole graph is divided:
    outputs: list[Node] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)  # all that the outputs need, views too
    inputs: list[Node] = field(default_factory=list)  # the last are what `writes` write to
    writes: list[Node] = field(default_factory=list)  # the `copy_` nodes that it does in place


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
        self.in_place: dict[Node, Node] = {}  # values that later steps find in an input
        self._writes = writes.Writes(graph, self.lowering)
        self._is_backward = any(
            x.name.startswith("tangents") for x in graph.find_nodes(op="placeholder")
        )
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
        elif node in self._writes.nodes:
            pass  # it is given a region once all the readers of its input are placed
        elif node.op == "output" or self._is_size(node) or (is_item(node) and self.producer(node)):
            pass
        elif isinstance(lowered := self._lower(node), Declined):
            self._leave_to_pytorch(node, lowered)
        else:
            self.lowered[node] = lowered
            if lowered.template.cost is not Cost.VIEW:
                self._fuse(node, lowered)

    def _lower(self, node: Node) -> Lowered | Declined:
        try:
            lowered = self.lowering.lower(node)
        except Exception as error:  # noqa: BLE001 - a bug in its translation
            return Declined(f"dtypec failed: {fall_back(str(node.target), error)}")
        if isinstance(lowered, Declined):
            return lowered
        if not lowered.template.dims <= self.dims.keys():
            return Declined("no input shows one of its sizes")
        if lowered.template.cost is Cost.COMPUTE and lowered.device.type == "cuda":
            return Declined("PyTorch calls NVIDIA's libraries for it")
        if refusal := acceptance.refusal(node):
            return Declined(f"PyTorch refuses its dtypes: {refusal}")
        return lowered

    def _fuse(self, node: Node, lowered: Lowered) -> None:
        is_product = lowered.template.cost is Cost.COMPUTE or node.target is _BATCH_NORM_BACKWARD
        may_start = is_product if self._is_backward else _is_strided_convolution(node)
        follows_product = any(self.base(x) in self._follows_product for x in lowered.reads)
        if self._open and (self._open.device != lowered.device or (may_start and follows_product)):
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
        pending = {write: self.base(writes.value(write)) for write in self._writes.nodes}
        read_later: set[int] = set()  # storages
        for step in reversed(self.steps):
            if isinstance(step, Fallback):
                inputs = step.node.all_input_nodes
            else:
                needed.update(self._take_writes(step, pending, read_later))
                self._find_contents(step, needed)
                inputs = step.inputs
            needed.update(map(self.base, inputs))
            read_later |= writes.storages(inputs if pending else ())
        self.steps += self._last_regions(pending)
        self.steps = [x for x in self.steps if isinstance(x, Fallback) or x.outputs or x.writes]

    def _take_writes(
        self, region: Region, pending: dict[Node, Node], read_later: set[int]
    ) -> list[Node]:
        """Gives it the writes of its own values. Returns the values whose writes must wait."""
        waiting = []
        for write, base in list(pending.items()):
            if base in region.members and writes.storages([write]) & read_later:
                waiting.append(base)
            elif base in region.members:
                region.writes.append(write)
                del pending[write]
                if writes.value(write) is base and self._writes.can_stand_in(write):
                    self.in_place[base] = writes.target(write)
        return [x for x in waiting if not self._is_free(x)]

    def _last_regions(self, waiting: Iterable[Node]) -> Iterable[Region]:
        regions: dict[Any, Region] = {}
        for write in waiting:
            device = self.lowering.type_of(writes.target(write)).device
            regions.setdefault(device, Region(device)).writes.append(write)
        for region in regions.values():
            self._find_contents(region, set())
        return regions.values()

    def _find_contents(self, region: Region, needed: set[Node]) -> None:
        region.outputs = [x for x in region.members if x in needed and x not in self.in_place]
        values = list(map(writes.value, region.writes))
        made = (x for x in values if x in region.members or self._is_free(x))
        roots = {*region.outputs, *made}
        region.nodes = sorted(self._ancestors(region, roots), key=self._order.__getitem__)
        states = list(map(writes.target, region.writes))
        inside = {*region.nodes, *states}
        read = (*(x for node in region.nodes for x in self.reads(node)), *values)
        region.inputs = [*dict.fromkeys(x for x in read if x not in inside), *states]

    def _ancestors(self, region: Region, roots: set[Node]) -> Iterator[Node]:
        pending, seen = list(roots), set(roots)
        while pending:
            node = pending.pop()
            yield node
            for read in self.reads(node):
                if read not in seen and (read in region.members or self._is_free(read)):
                    seen.add(read)
                    pending.append(read)

    def _is_free(self, node: Node) -> bool:
        return self.is_view(node) or (node in self.lowered and not self.lowered[node].reads)


def _is_strided_convolution(node: Node) -> bool:
    return node.target is torch.ops.aten.convolution.default and set(node.args[3]) != {1}


def _writes(node: Node) -> bool:
    """Whether it may change a tensor that the open region has yet to read."""
    if isinstance(node.target, torch._ops.OpOverload):
        return bool(node.target._schema.is_mutable)
    return isinstance(node.target, torch._ops.HigherOrderOperator)
