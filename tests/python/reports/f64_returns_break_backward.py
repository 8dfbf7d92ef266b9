"""Discounted returns come from NumPy in f64. The critic's loss promotes, and its backward pass
does not: "Found dtype Double but expected Float"."""

import numpy as np
import torch


def case(fixed):
    def update(critic, states):
        discounted = [np.float64(0.99) ** step for step in range(8)]
        returns = torch.tensor(discounted, dtype=torch.float32 if fixed else None)  # cause
        returns = (returns - returns.mean()) / (returns.std() + 1e-5)
        loss = torch.nn.MSELoss()(critic(states).squeeze(-1), returns.to(states.device))  # error
        loss.mean().backward()

    return update, (torch.nn.Linear(4, 1), torch.randn(8, 4)), {}
