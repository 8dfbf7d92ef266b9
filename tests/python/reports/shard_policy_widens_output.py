"""A sharding policy asks for f32 outputs, and so widens the result of an inner unit too. The next
layer has bf16 weights: "mat1 and mat2 must have the same dtype"."""

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard


def case(fixed):
    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.experts = torch.nn.Linear(16, 16)
            self.out = torch.nn.Linear(16, 16)

        def forward(self, x):
            y = self.experts(x)
            if fixed:
                y = y.to(x.dtype)
            return self.out(y)  # error

    def step(block, x):
        mesh = init_device_mesh(x.device.type, (dist.get_world_size(),))
        policy = MixedPrecisionPolicy(torch.bfloat16, output_dtype=torch.float32)  # cause
        fully_shard(block.experts, mesh=mesh, mp_policy=policy)
        fully_shard(block, mesh=mesh, mp_policy=policy)
        loss = block(x).square().mean()
        loss.backward()
        return loss

    return step, (Block(), torch.randn(4, 16)), {"world_size": 2}
