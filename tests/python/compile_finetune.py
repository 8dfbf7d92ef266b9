"""Fine-tunes the real SmolLM2-135M-Instruct in f32, eagerly and compiled, and compares the losses.

    python tests/python/compile_finetune.py [STEPS]

The model and `optimizer.step()` are both compiled. The text is Python's own reference manual, and
the sequences vary in length. The model is downloaded from the Hugging Face Hub, and the run takes
about 4 GB. The exit status is 1 if any step's loss strays.
"""

import sys
from collections.abc import Iterator
from pydoc_data.topics import topics
from typing import Any

import compiled
import torch
import transformers

import dtypec  # noqa: F401  (in a checkout, this is how Dynamo finds the back end)

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BATCH = 2
LENGTHS = (48, 64, 40)
RELATIVE_ERROR = 1e-3


def batches(steps: int) -> Iterator[Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    words = " ".join(topics[name] for name in sorted(topics)).split()
    tokens = torch.tensor(tokenizer(" ".join(words), verbose=False)["input_ids"])
    generator = torch.Generator().manual_seed(0)
    for step in range(steps):
        length = LENGTHS[step % len(LENGTHS)]
        starts = torch.randint(len(tokens) - length, (BATCH, 1), generator=generator)
        yield tokens[starts + torch.arange(length)]


def losses(steps: int, is_compiled: bool) -> Iterator[float]:
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
    update = optimizer.step
    if is_compiled:
        model = torch.compile(model, backend="dtypec")
        update = torch.compile(update, backend="dtypec")
    for ids in batches(steps):
        loss = model(input_ids=ids, labels=ids, use_cache=False).loss
        loss.backward()
        update()
        optimizer.zero_grad()
        yield loss.item()


def main() -> int:
    steps = int(sys.argv[1]) if sys.argv[1:] else 50
    expected = list(losses(steps, is_compiled=False))
    print("| Step | Eager's loss | dtypec's | Relative difference |")
    print("| ---: | ---: | ---: | ---: |")
    errors = []
    with compiled.no_fallback():
        for step, loss in enumerate(losses(steps, is_compiled=True)):
            errors.append(abs(loss / expected[step] - 1))
            cells = f"{step + 1} | {expected[step]:.6f} | {loss:.6f} | {errors[-1]:.0e}"
            print(f"| {cells} |", flush=True)
    print(f"The largest difference is {max(errors):.0e}, and the bound is {RELATIVE_ERROR:.0e}.")
    return int(not all(error <= RELATIVE_ERROR for error in errors))


if __name__ == "__main__":
    sys.exit(main())
