"""Tokens a second from SmolLM2-135M, one at a time, with a KV cache."""

import itertools
from collections.abc import Callable

import torch

from .. import graphs, problems, race
from ..contestants import Contestant
from ..formulas import Tensors
from ..report import Report
from ..setting import Setting

PYTORCH = ["eager", "torch.compile"]
PEERS = [*PYTORCH, "XLA"]
ROUNDS = 7


def measure(setting: Setting, report: Report, dtype: str) -> dict[str, float]:
    """Seconds a token. All read one text: if each followed its own choices, they could part."""
    problem = problems.model(setting, "llama", dtype)
    steps = [problems.inputs(setting, "llama", position) for position in range(problems.WINDOW)]
    tokens = 2 if setting.smoke else 16

    def trial(contestant: Contestant) -> Tensors:
        return {
            "logits": torch.cat([contestant.results(step)["logits"] for step in steps[:tokens]])
        }

    def turn(contestant: Contestant) -> Callable[[], object]:
        text = itertools.cycle([contestant.adopt(step) for step in steps])

        def decode() -> None:
            for inputs in itertools.islice(text, tokens):
                outputs = contestant.run(inputs)
                contestant.wait(outputs)
                outputs["next_ids"].item()

        return decode

    contest = race.Race(setting, report, f"llama {dtype}")
    race.gather_for_model(contest, PEERS, problem, trial)
    return {name: seconds / tokens for name, seconds in contest.time(turn, ROUNDS).items()}


def run(setting: Setting, report: Report) -> None:
    race.begin(setting)
    columns = ["dtypec", *PEERS]
    report.table("Tokens a second", *columns, "Speed-up over PyTorch", "Target")
    for dtype in graphs.DTYPES:
        case = f"llama {dtype}"
        if not setting.wants(case):
            continue
        times = measure(setting, report, dtype)
        report.bars[case] = race.speedup(times)
        ratio = min(times[name] for name in PYTORCH if name in times) / times["dtypec"]
        target = report.at_least(ratio, 1.5) if setting.device == "cpu" else ""
        cells = [f"{1 / times[name]:.1f}" if name in times else "" for name in columns]
        report.row(case, *cells, f"{ratio:.2f}", target)
    report.note(f"With {race.describe(setting, PEERS)}.")
