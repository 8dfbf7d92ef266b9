"""Holds dtypec against real runs of every architecture in the zoo, and prints a table.

    python tests/python/survey.py [NAME...]

The exit status is 1 if any disagrees. Warnings go to standard error, to be examined.
"""

import copy
import random
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import real
import torch
import zoo

import dtypec

SETTINGS = {
    "f32": (torch.float32, None),
    "bf16": (torch.bfloat16, None),
    "autocast": (torch.float32, torch.bfloat16),
}
LEAST_CHECKED = 0.98


@dataclass
class Result:
    ops: int = 0
    checked: float = 1
    approximated: int = 0
    trusted: int = 0
    outputs: int = 0
    raised: int = 0
    passed: int = 0
    warnings: dict[str, list[str]] = field(default_factory=dict)
    disagreements: list[str] = field(default_factory=list)


def planted(name: str) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """The bf16 model, with one input or one module in a dtype that it was not meant to have.

    Norms are left alone: the CPU takes f32 weights there beside bf16 input, and CUDA does not.
    """
    model, inputs = zoo.build(name, torch.bfloat16)
    for key, value in inputs.items():
        if torch.is_tensor(value):
            for dtype in (
                [torch.float32] if value.is_floating_point() else [torch.int32, torch.float32]
            ):
                yield f"{key} in {dtype}", model, inputs | {key: value.to(dtype)}
    kinds = (torch.nn.Linear, torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Conv3d, torch.nn.Embedding)
    paths = [path for path, module in model.named_modules() if isinstance(module, kinds)]
    for path in random.Random(0).sample(paths, min(3, len(paths))):
        changed = copy.deepcopy(model)
        changed.get_submodule(path).float()
        yield f"{path} in f32", changed, inputs


def by_module(model: Any, calls: list[tuple[str, list[str]]]) -> dict[str, list[list[str]]]:
    """What each module returned, in order. How often an expert is called depends on the weights, so
    repeats count once. A module that was made during the run goes by its class."""
    paths = dict(model.named_modules())
    results: dict[str, list[list[str]]] = {}
    for path, dtypes in calls:
        earlier = results.setdefault(path if path in paths else path.rpartition(".")[2], [])
        if earlier[-1:] != [dtypes]:
            earlier.append(dtypes)
    return results


def survey(name: str) -> Result:
    result = Result()
    for setting, (dtype, autocast) in SETTINGS.items():
        model, inputs = zoo.build(name, dtype)
        report = dtypec.check(model, **inputs, autocast=autocast)
        result.ops = max(result.ops, report.checked + report.trusted)
        result.checked = min(result.checked, report.checked / (report.checked + report.trusted))
        result.approximated = max(result.approximated, report.approximated)
        result.trusted = max(result.trusted, report.trusted)
        result.disagreements += [f"{setting}: {error}" for error in report.errors]
        for warning in report.warnings + report.library_warnings:
            place = f"{warning.code} at {Path(warning.file).name}:{warning.line}"
            result.warnings.setdefault(place, []).append(setting)
            print(f"{name}, {setting}: {warning}\n", file=sys.stderr)
        inferred = by_module(model, dtypec.module_dtypes(model, **inputs, autocast=autocast))
        calls = real.module_dtypes(model, inputs, autocast)
        result.outputs += sum(len(dtypes) for _, dtypes in calls)
        for path, dtypes in by_module(model, calls).items():
            if inferred.get(path) != dtypes:
                result.disagreements.append(
                    f"{setting}: {path} gives {dtypes}, not {inferred.get(path)}"
                )
    if result.checked < LEAST_CHECKED:
        result.disagreements.append(f"too much is taken on trust: {report.trusted_ops}")
    for fault, model, inputs in planted(name):
        refusal = real.refusal(model, inputs)
        report = dtypec.check(model, **inputs)
        result.raised += bool(refusal)
        result.passed += not refusal
        if bool(refusal) == report.ok:
            result.disagreements.append(f"{fault}: PyTorch says {refusal!r}, and dtypec {report}")
    return result


def main() -> int:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    print(
        "| Architecture | Ops | Typed as a similar op | On trust | Outputs compared | "
        "Faults that raise | That do not | Disagreements | Warnings |"
    )
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | --- |")
    failed = False
    for name in sys.argv[1:] or zoo.ZOO:
        result = survey(name)
        codes = sorted({place.split()[0] for place in result.warnings})
        cells = [
            name,
            result.ops,
            result.approximated,
            result.trusted,
            result.outputs,
            result.raised,
            result.passed,
        ]
        cells += [len(result.disagreements), ", ".join(codes)]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
        for disagreement in result.disagreements:
            print(f"DISAGREEMENT: {name}, {disagreement}\n", file=sys.stderr)
        failed |= bool(result.disagreements)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
