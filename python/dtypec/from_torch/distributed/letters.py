"""`send_object_list` and `recv_object_list`, with which pipeline stages agree on their shapes.

The objects are pickled, each tensor as its dtype and shape alone. A rank that is traced before its
sender hears nothing at first, which makes the ranks be traced again (exchange.py).
"""

from __future__ import annotations

import inspect
import io
import pickle
from collections import Counter
from typing import Any

import torch
import torch.distributed as dist

from ...patches import Patches
from .world import World


def install(patches: Patches, world: World) -> None:
    post = _Post(world)
    patches.function(inspect.unwrap(dist.send_object_list), post.send)
    patches.function(inspect.unwrap(dist.recv_object_list), post.recv)


def dumps(objects: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(objects)
    return file.getvalue()


def loads(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return None
        return tuple(value.shape), value.dtype, value.device.type, value.requires_grad


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, description: Any) -> Any:
        shape, dtype, device, requires_grad = description
        return torch.empty(shape, dtype=dtype, device=device, requires_grad=requires_grad)


class _Post:
    def __init__(self, world: World) -> None:
        self._world = world
        self._counts: Counter[tuple[Any, ...]] = Counter()

    def _key(self, sender: int, receiver: int) -> tuple[Any, ...]:
        self._counts[sender, receiver] += 1
        return "objects", sender, receiver, self._counts[sender, receiver]

    def send(
        self,
        object_list: Any,
        dst: int | None = None,
        group: Any = None,
        device: Any = None,
        group_dst: int | None = None,
        *args: Any,
        **options: Any,
    ) -> None:
        rank, collectives = self._world.rank, self._world.collectives(group or dist.group.WORLD)
        peer = collectives.ranks.index(dst) if group_dst is None else group_dst
        key = self._key(rank.number, collectives.ranks[peer])
        rank.exchange.objects[key] = dumps(list(object_list))
        byte = torch.zeros(1, dtype=torch.uint8)
        with torch._C.DisableTorchFunction():
            rank.exchange.swap(key, rank.number, (), torch.tensor(True, device="cpu"))
            collectives.post("send", byte, collectives.ranks[peer])

    def recv(
        self,
        object_list: list[Any],
        src: int | None = None,
        group: Any = None,
        device: Any = None,
        group_src: int | None = None,
        *args: Any,
        **options: Any,
    ) -> int:
        rank, collectives = self._world.rank, self._world.collectives(group or dist.group.WORLD)
        source = src if group_src is None else collectives.ranks[group_src]
        sender = collectives.ranks[collectives.index - 1] if source is None else source
        key = self._key(sender, rank.number)
        byte = torch.zeros(1, dtype=torch.uint8)
        with torch._C.DisableTorchFunction():
            collectives.post("recv", byte, -1 if source is None else source)
            if key not in rank.exchange.objects:
                rank.exchange.swap(key, rank.number, (sender,), torch.tensor(False, device="cpu"))
        if key in rank.exchange.objects:
            object_list[:] = loads(rank.exchange.objects[key])
        else:
            self._world.tracer.guess("the objects that arrive here are not known")
        return sender
