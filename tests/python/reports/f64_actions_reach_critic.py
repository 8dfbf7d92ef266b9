"""Replayed actions come from NumPy in f64, and joining them to the observations widens both. The
critic then stops with "mat1 and mat2 must have the same dtype"."""

import numpy as np
import torch


def case(fixed):
    def value(critic, observations):
        stored = np.linspace(-1, 1, 8).reshape(4, 2)
        actions = torch.as_tensor(stored, device=observations.device)
        if fixed:
            actions = actions.float()
        joined = torch.cat([observations, actions], dim=1)  # cause
        return critic(joined)  # error

    critic = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 1))
    return value, (critic, torch.randn(4, 6)), {}
