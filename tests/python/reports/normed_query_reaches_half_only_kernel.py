"""Autocast runs the query and key norms in f32, and does not cast for a custom attention op, whose
kernel takes only f16 and bf16. The op here stands in for that kernel, and raises as it does."""

import torch


@torch.library.custom_op("reports::half_attention", mutates_args=())
def half_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    if q.dtype not in (torch.float16, torch.bfloat16) or not q.dtype == k.dtype == v.dtype:
        raise RuntimeError("this kernel only supports f16 and bf16")
    return torch.nn.functional.scaled_dot_product_attention(q, k, v).contiguous()


half_attention.register_fake(lambda q, k, v: q.new_empty(q.shape))


def case(fixed):
    def attend(project, norm, x):
        with torch.no_grad(), torch.autocast("cuda", torch.bfloat16):
            q, k, v = project(x).chunk(3, dim=-1)
            q, k = norm(q), norm(k)  # cause
            if fixed:
                q, k = q.to(v.dtype), k.to(v.dtype)
            return half_attention(q, k, v)  # error

    return attend, (torch.nn.Linear(16, 48), torch.nn.LayerNorm(16), torch.randn(2, 2, 8, 16)), {}
