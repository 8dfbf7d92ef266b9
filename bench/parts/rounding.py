"""How many elements of a bf16 chain differ from eager PyTorch's: with dtypec, and with Inductor."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F

from .. import race
from ..report import Report
from ..setting import Setting
from .compile import compiled

ROWS, COLUMNS = 256, 1024
MOST_PERCENT = 1


@dataclass(frozen=True)
class Chain:
    function: Callable[[Any, Any, Any], Any]
    is_exact: bool = False  # it has only ops that docs/runtime.md promises bit for bit


def rotary(x: Any, cos: Any, sin: Any) -> Any:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat((-second, first), -1) * sin


def written_gelu(x: Any) -> Any:
    """As GPT-2 spells it."""
    return 0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (x + 0.044715 * x**3.0)))


def rms_norm(x: Any) -> Any:
    """As Llama spells it."""
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


CHAINS = {
    "add_noise": Chain(lambda x, y, z: 0.83 * x + 0.557 * y, is_exact=True),
    "guidance": Chain(lambda x, y, z: x + 7.5 * (y - x), is_exact=True),
    "modulate": Chain(lambda x, y, z: x * (1 + y) + z, is_exact=True),
    "rotary": Chain(rotary, is_exact=True),
    "squared_relu": Chain(lambda x, y, z: F.relu(x + y).square() * z, is_exact=True),
    "swiglu": Chain(lambda x, y, z: F.silu(x) * y),
    "bias_gelu": Chain(lambda x, y, z: F.gelu(x + y)),
    "geglu": Chain(lambda x, y, z: F.gelu(x, approximate="tanh") * y),
    "written_gelu": Chain(lambda x, y, z: written_gelu(x)),
    "soft_cap": Chain(lambda x, y, z: torch.tanh(x / 3.0) * 3.0),
    "gated_mix": Chain(lambda x, y, z: torch.lerp(x, y, torch.sigmoid(z))),
    "residual_rms_norm": Chain(lambda x, y, z: rms_norm(x + y) * z),
}

Inputs = dict[str, list[Any]]  # three operands of each chain, and its result's gradient
Passes = dict[str, tuple[Any, Any]]  # each chain's result, and all its gradients


def chains(inputs: Inputs) -> dict[str, Any]:
    """They share no tensor, so one compilation serves them all."""
    return {name: CHAINS[name].function(*tensors[:3]) for name, tensors in inputs.items()}


def both_passes(contestant: str, inputs: Inputs) -> Passes:
    leaves = {name: [x.clone().requires_grad_() for x in each[:3]] for name, each in inputs.items()}
    results = compiled(chains, contestant)(leaves)
    torch.autograd.backward([*results.values()], [each[3] for each in inputs.values()])
    return {
        name: (results[name], torch.cat([x.grad for x in each if x.grad is not None]))
        for name, each in leaves.items()
    }


def percent_differing(actual: Any, expected: Any) -> float:
    return 100 * int((actual != expected).sum()) / int(expected.numel())


def cell(percent: float) -> str:
    return f"{percent:.1f}" if percent >= 1 else f"{percent:.2g}"


def run(setting: Setting, report: Report) -> None:
    race.begin(setting)
    torch.set_grad_enabled(True)
    shape = 4, 8 if setting.smoke else ROWS, COLUMNS
    wanted = filter(setting.wants, CHAINS)
    inputs = {name: [*torch.randn(shape).to(setting.device, torch.bfloat16)] for name in wanted}
    if not inputs:
        return
    names = ["dtypec"] if setting.quick else ["dtypec", "Inductor"]
    eager, passes = both_passes("eager", inputs), [both_passes(name, inputs) for name in names]
    columns = (f"{name}, {way}" for name in names for way in ("forward", "backward"))
    report.table("Elements that differ, %", *columns, "Target")
    exact: dict[str, float] = {}
    inexact: dict[str, float] = {}
    for chain in inputs:
        pairs = (pair for each in passes for pair in zip(each[chain], eager[chain], strict=True))
        shares = [percent_differing(*pair) for pair in pairs]
        ours, is_exact = max(shares[:2]), CHAINS[chain].is_exact
        (exact if is_exact else inexact)[chain] = ours
        verdict = report.at_most(ours, 0 if is_exact else MOST_PERCENT)
        report.row(chain, *map(cell, shares), verdict)
    title = f"bf16 chains on {'the CPU' if setting.device == 'cpu' else 'a GPU'}: % unlike eager"
    kinds = ("basic arithmetic", exact, 0), ("with maths functions", inexact, MOST_PERCENT)
    for kind, found, most in kinds:
        if found:
            worst = max(found.values())
            report.summarise(f"{title}, {kind}", f"≤ {most}", cell(worst), worst <= most)
    report.note(f"With {race.describe(setting, ['eager'])}, on {setting.isa}.")
