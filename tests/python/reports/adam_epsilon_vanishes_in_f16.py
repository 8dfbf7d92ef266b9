"""Adam's default epsilon is zero in f16, so the first step divides zero by zero wherever a gradient
is zero, and the weights become NaN. Nothing is raised."""

import torch


def case(fixed):
    def step(table, ids):
        epsilon = 1e-4 if fixed else 1e-8
        optimizer = torch.optim.Adam(table.parameters(), lr=1e-2, eps=epsilon)  # cause
        table(ids).float().square().sum().backward()
        optimizer.step()  # warning
        return table.weight.detach()

    return step, (torch.nn.Embedding(32, 16).half(), torch.tensor([1, 2, 3])), {}
