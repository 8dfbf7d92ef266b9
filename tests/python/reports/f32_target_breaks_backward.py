"""An f16 model is scored against an f32 target. The loss promotes, but its backward pass does not:
"Found dtype Float but expected Half"."""

import torch


def case(fixed):
    def step(model, latents, noise):
        noisy = (latents + noise).to(model.weight.dtype)
        prediction = model(noisy)
        target = noise - latents  # cause
        if fixed:
            prediction = prediction.float()
        loss = torch.nn.functional.mse_loss(prediction, target)  # error
        loss.backward()
        return loss

    return step, (torch.nn.Linear(16, 16).half(), torch.randn(4, 16), torch.randn(4, 16)), {}
