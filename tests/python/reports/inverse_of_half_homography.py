"""Under autocast a predicted matrix is f16, and no kernel inverts that."""

import torch


def case(fixed):
    def warp(head, features):
        with torch.autocast("cuda", torch.float16):
            matrices = head(features).view(-1, 3, 3)  # cause
            if fixed:
                matrices = matrices.float()
            return torch.inverse(matrices)  # error

    return warp, (torch.nn.Linear(16, 9), torch.randn(4, 16)), {}
