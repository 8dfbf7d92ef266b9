"""A hand-written checkpoint recomputes under autocast's default of f16, and the forward pass ran in
bf16. The recomputed value then meets a bf16 buffer."""

import torch


def case(fixed):
    def block(layer, x, slots):
        y = layer(x)  # cause
        return x.new_zeros(x.shape).index_add_(0, slots, y)  # error

    class Recompute(torch.autograd.Function):
        @staticmethod
        def forward(ctx, layer, x, slots):
            ctx.layer = layer
            ctx.save_for_backward(x, slots)
            return block(layer, x, slots)

        @staticmethod
        def backward(ctx, grad):
            x, slots = ctx.saved_tensors
            x = x.detach().requires_grad_()
            with torch.enable_grad(), torch.autocast("cuda", torch.bfloat16 if fixed else None):
                y = block(ctx.layer, x, slots)
            y.backward(grad)
            return None, x.grad, None

    def step(stem, layer, x):
        with torch.autocast("cuda", torch.bfloat16):
            y = Recompute.apply(layer, stem(x), torch.arange(4))
        y.float().sum().backward()

    return step, (torch.nn.Linear(8, 8), torch.nn.Linear(8, 8), torch.randn(4, 8)), {}
