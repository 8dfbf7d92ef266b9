"""`dtypec check` against clang's own syntax check, and as a model grows."""

from collections.abc import Callable
from pathlib import Path

from .. import timing
from ..report import Report, megabytes, milliseconds
from ..setting import ROOT, Setting

CLANG = ["clang-19", "-fsyntax-only", "-Iinclude"]
ROUNDS = 15
OPS = 100_000
STEP = "x = dt_add(x, dt_tanh(dt_mul(dt_matmul(x, w), x)));\n"
OPS_IN_STEP = 4


def against_clang(setting: Setting, report: Report) -> None:
    """The seeds are checked as they are, errors and all, and so end with status 1."""
    cases = {
        f"seed {path.stem}": ([str(path)], 2) for path in sorted(ROOT.glob("examples/seeds/*.c"))
    }
    cases["llama, 80 layers in 8 configurations"] = (["examples/llama.c", "-DLAYERS=80"], 5)
    report.table("ms", "dtypec check", "clang -fsyntax-only", "Ratio", "Target")
    for case, (arguments, limit) in cases.items():
        if not setting.wants(case):
            continue
        times = timing.command_medians(
            {"ours": [setting.dtypec, "check", *arguments], "clang": [*CLANG, *arguments]},
            setting.rounds(ROUNDS),
            statuses=(0, 1) if case.startswith("seed") else (0,),
        )
        ratio = times["ours"] / times["clang"]
        cells = [milliseconds(times["ours"]), milliseconds(times["clang"]), f"{ratio:.2f}"]
        report.row(case, *cells, report.at_most(ratio, limit))


def write_model(setting: Setting, body: str) -> Path:
    path = setting.scratch / f"long-{abs(hash(body))}.c"
    path.write_text(
        "#include <dtypec/model.h>\n"
        "DT_GRAPH(long_model, DT_TORCH) {\n"
        'dt_tensor x = dt_input("x", DT_BF16, dt_shape(dt_dim("rows"), 64));\n'
        'dt_tensor w = dt_param("w", DT_BF16, dt_shape(64, 64));\n'
        f'{body}dt_output("y", x);\n}}\n'
    )
    return path


def as_it_grows(setting: Setting, report: Report) -> None:
    """Growth is the time of an op in the whole model, over that in a quarter of it."""
    bodies: dict[str, Callable[[int], str]] = {
        "written out": lambda steps: STEP * steps,
        "from a loop": lambda steps: f"for (int i = 0; i < {steps}; i++)\n{STEP}",
    }
    ops = OPS // 25 if setting.smoke else OPS
    report.table("", "A quarter, ms", "All, ms", "Growth", "Target", "Peak, MB", "Target")
    for form, body in bodies.items():
        case = f"{ops:,} ops {form}"
        if not setting.wants(case):
            continue
        commands: dict[str, list[object]] = {
            name: [setting.dtypec, "check", write_model(setting, body(count // OPS_IN_STEP))]
            for name, count in (("none", 0), ("quarter", ops // 4), ("all", ops))
        }
        times = timing.command_medians(commands, setting.rounds(5))
        growth = (times["all"] - times["none"]) / (4 * (times["quarter"] - times["none"]))
        peak = timing.peak_bytes(setting, *commands["all"])
        report.row(
            *(case, milliseconds(times["quarter"]), milliseconds(times["all"])),
            *(f"{growth:.2f}", report.at_most(growth, 1.25)),
            *(megabytes(peak), report.at_most(peak / 1e6, 500)),
        )


def run(setting: Setting, report: Report) -> None:
    against_clang(setting, report)
    as_it_grows(setting, report)
