"""The peak memory of `dtypec run` on the CPU, against what the model's tensors need."""

import itertools
import math
import random
from array import array
from typing import Any

from .. import graphs, tensor_files, timing
from ..report import Report, megabytes
from ..setting import Setting

CONSTANT = 64e6  # code, stacks, the plan, and the work buffers of matrix products
VIEWS = {"reshape", "expand", "permute", "transpose", "slice"}
CASES = [
    ("minilm", "f32", {"batch": 64, "length": 256}),
    ("gpt2", "f32", {"batch": 2, "length": 512}),
    ("llama", "bf16", {"length": 1024, "window": 1024}),
    ("resnet18", "f32", {"batch": 32, "height": 224, "width": 224}),
]

Edge = dict[str, Any]


def largest_live_set(edges: list[Edge]) -> int:
    """The most bytes alive at once if the ops ran one by one, in the order of the source.

    Inputs, outputs and states count. Weights, and what is made from them alone, do not. A view
    shares its operand's bytes, and so does a write to a state."""
    owners: dict[int, int] = {}  # the edge that holds each edge's bytes
    last_use: dict[int, int] = {}
    for at, edge in enumerate(edges):
        op, operands = edge["op"], [owners[x] for x in edge["operands"] if x in owners]
        last_use |= dict.fromkeys(operands, len(edges) if op in ("output", "set_state") else at)
        if op == "param" or (not operands and any(x is not None for x in edge["operands"])):
            continue
        writes_state = op == "update_slice" and edges[operands[0]]["op"] == "state"
        shares = op in VIEWS or op in ("output", "set_state") or writes_state
        owners[edge["id"]] = operands[0] if shares else at

    changes = [0] * (len(edges) + 2)
    for at in set(owners.values()):
        lasts = edges[at]["op"] in ("input", "state")
        changes[0 if lasts else at] += edges[at]["bytes"]
        changes[(len(edges) if lasts else last_use.get(at, at)) + 1] -= edges[at]["bytes"]
    return max(itertools.accumulate(changes))


def random_input(edge: Edge, generator: random.Random) -> tensor_files.Stored:
    count = math.prod(edge["shape"])
    if edge["dtype"] == "u8":
        return tensor_files.Stored("u8", edge["shape"], generator.randbytes(count))
    choices = {"input_ids": range(30000), "attention_mask": range(1, 2)}.get(edge["name"], range(1))
    values = array("q", generator.choices(choices, k=count))
    return tensor_files.Stored("i64", edge["shape"], values.tobytes())


def tiny(sizes: dict[str, int]) -> dict[str, int]:
    return dict.fromkeys(sizes, 4)


def peak(setting: Setting, name: str, graph: graphs.Graph, sizes: dict[str, int]) -> int:
    edges = graph.edges(setting, **sizes)
    inputs, generator = setting.scratch / "inputs", random.Random(0)
    tensor_files.write(
        inputs, {x["name"]: random_input(x, generator) for x in edges if x["op"] == "input"}
    )
    command: list[object] = [setting.dtypec, "run", graph.file(setting), "--device=cpu"]
    command += ["--weights", graphs.checkpoint(name), "--threads", setting.threads]
    command += ["--inputs", inputs, "--outputs", setting.scratch / "outputs"]
    command += [f"--set=window={sizes['window']}"] if "window" in sizes else []
    return timing.peak_bytes(setting, *command)


def run(setting: Setting, report: Report) -> None:
    report.table("MB", "Weights", "Largest live set", "Allowed", "Peak", "Ratio", "Target")
    for name, dtype, usual in CASES:
        sizes = tiny(usual) if setting.smoke else usual
        case = f"{name} {dtype}, {', '.join(f'{key} {size}' for key, size in sizes.items())}"
        if not setting.wants(case):
            continue
        graph = graphs.model(name, dtype)
        edges = graph.edges(setting, **sizes)
        weights = sum({x["name"]: x["bytes"] for x in edges if x["op"] == "param"}.values())
        live = largest_live_set(edges)
        allowed = weights + 1.2 * live + CONSTANT
        peak(setting, name, graph, tiny(sizes))  # fills the kernel cache: clang is not to count
        found = peak(setting, name, graph, sizes)
        cells = [megabytes(count) for count in (weights, live, allowed, found)]
        report.row(case, *cells, f"{found / allowed:.2f}", report.at_most(found / allowed, 1))
