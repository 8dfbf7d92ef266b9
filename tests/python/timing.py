"""Times checks of Llama 7B, against torch.export of it.

    python tests/python/timing.py

Each runs in a process of its own, three times. Imports and making the model are not counted.
"""

import resource
import statistics
import subprocess
import sys
import time
from typing import Any

RUNS = 3
CASES = {
    "clean": "`dtypec.check`",
    "f32": "`dtypec.check`, with an f32 input",
    "train": "`dtypec.check`, three steps of AdamW",
    "evaluate": "`dtypec.check`, 400 batches without gradients",
    "export": "`torch.export`, non-strict",
}


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def train(model: Any, ids: Any) -> None:
    import torch

    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        model(ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def evaluate(model: Any, batches: list[Any]) -> Any:
    import torch

    with torch.no_grad():
        return sum(model(ids, labels=ids).loss for ids in batches)


def measure(case: str) -> None:
    import torch
    import torch._dynamo
    import torch.export._trace
    from transformers import LlamaConfig, LlamaForCausalLM

    import dtypec
    import dtypec.api
    import dtypec.from_torch.tracing

    torch.set_num_threads(1)
    with torch.device("meta"):
        model = LlamaForCausalLM(LlamaConfig(use_cache=False)).to(torch.bfloat16).eval()
        ids = torch.zeros(1, 2048, dtype=torch.int64)
        embeddings = torch.zeros(1, 2048, model.config.hidden_size, dtype=torch.float32)
    start, memory = time.process_time(), peak_megabytes()
    if case == "clean":
        dtypec.assert_clean(model, ids)
    elif case == "f32":
        assert len(dtypec.check(model, inputs_embeds=embeddings).errors) == 1
    elif case == "train":
        assert dtypec.check(train, model, ids).ok
    elif case == "evaluate":
        assert dtypec.check(evaluate, model, [ids.clone() for _ in range(400)]).ok
    else:
        torch.export.export(model, (ids,), strict=False)
    print(time.process_time() - start, peak_megabytes() - memory)


def main() -> None:
    # The cases take turns, so that a change in the machine's load falls on all of them.
    rounds = [
        [subprocess.check_output([sys.executable, __file__, case]).split() for case in CASES]
        for _ in range(RUNS)
    ]
    print("| | CPU seconds | More memory, MB |\n| --- | ---: | ---: |")
    for title, runs in zip(CASES.values(), zip(*rounds, strict=True), strict=True):
        cpu, memory = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
        print(f"| {title} | {cpu:.2f} | {memory:.0f} |")


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
