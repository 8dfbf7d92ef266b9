#!/usr/bin/env python3
"""Export a language model with a static KV cache as decoder.dtg, and continue a prompt with it.

usage: decode.py [MODEL [PROMPT]]
"""

import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, StaticCache

import dtypec

name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
prompt = sys.argv[2] if len(sys.argv) > 2 else "Water boils at"
tokenizer = AutoTokenizer.from_pretrained(name)
llama = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()

# The cache becomes the graph's states. One graph takes the whole prompt, and then single tokens.
ids = tokenizer(prompt, return_tensors="pt").input_ids
options = {"past_key_values": StaticCache(llama.config, max_cache_len=256), "logits_to_keep": 1}
dtypec.export(llama, (ids,), "decoder.dtg", options, dynamic_shapes={"input_ids": {1: "length"}})

model = dtypec.load("decoder.dtg")
tokens = []
for _ in range(20):
    ids = model(ids)["logits"].argmax(-1)
    tokens.append(ids.item())
print(prompt + tokenizer.decode(tokens))
model.reset()  # empties the cache, for the next prompt
