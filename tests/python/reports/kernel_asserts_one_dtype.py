"""An f32 parameter widens the key under f16 autocast, and the kernel's wrapper asserts that its
operands agree."""

import torch


def delta_rule(q, k, v):
    assert q.dtype == k.dtype == v.dtype, f"q: {q.dtype}, k: {k.dtype}, v: {v.dtype}"  # error
    return (q @ k.mT).tril() @ v


def case(fixed):
    def attend(project, mix, x):
        with torch.autocast("cuda", torch.float16):
            q, k, v = project(x).chunk(3, -1)
            k = k + k * mix  # cause
            return delta_rule(q, k.to(q.dtype) if fixed else k, v)

    mix = torch.nn.Parameter(torch.ones(8))
    return attend, (torch.nn.Linear(8, 24), mix, torch.randn(2, 5, 8)), {}
