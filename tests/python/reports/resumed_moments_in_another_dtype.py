"""The moments of a resumed fused optimizer stay f32 when the model is cast afterwards: "params,
grads, exp_avgs, and exp_avg_sqs must have same dtype, device, and layout"."""

import torch


def case(fixed):
    def resume(model, mean, variance, x):
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, fused=True)
        saved = optimizer.state_dict()
        saved["state"] = {0: {"step": torch.tensor(9.0), "exp_avg": mean, "exp_avg_sq": variance}}
        if fixed:
            model.to(torch.bfloat16)
        optimizer.load_state_dict(saved)
        model.to(torch.bfloat16)  # cause
        model(x).float().square().mean().backward()
        optimizer.step()  # error
        return model.weight.detach()

    moments = torch.zeros(16, 16), torch.ones(16, 16)
    x = torch.randn(4, 16, dtype=torch.bfloat16)
    return resume, (torch.nn.Linear(16, 16, bias=False), *moments, x), {}
