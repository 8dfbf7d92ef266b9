"""A moving average of the weights is kept in bf16, where a step of 1e-4 rounds to nothing."""

import copy

import torch


def case(fixed):
    def track(model):
        average = copy.deepcopy(model).to(torch.float32 if fixed else torch.bfloat16)  # cause
        with torch.no_grad():
            for shadow, weight in zip(average.parameters(), model.parameters(), strict=True):
                shadow.sub_((1 - 0.9999) * (shadow - weight.to(shadow.dtype)))  # warning

    return track, (torch.nn.Linear(16, 16),), {}
