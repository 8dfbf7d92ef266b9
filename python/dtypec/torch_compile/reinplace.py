"""Undoes the cost of making writes through views pure.

AOTAutograd turns each such write into a new version of the whole tensor. `cache[1, :, i] = key` is

    inner = index_put(select(cache, 0, 1), [None, i], key)
    cache_1 = select_scatter(cache, inner, 0, 1)

and the graph ends with `copy_(cache, cache_n)`. A region does a plain chain of such versions in
place: see writes.py. It cannot if a write goes through another view, as here, or if a version is
read before the next is made, as when all layers share one cache. Those chains become PyTorch's own
in-place ops again, which touch only the elements that change.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from ..aten.lowering import is_item
from ..aten.rewrite import erase_unused, fake, is_view_op
from .writes import needs_own_storage, storages

aten = torch.ops.aten

_VIEW_OF = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
}
_IN_PLACE = {
    aten.index_put.default: aten.index_put_.default,
    aten.index_copy.default: aten.index_copy_.default,
    aten.index_add.default: aten.index_add_.default,
    aten.scatter.src: aten.scatter_.src,
    aten.scatter_add.default: aten.scatter_add_.default,
}
_WRITES = {*_VIEW_OF, *_IN_PLACE}


def reinplace(graph: Graph) -> None:
    scatters = [x for x in graph.nodes if x.target in _VIEW_OF and fake(x) is not None]
    for node in scatters:
        if not node._erased and _writes_back(node) and _can_drop(node):
            _replace(node, node.args[0])
    for write in graph.find_nodes(op="call_function", target=aten.copy_.default):
        versions = _versions(write)
        if _is_beyond_a_region(versions) and _can_overwrite(versions, write):
            _write_in_place(versions, write)


# ---- Single writes


def _source(scatter: Node) -> Any:
    """What it writes, before that is broadcast and cast."""
    source = scatter.args[1]
    return source.args[1] if source.target is aten.copy.default else source


def _are_same(a: Any, b: Any) -> bool:
    """Each use of a view makes it anew."""
    if a is b or not is_view_op(a):
        return a is b
    is_alike = (a.target, a.args[1:], a.kwargs) == (b.target, b.args[1:], b.kwargs)
    return is_alike and _are_same(a.args[0], b.args[0])


def _is_part(view: Any, scatter: Node) -> bool:
    """Whether it is the part of the scatter's tensor that the scatter replaces."""
    return (
        view.target is _VIEW_OF[scatter.target]
        and (view.args[1:], view.kwargs) == (scatter.args[2:], scatter.kwargs)
        and _are_same(view.args[0], scatter.args[0])
    )


def _writes_back(scatter: Node) -> bool:
    """Python runs `x[i] += y` as a write to x[i], and then as `x[i] = x[i]`."""
    return _is_part(_source(scatter), scatter)


def _can_drop(scatter: Node) -> bool:
    """Whether nothing could tell if it shared the memory of its tensor."""
    readers = (x for x in _readers(scatter) if x.target is not aten.copy_.default)
    if any(x.op == "output" or needs_own_storage(x) for x in readers):
        return False
    is_nested = all(x.target in _VIEW_OF for x in scatter.users)
    return is_nested or getattr(scatter.args[0], "target", None) in _WRITES


def _inner_write(scatter: Node) -> Any:
    """The write that makes a scatter's source out of the part that it replaces, or None."""
    if scatter.target not in _VIEW_OF:
        return None
    inner: Any = scatter.args[1]
    is_nested = inner.target in _WRITES and _is_part(inner.args[0], scatter)
    return inner if is_nested and len(inner.users) == 1 else None


# ---- Chains


def _versions(write: Node) -> list[Node]:
    """From an input to its last value. Empty unless each is a write to the one before."""
    versions: list[Any] = [write.args[1]]
    while getattr(versions[-1], "target", None) in _WRITES and fake(versions[-1]) is not None:
        versions.append(versions[-1].args[0])
    is_chain = versions[-1] is write.args[0] and versions[-1].op == "placeholder"
    return versions[::-1] if is_chain else []


def _is_beyond_a_region(versions: list[Node]) -> bool:
    return any(map(_inner_write, versions)) or any(len(x.users) > 1 for x in versions[1:-1])


def _nested(version: Node) -> Iterator[Node]:
    """From the outermost write in."""
    while version:
        yield version
        version = _inner_write(version)


def _readers(tensor: Node) -> Iterator[Node]:
    """Its users, and those of its views."""
    for user in tensor.users:
        yield user
        if storages([user]) & storages([tensor]):
            yield from _readers(user)


def _can_overwrite(versions: list[Node], write: Node) -> bool:
    """Whether each version is dead once the next is made, and the last never leaves the graph."""
    for old, new in pairwise(versions):
        *_, last = _nested(new)
        operands = [_source(last)] if last.target in _VIEW_OF else last.all_input_nodes[1:]
        if (
            any(x > new for x in _readers(old) if x is not write and x.op != "output")
            or any(
                x.op == "output" or needs_own_storage(x) for x in _readers(new) if x is not write
            )
            or last.args[0] in last.args[1:]
            or storages([old]) & storages(operands)
            or str(fake(old).stride()) != str(fake(new).stride())
        ):
            return False
    return True


def _write_in_place(versions: list[Node], write: Node) -> None:
    graph, tensor = write.graph, versions[0]
    write.replace_all_uses_with(tensor)
    graph.erase_node(write)
    for version in versions[1:]:
        target, steps = tensor, list(_nested(version))
        with graph.inserting_before(version):
            for step in steps:
                if step.target in _IN_PLACE:
                    op, args = _IN_PLACE[step.target], step.args[1:]
                    made = graph.call_function(op, (target, *args), dict(step.kwargs))
                else:
                    view = _VIEW_OF[step.target], (target, *step.args[2:]), dict(step.kwargs)
                    target = graph.call_function(*view)
                    _retrace(target)
            if steps[-1].target in _VIEW_OF:
                made = graph.call_function(aten.copy_.default, (target, _source(steps[-1])))
        made.meta = version.meta | {"val": fake(target)}
        _replace(version, tensor)


def _replace(node: Node, tensor: Any) -> None:
    for user in node.replace_all_uses_with(tensor):
        _retrace(user)
    erase_unused([node])


def _retrace(node: Node) -> None:
    """Makes the fake of a view, and of its own views, show what it is now a view of."""
    if is_item(node) or is_view_op(node):
        args, kwargs = map_arg((node.args, node.kwargs), lambda x: x.meta["val"])
        node.meta["val"] = node.target(*args, **kwargs)
        for user in node.users:
            _retrace(user)
