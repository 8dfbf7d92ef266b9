"""The operators behind torch.distributed._functional_collectives, which return new tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from ... import language
from ...patches import Patches
from ..autograd import nodes
from ..handlers import HANDLERS
from ..values import concrete_of, is_small, is_traced
from .collectives import Collectives
from .process_group import reduction_name
from .world import World

if TYPE_CHECKING:
    from ..mode import Mode

_FUNCTIONAL = ("_c10d_functional", "_c10d_functional_autograd")
_COMMUNICATING = (*_FUNCTIONAL, "c10d", "c10d_functional", "symm_mem")
_WAITS = {"wait_tensor", "wait_tensors", "_wrap_tensor_autograd"}

# Each takes the group's Collectives, and then the operator's arguments up to the group's name.
_Operator = Callable[..., Any]
_OPERATORS: dict[str, _Operator] = {}


def install(patches: Patches, world: World) -> None:
    from torch.distributed import _functional_collectives  # it takes long to import

    # A real result is an AsyncCollectiveTensor, and the tracer's tensors cannot be wrapped.
    patches.attribute(_functional_collectives, "_maybe_wrap_tensor", _awaitable)
    if hasattr(
        _functional_collectives, "_FromTorchTensor"
    ):  # in the autograd forms of PyTorch 2.10
        patches.attribute(_functional_collectives._FromTorchTensor, "apply", _awaitable)
    patches.contents(HANDLERS)
    for qualified in _communicating_operators():
        namespace, _, name = qualified.partition("::")
        if name in _WAITS:
            HANDLERS[qualified] = lambda mode, result: _awaitable(result)
        elif namespace in _FUNCTIONAL and name in _OPERATORS:
            HANDLERS[qualified] = functools.partial(_run, world, _OPERATORS[name])
        else:
            HANDLERS[qualified] = functools.partial(_refuse, world, f"torch.ops.{namespace}.{name}")


def _communicating_operators() -> set[str]:
    names = torch._C._dispatch_get_all_op_names()
    return {name.partition(".")[0] for name in names if name.partition("::")[0] in _COMMUNICATING}


def _awaitable(result: Any) -> Any:
    if isinstance(result, torch.Tensor) and is_traced(result):
        result.wait = result.trigger_wait = lambda: result
    return result


def _run(
    world: World, operator: _Operator, mode: Mode, *args: Any, config: Any = None, **named: Any
) -> Any:
    *operands, name = args
    return operator(world.collectives(world.group_named(name)), *operands, **named)


def _refuse(world: World, name: str, *args: Any, **kwargs: Any) -> None:
    world.fail(f"dtypec does not know {name}, and cannot check code that calls it")


def _implements(name: str) -> Callable[[_Operator], _Operator]:
    def register(operator: _Operator) -> _Operator:
        _OPERATORS[name] = operator
        return operator

    return register


def _empty(group: Collectives, like: Any, rows: int) -> Any:
    """A result with this many rows, and otherwise like the operand."""
    tracer = group.tracer
    source = tracer.fake(like)
    meta = source.new_empty((rows, *source.shape[1:]))
    dtype = language.op("dtype_of", tracer.term(source))
    zeros = tracer.define("result", meta, language.call("full", dtype, tuple(meta.shape), 0))
    tracer.bind(meta, zeros, torch.zeros_like(meta, device="cpu") if is_small(meta) else None)
    nodes.connect(tracer, [source], [meta])
    return meta


def _clone(group: Collectives, tensor: Any) -> Any:
    tracer = group.tracer
    source = tracer.fake(tensor)
    meta, concrete = source.new_empty(source.shape), concrete_of(source)
    tracer.bind(meta, tracer.term(source), None if concrete is None else concrete.clone())
    nodes.connect(tracer, [source], [meta])
    return meta


def _rows(tensor: Any) -> int:
    return len(tensor) if tensor.dim() else 1


@_implements("all_reduce_")
def _all_reduce_in_place(group: Collectives, tensor: Any, op: Any) -> Any:
    group.all_reduce(tensor, reduction_name(op))
    return tensor


@_implements("broadcast_")
def _broadcast_in_place(group: Collectives, tensor: Any, root: int) -> Any:
    group.broadcast(tensor, root)
    return tensor


@_implements("all_reduce")
def _all_reduce(group: Collectives, tensor: Any, op: Any) -> Any:
    return _all_reduce_in_place(group, _clone(group, tensor), op)


@_implements("broadcast")
def _broadcast(group: Collectives, tensor: Any, root: int) -> Any:
    return _broadcast_in_place(group, _clone(group, tensor), root)


@_implements("reduce")
def _reduce(group: Collectives, tensor: Any, root: int, op: Any) -> Any:
    output = _clone(group, tensor)
    group.reduce(output, reduction_name(op), root)
    return output


@_implements("all_gather_into_tensor")
@_implements("all_gather_into_tensor_out")
def _all_gather(group: Collectives, tensor: Any, size: int, out: Any = None) -> Any:
    output = _empty(group, tensor, _rows(tensor) * size) if out is None else out
    group.all_gather([output], tensor)
    return output


@_implements("gather")
def _gather(group: Collectives, tensor: Any, root: int) -> Any:
    output = _empty(group, tensor, _rows(tensor) * group.size)
    group.gather([output], tensor, root)
    return output


@_implements("scatter")
def _scatter(group: Collectives, tensor: Any, root: int) -> Any:
    output = _empty(group, tensor, _rows(tensor) // group.size)
    group.scatter(output, [tensor], root)
    return output


@_implements("reduce_scatter_tensor")
@_implements("reduce_scatter_tensor_out")
def _reduce_scatter(group: Collectives, tensor: Any, op: Any, size: int, out: Any = None) -> Any:
    output = _empty(group, tensor, _rows(tensor) // size) if out is None else out
    group.reduce_scatter(output, [tensor], reduction_name(op))
    return output


@_implements("all_to_all_single")
def _all_to_all(
    group: Collectives, tensor: Any, received: Sequence[int], sent: Sequence[int]
) -> Any:
    output = _empty(group, tensor, sum(received))
    group.all_to_all_single(output, tensor, received, sent)
    return output


@_implements("isend")
def _send(group: Collectives, tensor: Any, peer: int, tag: int) -> Any:
    group.send(tensor, peer, tag)
    return _empty(group, tensor, 0)


@_implements("irecv")
def _recv(group: Collectives, tensor: Any, peer: int, tag: int) -> Any:
    group.recv(tensor, peer, tag, is_async=True)
    return tensor


@_implements("batch_p2p_ops")
def _send_and_recv(group: Collectives, *columns: Sequence[Any]) -> list[Any]:
    return [
        _OPERATORS[name](group, tensor, peer, tag)
        for name, peer, tag, tensor in zip(*columns, strict=True)
    ]


def _coalesced(operator: _Operator) -> _Operator:
    return lambda group, tensors, *args: [operator(group, tensor, *args) for tensor in tensors]


_OPERATORS["all_reduce_coalesced"] = _coalesced(_all_reduce)
_OPERATORS["all_reduce_coalesced_"] = _coalesced(_all_reduce_in_place)
_OPERATORS["all_gather_into_tensor_coalesced"] = _coalesced(_all_gather)
_OPERATORS["reduce_scatter_tensor_coalesced"] = _coalesced(_reduce_scatter)
