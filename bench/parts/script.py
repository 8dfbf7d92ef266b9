"""`dtypec check` on a script that fine-tunes a 7B Llama under FSDP2, against its imports alone."""

import compileall
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from dtypec import tensor_file

from ..report import Report, megabytes
from ..setting import ROOT, BenchError, Setting

SCRIPT = ROOT / "bench" / "finetune_llama.py"
CASE = "Llama 7B, FSDP2, 8 ranks"
TOKENS = 64_000 * 2048  # 3,600 training batches and 400 validation batches on each rank
MAX_RATIO = 3
MAX_GIGABYTES = 2


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: float


def write_inputs(folder: Path, layers: int) -> list[object]:
    """A checkpoint and tokens of the real sizes. Both are holes, which take no space."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(num_hidden_layers=layers)
    config.save_pretrained(folder / "llama")
    with torch.device("meta"):
        weights = LlamaForCausalLM(config).bfloat16().state_dict()
    with (folder / "llama" / "model.safetensors").open("wb") as file:
        size = tensor_file.write_header(file, weights, {"format": "pt"})
        file.truncate(file.tell() + size)
    with (folder / "tokens.bin").open("wb") as file:
        file.truncate(2 * TOKENS)
    return [folder / "llama", folder / "tokens.bin"]


def tree_bytes(pid: int) -> int:
    """The memory of a process and its descendants. A page that they share counts once."""
    try:
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        tasks = list(Path(f"/proc/{pid}/task").glob("*/children"))
        children = [int(word) for task in tasks for word in task.read_text().split()]
    except OSError:  # it has ended
        return 0
    own = sum(int(x.split()[1]) for x in rollup.splitlines() if x.startswith("Pss:")) * 1024
    return own + sum(map(tree_bytes, children))


def measure(command: list[object], output: Path) -> Usage:
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python"), "OMP_NUM_THREADS": "1"}
    environment["PYTHONPATH"] += "".join(f":{path}" for path in sys.path if path)
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    start, before, peak = time.monotonic(), os.times(), 0
    with (
        output.open("w") as file,
        subprocess.Popen(list(map(str, command)), env=environment, stdout=file) as process,
    ):
        while process.poll() is None:
            peak = max(peak, tree_bytes(process.pid))
            time.sleep(0.1)
    if process.returncode:
        raise BenchError(f"{command[0]} ended with status {process.returncode}")
    cpu_seconds = sum(os.times()[2:4]) - sum(before[2:4])
    return Usage(time.monotonic() - start, cpu_seconds, peak)


def run(setting: Setting, report: Report) -> None:
    if not setting.wants(CASE):
        return
    # As pip does on installing it. A check itself writes no bytecode.
    compileall.compile_dir(ROOT / "python" / "dtypec", quiet=1)
    inputs = write_inputs(setting.scratch, 1 if setting.smoke else 32)
    options = ["--world-size=8", "--format=json", f"--python={sys.executable}"]
    commands: dict[str, list[object]] = {
        "Its imports": [sys.executable, "-c", f"import runpy; runpy.run_path({str(SCRIPT)!r})"],
        CASE: [setting.dtypec, "check", *options, SCRIPT, "--", *inputs],
    }
    output = setting.scratch / "output"
    # Imports that compile their source take twice as long, which would flatter the ratio.
    measure(commands["Its imports"], output)
    rounds = [[measure(x, output) for x in commands.values()] for _ in range(setting.rounds(3))]
    imports, check = (
        Usage(*map(statistics.median, zip(*each, strict=True)))
        for each in zip(*rounds, strict=True)
    )
    report.table("", "Seconds", "CPU seconds", "Peak, MB")
    for name, usage in zip(commands, (imports, check), strict=True):
        times = (f"{usage.seconds:.1f}", f"{usage.cpu_seconds:.1f}")
        report.row(name, *times, megabytes(usage.peak_bytes))
    ratios = [check.seconds / imports.seconds, check.cpu_seconds / imports.cpu_seconds]
    gigabytes = check.peak_bytes / 1e9
    verdicts = [f"{ratio:.2f} times, {report.at_most(ratio, MAX_RATIO)}" for ratio in ratios]
    report.row(
        "Target", *verdicts, f"{gigabytes:.2f} GB, {report.at_most(gigabytes, MAX_GIGABYTES)}"
    )
    for kind, ratio in zip(("elapsed", "CPU"), ratios, strict=True):
        title = f"7B script: {kind} time / its imports'"
        report.summarise_worst(title, {CASE: ratio}, most=MAX_RATIO)
    report.summarise_worst("7B script: memory, GB", {CASE: gigabytes}, most=MAX_GIGABYTES)

    coverage = json.loads(output.read_text())["scripts"][0]["coverage"]
    report.note(
        f"{coverage['checked_ops']:,} ops were checked, in {coverage['steps']} training steps on "
        f"each of ranks {' and '.join(map(str, coverage['ranks']))}."
    )
