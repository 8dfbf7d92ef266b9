"""The transforms of torch.func, and forward-mode differentiation.

PyTorch runs them on wrapped tensors, which have no storage to trace. Their Python code is kept, and
the few primitives that wrap and unwrap are replaced:

- `grad` and `vjp` differentiate with respect to an alias of each argument, in the ordinary graph.
- `vmap` calls the function once, on an example whose values are unknown.
- `jvp` calls the function on the primals. Its formulas are taken on trust: a tangent has the dtype
  of its primal.

`jacrev`, `jacfwd` and `hessian` are written in terms of those.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import _vmap_internals
from torch._functorch import eager_transforms, vmap
from torch.autograd import forward_ad

from ... import language
from ...patches import Patches
from ...trace import Kind
from ..execution import is_differentiable
from . import nodes

if TYPE_CHECKING:
    from ..tracer import Tracer


def install(patches: Patches, tracer: Tracer) -> None:
    transforms = _Transforms(tracer)
    for owner, name, replacement in [
        (eager_transforms, "grad_increment_nesting", transforms.differentiating),
        (eager_transforms, "_wrap_for_grad", transforms.wrap),
        (eager_transforms, "_unwrap_for_grad", transforms.unwrap),
        (eager_transforms, "_autograd_grad", transforms.gradients),
        (eager_transforms, "jvp_increment_nesting", transforms.differentiating),
        (eager_transforms, "_set_tensor_requires_grad", _require_grad),
        (forward_ad, "make_dual", lambda tensor, tangent, level=None: tensor),
        (forward_ad, "unpack_dual", transforms.unpack_dual),
        (vmap, "lazy_load_decompositions", lambda: None),
        (vmap, "vmap_increment_nesting", lambda *args: contextlib.nullcontext(1)),
        (vmap, "_add_batch_dim", transforms.example),
        (vmap, "_remove_batch_dim", transforms.batch),
        (_vmap_internals, "_vmap", _legacy_vmap),
    ]:
        patches.attribute(owner, name, replacement)


class _Transforms:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        # For each transform that is running: whether its results are to be differentiable.
        self._levels: list[bool] = []
        self._inner: set[Any] = set()  # nodes that lead to no leaf but the transforms' arguments

    @contextlib.contextmanager
    def differentiating(self) -> Iterator[int]:
        self._levels.append(torch.is_grad_enabled())
        try:
            yield len(self._levels)
        finally:
            self._levels.pop()

    def wrap(self, tensor: Any, level: int) -> Any:
        """Another tensor, so that the gradient is that of this argument's uses alone."""
        return tensor.view_as(tensor) if tensor.requires_grad else tensor.detach()

    def unwrap(self, tensor: Any, level: int) -> Any:
        """Only an outer transform, or a leaf from outside, can still need its gradient."""
        is_needed = self._levels[level - 1] and (level > 1 or self._has_outer_leaf(tensor))
        return tensor if is_needed or not tensor.requires_grad else tensor.detach()

    def gradients(
        self,
        outputs: Sequence[Any],
        inputs: Sequence[Any],
        grad_outputs: Sequence[Any] | None = None,
        retain_graph: bool = False,
        create_graph: bool = True,
    ) -> tuple[Any, ...]:
        """The graph is always kept, since outer transforms share it."""
        pairs = zip(outputs, grad_outputs or [None] * len(outputs), strict=True)
        needed = [pair for pair in pairs if pair[0].requires_grad]
        if not needed:
            return tuple(map(torch.zeros_like, inputs))
        ends, seeds = zip(*needed, strict=True)
        found = torch.autograd.grad(ends, inputs, seeds, True, create_graph, materialize_grads=True)
        return tuple(x if self._levels or self._has_outer_leaf(x) else x.detach() for x in found)

    def _has_outer_leaf(self, tensor: Any) -> bool:
        """Whether it depends on a leaf that is not the argument of a transform."""
        if tensor.grad_fn is None:
            return bool(tensor.requires_grad) and not hasattr(tensor, "_dtypec_is_argument")
        pending, seen = [tensor.grad_fn], {tensor.grad_fn}
        while pending:
            node = pending.pop()
            if hasattr(node, "variable") and not hasattr(node.variable, "_dtypec_is_argument"):
                return True
            later = {each for each, _ in node.next_functions if each} - seen - self._inner
            seen |= later
            pending += later
        self._inner |= seen
        return False

    def example(self, tensor: Any, axis: int, level: int) -> Any:
        return self._unknown("vmap", tensor, tensor.shape[:axis] + tensor.shape[axis + 1 :])

    def batch(self, tensor: Any, level: int, size: int, axis: int) -> Any:
        if not -tensor.dim() - 1 <= axis <= tensor.dim():
            raise IndexError(f"vmap: out_dim {axis} is out of range for {tensor.dim() + 1} axes")
        axis %= tensor.dim() + 1
        return self._unknown("vmap", tensor, (*tensor.shape[:axis], size, *tensor.shape[axis:]))

    def unpack_dual(self, tensor: Any, level: int | None = None) -> Any:
        has_tangent = (self._levels or forward_ad._current_level >= 0) and (
            is_differentiable(tensor)
        )
        tangent = self._unknown("jvp", tensor, tensor.shape, Kind.TRUSTED) if has_tangent else None
        return forward_ad.UnpackedDualTensor(tensor, tangent)

    def _unknown(self, name: str, like: Any, shape: Sequence[int], kind: Kind = Kind.OTHER) -> Any:
        """A tensor that depends on another, and has its dtype. An export with one cannot run."""
        tracer = self._tracer
        with torch._C.DisableTorchFunction():
            source = tracer.fake(like)
            term, meta = tracer.term(source), source.new_empty(shape)
            if term.dtype and max(term.rank, len(shape)) <= language.MAX_RANK:
                value = language.typed_as(name, language.sample(term), tuple(shape))
            else:
                value = language.opaque(name, [term], term.dtype, tuple(shape))
            tracer.bind(meta, tracer.define(name, meta, value, op=name, kind=kind, is_formula=True))
            nodes.connect(tracer, [source], [meta])
        return meta


def _require_grad(tensor: Any) -> Any:
    if not tensor.requires_grad:
        tensor._dtypec_is_argument = True
    return tensor.requires_grad_()


def _legacy_vmap(function: Any, in_dims: Any = 0, out_dims: Any = 0, **options: Any) -> Any:
    """It is behind `is_grads_batched` and `vectorize`, whose results may hold None."""

    @functools.wraps(function)
    def batched(*args: Any) -> Any:
        absent: list[int] = []

        def present(*examples: Any) -> Any:
            results = function(*examples)
            if not isinstance(results, tuple):
                return results
            absent.extend(index for index, each in enumerate(results) if each is None)
            return tuple(each for each in results if each is not None)

        results = torch.vmap(present, in_dims, out_dims)(*args)
        for index in absent:
            results = (*results[:index], None, *results[index:])
        return results

    return batched
