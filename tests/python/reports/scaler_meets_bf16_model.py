"""A model is loaded in bf16 and trained with a gradient scaler, as if it were f16:
"_amp_foreach_non_finite_check_and_unscale_cuda" not implemented for 'BFloat16'."""

import torch


def case(fixed):
    def train(x, labels):
        model = torch.nn.Linear(16, 4).cuda()
        if not fixed:
            model.to(torch.bfloat16)  # cause
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        scaler = torch.amp.GradScaler("cuda")
        with torch.autocast("cuda", torch.float16):
            loss = torch.nn.functional.cross_entropy(model(x), labels)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)  # error
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()

    return train, (torch.randn(8, 16), torch.arange(8) % 4), {}
