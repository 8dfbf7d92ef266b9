"""What a call of a compiled function costs beyond its kernels, and what a new size compiles."""

import os
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch._dynamo.utils import counters
from torch.nn import functional

from .. import race, timing
from ..report import Report
from ..setting import Setting
from .compile import CONTESTANTS, compiled

ROUNDS = 15
CALLS = 500  # in one turn
ROWS, COLUMNS = 4, 16
LAYERS = 50


def add_relu(x: Any, weight: Any) -> Any:
    return (x + weight).relu()


def norm(x: Any, weight: Any) -> Any:
    return functional.layer_norm(x, [COLUMNS], weight).softmax(-1)


def lookup(x: Any, weight: Any) -> Any:
    """Its index is checked."""
    return weight[(x > 0).long()] * x


def layers(x: Any, weight: Any) -> Any:
    """Neither compiler has a kernel for the op in the middle, so each layer is a region."""
    for _ in range(LAYERS):
        x = (x * weight).tanh().t().cummax(0).values.t()
    return x


# Each with its function, and whether it has a backward pass.
CASES: dict[str, tuple[Callable[..., Any], bool]] = {
    "add_relu": (add_relu, False),
    "norm": (norm, False),
    "lookup": (lookup, False),
    "norm with backward": (norm, True),
    f"{LAYERS} regions": (layers, False),
}


def caller(function: Any, rows: int, is_training: bool, is_dynamic: bool) -> Callable[[], Any]:
    torch.manual_seed(0)
    x, weight = torch.randn(rows, COLUMNS, requires_grad=is_training), torch.randn(COLUMNS)
    seed = torch.randn(rows, COLUMNS)
    if is_dynamic:
        torch._dynamo.mark_dynamic(x, 0)
    if is_training:
        return lambda: torch.autograd.grad(function(x, weight), x, seed)[0]
    return partial(function, x, weight)


def repeat(call: Callable[[], Any], times: int) -> None:
    for _ in range(times):
        call()


def microseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1e6:,.1f}"


def time_calls(setting: Setting, report: Report, name: str, is_dynamic: bool) -> dict[str, float]:
    function, is_training = CASES[name]
    torch.compiler.reset()
    calls = {
        contestant: caller(compiled(function, contestant), ROWS, is_training, is_dynamic)
        for contestant in (CONTESTANTS[:2] if setting.quick else CONTESTANTS)
    }
    results = {contestant: {"y": call()} for contestant, call in calls.items()}
    found = race.error(results["dtypec"], results["eager"])
    race.Race(setting, report, name).expect_agreement("dtypec", found, 1e-5)
    times = 1 if setting.smoke else CALLS // LAYERS if function is layers else CALLS
    turns: dict[str, Callable[[], object]] = {
        contestant: partial(repeat, call, times) for contestant, call in calls.items()
    }
    medians = timing.medians(turns, setting.rounds(ROUNDS), setting.cpu_time)
    return {contestant: seconds / times for contestant, seconds in medians.items()}


def report_calls(setting: Setting, report: Report) -> None:
    report.table("One call, µs", *CONTESTANTS, "Share of Inductor's", "Target")
    shares = {}
    for name in CASES:
        for sizes in ("static", "dynamic"):
            case = f"{name}, {sizes}"
            if not setting.wants(f"{name} {sizes}"):
                continue
            times = time_calls(setting, report, name, sizes == "dynamic")
            verdict = "", ""
            if "Inductor" in times:
                shares[case] = times["dtypec"] / times["Inductor"]
                verdict = f"{shares[case]:.2f}", report.at_most(shares[case], 1)
            report.row(case, *(microseconds(times.get(each)) for each in CONTESTANTS), *verdict)
    report.summarise_worst("torch.compile: one small call / Inductor's", shares, most=1)


def compilations() -> tuple[int, int]:
    """So far: Dynamo's graphs, and the kernels in the cache."""
    kernels = Path(os.environ["DTYPEC_CACHE_DIR"]).glob("*.kernels")
    return counters["stats"]["unique_graphs"], len(list(kernels))


def report_new_sizes(setting: Setting, report: Report) -> None:
    """The batch is dynamic from the first call on.

    It stays above the number of columns, since Dynamo compiles again if two strides change order.
    """
    report.table("New sizes", "Sizes", "Graphs", "Kernels", "First call, µs", "Next, µs", "Target")
    sizes = range(COLUMNS + 2, COLUMNS + (5 if setting.smoke else 102))
    totals: dict[str, int] = {}
    for name, (function, is_training) in CASES.items():
        if not setting.wants(f"{name} sizes"):
            continue
        torch.compiler.reset()
        ours = compiled(function, "dtypec")
        caller(ours, COLUMNS + 1, is_training, True)()
        before = compilations()
        calls = [caller(ours, rows, is_training, True) for rows in sizes]
        times = [[timing.clock(call, setting.cpu_time) for _ in range(2)] for call in calls]
        new = [now - then for now, then in zip(compilations(), before, strict=True)]
        totals[name] = sum(new)
        cells = (microseconds(statistics.median(each)) for each in zip(*times, strict=True))
        report.row(name, len(sizes), *new, *cells, report.at_most(totals[name], 0))
    if totals:
        total = sum(totals.values())
        report.summarise("torch.compile: compilations for new sizes", "0", str(total), not total)


def run(setting: Setting, report: Report) -> None:
    race.begin(setting)
    with torch.enable_grad():
        report_calls(setting, report)
        report_new_sizes(setting, report)
    report.note(f"With {race.describe(setting, ['eager'])}.")
