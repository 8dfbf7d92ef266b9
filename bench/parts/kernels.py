"""The cases of cases.py: against the peers, a plain copy, and themselves with fixed sizes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from dtypec import DtypecError
from dtypec.binding.runtime import Role

from .. import cases, formulas, graphs, library, race
from ..cases import Case
from ..contestants import Contestant, Copy, Dtypec, Problem
from ..formulas import Tensors
from ..library import DTYPES
from ..report import Report, milliseconds
from ..setting import BenchError, Setting

PEERS = ["eager", "torch.compile", "XLA"]
COLUMNS = ["dtypec", *PEERS, "copy"]
ROUNDS = 7
TOLERANCES = {"bf16": 2**-6, "f32": 1e-5}  # peers round in other places, and sum in other orders
MIN_SPEEDUP, MEAN_SPEEDUP, MAX_OVER_FIXED, SHARE_OF_A_COPY = 0.95, 1.4, 1.2, 0.9


class Data:
    """Random tensors of one dtype. Drawing is slow, so all the cases take views of a few pools."""

    def __init__(self, setting: Setting, dtype: str) -> None:
        self.setting, self.dtype = setting, dtype
        self.pools: dict[int, Any] = {}

    def normal(self, pool: int, like: Any) -> Any:
        if pool not in self.pools or self.pools[pool].numel() < like.numel():
            drawn = torch.randn(like.numel(), device=self.setting.device)
            self.pools[pool] = drawn.to(DTYPES[self.dtype])
        return self.pools[pool][: like.numel()].view(like.shape)

    def input(self, case: Case, number: int, name: str, like: Any) -> Any:
        match name:
            case "sigma":
                x = torch.rand(like.shape)
            case "labels" | "index":
                x = torch.randint(
                    case.sizes["COLUMNS" if name == "labels" else "OUTPUTS"], like.shape
                )
            case "visible":  # from all of the length down to three quarters
                batch, length = like.shape[0], like.shape[-1]
                x = torch.arange(length) < torch.linspace(length, 0.75 * length, batch)[:, None]
            case "step_size" | "correction":
                x = torch.tensor(getattr(formulas, name.upper()))
            case _:
                return self.normal(number, like)
        return x.view(like.shape).to(self.setting.device)

    def weight(self, like: Any) -> Any:
        scale = like[0].numel() ** -0.5
        return (torch.randn(like.shape, device=self.setting.device) * scale).to(like.dtype)

    def problem(self, case: Case, rounds_each_op: bool) -> Problem:
        graph = case.graph(self.dtype)
        declared = library.declared(self.setting, graph, Role.DTYPEC_INPUTS, *case.dims.values())
        inputs = {
            name: self.input(case, i, name, x) for i, (name, x) in enumerate(declared.items())
        }
        weights = {
            name: self.weight(x)
            for name, x in library.declared(self.setting, graph, Role.DTYPEC_PARAMS).items()
        }
        formula = partial(getattr(formulas, case.kernel), **case.options)
        is_frozen = any(x.ndim > 1 for x in weights.values())
        problem = Problem(graph, formula, DTYPES[self.dtype], inputs, weights, is_frozen=is_frozen)
        if case.kernel != "adamw":
            return problem
        states = dict.fromkeys(["mean", "square", "weight"], inputs["gradient"].shape)
        formula = partial(formula, may_fuse=not rounds_each_op)
        return replace(problem, formula=formula, states=states, rounds_each_op=rounds_each_op)


@dataclass(frozen=True)
class Heat:
    """A row of the tables.

    In bf16, AdamW's dozen roundings are most of its work, and peers leave nine of them out. So it
    runs twice. Peers that must round each op set its limit, and the usual ones count in means."""

    case: Case
    dtype: str
    rounds_each_op: bool = False

    @property
    def name(self) -> str:
        return self.case.name(self.dtype) + ", rounding each op" * self.rounds_each_op

    @property
    def has_limit(self) -> bool:
        return self.rounds_each_op or (self.case.kernel, self.dtype) != ("adamw", "bf16")


def heats(setting: Setting, dtype: str) -> Iterator[Heat]:
    """A GPU's time is short, so what is likeliest to be slow there comes first."""
    for case in (
        cases.LAYERS + cases.ROWS + cases.FUSED if setting.device == "cuda" else cases.CASES
    ):
        yield Heat(case, dtype)
        if not Heat(case, dtype).has_limit:
            yield Heat(case, dtype, rounds_each_op=True)


@dataclass
class Result:
    heat: Heat
    times: dict[str, float]
    shares: str  # of dtypec's and torch.compile's elements that are not eager's

    @property
    def speedup(self) -> float:
        return race.speedup(self.times)

    @property
    def over_fixed(self) -> float | None:
        return self.times["dtypec"] / self.times["fixed"] if "fixed" in self.times else None

    @property
    def share_of_a_copy(self) -> float | None:
        """Layers are bound by arithmetic, unless they decode."""
        streams = self.heat.case not in cases.LAYERS or "decode" in self.heat.name
        return self.times["copy"] / self.times["dtypec"] if streams else None


def total_bytes(tensors: Tensors) -> int:
    return sum(x.nbytes for x in tensors.values())


