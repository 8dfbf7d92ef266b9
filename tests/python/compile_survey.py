"""Trains every architecture in the zoo for a step on torch.compile's back end, and prints a table.

    python tests/python/compile_survey.py [f32] [autocast] [dynamic] [NAME...]

A step's results, gradients and buffers are compared with eager PyTorch's, from the same seed. An
error is the norm of a tensor's difference, over the tensor's norm. In f32 that must be small. Under
autocast, a difference in one last bit spreads, so the bound is in terms of what bf16 costs eager
itself: its own distance from its f32 step.

The shares are of the memory-bound ops, as `dtypec.explain` counts them. The target is for those in
graphs. The others are Dynamo's to capture, or fill in zeros as the gradients of unused outputs. The
exit status is 1 if any row fails.
"""

import copy
import sys
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any

import compiled
import numpy
import torch
import zoo
from torch.utils import _pytree as pytree

import dtypec
from dtypec.torch_compile import backend
from dtypec.torch_compile.recording import recording

SETTINGS = ("f32", "autocast")
LEAST_SHARE = 0.95
F32_ERROR = 1e-4
TIMES_EAGERS_ERROR = 2
# A gradient that is zero in exact arithmetic, as a key's bias has, is all rounding noise. So no
# tensor's elements count as smaller than this part of the typical size of those of its kind.
NOISE_FLOOR = 0.1

Tensors = dict[str, dict[str, Any]]


@dataclass
class Result:
    explanation: dtypec.Explanation
    worst: str  # the tensor that is nearest to its bound, or farthest past it
    error: float
    bound: float

    @property
    def ok(self) -> bool:
        return self.error <= self.bound and self.explanation.captured.share >= LEAST_SHARE

    @property
    def left(self) -> str:
        counts = Counter(op.name for op in self.explanation.captured.left if op.bound == "memory")
        return ", ".join(f"{count} {name}" for name, count in counts.most_common())


def step(model: Any, inputs: dict[str, Any], setting: str, seeds: dict[str, Any]) -> Tensors:
    """The model's loss is differentiated, or else its outputs, against the same random `seeds`."""
    torch.manual_seed(1)
    numpy.random.seed(1)
    with torch.autocast("cpu", torch.bfloat16, enabled=setting == "autocast"):
        returned = model(**inputs)
    fields = returned.items() if isinstance(returned, dict) else [("output", returned)]
    leaves = ((name, *each) for name, x in fields for each in enumerate(pytree.tree_leaves(x)))
    results = {f"{name}.{index}": x for name, index, x in leaves if torch.is_tensor(x)}
    roots = {name: x for name, x in results.items() if x.requires_grad}
    roots = {name: x for name, x in roots.items() if name == "loss.0"} or roots
    for name, root in roots.items():
        if name not in seeds:
            seeds[name] = torch.randn_like(root)
    model = getattr(model, "_orig_mod", model)
    weights = {name: x for name, x in model.named_parameters() if x.requires_grad}
    gradients = torch.autograd.grad(
        list(roots.values()), list(weights.values()), [seeds[x] for x in roots], allow_unused=True
    )
    found = {name: x for name, x in zip(weights, gradients, strict=True) if x is not None}
    return {"result": results, "gradient": found, "buffer": dict(model.named_buffers())}


def errors(actual: Tensors, expected: Tensors) -> dict[str, float]:
    found = {}
    for kind, tensors in expected.items():
        sizes = {name: _size(x) for name, x in tensors.items()}
        floor = NOISE_FLOOR * float(torch.tensor([*sizes.values(), 0.0]).quantile(0.5))
        for name, wanted in tensors.items():
            own = actual[kind].get(name, torch.zeros_like(wanted)).double()
            difference = torch.where(own == wanted, 0, own - wanted.double())
            found[f"{kind} {name}"] = _size(difference) / (max(sizes[name], floor) or 1)
    return found


def _size(x: Any) -> float:
    """The root mean square. A NaN counts as huge."""
    squares = x.detach().double().nan_to_num(1e30, 1e30, 1e30).square()
    return float(squares.sum() / max(x.numel(), 1)) ** 0.5


def survey(name: str, setting: str, is_dynamic: bool = False) -> Result:
    model, inputs = zoo.build(name)
    if name == "Flux":  # it multiplies by 1,000 itself, and the sine of 500,000 is all rounding
        inputs["timestep"] = inputs["timestep"] / 1000
    for weight in model.parameters():
        if not weight.any():  # it would cut off the gradients of the layers before it
            torch.nn.init.normal_(weight, std=0.02)
    seeds: dict[str, Any] = {}

    def run(setting: str) -> Tensors:
        return step(copy.deepcopy(model).train(), inputs, setting, seeds)

    expected = run(setting)
    twin = torch.compile(copy.deepcopy(model).train(), backend=backend, dynamic=is_dynamic)
    torch.compiler.reset()
    # By default, Dynamo replaces NumPy's random numbers with PyTorch's.
    numpys_draws = torch._dynamo.config.patch(use_numpy_random_stream=True)
    with compiled.no_fallback(), numpys_draws, recording() as explanation:
        actual = step(twin, inputs, setting, seeds)
    for kind, tensors in expected.items():
        for key in tensors.keys() & actual[kind].keys():
            assert actual[kind][key].dtype == tensors[key].dtype, f"the dtype of {kind} {key}"
    found = errors(actual, expected)
    bounds = dict.fromkeys(found, F32_ERROR)
    if setting == "autocast":
        eagers = errors(run("f32"), expected)
        typical = sorted(x for key, x in eagers.items() if key.startswith("gradient"))
        floor = typical[len(typical) // 2]
        bounds = {key: TIMES_EAGERS_ERROR * max(x, floor) for key, x in eagers.items()}
    worst = max(found, key=lambda key: found[key] / bounds[key])
    return Result(explanation, worst, found[worst], bounds[worst])


def _row(name: str, setting: str, is_dynamic: bool) -> tuple[list[Any], bool]:
    try:
        result = survey(name, setting, is_dynamic)
    except Exception as error:  # noqa: BLE001
        message = " ".join(f"{type(error).__name__}: {error}".split())
        return ["FAILED", *[""] * 7, message], False
    shown = result.explanation
    shares = f"{shown.captured.share:.1%}", f"{shown.share:.1%}"
    cells = [len(shown.graphs), shown.count("generator")[1], shown.count("memory")[1], *shares]
    error = f"{result.error:.0e}" + ("" if result.error <= result.bound else f" in {result.worst}")
    cells += [error, f"{result.bound:.0e}"]
    return ["ok" if result.ok else "FAILED", *cells, result.left], result.ok


def main() -> int:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    words = sys.argv[1:]
    print(
        "| Architecture | Setting | Verdict | Graphs | Random draws | Memory-bound ops "
        "| Share in graphs | Share of all | Error | Bound | Left to PyTorch |"
    )
    print("| --- | --- | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | --- |")
    failed = False
    for name in [word for word in words if word not in (*SETTINGS, "dynamic")] or zoo.ZOO:
        for setting in [word for word in words if word in SETTINGS] or SETTINGS:
            cells, ok = _row(name, setting, "dynamic" in words)
            print(f"| {' | '.join(map(str, [name, setting, *cells]))} |", flush=True)
            failed |= not ok
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
