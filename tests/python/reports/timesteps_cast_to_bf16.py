"""Timesteps up to 1000 are cast to the model's bf16, where 987 and 988 are one number."""

import torch


def case(fixed):
    def embed(project, x):
        timesteps = torch.linspace(1000, 1, 50, device=x.device)[:4]
        if not fixed:
            timesteps = timesteps.to(x.dtype)  # warning
        angles = timesteps.double()[:, None] * 10000 ** -(torch.arange(8, device=x.device) / 8)
        return project(angles.cos().to(x.dtype)) + x

    return embed, (torch.nn.Linear(8, 8).bfloat16(), torch.randn(4, 8).bfloat16()), {}
