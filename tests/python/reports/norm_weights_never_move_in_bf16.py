"""With the weights themselves in bf16, a step of 1e-4 rounds back to the old value for any weight
near one, so the norm is never trained. Nothing is raised."""

import torch


def case(fixed):
    def train(model, x, target):
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
        for _ in range(3):
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.bfloat16, enabled=fixed):
                y = model(x)
            (y.float() - target).square().mean().backward()
            optimizer.step()  # warning
        return model[0].weight.detach()

    model = torch.nn.Sequential(torch.nn.RMSNorm(16), torch.nn.Linear(16, 16))
    x = torch.randn(4, 16)
    if not fixed:
        model, x = model.bfloat16(), x.bfloat16()
    return train, (model, x, torch.randn(4, 16)), {}
