"""A hand-written backward reuses its input as the buffer of a product in f32: "Expected out tensor
to have dtype c10::BFloat16, but got float instead"."""

import torch


def case(fixed):
    class Adapter(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.save_for_backward(x, weight)
            return x @ weight.to(x.dtype)

        @staticmethod
        def backward(ctx, grad):
            x, weight = ctx.saved_tensors
            grad = grad if fixed else grad.to(weight.dtype)  # cause
            out = torch.empty_like(x)
            return torch.matmul(grad, weight.to(grad.dtype).T, out=out), None  # error

    def step(x, weight):
        Adapter.apply(x, weight).sum().backward()

    return step, (torch.randn(4, 8).bfloat16().requires_grad_(), torch.randn(8, 8)), {}
