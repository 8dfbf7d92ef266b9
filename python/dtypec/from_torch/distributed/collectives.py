"""Records the collectives of one process group, and stores their results in place.

The builder's only rooted collective is broadcast. So reduce and gather are recorded as all_reduce
and all_gather, followed by a broadcast of one element that compares the ranks' roots. Scatter is a
broadcast of everything, from which each rank takes its shard.

The builder also needs shards of equal size. A collective with unequal ones is recorded on one
element for each rank, which compares only the ranks' dtypes.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch

from ... import language
from ...language import Expression, Shape, Term, call, dtype_name
from ...trace import Kind
from ..complaints import complain
from ..exchange import Rank
from ..tracer import Tracer
from ..values import concrete_of, slot_of

_REDUCTIONS = {"SUM": "DT_SUM", "AVG": "DT_MEAN", "MAX": "DT_MAX", "MIN": "DT_MIN"}
_MAX_PASSED_INTEGERS = 256
_COMBINE = {"SUM": torch.sum, "MAX": torch.amax, "MIN": torch.amin, "PRODUCT": torch.prod}


class Collectives:
    """A root is an index into the group's ranks, and a reduction is a ReduceOp's name.

    Where a list of tensors is taken, they are filled or sent one after another. So a single tensor
    serves as well as one for each rank.
    """

    def __init__(self, tracer: Tracer, rank: Rank, ranks: tuple[int, ...]) -> None:
        self.tracer = tracer
        self.rank = rank
        self.ranks = ranks
        self.size = len(ranks)
        self.index = ranks.index(rank.number)
        self._group = {"group": sorted(ranks)} if self.size < rank.world_size else {}
        self._issued = 0
        self._messages: Counter[tuple[int, int]] = Counter()  # by sender and receiver
        self._has_integers = False  # that it has received

    def all_reduce(self, tensor: Any, reduction: str) -> None:
        x = self._term(tensor)
        result = self._reduce("all_reduce", x, x.shape, reduction)
        self._store([tensor], result, "all_reduce", _combined(self._sent([tensor]), reduction))

    def reduce(self, tensor: Any, reduction: str, root: int) -> None:
        self.all_reduce(tensor, reduction)
        self._compare_roots(root)

    def all_gather(self, outputs: list[Any], tensor: Any) -> None:
        x = self._term(tensor)
        if _differ_in_size(outputs):
            one = _filled_like(x, (1,))
            self._store_unknown(outputs, self._issue("all_gather", one, (self.size,)), "all_gather")
            return
        rows = x if x.rank else _flat(x)
        result = self._issue("all_gather", rows, (self.size * rows.shape[0], *rows.shape[1:]))
        sent = self._sent([tensor])
        if outputs:
            self._store(outputs, result, "all_gather", sent)

    def gather(self, outputs: list[Any], tensor: Any, root: int) -> None:
        self.all_gather(outputs if root == self.index else [], tensor)
        self._compare_roots(root)

    def reduce_scatter(self, output: Any, inputs: list[Any], reduction: str) -> None:
        x = self._joined(inputs)
        if _differ_in_size(inputs):
            result = self._reduce("reduce_scatter", _filled_like(x, (self.size,)), (1,), reduction)
            self._store_unknown([output], result, "reduce_scatter")
            return
        result = self._reduce(
            "reduce_scatter", x, (self._shard_size(x, "reduce_scatter"),), reduction
        )
        known = _combined(self._sent(inputs), reduction)
        self._store([output], result, "reduce_scatter", self._own_shard(known))

    def all_to_all(self, outputs: list[Any], inputs: list[Any], splits: Sequence[int]) -> None:
        """`splits` has the sizes of the shards that this rank sends and receives, if it has any."""
        x = self._joined(inputs)
        if not self._on_all_ranks(len(set(splits)) < 2):
            result = self._issue("all_to_all", _filled_like(x, (self.size,)), (self.size,))
            self._store_unknown(outputs, result, "all_to_all")
            return
        result = self._issue("all_to_all", x, x.shape)
        self._store(outputs, result, "all_to_all", self._own_shard(self._sent(inputs)))

    def all_to_all_single(
        self, output: Any, tensor: Any, received: Sequence[int], sent: Sequence[int]
    ) -> None:
        """The splits count rows. Without any, the rows are split evenly."""
        counts = []
        for whole, splits in ((output, received), (tensor, sent)):
            rows = splits or [len(whole) // self.size] * self.size
            if len(rows) != self.size or sum(rows) != len(whole):
                raise RuntimeError(
                    f"all_to_all cannot split {len(whole)} rows among {self.size} ranks as {rows}"
                )
            counts += [count * math.prod(whole.shape[1:]) for count in rows] if splits else []
        self.all_to_all([output], [tensor], counts)

    def broadcast(self, tensor: Any, root: int) -> None:
        x = self._term(tensor)
        result = self._issue("broadcast", x, x.shape, root=self.ranks[root])
        sent = self._sent([tensor])
        self._store([tensor], result, "broadcast", None if sent is None else sent[root])

    def scatter(self, output: Any, inputs: list[Any], root: int) -> None:
        x = self._joined(inputs if root == self.index else [output] * self.size)
        count = self._shard_size(x, "scatter")
        whole = self._issue("broadcast", x, x.shape, root=self.ranks[root])
        self._store([output], _shard(whole, self.index * count, count), "scatter")

    def barrier(self) -> None:
        if self._group:  # as NCCL does it; dt_barrier is for all ranks
            self._issue("all_reduce", _token(), (1,))
        else:
            stack = self.tracer.stack()
            self.tracer.trace.say(call("barrier"), stack, op="barrier", kind=Kind.CHECKED)

    def announce(
        self, name: str, like: Any, count: int, dtype: Any = None, *, root: int = 0
    ) -> None:
        """Records a library's collective of `count` elements, and changes no tensor.

        The elements have the dtype of the tensor `like`, unless another is given.
        """
        with torch._C.DisableTorchFunction():
            term = self._term(like)
        own = dtype_name(dtype) if dtype else term.dtype
        other = Term(call("full", language.enumerator(own), (count,), 0), own, (count,))
        x = _filled_like(term, (count,)) if own == term.dtype else other
        size = {"all_gather": count * self.size, "reduce_scatter": count // self.size}
        rooted = {"root": self.ranks[root]} if name == "broadcast" else {}
        if not self.tracer.guards:  # an export has whole tensors, and needs no other rank
            self._issue(name, x, (size.get(name, count),), **rooted)

    # ---- Messages

    def send(self, tensor: Any, peer: int, tag: int) -> None:
        self.post("send", tensor, self.ranks[peer], tag=tag)
        self._pass_integers(tensor, self.index, peer)

    def recv(self, tensor: Any, peer: int | None, tag: int, *, is_async: bool) -> None:
        """A peer of None is any. Once integers have arrived, a buffer's size may be a guess."""
        source = -1 if peer is None else self.ranks[peer]
        options = {"tag": tag, "is_async": is_async, "is_size_guessed": self._has_integers}
        self.post("recv", tensor, source, **options)
        x = self._term(tensor)
        self._has_integers |= not language.is_float(x.dtype)
        known = None if peer is None else self._pass_integers(tensor, peer, self.index)
        self._store([tensor], _unknown_like(x, x.shape, "recv"), "recv", known)

    def _pass_integers(self, tensor: Any, sender: int, receiver: int) -> Any:
        """What a message of integers holds, if that is known: often the next one's shape."""
        self._messages[sender, receiver] += 1
        own = concrete_of(self.tracer.fake(tensor))
        if own is None or own.is_floating_point() or own.numel() > _MAX_PASSED_INTEGERS:
            return None
        key = self.ranks, sender, receiver, self._messages[sender, receiver]
        return self.rank.exchange.swap(key, self.rank.number, [self.ranks[sender]], own)[0]

    def post(self, name: str, tensor: Any, peer: int, **named: Any) -> None:
        """Records a send or recv. A model file has neither, so an export takes it on trust."""
        tracer, x = self.tracer, self._term(tensor)
        if tracer.guards:
            value = language.opaque(name, [x], x.dtype, x.shape)
            tracer.define(name, tracer.fake(tensor), value, op=name, kind=Kind.TRUSTED)
            return
        value = call(name, x, peer, **named, **self._group)
        tracer.trace.say(value, tracer.stack(), op=name, kind=Kind.CHECKED, scope=tracer.scope)

    # ---- Statements

    def _term(self, tensor: Any) -> Term:
        return self.tracer.term(self.tracer.fake(tensor))

    def _joined(self, tensors: list[Any]) -> Term:
        parts = [_flat(self._term(tensor)) for tensor in tensors]
        if len(parts) == 1:
            return parts[0]
        count = sum(part.shape[0] for part in parts)
        return Term(call("concat", language.tensors(parts), 0), parts[0].dtype, (count,))

    def _issue(self, name: str, x: Term, shape: Shape, **named: Any) -> Term:
        tracer = self.tracer
        self._issued += 1
        return tracer.trace.define(
            tracer.trace.variable(name, x.dtype, shape),
            call(name, x, **named, **self._group),
            tracer.stack(),
            op=name,
            kind=Kind.CHECKED,
            operands=(x,),
            scope=tracer.scope,
        )

    def _reduce(self, name: str, x: Term, shape: Shape, reduction: str) -> Term:
        """A product, or a bitwise reduction, is typed as a sum, and cannot run."""
        result = self._issue(name, x, shape, reduction=_REDUCTIONS.get(reduction, "DT_SUM"))
        if reduction in _REDUCTIONS:
            return result
        return _unknown_like(result, shape, f"{name} with ReduceOp.{reduction}")

    def _compare_roots(self, root: int) -> None:
        self._issue("broadcast", _token(), (1,), root=self.ranks[root])
        self.tracer.trace.statements[-1].kind = Kind.OTHER

    # ---- Sizes and values

    def _shard_size(self, x: Term, name: str) -> int:
        count, rest = divmod(x.shape[0], self.size)
        if rest:
            raise RuntimeError(f"{name} cannot split {x.shape[0]} elements among {self.size} ranks")
        return count

    def _swap(self, topic: str, own: Any) -> Any:
        collective = self.ranks, self._issued, topic
        return torch.stack(self.rank.exchange.swap(collective, self.rank.number, self.ranks, own))

    def _on_all_ranks(self, holds: bool) -> bool:
        return bool(self._swap("condition", torch.tensor(holds, device="cpu")).all())

    def _sent(self, tensors: list[Any]) -> Any:
        """A row for each rank with what it sent in the latest collective, or None if unknown."""
        concretes = [concrete_of(self.tracer.fake(tensor)) for tensor in tensors]
        if any(concrete is None for concrete in concretes):
            return None
        return self._swap("values", torch.cat([concrete.flatten() for concrete in concretes]))

    def _own_shard(self, known: Any) -> Any:
        return None if known is None else known.tensor_split(self.size, -1)[self.index]

    # ---- Results

    def _store(self, tensors: list[Any], result: Term, name: str, known: Any = None) -> None:
        count, room = math.prod(result.shape), sum(tensor.numel() for tensor in tensors)
        if count != room:
            raise RuntimeError(f"{name} gives {count} elements, but its output holds {room}")
        start = 0
        for tensor in tensors:
            size = tensor.numel()
            values = None if known is None else known.flatten()[start : start + size]
            self._write(tensor, _shard(result, start, size), name, values)
            start += size

    def _store_unknown(self, tensors: list[Any], result: Term, name: str) -> None:
        for tensor in tensors:
            self._write(tensor, _unknown_like(result, tuple(tensor.shape), name), name, None)

    def _write(self, tensor: Any, value: Term, name: str, known: Any) -> None:
        """NCCL never casts, so what arrives must have the dtype of the tensor it arrives in."""
        tracer = self.tracer
        meta = tracer.fake(tensor)
        arrived = language.reshape(value, tuple(meta.shape))
        if value.dtype == dtype_name(meta.dtype):
            tracer.write(meta, tracer.define(name, meta, arrived, op=name))
        else:
            sent = tracer.trace.variable(name, value.dtype, tuple(meta.shape))
            tracer.trace.define(sent, arrived, tracer.stack(), op=name)
            values = {"output": meta, "input": sent}
            complain(tracer, name, "unexpected-dtype", values, accepted=(value.dtype,))
        memory = slot_of(meta).memory
        memory.is_invented = True
        if known is not None and concrete_of(meta) is not None:
            concrete_of(meta).copy_(known.reshape(meta.shape))
        else:
            memory.is_concrete_valid = False


def _differ_in_size(tensors: list[Any]) -> bool:
    return len({tensor.numel() for tensor in tensors}) > 1


def _combined(sent: Any, reduction: str) -> Any:
    combine = _COMBINE.get(reduction)
    return combine(sent, 0) if combine and sent is not None else None


def _token() -> Term:
    return Term(call("full", "DT_F32", (1,), 0), "f32", (1,))


def _shaped(value: Expression, like: Term, shape: Shape) -> Term:
    return value if isinstance(value, Term) else Term(value, like.dtype, shape)


def _flat(x: Term) -> Term:
    shape = (math.prod(x.shape),)
    return _shaped(language.reshape(x, shape), x, shape)


def _shard(x: Term, start: int, count: int) -> Term:
    if count == math.prod(x.shape):
        return x
    return _shaped(language.narrow(_flat(x), 0, start, start + count), x, (count,))


def _filled_like(x: Term, shape: Shape) -> Term:
    return _shaped(language.expand(language.sample(x), shape), x, shape)


def _unknown_like(x: Term, shape: Shape, name: str) -> Term:
    return _shaped(language.typed_as(name, language.sample(x), shape), x, shape)
