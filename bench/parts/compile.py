"""The back end of torch.compile against eager and Inductor: speed, memory and cold start."""

import importlib
import itertools
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch

from .. import kit, race, timing, workloads
from ..report import Report, megabytes, milliseconds
from ..setting import BenchError, Setting

ROUNDS = 7
WITHIN_5_PERCENT = 1 / 1.05
MAX_START_RATIO = 1.5
SLOW_SECONDS = 1  # a peer that takes longer, and is far behind, is timed only twice
CONTESTANTS = ("dtypec", "eager", "Inductor")


@dataclass(frozen=True)
class Case:
    model: str
    dtype: str
    mode: str  # "training", "inference" or "start"

    def __str__(self) -> str:
        return f"{self.model} {self.dtype}"


def cases_of(setting: Setting, mode: str) -> list[Case]:
    every = (Case(*x, mode) for x in itertools.product(workloads.WORKLOADS, ("f32", "bf16")))
    return [case for case in every if setting.wants(f"{case} {mode}")]


def compiled(module: Any, contestant: str) -> Any:
    if contestant == "dtypec":
        from dtypec.torch_compile import backend

        return torch.compile(module, backend=backend)
    if contestant == "Inductor":
        require_vectors()
    return module if contestant == "eager" else torch.compile(module, backend=contestant.lower())


def require_vectors() -> None:
    """If Inductor's test of the C++ compiler fails, it silently writes scalar code."""
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if not pick_vec_isa():
        raise BenchError("Inductor cannot vectorise here, and so would be no fair peer")


def stepper(module: Any, inputs: workloads.Tensors, case: Case) -> Callable[[], workloads.Tensors]:
    def step() -> workloads.Tensors:
        results = workloads.step(module, inputs, case.mode != "inference", case.dtype)
        if inputs["labels"].is_cuda:
            torch.cuda.synchronize()
        return results

    return step


# ---- Steps


def outcome(module: Any, step: Callable[[], workloads.Tensors]) -> workloads.Tensors:
    """The results of a step with a fixed seed. All the gradients are one of them."""
    torch.manual_seed(0)
    results = {name: x.float() for name, x in step().items()}
    gradients = [x.grad.flatten() for x in module.parameters() if x.grad is not None]
    return results | ({"gradients": torch.cat(gradients)} if gradients else {})


def peak_bytes(module: Any, step: Callable[[], object], device: str) -> int:
    """The most that one step has from PyTorch's allocator at once. Our workspaces come from it."""
    module.zero_grad()
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step()
        return int(torch.cuda.max_memory_allocated() - before)
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        step()
    events = [x for x in profile.kineto_results.events() if x.name() == "[memory]"]
    changes = [x.nbytes() for x in sorted(events, key=lambda x: x.start_ns())]
    return int(max(itertools.accumulate(changes)))


def time_steps(setting: Setting, steps: dict[str, Callable[[], Any]]) -> dict[str, float]:
    rough = {name: timing.clock(step, setting.cpu_time) for name, step in steps.items()}
    limit = max(SLOW_SECONDS, race.FAR_BEHIND * rough["dtypec"])
    slow = {
        name: min(seconds, timing.clock(steps[name], setting.cpu_time))
        for name, seconds in rough.items()
        if seconds > limit
    }
    others = {name: step for name, step in steps.items() if name not in slow}
    return timing.medians(others, setting.rounds(ROUNDS), setting.cpu_time) | slow


def measure(
    setting: Setting, report: Report, case: Case
) -> tuple[dict[str, float], dict[str, int]]:
    """Each contestant's seconds for a step; and in training, its peak memory."""
    torch.compiler.reset()
    module, inputs = workloads.build(case.model, setting.smoke, setting.device)
    module.train(case.mode == "training")
    if setting.claims:
        stepper(compiled(module, "Inductor"), inputs, case)()
        return {}, {}
    names = CONTESTANTS[:2] if setting.quick else CONTESTANTS
    steps = {name: stepper(compiled(module, name), inputs, case) for name in names}
    results = {name: outcome(module, step) for name, step in steps.items()}
    # Rounding builds up through the layers, so dtypec is held to eager's own distance from f32.
    exact = outcome(module, stepper(module, inputs, Case(case.model, "f32", case.mode)))
    allowed = max(1e-4, 3 * race.error(results["eager"], exact))
    found = race.error(results["dtypec"], exact)
    race.Race(setting, report, f"{case} {case.mode}").expect_agreement("dtypec", found, allowed)
    measured = steps if case.mode == "training" else {}
    peaks = {name: peak_bytes(module, step, setting.device) for name, step in measured.items()}
    return time_steps(setting, steps), peaks


