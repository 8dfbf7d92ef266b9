#!/usr/bin/env python3
"""Export a Hugging Face sentence embedder as embedder.dtg, for any batch size and length.

usage: export_embedder.py [MODEL]
"""

import sys

import torch
from transformers import AutoModel, AutoTokenizer

import dtypec

name = sys.argv[1] if len(sys.argv) > 1 else "sentence-transformers/all-MiniLM-L6-v2"
tokenizer, encoder = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name).eval()


def embed(input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
    tokens = encoder(input_ids, attention_mask).last_hidden_state
    return torch.nn.functional.normalize((tokens * attention_mask[..., None]).sum(1))


def tokenized(*texts: str) -> tuple[torch.Tensor, torch.Tensor]:
    batch = tokenizer(list(texts), padding=True, return_tensors="pt")
    return batch.input_ids, batch.attention_mask


axes = {0: "batch", 1: "length"}
dtypec.export(embed, tokenized("An example."), "embedder.dtg", dynamic_shapes=(axes, axes))

model = dtypec.load("embedder.dtg")
inputs = tokenized("A cat sat down.", "A kitten took a seat by the window.", "Rates rose.")
print("largest difference from PyTorch:", (model(*inputs) - embed(*inputs)).abs().max().item())
