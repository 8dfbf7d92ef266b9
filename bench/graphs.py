"""The graphs that the benchmarks run: how each is built, and where its checkpoint is."""

import json
import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .setting import ROOT, BenchError, Setting, execute

DTYPES = ("bf16", "f32")
DTYPE_BYTES = {"bool": 1, "u8": 1, "bf16": 2, "f16": 2, "f32": 4, "i32": 4, "i64": 8}
KERNELS = (
    "add_noise swiglu residual_rms_norm layer_norm bias_gelu softmax cross_entropy rotary "
    "column_sum adamw"
).split()
CHECKPOINTS = {
    "minilm": "all-MiniLM-L6-v2",
    "gpt2": "gpt2",
    "llama": "SmolLM2-135M",
    "resnet18": "resnet18.a1_in1k",
}


@dataclass(frozen=True)
class Size:
    name: str
    rows: int
    columns: int
    depth: int  # of a head, for rotary

    def with_rows(self, rows: int) -> "Size":
        """About that many: an awkward size stays odd."""
        return Size(self.name, rows - self.rows % 2, self.columns, self.depth)


ROUND = Size("round", 8192, 4096, 128)
AWKWARD = Size("awkward", 8191, 4099, 100)


def kernel_sizes(device: str) -> list[Size]:
    """Each tensor is at least 64 MiB, or 256 MiB on a GPU, whose cache is larger."""
    return [size.with_rows(8192 if device == "cpu" else 32768) for size in (ROUND, AWKWARD)]


@dataclass(frozen=True)
class Graph:
    name: str
    arguments: tuple[str, ...]  # for any dtypec command

    def file(self, setting: Setting) -> Path:
        path = (setting.build if setting.prepared else setting.scratch) / f"{self.name}.dtg"
        if not path.exists():
            if setting.prepared:
                raise BenchError(f"the kit has no {path.name}; was it prepared for this --device?")
            execute(setting.dtypec, "build", *self.arguments, "-o", path)
        return path

    def edges(self, setting: Setting, **sizes: int) -> list[dict[str, Any]]:
        """As `dtypec types` lists them, each with its `bytes`."""
        fixed = [f"--set={name}={size}" for name, size in sizes.items()]
        listing = execute(setting.dtypec, "types", *self.arguments, *fixed, "--format=json")
        edges = json.loads(listing)["graphs"][0]["edges"]
        return [
            edge | {"bytes": DTYPE_BYTES[edge["dtype"]] * math.prod(edge["shape"])}
            for edge in edges
        ]


def kernel(name: str, dtype: str, size: Size, show_states: bool = False) -> Graph:
    arguments = ["bench/kernels.c", f"--graph={name}", f"--set=dtype={dtype}"]
    arguments += [f"-DROWS={size.rows}", f"-DCOLUMNS={size.columns}", f"-DDEPTH={size.depth}"]
    label = f"{name}-{dtype}-{size.rows}x{size.columns}"
    if show_states:
        return Graph(f"{label}-shown", (*arguments, "-DSHOW_STATES"))
    return Graph(label, tuple(arguments))


def model(name: str, dtype: str) -> Graph:
    arguments = [f"examples/{name}.c", f"--set=dtype={dtype}"]
    if name == "llama":
        arguments += ["--set=all_logits=false"] + ["--set=bf16_cache=false"] * (dtype == "f32")
    return Graph(f"{name}-{dtype}", tuple(arguments))


def llama_of(layers: int) -> Graph:
    return Graph(f"llama-{layers}", (*model("llama", "bf16").arguments, f"-DLAYERS={layers}"))


def checkpoint(name: str) -> Path:
    path = ROOT / ".deps" / "models" / CHECKPOINTS[name] / "model.safetensors"
    if not path.exists():
        raise BenchError(f"{path} is missing: run scripts/checkpoints.sh")
    return path


def prepare_kit(setting: Setting, kit: Path) -> None:
    """Gather what a machine without libclang needs for the parts that run on a device."""
    graphs = [model(name, dtype) for name in ("minilm", "gpt2", "llama") for dtype in DTYPES]
    graphs += [llama_of(2), llama_of(80)]
    for dtype in DTYPES:
        for size in kernel_sizes(setting.device):
            graphs += [kernel(name, dtype, size) for name in KERNELS]
            graphs.append(kernel("adamw", dtype, size, show_states=True))
    kit.mkdir(parents=True, exist_ok=True)
    for path in [setting.dtypec, setting.build / "libdtypec.so"]:
        shutil.copy(path, kit)
    for graph in graphs:
        shutil.copy(graph.file(setting), kit)
