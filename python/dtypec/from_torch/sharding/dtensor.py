"""DTensors, as whole tensors that remember how they are sharded.

Sharding changes no dtype, so an op on DTensors is traced as on tensors of their global shapes. A
traced tensor becomes a DTensor by a change of class, and so do the results of ops on it:

    x = DTensor.from_local(a, mesh, [Shard(0)])    a[4, 8] on each of 2 ranks, repeated to [8, 8]
    y = x @ w                                      traced as [8, 8] @ [8, 8]; y is in Shard(0)
    y.full_tensor()                                records an all_gather of [4, 8]
    y.to_local()                                   a slice of y, [4, 8]
"""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any

import torch

from ...patches import Patches
from ..distributed.world import World
from ..mode import Mode
from ..nesting import tensors_in
from ..untraced import current_tracer
from . import meshes
from .placements import Operand, Propagator, Sharding, forget_cached_shapes, local_box, spec_of

_set_class = vars(object)["__class__"].__set__
_CONTAINERS = (list, tuple)


class Sharded(torch.Tensor):
    """It passes `isinstance(x, DTensor)`, and to PyTorch's kernels is a plain tensor."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    __class__ = property(lambda self: _real_class(), _set_class)
    _sharding: Sharding

    @property
    def device_mesh(self) -> Any:
        return self._sharding.mesh

    @property
    def placements(self) -> tuple[Any, ...]:
        return self._sharding.placements

    @property
    def _spec(self) -> Any:
        return spec_of(self._sharding, tuple(self.shape), self.dtype)

    @property
    def _local_tensor(self) -> Any:
        return self.detach().to_local()

    @_local_tensor.setter
    def _local_tensor(self, local: Any) -> None:
        self.data = self.detach().to(local.dtype)

    def to_local(self, **options: Any) -> Any:
        return _real_class().to_local(self, **options)

    def full_tensor(self, **options: Any) -> Any:
        return _real_class().full_tensor(self, **options)

    def redistribute(self, *args: Any, **options: Any) -> Any:
        return _real_class().redistribute(self, *args, **options)


def _real_class() -> Any:
    return sys.modules["torch.distributed.tensor._api"].DTensor


def sharding_of(tensor: Any) -> Sharding | None:
    if type(tensor) is Sharded:
        return tensor._sharding
    return (
        Sharding(tensor.device_mesh, tensor.placements) if type(tensor) is _real_class() else None
    )


def set_sharding(tensor: Any, sharding: Sharding | None) -> Any:
    """Changes a tensor that the trace has made."""
    if sharding:
        tensor._sharding = sharding
    _set_class(tensor, Sharded if sharding else torch.Tensor)
    return tensor


def shard_in_place(patches: Patches, world: World, parameter: Any, sharding: Sharding) -> Any:
    """Keeps the object, and with it the parameter's name. It may be the caller's."""
    if type(parameter) is _real_class():
        return torch.nn.Parameter(
            set_sharding(parameter.detach(), sharding), parameter.requires_grad
        )
    world.tracer.fake(parameter)
    patches.callback(_set_class, parameter, type(parameter))
    patches.attribute(parameter, "_is_param", True)
    patches.attribute(parameter, "_sharding", sharding)
    return set_sharding(parameter, sharding)


def install(patches: Patches, world: World, module: Any) -> None:
    model = _DTensors(world, module)
    patches.callback(model.propagator.close)
    patches.attribute(Mode, "__torch_function__", model.following(Mode.__torch_function__))
    for function, traced in (
        (module.distribute_tensor, model.distribute_tensor),
        (module._api._dtensor_init_helper, model.create),
    ):
        patches.function(function, _while_tracing(traced, _duplicate(function)))
    for name in ("__new__", "from_local", "to_local", "full_tensor", "redistribute"):
        replacement: Any = _while_tracing(
            getattr(model, name.strip("_")), getattr(module.DTensor, name)
        )
        is_static = name in ("__new__", "from_local")
        patches.attribute(
            module.DTensor, name, staticmethod(replacement) if is_static else replacement
        )
    for owner in (sys.modules["torch.optim.optimizer"], torch.utils._foreach_utils):
        patches.callback(owner._foreach_supported_types.remove, Sharded)
        owner._foreach_supported_types.append(Sharded)
    # Module.to would swap the contents of a real DTensor.
    patches.attribute(torch.nn.modules.module, "is_traceable_wrapper_subclass", lambda x: False)
    forget_cached_shapes()


def _while_tracing(traced: Callable[..., Any], real: Callable[..., Any]) -> Callable[..., Any]:
    """Real DTensors are still made to find placements, and while a library loads weights."""

    def choose(*args: Any, **kwargs: Any) -> Any:
        return (traced if current_tracer() else real)(*args, **kwargs)

    return choose


def _duplicate(function: Any) -> Callable[..., Any]:
    copy = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


class _DTensors:
    def __init__(self, world: World, module: Any) -> None:
        self.world = world
        self.module = module
        self.propagator = Propagator()
        self._kinds = frozenset({Sharded, module.DTensor})
        self._is_following = True

    # ---- Ops

    def following(self, handle: Callable[..., Any]) -> Callable[..., Any]:
        """The mode's handler, after which the results of ops on DTensors are DTensors."""
        kinds = self._kinds

        def has_dtensor(values: Any) -> bool:
            for value in values:
                if type(value) in kinds or (type(value) in _CONTAINERS and has_dtensor(value)):
                    return True
            return False

        @functools.wraps(handle)
        def follow(
            mode: Mode, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = handle(mode, function, types, args, kwargs)
            if self._is_following and (
                has_dtensor(args) or (kwargs and has_dtensor(kwargs.values()))
            ):
                self._place(function, args, kwargs or {}, result)
            return result

        return follow

    def _place(self, function: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        if not isinstance(result, torch.Tensor | list | tuple) or function is torch.autograd.grad:
            return
        if getattr(function, "__name__", "").startswith("_foreach_"):
            for index, each in enumerate(result):
                own = [x[index] if type(x) in _CONTAINERS else x for x in args]
                self._place(_single_form(function), own, kwargs, each)
            return
        results = tensors_in(result)
        if all(type(x) is not torch.Tensor for x in results):
            return
        tensors, fake = tensors_in((args, kwargs)), self.world.tracer.fake
        with torch._C.DisableTorchFunction():
            operands = [
                Operand(tuple(fake(x).shape), fake(x).dtype, sharding_of(x)) for x in tensors
            ]
            shapes = [tuple(fake(x).shape) for x in results]
            found = self.propagator.placements(function, (args, kwargs), operands, shapes)
        mesh = next(each.sharding.mesh for each in operands if each.sharding)
        for each, placements in zip(results, found, strict=True):
            if type(each) is torch.Tensor and not any(each is x for x in tensors):
                set_sharding(each, Sharding(mesh, placements))

    @contextlib.contextmanager
    def _plain(self) -> Iterator[None]:
        """Ops give plain tensors meanwhile."""
        was_following, self._is_following = self._is_following, False
        try:
            yield
        finally:
            self._is_following = was_following

    # ---- DTensor's own functions

    def _sharding(self, mesh: Any, placements: Sequence[Any] | None, rank: int) -> Sharding:
        mesh = mesh or torch.distributed.device_mesh._mesh_resources.get_current_mesh()
        placements = placements or [self.module.Replicate()] * mesh.ndim
        if len(placements) != mesh.ndim:
            raise ValueError(f"a mesh of {mesh.ndim} axes needs as many placements: {placements}")
        shard = self.module.Shard
        counted = (shard(x.dim + rank) if type(x) is shard and x.dim < 0 else x for x in placements)
        return Sharding(mesh, tuple(counted))

    def distribute_tensor(
        self,
        tensor: Any,
        device_mesh: Any = None,
        placements: Sequence[Any] | None = None,
        *,
        src_data_rank: int | None = 0,
    ) -> Any:
        if sharding_of(tensor):
            return tensor
        sharding = self._sharding(device_mesh, placements, tensor.dim())
        if src_data_rank is not None:
            for axis in range(len(sharding.placements)):
                if group := meshes.collectives_along(self.world, sharding.mesh, axis):
                    group.announce("broadcast", tensor, tensor.numel(), root=src_data_rank)
        whole = _on_mesh(tensor.detach(), sharding.mesh)
        return set_sharding(whole.requires_grad_(tensor.requires_grad), sharding)

    def create(
        self, make: Any, size: Any, device_mesh: Any = None, placements: Any = None, **options: Any
    ) -> Any:
        """For `zeros`, `randn` and the like."""
        sharding = self._sharding(device_mesh, placements, len(size))
        sizes = {"steps": size[0]} if "start" in options else {"size": size}
        return set_sharding(make(**sizes, **options, device=sharding.mesh.device_type), sharding)

    def new(self, cls: Any, local: Any, spec: Any, *, requires_grad: bool) -> Any:
        whole = self.from_local(local.detach(), spec.mesh, spec.placements, shape=spec.shape)
        return whole.detach().requires_grad_() if requires_grad else whole

    def from_local(
        self,
        local_tensor: Any,
        device_mesh: Any = None,
        placements: Sequence[Any] | None = None,
        *,
        shape: Sequence[int] | None = None,
        **options: Any,
    ) -> Any:
        sharding = self._sharding(device_mesh, placements, local_tensor.dim())
        sizes = list(shape or local_tensor.shape)
        for axis, placement in enumerate(sharding.placements):
            if hasattr(placement, "dim") and not shape:
                sizes[placement.dim] *= sharding.mesh.size(axis)
        with self._plain():
            return set_sharding(_tiled(_on_mesh(local_tensor, sharding.mesh), sizes), sharding)

    def to_local(self, x: Any, **options: Any) -> Any:
        shape = tuple(x.shape)
        with self._plain():
            local = x.view_as(x)
            for axis, indices in enumerate(local_box(Sharding(x.device_mesh, x.placements), shape)):
                if len(indices) < shape[axis]:
                    local = local.narrow(axis, indices.start, len(indices))
            is_dense = local.is_contiguous() or not x.is_contiguous()
            return local if is_dense else local.contiguous()

    def full_tensor(self, x: Any, **options: Any) -> Any:
        return set_sharding(self.redistribute(x, placements=()), None)

    def redistribute(
        self,
        x: Any,
        device_mesh: Any = None,
        placements: Sequence[Any] | None = None,
        *,
        forward_dtype: Any = None,
        **options: Any,
    ) -> Any:
        target = self._sharding(device_mesh or x.device_mesh, placements, x.dim())
        with self._plain():
            moved = x.to(forward_dtype) if forward_dtype not in (None, x.dtype) else x.view_as(x)
        for axis, (old, new) in enumerate(zip(x.placements, target.placements, strict=True)):
            name = _collective_between(old, new)
            if name and (group := meshes.collectives_along(self.world, target.mesh, axis)):
                share = -(-moved.numel() // group.size)
                group.announce(name, moved, share if name == "all_gather" else share * group.size)
        return set_sharding(moved, target)


def _collective_between(old: Any, new: Any) -> str:
    if old == new or old.is_replicate() or new.is_partial():
        return ""
    if old.is_partial():
        return "all_reduce" if new.is_replicate() else "reduce_scatter"
    return "all_gather" if new.is_replicate() else "all_to_all"


def _on_mesh(tensor: Any, mesh: Any) -> Any:
    return (
        tensor if tensor.device.type in (mesh.device_type, "meta") else tensor.to(mesh.device_type)
    )


def _tiled(local: Any, sizes: list[int]) -> Any:
    """A new tensor of these sizes, which has the local one's dtype and leads back to it."""
    if list(local.shape) == sizes:
        return local.view_as(local)
    if not local.numel():
        return local.new_zeros(sizes)
    whole = local.repeat(
        [math.ceil(size / own) for size, own in zip(sizes, local.shape, strict=True)]
    )
    return whole if list(whole.shape) == sizes else whole[tuple(map(slice, sizes))].contiguous()


@functools.cache
def _single_form(function: Any) -> Any:
    """`torch.Tensor.add` for `torch._foreach_add`."""
    name = function.__name__.removeprefix("_foreach_")
    return torch.linalg.vector_norm if name == "norm" else getattr(torch.Tensor, name, function)
