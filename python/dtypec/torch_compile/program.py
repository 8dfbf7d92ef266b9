"""Writes the function that runs a compiled graph.

It is another FX graph, so PyTorch generates its Python, and drops each tensor after its last use.
Views and sizes appear in it only where an op of PyTorch's, or the caller, needs them.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Graph, GraphModule, Node
from torch.fx.graph import _BoxedCodeGen
from torch.fx.node import map_aggregate
from torch.utils._pytree import tree_leaves

from .. import sizes
from ..aten.fakes import correct_norms
from ..aten.foreach import expand_foreach
from ..aten.optimizers import restore_optimizers
from ..aten.recompose import recompose
from ..sizes import Dim, Formula, Size
from . import views, writes
from .failure import fall_back
from .host_scalars import upload_host_scalars
from .launch import Launcher
from .layouts import Layouts
from .partition import Fallback, Partition, Region
from .region import compile_regions, replay_of
from .reinplace import reinplace

_REWRITES = (
    correct_norms,
    expand_foreach,
    recompose,
    restore_optimizers,
    upload_host_scalars,
    reinplace,
)

# The same ops through PyTorch's Python bindings, which take half as long to call.
_QUICKER = {
    getattr(torch.ops.aten, name).default: getattr(torch, name) for name in ("mm", "addmm", "bmm")
}


class Function(functools.partial[Any]):
    """It takes a list of inputs and empties it, so that each can be freed after its last use."""

    _boxed_call = True


class PureFunction(Function):
    """It calls no op of PyTorch's, writes to no input, and returns only tensors of its own."""

    module: GraphModule
    input_count: int
    output_count: int

    def unboxed(self) -> Callable[..., Any]:
        """The same function, of separate arguments."""
        graph = Graph()
        graph.output(graph.graph_copy(self.module.graph, {}))
        return GraphModule(self.module, graph).forward  # type: ignore[no-any-return]


class Program:
    def __init__(self, module: GraphModule) -> None:
        for rewrite in _REWRITES:
            rewrite(module.graph)
        self.partition = Partition(module.graph)
        self._layouts = Layouts(module.graph, self.partition)
        compiled = compile_regions(self.partition)
        self.launchers = {key: x for key, x in compiled.items() if isinstance(x, Launcher)}
        # Why each of the other regions is left to PyTorch.
        self.failures = {
            key: fall_back("a region", x) for key, x in compiled.items() if isinstance(x, Exception)
        }
        self._seen_by_autograd = views.seen_by_autograd(self.partition, module.graph.output_node())
        self._graph = Graph()
        self._values: dict[Node | Size, Any] = {}
        for node in module.graph.find_nodes(op="placeholder"):
            self._stored(node)
        for step in self.partition.steps:
            if isinstance(step, Fallback):
                self._stored(step.node)
            else:
                self._launch(step, self.launchers.get(step))
        self._stored(module.graph.output_node())
        self._graph.set_codegen(_BoxedCodeGen())
        self.module = GraphModule(module, self._graph)
        self.function = self._function(module.graph)
        self._layouts.publish()

    def _function(self, original: Graph) -> Function:
        returned = map(self.partition.base, original.output_node().all_input_nodes)
        if (
            any(isinstance(step, Fallback) or step.writes for step in self.partition.steps)
            or any(isinstance(node.target, OpOverload) for node in self._graph.nodes)
            or any(node.op != "call_function" for node in returned)
        ):
            return Function(self.module.forward)
        function = PureFunction(self.module.forward)
        function.module = self.module
        function.input_count = len(original.find_nodes(op="placeholder"))
        function.output_count = len(tree_leaves(original.output_node().args))
        return function

    def _value(self, node: Node, reader: Node | None = None) -> Any:
        """With the strides that it has in eager, unless the reader takes any."""
        stored = self._stored(node)
        if self._layouts.needs_copy(node, reader):
            return self._graph.call_method("contiguous", (stored,))
        return stored

    def _stored(self, node: Node) -> Any:
        if node in self.partition.sizes:
            return self._size(self.partition.sizes[node])
        node = self.partition.in_place.get(node, node)
        if node not in self._values:
            self._values[node] = self._view(node) or self._copy(node)
        return self._values[node]

    def _copy(self, node: Node) -> Node:
        copy = self._graph.node_copy(node, lambda read: self._value(read, node))
        if isinstance(node.target, OpOverload):
            copy.target = _QUICKER.get(node.target, node.target)
        return copy

    def _view(self, node: Node) -> Node | None:
        if not self.partition.is_view(node):
            return None
        if node in self._seen_by_autograd:
            return self._view_by_pytorch(node)
        geometry = views.geometry_of(self.partition, node)
        if not geometry or not all(map(self._is_known, geometry.dims)):
            return None
        function = views.view_function(self.partition, node, geometry)
        dims, values = map_aggregate((tuple(geometry.dims), tuple(geometry)), self._size)
        return self._call(function, dims, self._value(self.partition.base(node)), values)

    def _view_by_pytorch(self, node: Node) -> Any:
        if not self.partition.is_view(node):
            return self._value(node)
        return self._graph.node_copy(node, self._view_by_pytorch)

    def _is_known(self, dim: Dim) -> bool:
        return dim in self.partition.dims and self.partition.dims[dim][0] in self._values

    def _size(self, size: int | Size) -> Any:
        if not isinstance(size, Size):
            return size
        if size not in self._values:
            if isinstance(size, Dim):
                self._values[size] = self._dim(*self.partition.dims[size])
            elif isinstance(size, Formula):
                self._values[size] = self._call(
                    sizes.OPERATORS[size.op], *map(self._size, size.operands)
                )
        return self._values[size]

    def _dim(self, node: Node, axis: int | None) -> Any:
        source = self._stored(node)
        return source if axis is None else self._graph.call_method("size", (source, axis))

    def _launch(self, region: Region, launcher: Launcher | None) -> None:
        """Without a launcher, PyTorch runs the region's ops."""
        replay = replay_of(self.partition, region, launcher)
        function = launcher.function(replay) if launcher else replay.run
        dims = tuple(map(self._size, replay.dims))
        # PyTorch's ops would pass a channels-last layout on to their results.
        inputs = map(self._stored if launcher else self._value, region.inputs)
        outputs = self._call(function, dims, *inputs)
        for index, node in enumerate(region.outputs):
            self._values[node] = self._call(operator.getitem, outputs, index)
        for write in region.writes:
            self._values[write] = self._value(writes.target(write))

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Node:
        return self._graph.call_function(function, arguments)
