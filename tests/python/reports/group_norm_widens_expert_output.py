"""Autocast runs an expert's group norm in f32, and the accumulator is f16: "index_add_(): self
(Half) and source (Float) must have the same scalar type"."""

import torch


def case(fixed):
    def mix(stem, conv, norm, images, chosen):
        with torch.autocast("cuda", torch.float16):
            x = stem(images)
            total = x.new_zeros(x.shape)
            y = norm(conv(x[chosen]))  # cause
            return total.index_add_(0, chosen, y.to(total.dtype) if fixed else y)  # error

    layers = torch.nn.Conv2d(3, 8, 1), torch.nn.Conv2d(8, 8, 1), torch.nn.GroupNorm(2, 8)
    return mix, (*layers, torch.randn(4, 3, 8, 8), torch.tensor([0, 2])), {}
