"""A process group that communicates with nobody, and writes down what it is asked to do.

torch.distributed's own Python runs unchanged above it, however it was imported.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
import torch.cuda.nccl
import torch.distributed as dist

from .. import language
from ..language import Expression, Term, call, dtype_name
from ..options import Job, PerRank
from ..patches import Patches
from ..trace import Kind
from .exchange import Exchange
from .tracer import Tracer
from .values import shadow_of, slot_of

_REDUCTIONS = {"SUM": "DT_SUM", "AVG": "DT_MEAN", "MAX": "DT_MAX", "MIN": "DT_MIN"}
_COMBINE = {"SUM": torch.sum, "MAX": torch.amax, "MIN": torch.amin, "PRODUCT": torch.prod}
_REGISTRIES = "_pg_map _pg_names _pg_group_ranks _pg_backend_config _tags_to_pg _pg_to_tag".split()


class Rank(NamedTuple):
    number: int
    world_size: int
    exchange: Exchange


def world_size_of(job: Job) -> int:
    """The number of ranks that a call implies, or 0."""
    arguments = [*job.args, *job.kwargs.values()]
    for argument in arguments:
        if isinstance(argument, PerRank) and not callable(argument.values):
            return len(argument.values)
    if dist.is_available() and dist.is_initialized():
        return int(dist.get_world_size())
    return 2 if any(isinstance(argument, PerRank) for argument in arguments) else 0


def lacked_a_group(error: Exception | None) -> bool:
    return "process group has not been initialized" in str(error) or "env://" in str(error)


def install(patches: Patches, tracer: Tracer, rank: Rank) -> None:
    c10d = dist.distributed_c10d
    for name in _REGISTRIES:
        patches.attribute(c10d, name, {})
    patches.attribute(c10d, "_group_count", 0)
    patches.attribute(c10d, "_world", c10d._World())
    patches.attribute(c10d, "has_torch_function", lambda tensors: False)

    # The message of any exception in a collective names NCCL's version.
    patches.attribute(torch.cuda.nccl, "version", lambda: (2, 0, 0))

    def new_group(size: int, own: int | None, ranks: list[int], *args: Any, **kwargs: Any) -> Any:
        if own is None:
            return c10d.GroupMember.NON_GROUP_MEMBER, None
        group = _group_class()(own, size)
        group.recorder = _Recorder(tracer, rank, ranks)
        store = dist.HashStore()
        c10d._world.pg_map[group] = ("nccl", store)
        c10d._world.pg_names[group] = str(ranks)
        c10d._world.pg_backend_config[group] = "cuda:nccl"
        c10d._world.pg_group_ranks[group] = {member: index for index, member in enumerate(ranks)}
        return group, store

    patches.attribute(c10d, "_new_process_group_helper", new_group)
    c10d._world.default_pg = new_group(rank.world_size, rank.number, list(range(rank.world_size)))[
        0
    ]
    for module in (dist, c10d):
        for name in ("init_process_group", "destroy_process_group"):
            patches.attribute(module, name, lambda *args, **kwargs: None)
    _pass_objects(patches, tracer)


def _pass_objects(patches: Patches, tracer: Tracer) -> None:
    c10d = dist.distributed_c10d
    latest = [None]

    def pack(value: Any, *args: Any) -> Any:
        latest[0] = value
        return torch.zeros(1, dtype=torch.uint8), torch.ones(1, dtype=torch.int64)

    def unpack(*args: Any) -> Any:
        tracer.guess("the objects of other ranks are taken to equal this rank's")
        return latest[0]

    def broadcast(
        objects: list[Any], src: Any = None, group: Any = None, *args: Any, **kw: Any
    ) -> None:
        """Only the root knows the sizes, and the others take its word for them."""
        for dtype in (torch.int64, torch.uint8):
            carrier = torch.zeros(len(objects), dtype=dtype)
            root = {"group_src": kw["group_src"]} if "group_src" in kw else {"src": src or 0}
            c10d.broadcast(carrier, group=group, **root)
        tracer.guess("the objects that are broadcast are taken to be this rank's own")

    patches.attribute(c10d, "_object_to_tensor", pack)
    patches.attribute(c10d, "_tensor_to_object", unpack)
    patches.attribute(c10d, "_get_object_coll_device", lambda group=None: "cuda")
    patches.attribute(dist, "broadcast_object_list", broadcast)


class _Done:
    """The handle of a collective."""

    def wait(self, *args: Any, **kwargs: Any) -> bool:
        return True

    def is_completed(self) -> bool:
        return True


def _group_class() -> Any:
    def forward(name: str) -> Any:
        def method(group: Any, *args: Any, **kwargs: Any) -> _Done:
            with torch._C.DisableTorchFunction():
                getattr(group.recorder, name.lstrip("_"))(*args, **kwargs)
            return _Done()

        return method

    names = (
        "allreduce reduce allgather _allgather_base gather reduce_scatter _reduce_scatter_base "
        "alltoall alltoall_base broadcast scatter barrier send recv"
    )
    members = {name: forward(name) for name in names.split()}
    members["rank"] = lambda group: group.recorder.own_rank()
    return type("TracedGroup", (dist.ProcessGroup,), members)


class _Recorder:
    """The methods of a ProcessGroup. A rooted collective is written as its all-ranks form."""

    def __init__(self, tracer: Tracer, rank: Rank, ranks: list[int]) -> None:
        self.tracer = tracer
        self.rank = rank
        self.ranks = ranks
        self.group = {"group": tuple(ranks)} if len(ranks) < rank.world_size else {}
        self.issued = 0

    def own_rank(self) -> int:
        stack = self.tracer.stack()
        if "rank" in stack[0].excerpt and not self.tracer.trace.asked_for_rank:
            self.tracer.trace.asked_for_rank = stack
        return self.ranks.index(self.rank.number)

    def _term(self, tensor: Any) -> Term:
        return self.tracer.term(self.tracer.twin(tensor))

    def _issue(
        self, name: str, x: Any, shape: tuple[int, ...], rows: bool = False, **named: Any
    ) -> Term:
        tracer, term = self.tracer, x if isinstance(x, Term) else self._term(x)
        operand = language.reshape(term, (math.prod(term.shape),)) if rows else term
        self.issued += 1
        value = call(name, operand, **named, **self.group)
        result = tracer.trace.variable(name, term.dtype, shape)
        details = {"op": name, "kind": Kind.CHECKED, "operands": (term,), "scope": tracer.scope}
        return tracer.trace.define(result, value, tracer.stack(), **details)

    def _sent(self, tensor: Any) -> Any:
        """A row for each rank with what it sent in the latest collective, or None if unknown."""
        own = shadow_of(self.tracer.twin(tensor))
        if own is None:
            return None
        collective = tuple(self.ranks), self.issued
        return torch.stack(self.rank.exchange.swap(collective, self.rank.number, self.ranks, own))

    def _store(self, tensor: Any, value: Expression, name: str, known: Any = None) -> None:
        """NCCL never casts, so what arrives must have the dtype of the tensor it arrives in."""
        tracer = self.tracer
        meta = tracer.twin(tensor)
        old = tracer.term(meta)
        arrived = language.reshape(value, old.shape)
        expected = call("expect", arrived, language.enumerator(dtype_name(meta.dtype)))
        tracer.write(meta, tracer.define(name, meta, expected, op=name))
        memory = slot_of(meta).memory
        memory.is_invented = True
        if known is not None and shadow_of(meta) is not None and known.numel() == meta.numel():
            shadow_of(meta).copy_(known.reshape(meta.shape))
        else:
            memory.shadows_hold = False

    def _joined(self, tensors: list[Any]) -> Term:
        terms = [self._term(tensor) for tensor in tensors]
        parts = [language.reshape(term, (math.prod(term.shape),)) for term in terms]
        count = sum(math.prod(term.shape) for term in terms)
        return Term(call("concat", language.tensors(parts), 0), terms[0].dtype, (count,))

    def _share_out(self, tensors: list[Any], whole: Term, name: str, sent: Any = None) -> None:
        count = math.prod(whole.shape)
        flat, each = language.reshape(whole, (count,)), count // len(self.ranks)
        for index, tensor in enumerate(tensors):
            part = language.narrow(flat, 0, index * each, (index + 1) * each)
            self._store(tensor, part, name, None if sent is None else sent[index])

    def _gather(self, tensor: Any) -> Term:
        shape = self._term(tensor).shape
        whole = (len(self.ranks) * (shape[0] if shape else 1), *shape[1:])
        return self._issue("all_gather", tensor, whole, rows=not shape)

    def allreduce(self, tensors: list[Any], options: Any = None) -> None:
        for tensor in tensors:
            result = self._issue(
                "all_reduce", tensor, self._term(tensor).shape, **_reduction(options)
            )
            sent, combine = self._sent(tensor), _COMBINE.get(_name_of(options))
            self._store(
                tensor,
                result,
                "all_reduce",
                None if sent is None or not combine else combine(sent, 0),
            )

    reduce = allreduce

    def allgather(self, outputs: list[list[Any]], inputs: list[Any], options: Any = None) -> None:
        whole = self._gather(inputs[0])
        self._share_out(outputs[0] if outputs else [], whole, "all_gather", self._sent(inputs[0]))

    gather = allgather

    def allgather_base(self, output: Any, tensor: Any, options: Any = None) -> None:
        self._store(output, self._gather(tensor), "all_gather", self._sent(tensor))

    def reduce_scatter(
        self, outputs: list[Any], inputs: list[list[Any]], options: Any = None
    ) -> None:
        self.reduce_scatter_base(outputs[0], self._joined(inputs[0]), options)

    def reduce_scatter_base(self, output: Any, x: Any, options: Any = None) -> None:
        shape = (math.prod(self._term(output).shape),)
        result = self._issue("reduce_scatter", x, shape, rows=True, **_reduction(options))
        self._store(output, result, "reduce_scatter")

    def alltoall(self, outputs: list[Any], inputs: list[Any], options: Any = None) -> None:
        if len({self._term(tensor).shape for tensor in [*outputs, *inputs]}) > 1:
            self._exchange_unevenly(outputs, inputs[0])
            return
        joined = self._joined(inputs)
        self._share_out(outputs, self._issue("all_to_all", joined, joined.shape), "all_to_all")

    def alltoall_base(
        self, output: Any, x: Any, received: Any, sent: Any, options: Any = None
    ) -> None:
        if received or sent:
            self._exchange_unevenly([output], x)
        else:
            result = self._issue("all_to_all", x, self._term(x).shape)
            sent, size = self._sent(x), len(self.ranks)
            own = self.ranks.index(self.rank.number)
            self._store(
                output,
                result,
                "all_to_all",
                None if sent is None else sent.view(size, size, -1)[:, own],
            )

    def _exchange_unevenly(self, outputs: list[Any], x: Any) -> None:
        """The ranks must agree on the dtype, but not on sizes."""
        term, shape = self._term(x), (len(self.ranks),)
        one_each = Term(str(language.expand(language.sample(term), shape)), term.dtype, shape)
        result = self._issue("all_to_all", one_each, shape)
        for output in outputs:
            value = language.typed_as(
                "all_to_all", language.sample(result), self._term(output).shape
            )
            self._store(output, value, "all_to_all")

    def broadcast(self, tensors: list[Any], options: Any) -> None:
        for tensor in tensors:
            root = self.ranks[options.rootRank]
            result = self._issue("broadcast", tensor, self._term(tensor).shape, root=root)
            sent = self._sent(tensor)
            self._store(
                tensor, result, "broadcast", None if sent is None else sent[options.rootRank]
            )

    def scatter(self, outputs: list[Any], inputs: Any, options: Any) -> None:
        self.broadcast(outputs, options)
        slot_of(self.tracer.twin(outputs[0])).memory.shadows_hold = False

    def barrier(self, opts: Any = None) -> None:
        if self.group:  # as NCCL does it; dt_barrier is for all ranks
            self._issue("all_reduce", Term(call("full", "DT_F32", (1,), 0), "f32", (1,)), (1,))
        else:
            self.tracer.trace.say(
                "dt_barrier();", self.tracer.stack(), op="barrier", kind=Kind.CHECKED
            )

    def send(self, tensors: list[Any], *args: Any) -> None:
        self._trust("send", tensors[0])

    def recv(self, tensors: list[Any], *args: Any) -> None:
        self._store(tensors[0], self._trust("recv", tensors[0]), "recv")

    def _trust(self, name: str, tensor: Any) -> Term:
        term = self._term(tensor)
        value = language.opaque(name, [term], term.dtype, term.shape)
        return self.tracer.define(name, self.tracer.twin(tensor), value, op=name, kind=Kind.TRUSTED)


def _reduction(options: Any) -> dict[str, Any]:
    """A product, or a bitwise reduction, is typed as a sum."""
    return {"reduction": _REDUCTIONS.get(_name_of(options), "DT_SUM")}


def _name_of(options: Any) -> str:
    return str(options.reduceOp.op.name) if options else "SUM"
