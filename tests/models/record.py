#!/usr/bin/env python3
"""Record what `transformers` computes for the example models, into expected/.

Needs: pip install torch transformers

Each file holds the tokenized text and, for each output NAME:
  NAME         the f32 result, at every NAME.stride-th place of its last axis
  NAME.bf16    the same places, from the model after .to(torch.bfloat16)
  NAME.argmax  where each whole row of the f32 result is largest
"""

from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

Tensors = dict[str, torch.Tensor]

HERE = Path(__file__).parent
TEXTS = {
    "batch": (HERE / "batch.txt").read_text(encoding="utf-8").splitlines(),
    "short": ["The capital of France is"],
}

# Odd, to meet every lane of a vector. 349 also divides 50,256, so the last logit is kept.
STRIDES = {"last_hidden_state": 7, "sentence_embedding": 1, "logits": 349}


def run_minilm(model: torch.nn.Module, inputs: Tensors) -> Tensors:
    hidden = model(**inputs).last_hidden_state
    mask = inputs["attention_mask"].unsqueeze(-1).float()
    mean = (hidden.float() * mask).sum(1) / mask.sum(1).clamp(min=1e-9)
    return {"last_hidden_state": hidden, "sentence_embedding": torch.nn.functional.normalize(mean)}


def run_gpt2(model: torch.nn.Module, inputs: Tensors) -> Tensors:
    return {"logits": model(inputs["input_ids"]).logits}


def record(
    name: str, repository: str, loader: type, run: Callable[[torch.nn.Module, Tensors], Tensors]
) -> None:
    tokenizer = AutoTokenizer.from_pretrained(repository)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    exact = loader.from_pretrained(repository, dtype=torch.float32).eval()
    narrow = loader.from_pretrained(repository, dtype=torch.bfloat16).eval()
    versions = {"torch": str(torch.__version__), "transformers": transformers.__version__}

    for case, texts in TEXTS.items():
        inputs = dict(tokenizer(texts, padding=True, return_tensors="pt"))
        tensors = dict(inputs)
        narrow_outputs = run(narrow, inputs)
        for output, value in run(exact, inputs).items():
            stride = STRIDES[output]
            tensors[output] = value[..., ::stride].contiguous()
            tensors[f"{output}.bf16"] = narrow_outputs[output][..., ::stride].contiguous()
            tensors[f"{output}.stride"] = torch.tensor(stride)
            tensors[f"{output}.argmax"] = value.argmax(-1)
        path = HERE / "expected" / f"{name}-{case}.safetensors"
        save_file(tensors, path, metadata={"repository": repository, **versions})
        print(path.name, list(inputs["input_ids"].shape))


if __name__ == "__main__":
    with torch.no_grad():
        record("minilm", "sentence-transformers/all-MiniLM-L6-v2", AutoModel, run_minilm)
        record("gpt2", "openai-community/gpt2", AutoModelForCausalLM, run_gpt2)
