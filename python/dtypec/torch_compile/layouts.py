"""Keeps images channels-last between regions, and from the forward graph to the backward one.

Convolutions work on channels-last images. With eager's strides, each region would transpose an
image on its way in and on its way out. So an image that is contiguous in eager becomes
channels-last if only regions and convolutions read it, or if it is saved for backward. What the
caller sees keeps eager's strides. If another of PyTorch's ops needs such an image after all, it is
given a contiguous copy.

An image is what a convolution reads or gives, and whatever is computed from one without moving its
axes.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from ..aten.lowering import is_item
from ..aten.types import TensorType
from ..errors import UntranslatableError
from ..language import dense_strides
from . import writes
from .partition import Fallback, Partition, Region

_aten = torch.ops.aten
# How many of the first arguments are images. The last of those decides the results' layout.
_CONVOLUTIONS = {_aten.convolution.default: 1, _aten.convolution_backward.default: 2}
_AXIS_KEEPING_VIEWS = _aten.detach, _aten.alias, _aten.slice, _aten.split, _aten.split_with_sizes
_SAVED = "dtypec_saved"


@dataclass
class _Saved:
    """In the `meta` of a forward graph's value, and of its placeholder in the backward graph."""

    is_channels_last: bool = False


def link_saved_tensors(forward: GraphModule, backward: GraphModule, num_fwd_outputs: int) -> None:
    outputs = forward.graph.output_node().args[0]
    placeholders = {x.name: x for x in backward.graph.find_nodes(op="placeholder")}
    for node in set(outputs[num_fwd_outputs:]) - set(outputs[:num_fwd_outputs]):
        if isinstance(node, Node) and node.op == "call_function" and node.name in placeholders:
            node.meta[_SAVED] = placeholders[node.name].meta[_SAVED] = _Saved()


def with_eager_layouts(module: GraphModule) -> Any:
    """The graph's own function, for PyTorch to run all of it."""
    arrivals = list(map(_arrives_channels_last, module.graph.find_nodes(op="placeholder")))
    if not any(arrivals):
        return module.forward

    def forward(*inputs: Any) -> Any:
        pairs = zip(inputs, arrivals, strict=True)
        return module.forward(*(x.contiguous() if is_changed else x for x, is_changed in pairs))

    return forward


def _arrives_channels_last(node: Node) -> bool:
    return bool(node.op == "placeholder" and node.meta.get(_SAVED, _Saved()).is_channels_last)


class Layouts:
    """Changes the strides that the partition's `type_of` gives."""

    def __init__(self, graph: Graph, partition: Partition) -> None:
        self._channels_last: set[Node] = set()
        self._graph, self._partition = graph, partition
        self._images = set(filter(_arrives_channels_last, graph.find_nodes(op="placeholder")))
        for node in self._images:
            self._change(node)
        if not self._images and not any(node.target in _CONVOLUTIONS for node in graph.nodes):
            return
        self._find_images()
        fixed = set(map(partition.base, self._needed_as_in_eager()))
        for step in partition.steps:
            if isinstance(step, Region):
                for node in self._images.intersection(step.outputs) - fixed:
                    self._change(node)
            elif self._is_flexible(step.node):
                self._follow_convolution(step.node)

    def needs_copy(self, node: Node, reader: Node | None) -> bool:
        """Whether one of PyTorch's ops, or the caller, must be given it as a contiguous copy."""
        return node in self._channels_last and not (reader and self._takes_any(reader, node))

    def _takes_any(self, reader: Node, node: Node) -> bool:
        if reader.op == "output":
            return _SAVED in node.meta and node.op != "placeholder"
        return self._is_flexible(reader) and node in reader.args[: _CONVOLUTIONS[reader.target]]

    def _is_flexible(self, node: Node) -> bool:
        """Whether it is a convolution of PyTorch's that is faster on channels-last images, as
        those of oneDNN and cuDNN are in 16 bits."""
        if node.target not in _CONVOLUTIONS or node in self._partition.lowered:
            return False
        weight = node.args[_CONVOLUTIONS[node.target]].meta["val"]
        return bool(weight.ndim == 4 and weight.dtype in (torch.bfloat16, torch.float16))

    def publish(self) -> None:
        """Tells the backward graph, once it is certain that this graph runs so."""
        for node in self._channels_last:
            node.meta.get(_SAVED, _Saved()).is_channels_last = True

    def _find_images(self) -> None:
        for node in self._graph.nodes:
            if node.target in _CONVOLUTIONS:
                self._images.update(node.args[: _CONVOLUTIONS[node.target]])
        for node in self._graph.nodes:
            if node.target in _CONVOLUTIONS or self._follows_image(node):
                self._images.add(node)

    def _follows_image(self, node: Node) -> bool:
        if is_item(node) and node.args[0].target in _CONVOLUTIONS:
            return bool(node.args[1] == 0)
        if self._partition.is_view(node) and not is_item(node):
            return (
                node.target.overloadpacket in _AXIS_KEEPING_VIEWS and node.args[0] in self._images
            )
        return not self._images.isdisjoint(node.all_input_nodes)

    def _needed_as_in_eager(self) -> Iterable[Node]:
        readers = [self._graph.output_node()]
        for step in self._partition.steps:
            if isinstance(step, Fallback):
                readers.append(step.node)
            else:
                yield from map(writes.value, step.writes)
        for reader in readers:
            for node in reader.all_input_nodes:
                if self._partition.is_view(node) or not self._takes_any(reader, node):
                    yield node

    def _follow_convolution(self, node: Node) -> None:
        """Its results take the layout of its input, even the weight's gradient."""
        if node.args[_CONVOLUTIONS[node.target] - 1] in self._channels_last:
            for result in (node, *filter(is_item, node.users)):
                self._change(result)

    def _change(self, node: Node) -> None:
        lowering = self._partition.lowering
        if not isinstance(node.meta.get("val"), torch.Tensor):
            return
        try:
            old = lowering.type_of(node)
        except UntranslatableError:
            return
        rank = len(old.shape)
        if rank in (4, 5) and self._is_contiguous(old):
            lowering.set_strides(node, dense_strides(old.shape, (0, *range(2, rank), 1)))
            self._channels_last.add(node)

    def _is_contiguous(self, tensor: TensorType) -> bool:
        shape, strides = map(self._partition.lowering.types.hinted, tensor[1:3])
        dense = dense_strides(shape)
        return all(size == 1 or a == b for size, a, b in zip(shape, strides, dense, strict=True))
