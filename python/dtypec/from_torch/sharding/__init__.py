"""The libraries that spread a model over ranks: DTensor, FSDP, DDP and DeepSpeed.

Their own code still runs wherever it decides a dtype or a name, so a trace follows the release that
is installed. What moves bytes is replaced: every rank keeps whole tensors, and a collective is only
recorded, with its dtype and size, so that ranks which fall out of step are found.
"""

from __future__ import annotations

import functools

from ...imports import when_imported
from ...patches import Patches
from ..distributed.world import World
from . import ddp, deepspeed, dtensor, fsdp1, fsdp2, meshes

_LIBRARIES = {
    "torch.distributed.device_mesh": meshes.install,
    "torch.nn.parallel.distributed": ddp.install,
    "torch.distributed.optim.zero_redundancy_optimizer": ddp.install_zero_optimizer,
    "torch.distributed.tensor": dtensor.install,
    "torch.distributed.fsdp._fully_shard": fsdp2.install,
    "torch.distributed.fsdp.fully_sharded_data_parallel": fsdp1.install,
    "deepspeed": deepspeed.install,
}


def install(patches: Patches, world: World) -> None:
    for name, install_library in _LIBRARIES.items():
        when_imported(patches, name, functools.partial(install_library, patches, world))
