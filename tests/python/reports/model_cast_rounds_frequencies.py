"""Casting the whole model to bf16 also rounds its buffer of rotary frequencies. Widening it later
restores nothing, so the angles at far positions are radians off. Nothing is raised."""

import torch


class Rotary(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("frequencies", 10000 ** -(torch.arange(0, 64, 2) / 64))

    def forward(self, positions):
        angles = positions.float()[:, None] * self.frequencies.float()  # warning
        return angles.cos().to(torch.bfloat16)


def case(fixed):
    def tables(rotary, positions):
        return rotary(positions)

    rotary = Rotary()
    if not fixed:
        rotary.to(torch.bfloat16)
    return tables, (rotary, torch.arange(4096)), {}
