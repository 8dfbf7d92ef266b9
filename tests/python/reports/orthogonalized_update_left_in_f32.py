"""A hand-written optimizer widens its update, and its state is bf16: "expected dtype c10::BFloat16
for `end` but got dtype float"."""

import torch


def case(fixed):
    class Normalized(torch.optim.Optimizer):
        @torch.no_grad()
        def step(self):
            for weight in self.param_groups[0]["params"]:
                second = self.state[weight].setdefault("second", torch.zeros_like(weight[:, :1]))
                update = weight.grad @ weight.grad.mT @ weight.grad
                if not fixed:
                    update = update.float()  # cause
                second.lerp_((update * update).mean(-1, keepdim=True), 0.05)  # error
                weight.add_(update / (second.sqrt() + 1e-10), alpha=-0.02)

    def train(model, x):
        optimizer = Normalized(model.parameters(), {})
        model(x).square().mean().backward()
        optimizer.step()

    return train, (torch.nn.Linear(8, 8, bias=False).bfloat16(), torch.randn(4, 8).bfloat16()), {}
