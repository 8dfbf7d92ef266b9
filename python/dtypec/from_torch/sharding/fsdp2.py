"""`fully_shard`. Its hooks and their casts run unchanged, over groups that are units (units.py)."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from torch.distributed import _composable_state

from ...patches import Patches
from ...source import Stack
from ..distributed.world import World
from . import dtensor, meshes
from .placements import Sharding
from .units import PolicySites, Unit, Weight, located, require_one_dtype

_GROUP_METHODS = "lazy_init unshard _to_sharded pre_forward pre_backward post_backward".split()


def install(patches: Patches, world: World, package: Any) -> None:
    model = _FullyShard(patches, world, package)
    group_class = package._fsdp_param_group.FSDPParamGroup
    for name in _GROUP_METHODS:
        patches.attribute(group_class, name, _as_method(getattr(model, name.lstrip("_"))))
    patches.attribute(group_class, "_to_sharded_post_forward", _as_method(model.to_sharded))
    patches.attribute(group_class, "wait_for_unshard", lambda group: None)

    parameter_class = package._fsdp_param.FSDPParam
    patches.attribute(parameter_class, "_init_sharded_param", _as_method(model.shard))
    patches.attribute(parameter_class, "reset_sharded_param", _find_again)
    for name in ("_init_sharded_post_forward_param_metadata", "_init_extensions"):
        patches.attribute(parameter_class, name, lambda *args: None)

    states = package._fsdp_state
    patches.attribute(states.FSDPState, "init", model.initialising(states.FSDPState.init))
    for name in ("_pre_forward", "_post_forward"):
        patches.attribute(states.FSDPState, name, model.noting(getattr(states.FSDPState, name)))
    patches.attribute(states, "_cast_fp_tensor", model.at_policy(states._cast_fp_tensor))
    patches.function(package._fsdp_init._move_states_to_device, _move_to_device)


def _as_method(bound: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: bound(*args, **kwargs)


def _move_to_device(parameters: list[Any], buffers: list[Any], device: Any) -> None:
    for tensor in (*parameters, *buffers):
        if tensor.device.type not in (device.type, "meta") and not dtensor.sharding_of(tensor):
            tensor.data = tensor.to(device)


class _FullyShard:
    def __init__(self, patches: Patches, world: World, package: Any) -> None:
        self.patches = patches
        self.world = world
        self.tracer = world.tracer
        self.policies = PolicySites(patches, world.tracer, package.MixedPrecisionPolicy)
        self._units: dict[Any, Unit] = {}  # by group
        self._sites: dict[Any, Stack] = {}  # of its policy, by module
        self._site: Stack = ()  # of the policy whose hook ran last

    # ---- FSDPState

    def initialising(self, initialise: Callable[..., None]) -> Callable[..., None]:
        def init(state: Any, modules: Any, device: Any, policy: Any, *args: Any) -> None:
            for module in modules:
                self.patches.callback(_composable_state._module_state_mapping.pop, module, None)
                self.patches.callback(setattr, module, "__class__", type(module))
                self._sites[module] = self.policies.of(policy)
            initialise(state, modules, device, policy, *args)

        return init

    def noting(self, hook: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(hook)
        def run(state: Any, /, *args: Any, **kwargs: Any) -> Any:
            self._site = self._sites.get(state._modules[0], ())
            try:
                return hook(state, *args, **kwargs)
            finally:
                self._site = ()

        return run

    def at_policy(self, cast: Callable[..., Any]) -> Callable[..., Any]:
        def run(dtype: Any, x: Any) -> Any:
            with located(self.tracer, self._site):
                return cast(dtype, x)

        return run

    # ---- FSDPParam

    def shard(
        self, own: Any, parameter: Any, device: Any, choose: Any, mesh_info: Any = None
    ) -> None:
        from torch.distributed.tensor import DeviceMesh, Replicate, Shard

        chosen = choose(parameter) if choose else None
        own.mesh_info = info = getattr(chosen, "mesh_info", None) or mesh_info or own.mesh_info
        shard = getattr(chosen, "placement", chosen) or Shard(0)
        own.fsdp_placement = shard = Shard(shard.dim % parameter.dim())
        axes = range(info.mesh.ndim)
        placements = [shard if axis == info.shard_mesh_dim else Replicate() for axis in axes]
        mesh, inner = info.mesh, dtensor.sharding_of(parameter)
        if inner and getattr(info, "is_spmd_mesh", False):
            mesh, placements = inner.mesh, list(inner.placements)
        elif inner:
            mesh = DeviceMesh._concatenate([mesh, inner.mesh])
            placements += inner.placements
        own._tp_spec = inner
        own._orig_param_uid = id(parameter)
        own._has_sharded_grad_dtype_override = False
        sharding = Sharding(mesh, tuple(placements))
        own.sharded_param = dtensor.shard_in_place(self.patches, self.world, parameter, sharding)
        own._setattr_on_modules(own.sharded_param)

    # ---- FSDPParamGroup

    def _unit(self, group: Any) -> Unit:
        if group not in self._units:
            info = group.mesh_info
            self._units[group] = Unit(
                self.tracer,
                [_weight(each) for each in group.fsdp_params],
                meshes.collectives_along(self.world, info.mesh, info.shard_mesh_dim),
                meshes.collectives_along(self.world, info.mesh, info.replicate_mesh_dim),
                self._sites.get(group.modules[0], ()),
            )
        unit = self._units[group]
        for weight, own in zip(unit.weights, group.fsdp_params, strict=True):
            weight.parameter, weight.dtype = own.sharded_param, getattr(own, "param_dtype", None)
        return unit

    def lazy_init(self, group: Any) -> None:
        for own in group.fsdp_params:
            if group.is_sharded:
                _find_again(own)
            own.init_dtype_attrs(own.mp_policy)
        trained = [x.sharded_param for x in group.fsdp_params if x.sharded_param.requires_grad]
        refusal = "FSDP expects uniform original parameter dtype"
        require_one_dtype(self.tracer, "fully_shard", trained, refusal)
        group._register_state_dict_hooks()

    def unshard(self, group: Any, async_op: bool = False) -> None:
        self._unit(group).gather()
        group._sharded_state = type(group._sharded_state).UNSHARDED

    def to_sharded(self, group: Any) -> None:
        if not group.is_sharded:
            self._unit(group).release()
            group._sharded_state = type(group._sharded_state).SHARDED

    def pre_forward(self, group: Any, module: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
        group._training_state = type(group._training_state).FORWARD
        self.unshard(group)
        return args, kwargs

    def pre_backward(self, group: Any, *args: Any) -> None:
        group._training_state = type(group._training_state).PRE_BACKWARD
        self.unshard(group)
        self._units[group].has_gradients = True

    def post_backward(self, group: Any, *args: Any) -> None:
        """It comes for all groups when the whole pass ends, since no memory needs saving."""
        group._training_state = type(group._training_state).POST_BACKWARD
        if group.reduce_grads:
            trained = (x for x in group.fsdp_params if x.sharded_param.requires_grad)
            dtype = next(map(_reduce_dtype, trained), None)
            self._unit(group).reduce(dtype, across_replicas=group.all_reduce_grads)
        if group.reshard_after_backward:
            self.to_sharded(group)


def _find_again(own: Any) -> None:
    """`Module.to` and `load_state_dict` may have replaced a parameter."""
    info = own._module_info
    own.sharded_param = getattr(info.module, info.param_name)


def _weight(own: Any) -> Weight:
    info = own._module_info
    shared = zip(info.shared_modules, info.shared_param_names, strict=True)
    inner = getattr(own, "_tp_spec", None) or getattr(own, "_unsharded_dtensor_spec", None)
    sharding = Sharding(inner.mesh, inner.placements) if inner else None
    return Weight(own.sharded_param, [(info.module, info.param_name), *shared], sharding=sharding)


def _reduce_dtype(own: Any) -> Any:
    """Without a `reduce_dtype`, older releases reduce in `param_dtype` and newer ones do not."""
    if hasattr(type(own), "unsharded_grad_dtype"):
        return own.unsharded_grad_dtype
    return own.reduce_dtype or own.param_dtype or own.orig_dtype
