"""DeepSpeed. Its engine reads the config, casts the model and its inputs, and counts the steps.

ZeRO's partitioning is left out. Its optimizers are replaced by one that has f32 master weights of
the parameters' own shapes, and its collectives are recorded where a rank could skip them.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist

from ...patches import Patches
from ..distributed.world import World
from ..kernels import trust
from ..nesting import tensors_in
from ..untraced import current_tracer
from .ddp import by_dtype, element_count
from .units import located

_OPTIMIZER_WRAPPERS = (
    "_configure_zero_optimizer _configure_fp16_optimizer _configure_bf16_optimizer"
)
_CHECKPOINT = "mp_rank_00_model_states.pt"


def install(patches: Patches, world: World, deepspeed: Any) -> None:
    _start_afresh(patches, world)
    model, engine = _Engines(world, deepspeed), deepspeed.DeepSpeedEngine
    replacements: dict[str, Callable[..., Any]] = {
        **dict.fromkeys(_OPTIMIZER_WRAPPERS.split(), model.wrap_optimizer),
        "_configure_distributed_model": model.at_the_callers_line(
            engine._configure_distributed_model
        ),
        "_broadcast_model": model.broadcast,
        "_backward_prologue": lambda engine: None,
        "backward": model.backward,
        "allreduce_gradients": model.reduce,
        "save_checkpoint": model.save_checkpoint,
        "load_checkpoint": _load_checkpoint,
        "_zero3_consolidated_16bit_state_dict": model.whole_state_dict,
        "destroy": lambda engine: None,
    }
    for name, function in replacements.items():
        patches.attribute(engine, name, lambda *a, _function=function, **k: _function(*a, **k))
    zero = deepspeed.zero
    patches.attribute(zero.Init, "_zero_init_param", _mark_as_partitioned)
    patches.attribute(zero.Init, "_enable_mem_efficient_linear", lambda context: None)
    patches.attribute(zero.GatheredParameters, "__init__", lambda *args, **kwargs: None)
    patches.attribute(zero.GatheredParameters, "__enter__", lambda context: None)
    patches.attribute(zero.GatheredParameters, "__exit__", lambda context, *exception: None)


def _start_afresh(patches: Patches, world: World) -> None:
    """As under its launcher on a GPU, with no group made yet, and with no kernel to compile."""
    for name in (
        "comm.comm",
        "runtime.pipe.p2p",
        "utils.groups",
        "utils.debug",
        "accelerator.real_accelerator",
    ):
        scope = vars(sys.modules[f"deepspeed.{name}"])
        patches.contents(scope)
        for value in list(scope.values()):
            if type(value) is dict and value is not scope.get("__builtins__"):
                patches.contents(value)
    accelerator = importlib.import_module("deepspeed.accelerator.cuda_accelerator").CUDA_Accelerator
    vars(sys.modules["deepspeed.accelerator.real_accelerator"])["ds_accelerator"] = accelerator()
    os.environ.setdefault("LOCAL_RANK", str(world.rank.number))
    patches.attribute(sys.modules["deepspeed.comm.torch"], "build_shm_op", lambda: None)
    for name, module in list(sys.modules.items()):
        if name.endswith("op_builder.builder") and hasattr(module, "OpBuilder"):
            patches.attribute(module.OpBuilder, "load", lambda *args, **kwargs: _Compiled())


class _Compiled:
    """Stands for one of its extensions. A call that is given tensors is taken on trust."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return functools.partial(self._call, name)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        tracer, tensors = current_tracer(), tensors_in((args, kwargs))
        if tracer and tensors:
            trust.record(tracer, name, tensors, written=[])


class MasterWeights(torch.optim.Optimizer):
    """Steps the user's optimizer on f32 copies, as ZeRO and the 16-bit optimizers do."""

    overflow = False

    def __init__(self, optimizer: Any, device: Any, after_step: Callable[[], None]) -> None:
        self.optimizer = optimizer
        self.loss_scale = self.cur_scale = self._global_grad_norm = 1.0
        self.loss_scaler = SimpleNamespace(cur_scale=1.0, loss_scale=1.0)
        self._after_step = after_step
        self._masters: dict[Any, Any] = {}  # by parameter
        for group in optimizer.param_groups:
            trained = [parameter for parameter in group["params"] if parameter.requires_grad]
            self._masters |= {
                x: torch.empty_like(x, dtype=torch.float32, device=device) for x in trained
            }
            group["params"] = [self._masters[x].requires_grad_() for x in trained]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "optimizer"), name)

    def step(self, closure: Any = None) -> None:
        for parameter, master in self._masters.items():
            if master.grad is None and parameter.grad is not None:
                master.grad = torch.empty_like(master)
        self.optimizer.step()
        self._after_step()

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self._masters:
            parameter.grad = None

    def state_dict(self) -> Any:
        return self.optimizer.state_dict()

    def load_state_dict(self, state_dict: Any) -> None:
        self.optimizer.load_state_dict(state_dict)


