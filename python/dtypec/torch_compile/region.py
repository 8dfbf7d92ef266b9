"""Builds and compiles a graph's regions. Regions that are alike share one executable."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from torch.fx import Node

from .. import language, versions
from ..applier import Applier
from ..aten.lowering import is_item
from ..aten.types import TensorType, Types
from ..binding.builder import Builder
from ..binding.executable import Executable, View, dtypec_executable_options, executable_options
from ..binding.runtime import Model
from ..language import Term, Variable, declaration
from ..sizes import Dim, Size
from . import writes
from .devices import Device, device_for
from .launch import Launcher
from .partition import Partition, Region
from .replay import Replay

_RESULT = Term(Variable("result"), "", ())


class _Request(NamedTuple):
    model: Model
    options: dtypec_executable_options
    device: Device
    dims: list[Dim]
    inputs: list[TensorType]
    outputs: list[TensorType]
    state_count: int


def compile_regions(partition: Partition) -> dict[Region, Launcher | Exception]:
    """A region that cannot be built or compiled gets the exception, and the others go on."""
    keys = {x: _key(partition, x) for x in partition.steps if isinstance(x, Region)}
    requests: dict[Hashable, _Request] = {}
    results: dict[Hashable, Launcher | Exception] = {}
    for key, region in {key: region for region, key in keys.items()}.items():
        try:
            requests[key] = _request(partition, region)
        except Exception as error:  # noqa: BLE001 - PyTorch can run the region, whatever it was
            results[key] = error
    executables = Executable.create_all([(x.model, x.options) for x in requests.values()])
    for (key, request), made in zip(requests.items(), executables, strict=True):
        results[key] = made if isinstance(made, Exception) else Launcher(made, *request[2:])
    return {region: results[key] for region, key in keys.items()}


def replay_of(partition: Partition, region: Region, launcher: Launcher | None) -> Replay:
    """It takes the launcher's dims, or without one, those that the region shows."""
    dims = launcher.dims if launcher else _dims_of(partition, region)
    types = partition.lowering.types
    return Replay(types, dims, region.inputs, region.nodes, region.outputs, region.writes)


def _dims_of(partition: Partition, region: Region) -> list[Dim]:
    templates = (partition.lowered[x].template for x in region.nodes if not is_item(x))
    shapes = (partition.lowering.type_of(x).shape for x in region.inputs)
    sizes: list[Any] = [size for shape in shapes for size in shape if isinstance(size, Size)]
    dims = [dim for template in templates for dim in template.dims]
    dims += [dim for formula in sizes for dim in formula.dims]
    return [dim for dim in dict.fromkeys(dims) if dim in partition.dims]


def _key(partition: Partition, region: Region) -> Hashable:
    """All that its executable depends on."""
    numbers = {node: number for number, node in enumerate((*region.inputs, *region.nodes))}

    def computation(node: Node) -> Hashable:
        what = node.args[1] if is_item(node) else partition.lowered[node].template
        return what, tuple(numbers[read] for read in partition.reads(node))

    types = tuple(map(partition.lowering.type_of, (*region.inputs, *region.outputs)))
    sinks = tuple(map(numbers.get, (*region.outputs, *map(writes.value, region.writes))))
    return types, tuple(map(computation, region.nodes)), sinks, len(region.writes)


def _request(partition: Partition, region: Region) -> _Request:
    model, dims = _build(partition, region)
    type_of, types = partition.lowering.type_of, partition.lowering.types
    inputs, outputs = list(map(type_of, region.inputs)), list(map(type_of, region.outputs))
    device = device_for(region.device)
    options = executable_options(
        region.device.type,
        example_arguments=[_example(types, x) for x in inputs],
        example_outputs=[_example(types, x) for x in outputs],
        **device.options,
    )
    return _Request(model, options, device, dims, inputs, outputs, len(region.writes))


def _example(types: Types, tensor: TensorType) -> View:
    return View(tensor.dtype, types.hinted(tensor.shape), types.hinted(tensor.strides))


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
