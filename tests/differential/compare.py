"""Compares graphs with PyTorch."""

import os
from collections.abc import Sequence

import torch

from bench.setting import BenchError
from dtypec import DtypecError

from . import backend
from .bounds import Tally, judge
from .graph import Graph


def prepare() -> None:
    torch.set_num_threads(1)  # so that the last of a scatter's duplicate indices wins
    torch.backends.mkldnn.enabled = False  # whose kernels have their own ways with infinities
    # A failed probe would turn a faulty path off, and so hide it.
    os.environ.setdefault("DTYPEC_NO_PROBES", "1")
    # For a GPU that it does not know, NVRTC makes only the PTX, which is all the simulator reads.
    os.environ.setdefault("GPUSIM_ARCH", "81")
    # AVX512-BF16 takes a subnormal for 0, as docs/runtime.md says.
    os.environ.setdefault("DTYPEC_CPU_ISA", "avx512")


def disagreements(graphs: Sequence[Graph], device: str, tally: Tally) -> list[str]:
    """A line for each graph that does not run, or does not agree."""
    try:
        outputs = backend.run_graphs(graphs, device)
    except (BenchError, DtypecError) as error:
        half = len(graphs) // 2
        parts = (graphs[:half], graphs[half:]) if half else ()
        found = [line for part in parts for line in disagreements(part, device, tally)]
        return found or [f"seeds {[graph.seed for graph in graphs]}: {error}"]
    problems = {graph.seed: judge(graph, outputs, device, tally) for graph in graphs}
    return [f"seed {seed}: {problem}" for seed, problem in problems.items() if problem]
