"""Builds and compiles a graph's regions. Regions that are alike share one executable."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from torch.fx import Node

from .. import language, versions
from ..applier import Applier
from ..aten.lowering import declaration, is_item
from ..binding.builder import Builder
from ..binding.runtime import Model
from ..language import Term, Variable
from ..sizes import Dim
from . import writes
from .launch import Launcher
from .partition import Partition, Region

_RESULT = Term(Variable("result"), "", ())


def compile_regions(partition: Partition) -> dict[Region, Launcher]:
    launchers: dict[Hashable, Launcher] = {}
    compiled = {}
    for region in partition.steps:
        if isinstance(region, Region):
            key = _key(partition, region)
            if key not in launchers:
                launchers[key] = _compile(partition, region)
            compiled[region] = launchers[key]
    return compiled


def _key(partition: Partition, region: Region) -> Hashable:
    """All that its executable depends on."""
    numbers = {node: number for number, node in enumerate((*region.inputs, *region.nodes))}

    def computation(node: Node) -> Hashable:
        what = node.args[1] if is_item(node) else partition.lowered[node].template
        return what, tuple(numbers[read] for read in partition.reads(node))

    types = tuple(map(partition.lowering.type_of, (*region.inputs, *region.outputs)))
    sinks = tuple(map(numbers.get, (*region.outputs, *map(writes.value, region.writes))))
    return types, tuple(map(computation, region.nodes)), sinks, len(region.writes)


def _compile(partition: Partition, region: Region) -> Launcher:
    model, dims = _build(partition, region)
    type_of = partition.lowering.type_of
    inputs, outputs = list(map(type_of, region.inputs)), list(map(type_of, region.outputs))
    return Launcher(model, dims, inputs, outputs, partition.lowering.types)


def _build(partition: Partition, region: Region) -> tuple[Model, list[Dim]]:
    applier = Applier(Builder(versions.torch_rules()))
    values: dict[Node, Any] = {}
    states = {writes.target(write): f"state_{index}" for index, write in enumerate(region.writes)}
    for index, node in enumerate(region.inputs):
        dtype, shape, *_ = partition.lowering.type_of(node)
        name, role = (states[node], "state") if node in states else (f"input_{index}", "input")
        values[node] = applier.evaluate(declaration(name, dtype, shape, role))
    for node in region.nodes:
        if is_item(node):
            values[node] = values[node.args[0]][node.args[1]]
            continue
        lowered = partition.lowered[node]
        results = lowered.template.apply(applier, [values[read] for read in lowered.reads])
        values[node] = results if isinstance(node.meta["val"], tuple | list) else results[0]
    sinks = [("output", f"output_{index}", node) for index, node in enumerate(region.outputs)]
    sinks += [("set_state", states[writes.target(x)], writes.value(x)) for x in region.writes]
    for op, name, node in sinks:
        applier.bind(_RESULT, values[node])
        applier.evaluate(language.call(op, language.string(name), _RESULT))
    applier.builder.finish()
    return applier.builder.model(), applier.dims
