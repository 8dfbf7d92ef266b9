"""Whole models against the peers: real architectures as exported, and two of the examples."""

from dtypec import DtypecError

from .. import graphs, kit, problems, race
from ..architectures import ARCHITECTURES
from ..contestants import Problem
from ..report import Report, milliseconds
from ..setting import BenchError, Setting

PEERS = list(race.PEERS)
ROUNDS = 5
WITHIN_5_PERCENT = 1 / 1.05


def peers_for(setting: Setting, problem: Problem, dtype: str) -> list[str]:
    """XLA needs a formula. ONNX Runtime is the CPU build, which has no bf16 products."""
    unfit = {"XLA": not problem.formula, "ONNX Runtime": (setting.device, dtype) != ("cpu", "f32")}
    return [peer for peer in PEERS if not unfit.get(peer)]


def measure(setting: Setting, report: Report, name: str, dtype: str) -> dict[str, float]:
    contest = race.Race(setting, report, f"{name} {dtype}")
    make = problems.exported if name in ARCHITECTURES else problems.example
    problem = make(setting, name, dtype)
    peers = peers_for(setting, problem, dtype)
    race.gather_for_model(contest, peers, problem, lambda each, given: each.results(given.inputs))
    return {} if setting.claims else race.time_runs(contest, problem.inputs, ROUNDS)


def run(setting: Setting, report: Report) -> None:
    race.begin(setting)
    kit.unpack_packages(setting)
    on_cpu = setting.device == "cpu"
    least = WITHIN_5_PERCENT if on_cpu else 1
    cases = [(name, graphs.exported_dtype(setting)) for name in ARCHITECTURES]
    cases += [(name, dtype) for name in ("minilm", "gpt2") for dtype in ("f32", "bf16")]
    columns, exported = ["dtypec", *PEERS], {}
    report.table("ms", *columns, "Speed-up", "Target")
    for name, dtype in cases:
        case = f"{name} {dtype}"
        if not setting.wants(case):
            continue
        try:
            times = measure(setting, report, name, dtype)
        except (BenchError, DtypecError, ImportError) as failure:
            report.fail(case, failure)
            continue
        if times:
            ratio = race.speedup(times)
            cells = [milliseconds(times.get(column)) for column in columns]
            report.row(case, *cells, f"{ratio:.2f}", report.at_least(ratio, least))
            if name in ARCHITECTURES:
                exported[name] = ratio
    report.note(f"With {race.describe(setting, PEERS)}.")
    where = setting.isa if on_cpu else "a GPU"
    report.summarise_worst(f"Exported models on {where}: lowest speed-up", exported, least=least)
    if on_cpu:
        report.summarise_mean(
            f"Exported models on {where}: geometric mean", [*exported.values()], 1.1
        )