def report_steps(setting: Setting, report: Report) -> None:
    where = setting.isa if setting.device == "cpu" else "a GPU"
    speedups: dict[str, dict[str, float]] = {"f32": {}, "bf16": {}}
    peaks: dict[str, dict[str, int]] = {}
    for mode in ("training", "inference"):
        report.table(f"{mode.capitalize()}, ms", *CONTESTANTS, "Speed-up", "Target")
        for case in cases_of(setting, mode):
            times, memory = measure(setting, report, case)
            if not times:
                continue
            ratio = min(times[name] for name in times if name != "dtypec") / times["dtypec"]
            cells = [milliseconds(times.get(name)) for name in CONTESTANTS]
            report.row(case, *cells, f"{ratio:.2f}", report.at_least(ratio, WITHIN_5_PERCENT))
            speedups[case.dtype][f"{case.model} {mode}"] = ratio
            peaks |= {str(case): memory} if memory else {}
    for dtype, ratios in speedups.items():
        title = f"torch.compile on {where}, {dtype}"
        report.summarise_worst(f"{title}: lowest speed-up", ratios, least=WITHIN_5_PERCENT)
        report.summarise_mean(f"{title}: geometric mean", [*ratios.values()], 1.1)

    report.table("Peak memory in training, MB", *CONTESTANTS, "Share of eager's", "Target")
    shares = {case: memory["dtypec"] / memory["eager"] for case, memory in peaks.items()}
    for name, memory in peaks.items():
        cells = [megabytes(memory[each]) if each in memory else "" for each in CONTESTANTS]
        report.row(name, *cells, f"{shares[name]:.2f}", report.at_most(shares[name], 1))
    report.summarise_worst(f"torch.compile on {where}: peak memory / eager's", shares, most=1)


# ---- Cold starts


def first_step_seconds(setting: Setting, case: Case, contestant: str) -> float:
    """In a process that has compiled nothing, with an empty cache. dtypec's own import counts."""
    race.begin(setting)
    module, inputs = workloads.build(case.model, setting.smoke, setting.device)
    os.environ["DTYPEC_CACHE_DIR"] = tempfile.mkdtemp(dir=setting.scratch)
    return timing.clock(lambda: stepper(compiled(module, contestant), inputs, case)())


def cold_starts(setting: Setting, cases: list[Case]) -> list[tuple[float, float]]:
    """Ours and aot_eager's, each in a fork of this process, which has only imported libraries."""
    for name in ("torch._dynamo", "transformers.modeling_utils", "diffusers.models.attention"):
        importlib.import_module(name)
    pool = multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1)
    tasks = itertools.product([setting], cases, ("dtypec", "aot_eager"))
    times = pool.starmap(first_step_seconds, tasks, chunksize=1)
    pool.close()
    pool.join()
    return list(zip(times[::2], times[1::2], strict=True))


def report_starts(setting: Setting, report: Report) -> None:
    cases = [] if setting.claims else cases_of(setting, "start")
    if not cases:
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as new_process:
        times = new_process.submit(cold_starts, setting, cases).result()
    report.table("To the first step's end, ms", "dtypec", "aot_eager", "Ratio", "Target")
    ratios = {}
    for case, (ours, floor) in zip(cases, times, strict=True):
        ratio = ratios[str(case)] = ours / floor
        cells = milliseconds(ours), milliseconds(floor), f"{ratio:.2f}"
        report.row(case, *cells, report.at_most(ratio, MAX_START_RATIO))
    where = setting.isa if setting.device == "cpu" else "a GPU"
    title = f"torch.compile on {where}: cold start / aot_eager's"
    report.summarise_worst(title, ratios, most=MAX_START_RATIO)


def run(setting: Setting, report: Report) -> None:
    race.begin(setting)
    kit.unpack_packages(setting)
    report_steps(setting, report)
    report_starts(setting, report)
    report.note(f"With {race.describe(setting, ['eager'])}.")