class _Engines:
    def __init__(self, world: World, deepspeed: Any) -> None:
        self.world = world
        self._folder = f"{Path(deepspeed.__file__).parent}/"

    def at_the_callers_line(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """The cause of the model's dtype is the call that passed the config."""

        def run(*args: Any, **kwargs: Any) -> Any:
            tracer = self.world.tracer
            outside = tuple(x for x in tracer.stack() if not x.file.startswith(self._folder))
            with located(tracer, outside):
                return method(*args, **kwargs)

        return run

    def _announce(self, engine: Any, name: str, dtype: Any = None) -> None:
        """A collective of all the model's parameters."""
        group = self.world.collectives(engine.seq_data_parallel_group or dist.group.WORLD)
        for bucket in by_dtype(engine.module.parameters()):
            group.announce(name, bucket[0], element_count(bucket), dtype)

    def broadcast(self, engine: Any) -> None:
        self._announce(engine, "broadcast")

    def wrap_optimizer(self, engine: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        def gather(*unused: Any) -> None:
            self._announce(engine, "all_gather")

        stage = engine.zero_optimization_stage()
        if stage == 3:
            engine.module.register_forward_pre_hook(gather)
        device = "cpu" if engine.zero_use_cpu_optimizer() else engine.device
        return optimizer and MasterWeights(optimizer, device, gather if stage else lambda: None)

    def backward(
        self,
        engine: Any,
        loss: Any,
        retain_graph: bool = False,
        scale_wrt_gas: bool = True,
        **_: Any,
    ) -> Any:
        loss = loss / engine.gradient_accumulation_steps() if scale_wrt_gas else loss
        loss.backward(retain_graph=retain_graph)
        if engine.enable_backward_allreduce and not vars(engine).get("inside_no_sync_ctxt"):
            self.reduce(engine)
        return loss

    def reduce(self, engine: Any, bucket_size: int = 0) -> None:
        if engine.zero_optimization_stage() >= 2 or engine.is_gradient_accumulation_boundary():
            self._announce(engine, "all_reduce", engine.communication_data_type)

    def whole_state_dict(self, engine: Any, *args: Any, **kwargs: Any) -> Any:
        self._announce(engine, "all_gather")
        return engine.module.state_dict() if dist.get_rank() == 0 else None

    def save_checkpoint(
        self,
        engine: Any,
        save_dir: Any,
        tag: Any = None,
        client_state: dict[str, Any] | None = None,
        save_latest: bool = True,
        **options: Any,
    ) -> bool:
        """Every rank must call it."""
        dist.barrier()
        folder = Path(save_dir, str(f"global_step{engine.global_steps}" if tag is None else tag))
        folder.mkdir(parents=True, exist_ok=True)
        torch.save(
            {**(client_state or {}), "module": engine.module.state_dict()}, folder / _CHECKPOINT
        )
        if save_latest:
            Path(save_dir, "latest").write_text(folder.name)
        return True


def _load_checkpoint(
    engine: Any, load_dir: Any, tag: Any = None, *args: Any, **options: Any
) -> tuple[str | None, dict[str, Any] | None]:
    """Loading copies into the model's own dtypes, so only the caller's state is of interest."""
    latest = Path(load_dir, "latest")
    tag = latest.read_text().strip() if tag is None and latest.is_file() else tag
    file = next(iter(sorted(Path(load_dir, str(tag)).glob(f"*{_CHECKPOINT}"))), None)
    if not file:
        return None, None
    state = torch.load(file, weights_only=False)
    engine.global_steps = state.get("global_steps", engine.global_steps)
    return str(file), {key: value for key, value in state.items() if key != "module"}


def _mark_as_partitioned(context: Any, parameter: Any) -> None:
    """The engine does not cast a model that has such a parameter."""
    status = sys.modules["deepspeed.runtime.zero.partition_parameters"].ZeroParamStatus.AVAILABLE
    marks = {"ds_id": id(parameter), "ds_numel": parameter.numel(), "ds_shape": parameter.shape}
    vars(parameter).update(marks, ds_status=status, ds_tensor=parameter.detach(), ds_persist=True)
