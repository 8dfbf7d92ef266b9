"""A compiled `optimizer.step()`, against Inductor's and eager PyTorch's own fastest."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .. import race, timing
from ..report import Report, milliseconds
from ..setting import Setting
from .compile import ROUNDS, WITHIN_5_PERCENT, compiled

OPTIMIZERS: dict[str, Callable[..., Any]] = {
    "AdamW": torch.optim.AdamW,
    "SGD": partial(torch.optim.SGD, lr=0.1, momentum=0.9, weight_decay=1e-4),
}
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
CONTESTANTS = ("dtypec", "foreach", "fused", "Inductor")


def shapes(setting: Setting) -> list[tuple[int, ...]]:
    """A network that widens in stages: 200 tensors of 40 shapes, with 19 million elements."""
    widths = range(8, 16, 4) if setting.smoke else range(96, 736, 32)
    return [(width, *rest) for width in widths for rest in [(width,), ()] * 5]


def stepper(setting: Setting, kind: str, dtype: str, name: str) -> tuple[Callable[[], None], Any]:
    """The step, after enough of them to have compiled it, and how far those moved the weights."""
    torch.manual_seed(0)
    like: dict[str, Any] = {"dtype": DTYPES[dtype], "device": setting.device}
    parameters = [torch.nn.Parameter(torch.randn(x, **like) * 0.02) for x in shapes(setting)]
    before = torch.nn.utils.parameters_to_vector(parameters).detach().float()
    for parameter in parameters:
        parameter.grad = torch.randn_like(parameter)
    optimizer = OPTIMIZERS[kind](parameters, **{"fused" if name == "fused" else "foreach": True})
    optimizer.step()  # so that SGD's first step, which makes its buffers, is not compiled too
    update = compiled(optimizer.step, "eager" if name in ("foreach", "fused") else name)

    def step() -> None:
        update()
        if setting.device == "cuda":
            torch.cuda.synchronize()

    step()
    after = torch.nn.utils.parameters_to_vector(parameters).detach().float()
    return step, {"change": after - before}


def measure(setting: Setting, report: Report, kind: str, dtype: str) -> dict[str, float]:
    torch.compiler.reset()
    steps, changes = {}, {}
    for name in CONTESTANTS[:-1] if setting.quick else CONTESTANTS:
        steps[name], changes[name] = stepper(setting, kind, dtype, name)
    found = race.error(changes["dtypec"], changes["foreach"])
    allowed = 1e-5 if dtype == "f32" else 2**-6
    race.Race(setting, report, f"{kind} {dtype}").expect_agreement("dtypec", found, allowed)
    return timing.medians(dict(steps), setting.rounds(ROUNDS), setting.cpu_time)


def run(setting: Setting, report: Report) -> None:
    race.begin(setting)
    report.table("One step, ms", *CONTESTANTS, "Speed-up", "Target")
    ratios = {}
    for kind, dtype in ((kind, dtype) for kind in OPTIMIZERS for dtype in DTYPES):
        if not setting.wants(case := f"{kind} {dtype}"):
            continue
        times = measure(setting, report, kind, dtype)
        ratios[case] = min(times[name] for name in times if name != "dtypec") / times["dtypec"]
        cells = [milliseconds(times.get(name)) for name in CONTESTANTS]
        target = report.at_least(ratios[case], WITHIN_5_PERCENT)
        report.row(case, *cells, f"{ratios[case]:.2f}", target)
    where = setting.isa if setting.device == "cpu" else "a GPU"
    title = f"A compiled optimizer on {where}: lowest speed-up"
    report.summarise_worst(title, ratios, least=WITHIN_5_PERCENT)
    report.note(f"With {race.describe(setting, ['eager'])}.")
