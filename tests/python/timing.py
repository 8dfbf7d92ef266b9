"""Times a check of Llama 7B against torch.export of it.

    python tests/python/timing.py

Each runs in a process of its own, three times. Imports and making the model are not counted. CPU
time and peak memory include the dtypec command's.
"""

import resource
import statistics
import subprocess
import sys
import time

RUNS = 3


def usage() -> tuple[float, float]:
    """CPU seconds, and peak megabytes."""
    both = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(each.ru_utime + each.ru_stime for each in both), both[0].ru_maxrss / 1024


def measure(tool: str) -> None:
    import torch
    import torch._dynamo
    import torch.export._trace
    from transformers import LlamaConfig, LlamaForCausalLM

    import dtypec
    import dtypec.from_torch

    torch.set_num_threads(1)
    with torch.device("meta"):
        model = LlamaForCausalLM(LlamaConfig(use_cache=False)).to(torch.bfloat16).eval()
        ids = torch.zeros(1, 2048, dtype=torch.int64)
    start, (cpu, memory) = time.perf_counter(), usage()
    if tool == "dtypec":
        dtypec.assert_clean(model, ids)
    else:
        torch.export.export(model, (ids,), strict=False)
    seconds, (cpu_after, memory_after) = time.perf_counter() - start, usage()
    # A child starts as a copy of its parent, so this is more than the command really takes.
    child = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024 * (tool == "dtypec")
    print(seconds, cpu_after - cpu, memory_after - memory + child)


def main() -> None:
    print("| | Seconds | CPU seconds | More memory, MB |\n| --- | ---: | ---: | ---: |")
    for tool in ("dtypec", "torch.export"):
        runs = [
            subprocess.check_output([sys.executable, __file__, tool]).split() for _ in range(RUNS)
        ]
        wall, cpu, memory = (
            statistics.median(map(float, column)) for column in zip(*runs, strict=True)
        )
        print(f"| `{tool}` | {wall:.1f} | {cpu:.1f} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
