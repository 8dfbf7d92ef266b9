"""A key cache starts as an empty tensor of the default dtype. Appending f16 keys to it gives f32,
and the scores then stop with "expected scalar type Half but found Float"."""

import torch


def case(fixed):
    def decode(project, tokens):
        dtype = tokens.dtype if fixed else torch.get_default_dtype()
        keys = torch.empty(2, 0, 16, dtype=dtype, device=tokens.device)
        for token in tokens.split(1, dim=1):
            query, key = project(token).chunk(2, dim=-1)
            keys = torch.cat([keys, key], dim=1)  # cause
            scores = query @ keys.transpose(1, 2) / 4  # error
        return scores.softmax(dim=-1)

    return decode, (torch.nn.Linear(16, 32).half(), torch.randn(2, 3, 16).half()), {}
