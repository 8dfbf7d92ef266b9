"""The trainable adapter is cast to f16 along with the frozen model, and the gradient scaler
refuses it: "Attempting to unscale FP16 gradients"."""

import torch


def case(fixed):
    def step(base, adapter, x):
        optimizer = torch.optim.AdamW(adapter.parameters(), lr=1e-4)
        scaler = torch.amp.GradScaler(x.device.type, init_scale=128.0)
        with torch.autocast("cuda", torch.float16):
            y = base(x) + adapter(x)
        loss = y.float().square().mean()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)  # error
        torch.nn.utils.clip_grad_norm_(adapter.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        return loss

    base = torch.nn.Linear(16, 16).half().requires_grad_(False)
    adapter = torch.nn.Sequential(torch.nn.Linear(16, 4), torch.nn.Linear(4, 16))
    if not fixed:
        adapter.half()
    return step, (base, adapter, torch.randn(4, 16)), {}
