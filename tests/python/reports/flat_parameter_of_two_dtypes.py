"""An f32 adapter is added to a bf16 model, and FSDP cannot put both in one flat parameter: "Must
flatten tensors with uniform dtype"."""

import torch
from torch.distributed.fsdp import FullyShardedDataParallel


def case(fixed):
    def wrap():
        model = torch.nn.Sequential(torch.nn.Linear(16, 16, dtype=torch.bfloat16))
        model.append(torch.nn.Linear(16, 16, dtype=torch.bfloat16 if fixed else None))  # cause
        return FullyShardedDataParallel(model.cuda(), use_orig_params=True)  # error

    return wrap, (), {"world_size": 2}
