"""An evaluation hands the losses of a bf16 model to NumPy, which has no such type: "Got unsupported
ScalarType BFloat16"."""

import torch


def case(fixed):
    def evaluate(model, hidden, labels):
        with torch.no_grad():
            losses = torch.nn.functional.cross_entropy(model(hidden), labels, reduction="none")
        if fixed:
            losses = losses.float()
        return losses.cpu().numpy().tolist()  # error

    model = torch.nn.Linear(16, 10).bfloat16()
    return evaluate, (model, torch.randn(4, 16).bfloat16(), torch.tensor([1, 2, 3, 4])), {}
