"""DistributedDataParallel. Its constructor runs unchanged, apart from the reducer, which is native.

Its collectives are recorded with one bucket for each dtype: the broadcasts of parameters and
buffers, and the all-reduce of the gradients when a backward pass ends.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.algorithms import join

from ...patches import Patches
from ..distributed.world import World
from .units import after_backward, before_backward


def install(patches: Patches, world: World, module: Any) -> None:
    model = _DataParallel(world)
    wrapper_class = module.DistributedDataParallel
    patches.attribute(wrapper_class, "_ddp_init_helper", lambda *a, **k: model.build(*a, **k))
    patches.attribute(wrapper_class, "forward", lambda *a, **k: model.forward(*a, **k))
    patches.attribute(wrapper_class, "register_comm_hook", _register_comm_hook)
    patches.attribute(wrapper_class, "_register_builtin_comm_hook", lambda *args: None)
    patches.attribute(wrapper_class, "_get_ddp_logging_data", lambda wrapper: {})
    patches.attribute(wrapper_class, "join_hook", lambda wrapper, **options: join.JoinHook())
    patches.attribute(dist, "_verify_params_across_processes", model.compare_counts)
    patches.attribute(dist, "_broadcast_coalesced", model.broadcast)
    patches.attribute(join.Join, "notify_join_context", staticmethod(lambda joinable: None))
    patches.attribute(join.Join, "__exit__", _leave_join)


def install_zero_optimizer(patches: Patches, world: World, module: Any) -> None:
    """ZeroRedundancyOptimizer, in which each rank broadcasts the parameters that it updates."""

    def synchronise(optimizer: Any) -> None:
        if not optimizer._join_config.enable:
            _DataParallel(world).broadcast(optimizer.process_group, optimizer._all_params)

    patches.attribute(module.ZeroRedundancyOptimizer, "_sync_params", synchronise)


def by_dtype(tensors: Iterable[Any]) -> list[list[Any]]:
    buckets: dict[Any, list[Any]] = {}
    for tensor in tensors:
        buckets.setdefault(tensor.dtype, []).append(tensor)
    return list(buckets.values())


def element_count(tensors: Iterable[Any]) -> int:
    return sum(tensor.numel() for tensor in tensors)


class Inert:
    """Stands for a native object whose methods change no tensor's type."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *args, **kwargs: None


@dataclass
class _Bucket:
    """What a communication hook is given, as a GradBucket."""

    _parameters: list[Any]
    _buffer: Any
    _index: int
    _is_last: bool

    def parameters(self) -> list[Any]:
        return self._parameters

    def buffer(self) -> Any:
        return self._buffer

    def set_buffer(self, buffer: Any) -> None:
        self._buffer = buffer

    def index(self) -> int:
        return self._index

    def is_last(self) -> bool:
        return self._is_last

    def gradients(self) -> list[Any]:
        parts = self._buffer.split([parameter.numel() for parameter in self._parameters])
        return [x.view(p.shape) for x, p in zip(parts, self._parameters, strict=True)]


class _DataParallel:
    def __init__(self, world: World) -> None:
        self.world = world
        self._awaiting_backward: set[Any] = set()  # wrappers

    def build(self, wrapper: Any, *args: Any, **kwargs: Any) -> None:
        if wrapper.mixed_precision is not None:
            self.world.fail("dtypec does not know DistributedDataParallel's `mixed_precision`")
        wrapper.reducer = wrapper.logger = Inert()

    def compare_counts(self, group: Any, parameters: list[Any], logger: Any = None) -> None:
        """PyTorch compares the ranks' shapes here, and not their dtypes."""
        if parameters:
            count = element_count(parameters)
            self.world.collectives(group).announce("broadcast", parameters[0], count, torch.int64)

    def broadcast(
        self, group: Any, tensors: list[Any], bucket_size: int = 0, root: int = 0
    ) -> None:
        collectives = self.world.collectives(group)
        for bucket in by_dtype(tensors):
            collectives.announce("broadcast", bucket[0], element_count(bucket), root=root)

    def forward(self, wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Inside `join`, a rank that has finished answers the others, so nothing is compared."""
        from torch.distributed.utils import _to_kwargs

        is_joined = wrapper._join_config.enable
        if wrapper.will_sync_module_buffers() and not is_joined:
            wrapper._assign_modules_buffers()
            self.broadcast(wrapper.process_group, wrapper.modules_buffers)
        if wrapper.device_ids and (args or kwargs):
            device = torch.device(wrapper.device_type, wrapper.device_ids[0])
            (args,), (kwargs,) = _to_kwargs(args, kwargs, device, False)
        outputs = wrapper.module(*args, **kwargs)
        synchronises = torch.is_grad_enabled() and wrapper.require_backward_grad_sync
        wrapper.require_forward_param_sync = synchronises
        if synchronises and not is_joined:
            self._awaiting_backward.add(wrapper)
            before_backward(outputs, functools.partial(self._begin_backward, wrapper))
        return outputs

    def _begin_backward(self, wrapper: Any) -> None:
        if wrapper in self._awaiting_backward:
            self._awaiting_backward.remove(wrapper)
            after_backward(functools.partial(self._reduce, wrapper))

    def _reduce(self, wrapper: Any) -> None:
        group = self.world.collectives(wrapper.process_group)
        buckets = by_dtype(x for x in wrapper._module_parameters if x.requires_grad)
        for index, parameters in enumerate(buckets):
            count = element_count(parameters)
            if not wrapper._comm_hooks:
                group.announce("all_reduce", parameters[0], count)
            for hook, state in wrapper._comm_hooks:
                buffer = parameters[0].new_empty(count)
                hook(state, _Bucket(parameters, buffer, index, index == len(buckets) - 1)).wait()


def _register_comm_hook(wrapper: Any, state: Any, hook: Any) -> None:
    wrapper._comm_hooks.append((hook, state))


def _leave_join(context: Any, *exception: Any) -> None:
    if context._enable:
        for joinable in context._joinables:
            joinable._join_config = join._JoinConfig.construct_disabled_join_config()
        dist.all_reduce(torch.zeros(1, device=context._device), group=context._process_group)
