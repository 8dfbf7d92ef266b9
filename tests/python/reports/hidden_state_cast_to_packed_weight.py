"""The first parameter's dtype is taken for the model's, and a 4-bit layer keeps its weights in u8.
The activations are truncated to integers, and the output is gibberish."""

import torch


class Packed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(8, 4, dtype=torch.uint8), requires_grad=False)
        self.scale = torch.nn.Parameter(torch.ones(8, 1))

    def forward(self, x):
        nibbles = torch.cat([self.weight >> 4, self.weight & 15], 1)
        return x.to(self.scale.dtype) @ (nibbles * self.scale).T


def case(fixed):
    def bridge(layer, hidden):
        dtype = next(layer.parameters()).dtype
        if dtype.is_floating_point or not fixed:
            hidden = hidden.to(dtype)  # warning
        return layer(hidden)

    return bridge, (Packed(), torch.randn(2, 8)), {}
