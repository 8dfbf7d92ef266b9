"""Makes a chain of views in one step, as Inductor does, since each of PyTorch's takes microseconds.

    t(view(x, [8, 4]))      becomes      reinterpret(x, shape=(4, 8), strides=(1, 4), offset=0)

That is right only if `x` has the shape and strides that it was traced with, so each call checks.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from ..errors import UntranslatableError
from ..language import Shape
from ..sizes import Dim, Size
from .launch import PLAIN_TYPES, Sizes
from .partition import Partition
from .replay import Replay
from .writes import storages

_reinterpret = torch._C._dynamo.guards._reinterpret_tensor


class Geometry(NamedTuple):
    base_shape: Shape
    base_strides: Shape
    shape: Shape
    strides: Shape
    offset: int | Size

    @property
    def dims(self) -> list[Dim]:
        sizes = *self.base_shape, *self.base_strides, *self.shape, *self.strides, self.offset
        return list(dict.fromkeys(dim for x in sizes if isinstance(x, Size) for dim in x.dims))


def seen_by_autograd(partition: Partition, output: Node) -> set[Node]:
    """The returned views that PyTorch must make itself: those of an input, or of another result.

    A reinterpreted tensor has a version of its own, so a write to its base would go unnoticed.
    """
    bases = {node: partition.base(node) for node in output.all_input_nodes}
    counts = Counter(bases.values())
    return {x for x, base in bases.items() if counts[base] > 1 or base.op != "call_function"}


def geometry_of(partition: Partition, view: Node) -> Geometry | None:
    """None unless the view is a tensor that has its base's dtype and memory."""
    if any(map(_is_sparse, view.users)):
        return None
    base = partition.base(view)
    fakes = base.meta.get("val"), view.meta["val"]
    if not all(isinstance(x, torch.Tensor) for x in fakes) or len(storages([base, view])) != 1:
        return None
    try:
        old, new = map(partition.lowering.type_of, (base, view))
        start, end = (partition.lowering.types.size(x.storage_offset()) for x in fakes)
        geometry = Geometry(old.shape, old.strides, new.shape, new.strides, end - start)
    except UntranslatableError:
        return None
    return geometry if old.dtype == new.dtype else None


def _is_sparse(node: Node) -> bool:
    """Sparse kernels take a row's length from the stride between rows, even if there is one row.
    That stride may differ between a fake view and a real one."""
    value = node.meta.get("val")
    return isinstance(value, torch.Tensor) and value.layout is not torch.strided


def view_function(partition: Partition, view: Node, geometry: Geometry) -> Callable[..., Any]:
    """It takes the value of each of the geometry's dims, the base, and the geometry's values."""
    chain = [view]
    while partition.is_view(chain[0]):
        chain.insert(0, chain[0].args[0])
    replay = Replay(partition.lowering.types, geometry.dims, chain[:1], chain[1:], [view])

    def view_of(sizes: Sizes, x: Any, values: tuple[Any, ...]) -> Any:
        base_shape, base_strides, shape, strides, offset = values
        try:
            if type(x) in PLAIN_TYPES and x.stride() == base_strides and x.shape == base_shape:
                return _reinterpret(x, shape, strides, offset)
        except RuntimeError:  # it has no strides or no storage, as under vmap
            pass
        return replay.run(sizes, x)[0]

    return view_of
