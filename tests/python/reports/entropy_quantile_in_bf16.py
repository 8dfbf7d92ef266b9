"""A threshold on entropies: "quantile() input tensor must be either float or double dtype"."""

import torch


def case(fixed):
    def keep(head, hidden):
        logs = head(hidden.bfloat16()).log_softmax(-1)  # cause
        entropies = -(logs.exp() * logs).sum(-1)
        if fixed:
            entropies = entropies.float()
        threshold = torch.quantile(entropies.flatten(), 0.8)  # error
        return entropies >= threshold

    return keep, (torch.nn.Linear(8, 32).bfloat16(), torch.randn(2, 5, 8)), {}
