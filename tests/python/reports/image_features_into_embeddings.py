"""Autocast leaves embeddings in f32 and projects image features to bf16: "Index put requires the
source and destination dtypes match"."""

import torch


def case(fixed):
    def embed(table, project, ids, image):
        with torch.autocast("cuda", torch.bfloat16):
            tokens = table(ids).clone()
            features = project(image)  # cause
            tokens[ids == 0] = features.to(tokens.dtype) if fixed else features  # error
            return tokens

    layers = torch.nn.Embedding(10, 8), torch.nn.Linear(6, 8)
    return embed, (*layers, torch.tensor([[3, 0, 0, 4]]), torch.randn(2, 6)), {}
