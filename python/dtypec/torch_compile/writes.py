"""Finds the writes to a graph's inputs that a region can do in place.

AOTAutograd makes every op pure, and ends the graph by copying each new value into its input:

    k2 = index_copy(k, 2, position, key)    y = attention(q, k2, v)    copy_(k, k2)

The copy is moved up into the region that computes `k2`, where `k` is a state of the executable. So
only the new key is written, and the attention reads `k`. If a later step still needs the old `k`,
the copy stays at the end, in a region of its own.

Fake tensors share storages as the real ones do, which shows what is a view of what.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch.fx import Graph, Node

from ..aten.lowering import Lowering
from ..errors import UntranslatableError


def target(write: Node) -> Node:
    return write.args[0]


def value(write: Node) -> Node:
    return write.args[1]


def storages(nodes: Iterable[Node]) -> set[int]:
    found = set()
    for node in nodes:
        fakes = node.meta.get("val")
        for fake in fakes if isinstance(fakes, tuple | list) else [fakes]:
            if isinstance(fake, torch.Tensor) and fake.layout is torch.strided:
                found.add(fake.untyped_storage()._cdata)
    return found


class Writes:
    """Those `copy_` nodes of a graph that nothing but its outputs depends on."""

    def __init__(self, graph: Graph, lowering: Lowering) -> None:
        self._lowering = lowering
        self.nodes: dict[Node, None] = {}
        copies = graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
        if not copies:
            return
        self._aliases: dict[int, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for storage in storages([node]):
                self._aliases[storage].append(node)
        self._returned = storages(graph.output_node().all_input_nodes)
        self._inputs = storages(graph.find_nodes(op="placeholder"))
        self._find(graph, set(filter(self._is_plain, copies)))

    def _find(self, graph: Graph, plain: set[Node]) -> None:
        used_later: set[int] = set()
        written: set[Node] = set()
        for node in reversed(graph.nodes):
            if node in plain and target(node) not in written and not storages([node]) & used_later:
                self.nodes[node] = None
                written.add(target(node))
                used_later |= storages([value(node)])
            elif node.op != "output":
                used_later |= storages(node.all_input_nodes)
        self.nodes = dict.fromkeys(reversed(self.nodes))

    def _is_plain(self, write: Node) -> bool:
        """Whether it copies a new tensor into an input of the same type."""
        if target(write).op != "placeholder" or not isinstance(value(write), Node):
            return False
        try:
            old, new = map(self._lowering.type_of, (target(write), value(write)))
        except (UntranslatableError, KeyError):
            return False
        hinted = self._lowering.types.hinted
        return (
            (old.dtype, old.shape, old.device) == (new.dtype, new.shape, new.device)
            and not storages([value(write)]) & self._inputs
            and not _may_overlap(hinted(old.shape), hinted(old.strides))
        )

    def can_stand_in(self, write: Node) -> bool:
        """Whether later steps may read the input, once it is written, in place of the value.

        Nothing that the graph returns may turn out to be a view of the input, and no op may count
        on the value's place in its storage.
        """
        (storage,) = storages([value(write)])
        users = (user for alias in self._aliases[storage] for user in alias.users)
        return (
            storage not in self._returned
            and self._lowering.type_of(target(write)) == self._lowering.type_of(value(write))
            and not any(user not in self.nodes and needs_own_storage(user) for user in users)
        )


def needs_own_storage(user: Node) -> bool:
    """Whether it may write to its operand, or count on where that lies in its storage."""
    if isinstance(user.target, torch._ops.OpOverload):
        return bool(user.target._schema.is_mutable or "as_strided" in user.target.name())
    return isinstance(user.target, torch._ops.HigherOrderOperator)


def _may_overlap(shape: Iterable[int], strides: Iterable[int]) -> bool:
    """As view_overlaps_itself in runtime/dispatch/view.c, which refuses such a state."""
    reach = 0
    for stride, size in sorted(zip(strides, shape, strict=True)):
        if size > 1 and stride <= reach:
            return True
        reach += stride * max(size - 1, 0)
    return False
