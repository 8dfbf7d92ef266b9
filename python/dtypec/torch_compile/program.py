"""Writes the function that runs a compiled graph.

It is another FX graph, so PyTorch generates its Python, and drops each tensor after its last use.
Views and sizes appear in it only where an op of PyTorch's, or the caller, needs them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.graph import _BoxedCodeGen

from .. import sizes
from ..aten.foreach import expand_foreach
from ..sizes import Dim, Formula, Size
from . import writes
from .launch import Launcher
from .partition import Fallback, Partition, Region
from .region import compile_regions


class Program:
    def __init__(self, module: GraphModule) -> None:
        expand_foreach(module.graph)
        self.partition = Partition(module.graph)
        self.launchers = compile_regions(self.partition)
        self._graph = Graph()
        self._values: dict[Node | Size, Any] = {}
        for node in module.graph.find_nodes(op="placeholder"):
            self._value(node)
        for step in self.partition.steps:
            if isinstance(step, Fallback):
                self._value(step.node)
            else:
                self._launch(step, self.launchers[step])
        self._value(module.graph.output_node())
        self._graph.set_codegen(_BoxedCodeGen())
        self.module = GraphModule(module, self._graph)

    @property
    def function(self) -> Callable[[list[Any]], Any]:
        """It empties its list of inputs, so that each can be freed after its last use."""
        forward = self.module.forward

        def run(inputs: list[Any]) -> Any:
            return forward(inputs)

        run._boxed_call = True  # type: ignore[attr-defined]
        return run

    def _value(self, node: Node) -> Any:
        if node in self.partition.sizes:
            return self._size(self.partition.sizes[node])
        node = self.partition.in_place.get(node, node)
        if node not in self._values:
            self._values[node] = self._graph.node_copy(node, self._value)
        return self._values[node]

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
        source = self._value(node)
        return source if axis is None else self._call(torch.ops.aten.sym_size.int, source, axis)

    def _launch(self, region: Region, launcher: Launcher) -> None:
        arguments = *map(self._size, launcher.dims), *map(self._value, region.inputs)
        outputs = self._call(launcher.run, *arguments)
        for index, node in enumerate(region.outputs):
            self._values[node] = self._call(operator.getitem, outputs, index)
        for write in region.writes:
            self._values[write] = self._value(writes.target(write))

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Node:
        return self._graph.call_function(function, arguments)
