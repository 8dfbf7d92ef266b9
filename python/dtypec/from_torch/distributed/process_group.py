"""Replaces the methods of ProcessGroup, for the real groups too.

Run on meta tensors, a method that was left alone would do nothing, and its collective would be
missing from the trace. So every method is listed here, and a call of any other ends the check.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
import traceback
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist

from ... import evaluation
from ...patches import Patches
from ..complaints import complain
from ..nesting import tensors_in
from .collectives import Collectives
from .world import World

# These neither communicate nor change the group.
_LEFT_ALONE = {"_id", "_has_hooks", "_pybind11_conduit_v1_", "boxed", "unbox"}
_WITHOUT_EFFECT = (
    "abort shutdown set_timeout _add_ephemeral_timeout _wait_for_pending_works _start_coalescing "
    "_set_group_name _set_group_desc _set_sequence_number_for_group _enable_collectives_timing"
).split()
_FRAMES_BELOW_RECV = 8
_BACKEND = SimpleNamespace(supports_coalescing=False, supports_splitting=False)

# Each takes the group's Collectives, and then the method's own arguments.
_Method = Callable[..., None]
_COLLECTIVES: dict[str, _Method] = {}


def install(patches: Patches, world: World) -> None:
    check_lists = functools.partial(_check_lists, world)
    patches.attribute(dist.distributed_c10d, "_ensure_all_tensors_same_dtype", check_lists)
    members = _queries(world) | dict.fromkeys(_WITHOUT_EFFECT, lambda *args, **kwargs: None)
    members |= {name: _traced(world, method) for name, method in _COLLECTIVES.items()}
    for name, member in list(vars(dist.ProcessGroup).items()):
        if name in members:
            patches.attribute(dist.ProcessGroup, name, members[name])
        elif inspect.isroutine(member) and not name.startswith("__") and name not in _LEFT_ALONE:
            patches.attribute(dist.ProcessGroup, name, _unknown(world, name))


def _check_lists(world: World, *arguments: Any, **options: Any) -> None:
    """PyTorch's check of a collective's dtypes. Its outputs are checked when they are written."""
    for argument in arguments:
        first, *others = tensors_in(argument) or [None]
        if odd := [x for x in others if x.dtype != first.dtype]:
            complain(
                world.tracer,
                "a collective's list",
                "operand-mismatch",
                {"later tensor": odd[0], "first tensor": first},
                framework_message="Invalid usage of tensors with different dtypes",
            )


def reduction_name(op: Any) -> str:
    """Of a ReduceOp, of its enumerator, or of a functional collective's string."""
    return op.upper() if isinstance(op, str) else str(getattr(op, "op", op).name)


def _queries(world: World) -> dict[str, Any]:
    def rank(group: Any) -> int:
        stack = world.tracer.stack()
        if "rank" in stack[0].excerpt:  # and not a collective, which asks for its own purposes
            evaluator = evaluation.of(world.tracer.trace)
            evaluator.builder.rank(evaluator.site(stack))
        return world.collectives(group).index

    registries = dist.distributed_c10d._world
    return {
        "rank": rank,
        "size": lambda group: world.collectives(group).size,
        "group_name": property(lambda group: registries.pg_names[group]),
        "get_group_store": lambda group: registries.pg_map[group][1],
        "_device_types": property(lambda group: [torch.device("cuda"), torch.device("cpu")]),
        **dict.fromkeys(("name", "_get_backend_name"), lambda group: registries.pg_map[group][0]),
        **dict.fromkeys(("get_backend", "_get_backend"), lambda group, device: _BACKEND),
    }


def _traced(world: World, method: _Method) -> Callable[..., _Work]:
    def traced(group: Any, /, *args: Any, **kwargs: Any) -> _Work:
        with torch._C.DisableTorchFunction():
            collectives = world.collectives(group)
            method(collectives, *args, **kwargs)
        return _Work(collectives, tensors_in(args[:1]))

    return traced


def _unknown(world: World, name: str) -> Callable[..., None]:
    reason = f"dtypec does not know ProcessGroup.{name}, and cannot check code that calls it"
    return lambda *args, **kwargs: world.fail(reason)


class _Work:
    """The handle of a collective, which is complete at once."""

    def __init__(self, collectives: Collectives, outputs: list[Any]) -> None:
        self._collectives = collectives
        self._outputs = outputs

    def wait(self, timeout: Any = None) -> bool:
        return True

    is_completed = is_success = synchronize = block_current_stream = wait

    def result(self) -> list[Any]:
        return self._outputs

    def get_future(self) -> Any:
        future = torch.futures.Future()
        future.set_result(self._outputs)
        return future

    def source_rank(self) -> int:
        self._collectives.tracer.guess("a message from any rank is taken to come from the next one")
        return (self._collectives.index + 1) % self._collectives.size

    _source_rank = source_rank


