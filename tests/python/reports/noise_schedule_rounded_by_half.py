"""Halving the model rounds its table of cumulative alphas, which the sampler widens again."""

import torch


class Diffusion(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.denoise = torch.nn.Linear(4, 4)
        self.register_buffer("alphas", torch.cumprod(1 - torch.linspace(1e-4, 2e-2, 1000), 0))


def case(fixed):
    def sigmas():
        model = Diffusion()
        (model.denoise if fixed else model).half()  # cause
        alphas = model.alphas.float()  # warning
        return ((1 - alphas) / alphas).sqrt()

    return sigmas, (), {}
