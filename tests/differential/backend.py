"""Runs graphs on a back end, many as one model, since starting a compiler is slow."""

import ctypes
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

from bench.setting import ROOT, BenchError, use_library
from dtypec.binding import runtime

from .dtypes import NAMES
from .graph import RUNS, Graph

BUILD = Path(os.environ.get("DTYPEC_BUILD", ROOT / "build"))
DTYPES = {name: dtype for dtype, name in NAMES.items()}
INCLUDES = "#include <dtypec/model.h>\n#include <math.h>\n"


def model_source(graphs: Sequence[Graph]) -> str:
    functions = "\n".join(graph.source() for graph in graphs)
    calls = "".join(f"    graph_{graph.seed}();\n" for graph in graphs)
    return f"{INCLUDES}\n{functions}\nDT_GRAPH(all, DT_TORCH) {{\n{calls}}}\n"


def build(source: str) -> runtime.Model:
    use_library(BUILD)
    with tempfile.TemporaryDirectory() as folder:
        path, built = Path(folder, "model.c"), Path(folder, "model.dtg")
        path.write_text(source)
        command = [BUILD / "dtypec", "build", path, "-o", built, "--world-size=1"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise BenchError(done.stdout + done.stderr)
        return runtime.Model.load(built)


class Tensors:
    """As the runtime takes them. This keeps their memory alive."""

    def __init__(self, values: Mapping[str, Tensor]) -> None:
        self.values = {name: x.contiguous() for name, x in values.items()}
        self.array = runtime.tensor_array(
            {
                name: runtime.Tensor(NAMES[x.dtype], x.shape, x.data_ptr())
                for name, x in self.values.items()
            }
        )


def read_output(session: runtime.Session, name: str) -> Tensor:
    found = session.output(name)
    x = torch.empty(found.shape, dtype=DTYPES[found.dtype])
    ctypes.memmove(x.data_ptr(), found.address, x.nbytes)
    return x


class Session:
    def __init__(self, source: str, device: str, params: Mapping[str, Tensor]) -> None:
        self.dims = set(re.findall(r'dt_dim\("(\w+)"', source))
        self.outputs = re.findall(r'dt_output\("(\w+)"', source)
        self.params = Tensors(params)
        self.session = runtime.Session(build(source), device, self.params.array, threads=2)

    def run(self, inputs: Mapping[str, Tensor], **sizes: int) -> dict[str, Tensor]:
        for name in self.dims:
            self.session.set_size(name, sizes[name])
        given = Tensors(inputs)
        self.session.run(given.array)
        return {name: read_output(self.session, name) for name in self.outputs}


def session_for(statements: str, device: str) -> Session:
    return Session(f"{INCLUDES}DT_GRAPH(all, DT_TORCH) {{\n{statements}\n}}\n", device, {})


def run_graphs(graphs: Sequence[Graph], device: str) -> list[dict[str, Tensor]]:
    """The outputs of each run of one session."""
    draws = 0
    for graph in graphs:
        graph.earlier_draws, draws = draws, draws + graph.draws
    params = {x.name: x.examples[0] for graph in graphs for x in graph.params}
    session = Session(model_source(graphs), device, params)
    return [
        session.run(
            {x.name: x.examples[run] for graph in graphs for x in graph.inputs},
            **{dim.text: dim[run] for graph in graphs for dim in graph.dims},
        )
        for run in RUNS
    ]
