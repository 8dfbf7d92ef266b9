"""The collectives that pass Python objects. One byte stands for each.

A rank that is traced after the root of a broadcast gets its objects, without any tensor's values.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from typing import Any

import torch
import torch.distributed as dist

from ...patches import Patches
from ..exchange import Exchange
from ..tracer import Tracer
from .letters import dumps, loads


def install(patches: Patches, tracer: Tracer, exchange: Exchange) -> None:
    c10d = dist.distributed_c10d
    latest = [None]
    world = dist.group.WORLD
    counts: Counter[tuple[int, ...]] = Counter()  # of each group's broadcasts

    def pack(value: Any, *args: Any) -> Any:
        latest[0] = value
        return torch.zeros(1, dtype=torch.uint8), torch.ones(1, dtype=torch.int64)

    def unpack(*args: Any) -> Any:
        tracer.guess("the objects of other ranks are taken to equal this rank's")
        return latest[0]

    def broadcast(
        object_list: list[Any],
        src: int | None = None,
        group: Any = None,
        device: Any = None,
        group_src: int | None = None,
        weights_only: bool = False,
    ) -> None:
        """Only the root knows the sizes, and the others take its word for them."""
        root = {"src": src or 0} if group_src is None else {"group_src": group_src}
        for dtype in (torch.int64, torch.uint8):
            c10d.broadcast(torch.zeros(len(object_list), dtype=dtype), group=group, **root)
        source = src or 0 if group_src is None else dist.get_global_rank(group or world, group_src)
        ranks = tuple(dist.get_process_group_ranks(group or world))
        counts[ranks] += 1
        heard = exchange.objects
        if source == tracer.trace.rank:
            with contextlib.suppress(Exception):  # a real run could not send them either
                heard[ranks, counts[ranks]] = dumps(object_list)
        elif (ranks, counts[ranks]) in heard:
            object_list[:] = loads(heard[ranks, counts[ranks]])
        else:
            tracer.guess("the objects that are broadcast are taken to be this rank's own")

    patches.attribute(c10d, "_object_to_tensor", pack)
    patches.attribute(c10d, "_tensor_to_object", unpack)
    patches.attribute(c10d, "_get_object_coll_device", lambda group=None: "cuda")
    patches.attribute(dist, "broadcast_object_list", broadcast)
