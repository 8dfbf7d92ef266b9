"""The ten kernels that are bound by memory, against the peers and against a plain copy."""

import statistics
from dataclasses import replace
from typing import Any

import torch

from .. import formulas, graphs, race
from ..contestants import Contestant, Dtypec, Problem
from ..formulas import Tensors
from ..library import DTYPES
from ..report import Report, milliseconds
from ..setting import Setting

PEERS = ["eager", "torch.compile", "XLA"]
ROUNDS = 7
TOLERANCES = {"bf16": 2**-6, "f32": 1e-5}  # peers round in other places, and sum in other orders


class Data:
    """Random tensors of one size and dtype. The large ones are made once, for all the kernels."""

    def __init__(self, setting: Setting, dtype: str, size: graphs.Size) -> None:
        self.device, self.dtype, self.size = setting.device, dtype, size
        self.first, self.second = (self.normal(size.rows, size.columns) for _ in range(2))

    def normal(self, *shape: int) -> Any:
        return torch.randn(shape, device=self.device).to(DTYPES[self.dtype])

    def inputs(self, kernel: str) -> Tensors:
        rows, columns, depth = self.size.rows, self.size.columns, self.size.depth
        match kernel:
            case "add_noise":
                sigma = torch.rand(rows, 1, device=self.device)
                return {"latent": self.first, "noise": self.second, "sigma": sigma}
            case "swiglu":
                return {"gate": self.first, "up": self.second}
            case "residual_rms_norm":
                return {"x": self.first, "residual": self.second}
            case "cross_entropy":
                labels = torch.randint(columns, (rows,), device=self.device)
                return {"logits": self.first, "labels": labels}
            case "rotary":
                x = self.first.flatten()[: rows * (columns // depth) * depth].view(rows, -1, depth)
                angles = self.normal(rows, 1, depth)
                return {"x": x, "cos": angles.cos(), "sin": angles.sin()}
            case "adamw":
                return {
                    "gradient": self.first,
                    "step_size": torch.tensor(formulas.STEP_SIZE, device=self.device),
                    "correction": torch.tensor(formulas.CORRECTION, device=self.device),
                }
            case _:
                return {"x": self.first}

    def problem(self, kernel: str) -> Problem:
        weights = {
            "residual_rms_norm": ["weight"],
            "layer_norm": ["weight", "bias"],
            "bias_gelu": ["bias"],
        }.get(kernel, [])
        states = ["mean", "square", "weight"] if kernel == "adamw" else []
        return Problem(
            graphs.kernel(kernel, self.dtype, self.size),
            getattr(formulas, kernel),
            DTYPES[self.dtype],
            self.inputs(kernel),
            {name: self.normal(self.size.columns) for name in weights},
            dict.fromkeys(states, self.first.shape),
        )


class Copy(Contestant):
    """Reads half of a number of bytes, and writes the other half."""

    def __init__(self, setting: Setting, moved: int) -> None:
        super().__init__(setting)
        self.source, self.target = torch.ones(2, moved // 8, device=setting.device)

    def run(self, inputs: Any) -> Tensors:
        return {"copy": self.target.copy_(self.source)}


def total_bytes(tensors: Tensors) -> int:
    return sum(x.nbytes for x in tensors.values())


def share_differing(actual: Tensors | None, expected: Tensors) -> str:
    if actual is None:
        return "-"
    differing = sum(int(torch.count_nonzero(actual[name] != x)) for name, x in expected.items())
    share = differing / sum(x.numel() for x in expected.values())
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0%", "%")


def measure(
    setting: Setting, report: Report, case: str, kernel: str, data: Data
) -> tuple[dict[str, float], str]:
    """The times, and the share of dtypec's and torch.compile's elements that are not eager's."""
    problem, contest = data.problem(kernel), race.Race(setting, report, case)

    def trial(contestant: Contestant) -> Tensors:
        if problem.states:  # the first step meets only zeros
            contestant.results(problem.inputs | {"gradient": data.second})
        return contestant.results(problem.inputs)

    results = contest.enter_peers(PEERS, problem, trial)
    expected = results["eager"]
    if problem.states:
        shown = replace(problem, graph=graphs.kernel(kernel, data.dtype, data.size, True))
        copies = trial(Dtypec(setting, shown, {f"new_{name}": x for name, x in expected.items()}))
        results["dtypec"] = {name: copies[f"new_{name}"] for name in expected}
        contest.contestants["dtypec"] = Dtypec(setting, problem, {})
    else:
        contest.contestants["dtypec"] = Dtypec(setting, problem, expected)
        results["dtypec"] = trial(contest.contestants["dtypec"])
    for name, result in results.items():
        contest.expect_agreement(name, race.error(result, expected), TOLERANCES[data.dtype])
    shares = [share_differing(results.get(name), expected) for name in ("dtypec", "torch.compile")]

    moved = total_bytes(problem.inputs) + total_bytes(expected) * (2 if problem.states else 1)
    del results, expected
    times = race.time_runs(contest, problem.inputs, ROUNDS, copy=Copy(setting, moved))
    return times, " / ".join(shares)


def verdict(setting: Setting, report: Report, times: dict[str, float]) -> str:
    if setting.device == "cpu":
        return report.at_least(race.speedup(times), 1 / 1.05)
    near_a_copy = times["copy"] / times["dtypec"] >= 0.9
    if "torch.compile" not in times:
        return report.verdict("90% of a copy", near_a_copy)
    no_slower = times["dtypec"] <= times["torch.compile"]
    return report.verdict("90% of a copy, and torch.compile", near_a_copy and no_slower)


def run(setting: Setting, report: Report) -> None:
    race.begin(setting)
    columns = ["dtypec", *PEERS, "copy"]
    for dtype in graphs.DTYPES:
        report.table(f"{dtype}, ms", *columns, "Not as eager", "Speed-up", "Target")
        speedups = []
        for size in graphs.kernel_sizes(setting.device):
            cases = {kernel: f"{kernel} {dtype} {size.name}" for kernel in graphs.KERNELS}
            cases = {kernel: case for kernel, case in cases.items() if setting.wants(case)}
            if not cases:
                continue
            data = Data(setting, dtype, size.with_rows(16) if setting.smoke else size)
            for kernel, case in cases.items():
                times, shares = measure(setting, report, case, kernel, data)
                speedups.append(report.bars.setdefault(case, race.speedup(times)))
                cells = [milliseconds(times.get(name)) for name in columns]
                cells += [shares, f"{speedups[-1]:.2f}", verdict(setting, report, times)]
                report.row(f"{kernel}, {size.name}", *cells)
        if len(speedups) > 1:
            mean = statistics.geometric_mean(speedups)
            has_target = (setting.device, dtype) == ("cpu", "bf16")
            target = report.at_least(mean, 1.5) if has_target else ""
            report.row("Geometric mean", *[""] * (len(columns) + 1), f"{mean:.2f}", target)
    report.note(f"With {race.describe(setting, PEERS)}.")
