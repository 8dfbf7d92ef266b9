"""Runs some nodes of a graph with PyTorch's own ops, in place of kernels.

That serves a region that could not be compiled, and tensors that its kernels cannot take. After a
kernel's check has failed, it makes PyTorch raise its own error.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from ..aten import reals
from ..aten.types import Types
from ..sizes import Dim, value_of

_aten = torch.ops.aten
# These were traced for strides that a tensor may turn out not to have.
_FOR_ANY_STRIDES = dict.fromkeys(
    (_aten.view.default, _aten._unsafe_view.default), _aten.reshape.default
)


@dataclass(frozen=True)
class Replay:
    """It is called as a launcher's function is."""

    types: Types
    dims: Sequence[Dim]
    inputs: Sequence[Node]
    nodes: Sequence[Node]
    outputs: Sequence[Node]
    writes: Sequence[Node] = ()

    def run(self, sizes: Sequence[int], *inputs: Any) -> list[Any]:
        return self._run(sizes, inputs, self.writes)

    def raise_error(self, sizes: Sequence[int], *inputs: Any) -> None:
        """Raises what a run would, if anything, and writes nothing."""
        self._run(sizes, inputs, ())

    def _run(
        self, sizes: Sequence[int], inputs: Sequence[Any], writes: Sequence[Node]
    ) -> list[Any]:
        # A dim that is not given makes no difference to the results.
        dims = self.types.hints | {x.name: size for x, size in zip(self.dims, sizes, strict=True)}
        values = dict(zip(self.inputs, inputs, strict=True))

        def value(node: Node) -> Any:
            return values[node] if node in values else self._stand_in(node.meta["val"], dims)

        for node in (*self.nodes, *writes):
            args, kwargs = map_arg((node.args, node.kwargs), value)
            values[node] = _call(node, args, kwargs)
            for read in node.all_input_nodes:
                if self._last_readers[read] is node:
                    values.pop(read, None)
        return [values[node] for node in self.outputs]

    @functools.cached_property
    def _last_readers(self) -> dict[Node, Node | None]:
        readers = {x: node for node in (*self.nodes, *self.writes) for x in node.all_input_nodes}
        return {**readers, **dict.fromkeys(self.outputs)}

    def _stand_in(self, fake: Any, dims: Mapping[str, int]) -> Any:
        """For a number, or for a tensor whose elements are not read, as in `zeros_like`."""
        if isinstance(fake, torch.SymInt):
            return value_of(self.types.size(fake), dims)
        if isinstance(fake, torch.SymFloat):
            return reals.value_of(fake, dims)
        if not isinstance(fake, torch.Tensor):
            return fake
        shape, strides = (
            [self._stand_in(size, dims) for size in each] for each in (fake.shape, fake.stride())
        )
        return torch.empty_strided(shape, strides, dtype=fake.dtype, device=fake.device)


def _call(node: Node, args: Any, kwargs: Any) -> Any:
    try:
        with torch.no_grad(), torch._C._DisableAutocast():  # the graph has been through both
            return _FOR_ANY_STRIDES.get(node.target, node.target)(*args, **kwargs)
    except Exception as error:
        stack = (node.meta.get("stack_trace") or "").rstrip()
        if stack and len(error.args) == 1:
            error.args = (f"{error.args[0]}\n\nThe compiled op came from:\n{stack}",)
        raise