class _Options:
    """The arguments after a method's tensors: an options object, or a root and a ReduceOp."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.root, self.reduction = 0, "SUM"
        for value in (*args, *kwargs.values()):
            root, op = getattr(value, "rootRank", value), getattr(value, "reduceOp", value)
            if isinstance(op, dist.ReduceOp):
                self.reduction = reduction_name(op)
            if type(root) is int:
                self.root = root


def _implements(names: str, operands: int) -> Callable[[_Method], _Method]:
    """The function is given a flat list of tensors for each operand, and then the options."""

    def register(function: _Method) -> _Method:
        @functools.wraps(function)
        def method(group: Collectives, /, *args: Any, **kwargs: Any) -> None:
            function(group, *map(tensors_in, args[:operands]), _Options(*args[operands:], **kwargs))

        _COLLECTIVES.update(dict.fromkeys(names.split(), method))
        return function

    return register


@_implements("allreduce allreduce_coalesced", 1)
def _all_reduce(group: Collectives, tensors: list[Any], options: _Options) -> None:
    for tensor in tensors:
        group.all_reduce(tensor, options.reduction)


@_implements("reduce", 1)
def _reduce(group: Collectives, tensors: list[Any], options: _Options) -> None:
    for tensor in tensors:
        group.reduce(tensor, options.reduction, options.root)


@_implements("broadcast", 1)
def _broadcast(group: Collectives, tensors: list[Any], options: _Options) -> None:
    for tensor in tensors:
        group.broadcast(tensor, options.root)


@_implements("allgather _allgather_base all_gather_single", 2)
def _all_gather(group: Collectives, outputs: list[Any], inputs: list[Any], _: _Options) -> None:
    group.all_gather(outputs, *inputs)


@_implements("allgather_coalesced allgather_into_tensor_coalesced all_gather_single_coalesced", 2)
def _all_gather_each(
    group: Collectives, outputs: list[Any], inputs: list[Any], _: _Options
) -> None:
    """There is an output for each input, or such a list for each rank."""
    for index, tensor in enumerate(inputs):
        group.all_gather(outputs[index :: len(inputs)], tensor)


@_implements("gather gather_single gather_into_tensor", 2)
def _gather(group: Collectives, outputs: list[Any], inputs: list[Any], options: _Options) -> None:
    group.gather(outputs, inputs[0], options.root)


@_implements("scatter", 2)
def _scatter(group: Collectives, outputs: list[Any], inputs: list[Any], options: _Options) -> None:
    group.scatter(outputs[0], inputs, options.root)


@_implements("reduce_scatter _reduce_scatter_base reduce_scatter_single", 2)
def _reduce_scatter(
    group: Collectives, outputs: list[Any], inputs: list[Any], options: _Options
) -> None:
    group.reduce_scatter(outputs[0], inputs, options.reduction)


@_implements("reduce_scatter_tensor_coalesced reduce_scatter_single_coalesced", 2)
def _reduce_scatter_each(
    group: Collectives, outputs: list[Any], inputs: list[Any], options: _Options
) -> None:
    for output, tensor in zip(outputs, inputs, strict=True):
        group.reduce_scatter(output, [tensor], options.reduction)


@_implements("alltoall", 2)
def _all_to_all(group: Collectives, outputs: list[Any], inputs: list[Any], _: _Options) -> None:
    group.all_to_all(outputs, inputs, [tensor.numel() for tensor in (*outputs, *inputs)])


def _all_to_all_single(
    group: Collectives, output: Any, x: Any, received: Any, sent: Any, *args: Any, **kwargs: Any
) -> None:
    group.all_to_all_single(output, x, received, sent)


_COLLECTIVES.update(dict.fromkeys(("alltoall_base", "all_to_all_single"), _all_to_all_single))
_implements("barrier monitored_barrier", 0)(lambda group, _: group.barrier())
_implements("_end_coalescing", 0)(lambda group, _: None)


def _tag(tag: int) -> int:
    """NCCL ignores tags."""
    return 0 if "nccl" in dist.get_backend() else tag


def _send(group: Collectives, tensors: list[Any], peer: int, tag: int = 0, **options: Any) -> None:
    group.send(tensors[0], peer, _tag(tag))


def _recv(
    group: Collectives, tensors: list[Any], peer: int | None, tag: int = 0, **options: Any
) -> None:
    """`dist.recv` is `irecv` and a wait, and only its frame tells the two apart."""
    frames = itertools.islice(traceback.walk_stack(sys._getframe()), _FRAMES_BELOW_RECV)
    blocking = inspect.unwrap(dist.recv).__code__
    group.recv(
        tensors[0], peer, _tag(tag), is_async=all(x.f_code is not blocking for x, _ in frames)
    )


_COLLECTIVES["send"], _COLLECTIVES["recv"] = _send, _recv
_COLLECTIVES["recv_anysource"] = lambda group, tensors, tag=0: _recv(group, tensors, None, tag)
