"""FullyShardedDataParallel. Its own code wraps the modules, but flattens nothing.

To PyTorch, a wrapper that is made during a check therefore manages no parameters, and its state
dicts, clipping and `summon_full_params` work on whole ones. Each has a unit (units.py) instead.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from ...patches import Patches
from ..complaints import complain
from ..distributed.world import World
from .units import (
    PolicySites,
    Unit,
    Weight,
    after_backward,
    before_backward,
    located,
    require_one_dtype,
)

_NAME = "FullyShardedDataParallel"


def install(patches: Patches, world: World, module: Any) -> None:
    from torch.distributed.fsdp import _flat_param, _init_utils, _runtime_utils

    model = _FullySharded(patches, world, module)
    wrapper_class = module.FullyShardedDataParallel
    patches.attribute(_init_utils, "_init_param_handle_from_params", model.manage)
    patches.attribute(wrapper_class, "forward", lambda *a, **k: model.forward(*a, **k))
    patches.attribute(wrapper_class, "state_dict", model.saving(wrapper_class.state_dict))
    patches.attribute(
        wrapper_class, "clip_grad_norm_", model.clipping(wrapper_class.clip_grad_norm_)
    )
    flatten, to_load = (
        module._flatten_optim_state_dict,
        wrapper_class._optim_state_dict_to_load_impl,
    )
    patches.attribute(module, "_flatten_optim_state_dict", functools.partial(_flattened, flatten))
    loading = staticmethod(functools.partial(_state_to_load, to_load))
    patches.attribute(wrapper_class, "_optim_state_dict_to_load_impl", loading)
    patches.attribute(_init_utils, "_get_compute_device", _compute_device)
    # These are for wrappers that were made before the check.
    patches.attribute(_runtime_utils, "_check_flat_params_on_expected_device", lambda *args: None)
    patches.attribute(_flat_param.FlatParamHandle, "init_flat_param_attributes", lambda _: None)


@dataclass(eq=False)
class _Flattened(Weight):
    """A weight of a wrapper that was made before the check. A rank has only a part of it."""

    shape: tuple[int, ...] = ()

    def whole(self) -> Any:
        flat = self.parameter.flatten()
        return torch.nn.functional.pad(flat, (0, math.prod(self.shape) - len(flat))).view(
            self.shape
        )

    def place(self, tensor: Any) -> None:
        if not hasattr(tensor, "_param_infos"):  # the flat parameter is the wrapper's own
            super().place(tensor)


class _FullySharded:
    def __init__(self, patches: Patches, world: World, module: Any) -> None:
        self.patches = patches
        self.world = world
        self.tracer = world.tracer
        self.module = module
        self.policies = PolicySites(patches, world.tracer, module.MixedPrecision)
        self._units: dict[Any, Unit] = {}  # by wrapper
        self._in_backward: list[Any] = []  # wrappers

    def manage(self, wrapper: Any, parameters: list[Any], root: Any) -> None:
        if not parameters:
            return
        self._check_flattening(parameters)
        weights = {id(parameter): Weight(parameter, []) for parameter in parameters}
        for module in root.modules():
            for name, parameter in module._parameters.items():
                if id(parameter) in weights:
                    weights[id(parameter)].places.append((module, name))
        for parameter in parameters:
            self.patches.attribute(parameter, "_fsdp_flattened", True)
        self._add_unit(wrapper, list(weights.values()), self.policies.of(wrapper.mixed_precision))

    def _check_flattening(self, parameters: list[Any]) -> None:
        if parameters[0].is_floating_point():
            refusal = "Must flatten tensors with uniform dtype"
            require_one_dtype(self.tracer, _NAME, parameters, refusal)
            return
        complain(
            self.tracer,
            _NAME,
            "unsupported-dtype",
            {"parameter": parameters[0]},
            accepted=("bf16", "f16", "f32", "f64"),
            framework_message="Cannot flatten integer dtype tensors",
            help="store the parameter in a float dtype, or list it in `ignored_states`",
        )

    def _add_unit(self, wrapper: Any, weights: list[Weight], site: Any) -> None:
        own, across = self.world.collectives(wrapper.process_group), None
        if vars(wrapper).get("_inter_node_pg"):
            across = self.world.collectives(wrapper._inter_node_pg)
        shards, replicas = (
            (None, own) if wrapper.sharding_strategy.name == "NO_SHARD" else (own, across)
        )
        self._units[wrapper] = Unit(self.tracer, weights, shards, replicas, site)

    def _unit(self, wrapper: Any) -> Unit | None:
        if wrapper._handle and wrapper not in self._units:
            self._add_unit(wrapper, _unflattened(wrapper._handle.flat_param), ())
        return self._units.get(wrapper)

    # ---- A step

    def forward(self, wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
        from torch.distributed.utils import _cast_forward_inputs, _to_kwargs

        unit, policy = self._unit(wrapper), wrapper.mixed_precision
        dtype = (
            None if wrapper._use_full_prec_in_eval and not wrapper.training else policy.param_dtype
        )
        with located(self.tracer, unit.site if unit else ()):
            self.module._lazy_init(wrapper, wrapper)  # it casts the buffers
            if wrapper._is_root and (args or kwargs):
                (args,), (kwargs,) = _to_kwargs(args, kwargs, wrapper.compute_device, False)
            casts_as_root = wrapper._is_root and policy.cast_root_forward_inputs
            if casts_as_root or (unit and policy.cast_forward_inputs):
                args, kwargs = _cast_forward_inputs(dtype, *args, **kwargs)
        if not unit:
            return wrapper._fsdp_wrapped_module(*args, **kwargs)
        for weight in unit.weights:
            weight.dtype = dtype
        unit.gather()
        try:
            outputs = wrapper._fsdp_wrapped_module(*args, **kwargs)
        finally:
            if wrapper not in self._in_backward:
                unit.release()
        before_backward(outputs, lambda: self._begin_backward(wrapper))
        return outputs

    def _begin_backward(self, wrapper: Any) -> None:
        if wrapper in self._in_backward:
            return
        if not self._in_backward:
            after_backward(self._finish_backward)
        self._in_backward.append(wrapper)
        self._units[wrapper].has_gradients = True
        self._units[wrapper].gather()

    def _finish_backward(self) -> None:
        wrappers, self._in_backward = self._in_backward, []
        for wrapper in wrappers:
            unit, policy = self._units[wrapper], wrapper.mixed_precision
            unit.release()
            if wrapper._sync_gradients:
                unit.reduce(policy.reduce_dtype or policy.param_dtype)
            if policy.keep_low_precision_grads and policy.param_dtype:
                with located(self.tracer, unit.site):
                    for weight in unit.weights:
                        if (gradient := weight.parameter.grad) is not None:
                            gradient.data = gradient.to(policy.param_dtype)

    # ---- Methods that every rank must call

    def saving(self, state_dict: Callable[..., Any]) -> Callable[..., Any]:
        def save(wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
            unit = self._units.get(wrapper)
            is_local = wrapper._state_dict_type.name == "LOCAL_STATE_DICT"
            if unit and unit.shards and not wrapper._handle and not is_local:
                unit.shards.announce("all_gather", unit.weights[0].parameter, unit.share)
            saved = state_dict(wrapper, *args, **kwargs)
            if wrapper._is_root and wrapper.mixed_precision.buffer_dtype and not wrapper._handle:
                for name, dtype in wrapper._buffer_name_to_orig_dtype.items():
                    if (key := kwargs.get("prefix", "") + name) in saved:
                        saved[key] = torch.empty_like(saved[key], dtype=dtype)
            return saved

        return save

    def clipping(self, clip: Callable[..., Any]) -> Callable[..., Any]:
        def clip_all(wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
            norm = clip(wrapper, *args, **kwargs)
            if not wrapper._all_handles and wrapper.sharding_strategy.name != "NO_SHARD":
                group = self.world.collectives(wrapper.process_group)
                group.announce("all_reduce", norm, 1, torch.float32)
            return norm

        return clip_all


def _compute_device(module: Any, ignored: Any, chosen: Any, rank: int, handle: Any) -> Any:
    """A trace does not tell one GPU from another, so there is nothing to compare."""
    return chosen or torch.device("cuda", torch.cuda.current_device())


def _flattened(flatten: Callable[..., Any], state: Any, model: Any, **options: Any) -> Any:
    """Without flat parameters, an optimizer's state needs only other keys."""
    from torch.distributed.fsdp._optim_utils import _get_param_to_fqns, _OptimStateKey

    if any(vars(module).get("_handle") for module in model.modules()):
        return flatten(state, model, **options)
    keys = {x[0]: _OptimStateKey(tuple(x), False) for x in _get_param_to_fqns(model).values()}
    return state | {"state": {keys.get(name, name): x for name, x in state["state"].items()}}


def _state_to_load(convert: Callable[..., Any], optim_state_dict: Any, **options: Any) -> Any:
    """A rank that was given nothing would hear from rank 0."""
    if not optim_state_dict and options.get("optim"):
        return options["optim"].state_dict()
    return convert(optim_state_dict, **options)


def _unflattened(flat: Any) -> list[Weight]:
    sources = flat._params or [flat] * len(flat._shapes)
    weights: dict[tuple[Any, str], Weight] = {
        (module, name): _Flattened(source, [(module, name)], shape=tuple(shape))
        for (name, module, _), shape, source in zip(
            flat._param_infos, flat._shapes, sources, strict=True
        )
    }
    for name, module, _, first_name, first_module, _ in flat._shared_param_infos:
        weights[first_module, first_name].places.append((module, name))
    return list(weights.values())
