"""A custom autograd function saves its f32 weight. Autocast casts it on the way forward, but is off
on the way back: "expected mat1 and mat2 to have the same dtype"."""

import torch


def case(fixed):
    class Project(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.save_for_backward(x, weight)  # cause
            return x @ weight.T

        @staticmethod
        def backward(ctx, grad):
            x, weight = ctx.saved_tensors
            if fixed:
                weight = weight.to(grad.dtype)
            grad_x = grad @ weight  # error
            return grad_x, grad.T @ x

    def step(first, second, x):
        with torch.autocast("cuda", torch.bfloat16):
            y = Project.apply(first(x), second.weight)
        loss = y.float().square().mean()
        loss.backward()
        return loss

    layers = torch.nn.Linear(16, 16), torch.nn.Linear(16, 16, bias=False)
    return step, (*layers, torch.randn(4, 16)), {}
