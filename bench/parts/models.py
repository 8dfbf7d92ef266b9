"""MiniLM on a batch, and GPT-2 on a prompt, against the peers."""

from .. import problems, race
from ..report import Report, milliseconds
from ..setting import Setting

PEERS = list(race.PEERS)
ROUNDS = 5


def measure(setting: Setting, report: Report, name: str, dtype: str) -> dict[str, float]:
    problem = problems.model(setting, name, dtype)
    contest = race.Race(setting, report, f"{name} {dtype}")
    # ONNX Runtime is the CPU build, which has no bf16 products.
    peers = [
        peer
        for peer in PEERS
        if peer != "ONNX Runtime" or (setting.device, dtype) == ("cpu", "f32")
    ]
    race.gather_for_model(contest, peers, problem, lambda each: each.results(problem.inputs))
    return race.time_runs(contest, problem.inputs, ROUNDS)


def run(setting: Setting, report: Report) -> None:
    race.begin(setting)
    columns = ["dtypec", *PEERS]
    report.table("ms", *columns, "Speed-up", "Target")
    for name in ("minilm", "gpt2"):
        for dtype in ("f32", "bf16"):
            case = f"{name} {dtype}"
            if not setting.wants(case):
                continue
            times = measure(setting, report, name, dtype)
            ratio = report.bars[case] = race.speedup(times)
            target = report.at_least(ratio, 1 / 1.05) if setting.device == "cpu" else ""
            cells = [milliseconds(times.get(column)) for column in columns]
            report.row(case, *cells, f"{ratio:.2f}", target)
    report.note(f"With {race.describe(setting, PEERS)}.")