def share_differing(actual: Tensors | None, expected: Tensors) -> str:
    if actual is None:
        return "-"
    floats = {name: x for name, x in expected.items() if x.is_floating_point()}
    differing = sum(int(torch.count_nonzero(actual[name] != x)) for name, x in floats.items())
    share = differing / sum(x.numel() for x in floats.values())
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0%", "%")


def measure(setting: Setting, report: Report, heat: Heat, data: Data) -> Result | None:
    contest = race.Race(setting, report, heat.name)
    case = heat.case.for_device(setting.device, setting.smoke)
    problem = data.problem(case, heat.rounds_each_op)

    def trial(contestant: Contestant) -> Tensors:
        if problem.states:  # the first step meets only zeros
            earlier = data.normal(1, problem.inputs["gradient"])
            contestant.results(problem.inputs | {"gradient": earlier})
        return contestant.results(problem.inputs)

    results = contest.enter_peers(PEERS, problem, trial)
    if setting.claims:
        return None
    expected, others = results["eager"], dict[str, Contestant]()
    if problem.states:
        shown = replace(problem, graph=case.graph(data.dtype, show_states=True))
        copies = trial(Dtypec(setting, shown, {f"new_{name}": x for name, x in expected.items()}))
        results["dtypec"] = {name: copies[f"new_{name}"] for name in expected}
        contest.contestants["dtypec"] = Dtypec(setting, problem, {})
    else:
        contest.contestants["dtypec"] = Dtypec(setting, problem, expected)
        for _ in range(2 if problem.is_frozen else 1):  # a second run has packed weights
            results["dtypec"] = trial(contest.contestants["dtypec"])
    for name, result in results.items():
        contest.expect_agreement(name, race.error(result, expected), TOLERANCES[data.dtype])
    shares = [share_differing(results.get(name), expected) for name in ("dtypec", "torch.compile")]

    if case.dims:
        fixed = replace(problem, graph=case.graph(data.dtype, fixed=True))
        others["fixed"] = Dtypec(setting, fixed, expected)
    moved = total_bytes(problem.inputs) + total_bytes(problem.weights)
    others["copy"] = Copy(setting, moved + total_bytes(expected) * (2 if problem.states else 1))
    del results, expected
    times = race.time_runs(contest, problem.inputs, ROUNDS, **others)
    return Result(heat, times, " / ".join(shares))


def show(setting: Setting, report: Report, result: Result) -> None:
    heat, times, over_fixed = result.heat, result.times, result.over_fixed
    met = {"fixed": (over_fixed or 0) <= MAX_OVER_FIXED}
    if setting.device == "cpu":
        met["peers"] = result.speedup >= MIN_SPEEDUP
    else:
        met["torch.compile"] = times["dtypec"] <= times.get("torch.compile", times["eager"])
        met["copy"] = (result.share_of_a_copy or 1) >= SHARE_OF_A_COPY
    report.row(
        heat.name.replace(f" {heat.dtype}", ","),
        *(milliseconds(times.get(name)) for name in COLUMNS),
        *(result.shares, f"{over_fixed:.2f}" if over_fixed else "", f"{result.speedup:.2f}"),
        report.checks(**met) if heat.has_limit else "",
    )


def summarise(setting: Setting, report: Report, results: list[Result]) -> None:
    limited = {x.heat.name: x for x in results if x.heat.has_limit}
    if setting.device == "cuda":
        shares = {name: x.share_of_a_copy for name, x in limited.items() if x.share_of_a_copy}
        report.summarise_worst("Kernels on a GPU: share of a copy", shares, least=SHARE_OF_A_COPY)
        return
    title = f"Kernels on {setting.isa}"
    speedups = {name: x.speedup for name, x in limited.items()}
    bf16 = [x for x in results if x.heat.dtype == "bf16" and not x.heat.rounds_each_op]
    fused = [x for x in bf16 if x.heat.case in cases.FUSED]
    ratios = {name: x.over_fixed for name, x in limited.items() if x.over_fixed}
    report.summarise_worst(f"{title}: lowest speed-up", speedups, least=MIN_SPEEDUP)
    for title_end, group in (
        ("bf16 geometric mean", bf16),
        ("bf16 mean of the ten memory-bound", fused),
    ):
        report.summarise_mean(f"{title}: {title_end}", [x.speedup for x in group], MEAN_SPEEDUP)
    report.summarise_worst(
        f"{title}: time with dynamic / static sizes", ratios, most=MAX_OVER_FIXED
    )


def run(setting: Setting, report: Report) -> None:
    race.begin(setting)
    results = []
    for dtype in graphs.DTYPES:
        report.table(
            f"{dtype}, ms", *COLUMNS, "Differs from eager", "Dynamic / static", "Speed-up", "Target"
        )
        data = Data(setting, dtype)
        for heat in (each for each in heats(setting, dtype) if setting.wants(each.name)):
            try:
                if result := measure(setting, report, heat, data):
                    show(setting, report, result)
                    results.append(result)
            except (BenchError, DtypecError) as failure:
                report.fail(heat.name, failure)
    report.note(f"With {race.describe(setting, PEERS)}.")
    summarise(setting, report, results)
