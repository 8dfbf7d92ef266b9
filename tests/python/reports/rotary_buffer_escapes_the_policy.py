"""FSDP2 casts parameters and leaves buffers, so the rotated query and key are f32 and the value is
bf16: "Expected query, key, and value to have the same dtype"."""

import torch
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard


class Attention(torch.nn.Module):
    def __init__(self, fixed):
        super().__init__()
        self.project, self.fixed = torch.nn.Linear(16, 48), fixed
        self.register_buffer("frequencies", torch.rand(16))

    def forward(self, x):
        q, k, v = self.project(x).chunk(3, -1)
        cos = (torch.arange(x.shape[1], device=x.device)[:, None] * self.frequencies).cos()
        cos = cos.to(q.dtype) if self.fixed else cos
        q, k = q * cos, k * cos  # cause
        return torch.nn.functional.scaled_dot_product_attention(q, k, v)  # error


def case(fixed):
    def step(x):
        model = Attention(fixed)
        fully_shard(model, mp_policy=MixedPrecisionPolicy(param_dtype=torch.bfloat16))
        model(x).float().sum().backward()

    return step, (torch.randn(2, 4, 16),), {"world_size": 2}
