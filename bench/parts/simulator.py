"""What the kernels ask of a GPU, counted on the simulator. No time is measured."""

import json
import math
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from .. import cases, graphs
from ..cases import Case
from ..report import Report
from ..setting import ROOT, BenchError, Setting, execute

Launch = dict[str, Any]  # a line of GPUSIM_REPORT: a kernel, or a library's call

SECTOR = 32
# Enough for the column sum to be split as a large one is, and to outweigh its partial sums.
TALL_ROWS = {"round": 512, "awkward": 2047}
DECODER = {"WIDTH": 256, "INNER_WIDTH": 512, "HEADS": 4, "KV_HEADS": 2, "VOCABULARY": 256}
DECODER_SIZES = {"length": 1, "window": 512}

MAX_OVER_MINIMUM, FUSED_SECTOR_USE = 1.05, 0.95  # for the first ten kernels
MAX_WRITTEN = {"linear": 1.05, "transpose": 1.05, "attention": 1.1, "conv": 3.5}
LEAST_THREADS, LEAST_BLOCKS = 256, 2  # for a vocabulary's row, and for a lone long one
MAX_LAYER_LAUNCHES = 7


@dataclass
class Traffic:
    case: Case
    dtype: str
    launches: int
    over_least: float  # bytes read and written, over those of the inputs and outputs
    written: float  # bytes written, over the results'
    sector_use: float | None  # the libraries report no sectors
    threads: float  # for each row, in the narrowest launch that reads whole rows
    blocks: float
    spilled: int

    @property
    def name(self) -> str:
        return self.case.name(self.dtype)

    @property
    def is_fused(self) -> bool:
        return self.case in cases.FUSED

    @property
    def kind(self) -> str:
        """Its key in MAX_WRITTEN. Decoding has none: it splits its keys, and writes parts."""
        is_whole = self.case.kernel in ("causal_attention", "masked_attention")
        return "attention" if is_whole else self.case.kernel

    @property
    def least_sector_use(self) -> float:
        return 0.8 if self.case.kernel in ("cumsum", "top_k") else 0.9

    def checks(self) -> dict[str, bool]:
        max_launches = 2 if self.case.kernel == "column_sum" else 1
        least_use = FUSED_SECTOR_USE if self.is_fused else self.least_sector_use
        return {
            "launches": not self.is_fused or self.launches <= max_launches,
            "bytes": not self.is_fused or self.over_least <= MAX_OVER_MINIMUM,
            "written": self.written <= MAX_WRITTEN.get(self.kind, math.inf),
            "sectors": self.sector_use is None or self.sector_use >= least_use,
            "threads": self.case.shape != "vocabulary" or self.threads >= LEAST_THREADS,
            "blocks": self.case.shape != "long" or self.blocks >= LEAST_BLOCKS,
            "spills": not self.spilled,
        }


def count_traffic(launches: list[Launch], sizes: list[int]) -> tuple[float, float | None]:
    """Bytes over the least possible, and the share of fetched sectors' bytes that was wanted.

    The simulator has no cache, but a small operand that is only read, such as a row of weights,
    would stay in one. It counts once."""
    unsectored = streamed = sectors = 0
    for launch in launches:
        if launch["kind"] != "launch":
            unsectored += launch["global_bytes_read"] + launch["global_bytes_written"]
            continue
        for buffer in launch["allocations"]:
            if not buffer["bytes_written"] and buffer["size"] < max(sizes) / 4:
                unsectored += min(buffer["size"], buffer["bytes_read"])
            else:
                streamed += buffer["bytes_read"] + buffer["bytes_written"]
                sectors += buffer["sectors_read"] + buffer["sectors_written"]
    use = min(1, streamed / (sectors * SECTOR)) if sectors else None
    return (unsectored + streamed) / sum(sizes), use


def count_sharers(launches: list[Launch], matrix_bytes: int, rows: int) -> tuple[float, float]:
    """Threads and blocks for each row, of the launches that read at least half of the matrix."""
    grids = [
        (math.prod(launch["grid"]), math.prod(launch["block"]))
        for launch in launches
        if launch["kind"] == "launch" and launch["global_bytes_read"] >= matrix_bytes / 2
    ]
    threads = min((blocks * width for blocks, width in grids), default=0)
    return threads / rows, min((blocks for blocks, _ in grids), default=0) / rows


def simulated(setting: Setting) -> dict[str, object]:
    path = filter(None, [str(setting.build / "gpusim"), os.getenv("LD_LIBRARY_PATH")])
    return {"LD_LIBRARY_PATH": ":".join(path), "DTYPEC_SEPARATE_BUFFERS": 1, "PYTHONPATH": ROOT}


def steady_run(setting: Setting, graph: graphs.Graph, sizes: dict[str, int]) -> list[Launch]:
    log = setting.scratch / f"{graph.name}.launches"
    command = [sys.executable, "-B", "-m", "bench.steady_run", setting.build, graph.file(setting)]
    command += [f"{name}={size}" for name, size in sizes.items()]
    execute(*command, environment=simulated(setting) | {"GPUSIM_REPORT": log})
    return [json.loads(line) for line in log.read_text().splitlines()]


def spilled_bytes(setting: Setting, graph: graphs.Graph) -> int:
    ptx = execute(setting.dtypec, "emit", graph.file(setting), "--target=ptx", "--arch=sm_80")
    spills = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", ptx)
    if not spills and ".entry " in ptx:
        raise BenchError("the PTX has no report from ptxas")
    return sum(map(int, spills))


def measure(setting: Setting, listed: Case, dtype: str) -> Traffic:
    """compare_backend runs the kernel first, and fails unless it agrees with the reference."""
    case = listed.changed(listed.small)
    if case.kernel == "column_sum":
        case = case.changed({"rows": TALL_ROWS[case.shape]})
    graph, dims = case.graph(dtype), case.dims
    sizes = ", ".join(f"{name}={size}" for name, size in dims.items())
    program = setting.build / "tests/backends/compare_backend"
    execute(program, "cuda", "kernel", graph.file(setting), sizes, environment=simulated(setting))

    launches, edges = steady_run(setting, graph, dims), graph.edges(setting, **dims)
    read = [edge["bytes"] for edge in edges if edge["op"] in ("input", "param", "state")]
    results = [edge["bytes"] for edge in edges if edge["op"] in ("output", "set_state")]
    over_least, sector_use = count_traffic(launches, read + results)
    written = sum(launch["global_bytes_written"] for launch in launches) / sum(results)
    sharers = count_sharers(launches, max(read), dims.get("rows", 1))
    counts = len(launches), over_least, written, sector_use
    return Traffic(listed, dtype, *counts, *sharers, spilled_bytes(setting, graph))


def show(report: Report, found: Traffic) -> None:
    has_long_rows = found.case.shape in ("vocabulary", "long")
    report.row(
        *(found.name, found.launches, f"{found.over_least:.3f}", f"{found.written:.3f}"),
        "" if found.sector_use is None else f"{found.sector_use:.1%}",
        f"{found.threads:,.0f} in {found.blocks:.3g}" if has_long_rows else "",
        report.checks(**found.checks()),
    )


def summarise(report: Report, results: list[Traffic]) -> None:
    for kind, most in MAX_WRITTEN.items():
        written = {x.name: x.written for x in results if x.kind == kind}
        report.summarise_worst(
            f"Simulator: bytes written / result size, {kind}", written, most=most
        )
    for kernels, least in (("scans and top-k", 0.8), ("other kernels", 0.9)):
        use = {
            x.name: x.sector_use for x in results if x.sector_use and x.least_sector_use == least
        }
        report.summarise_worst(f"Simulator: sector use, {kernels}", use, least=least)
    threads = {x.name: x.threads for x in results if x.case.shape == "vocabulary"}
    report.summarise_worst("Simulator: threads for a row of 50,257", threads, least=LEAST_THREADS)
    blocks = {x.name: x.blocks for x in results if x.case.shape == "long"}
    report.summarise_worst(
        "Simulator: blocks for a single row of 200,000", blocks, least=LEAST_BLOCKS
    )


def count_decoder(setting: Setting, report: Report, case: str) -> None:
    """What one more layer of examples/llama.c adds to the launches for a token."""
    shallow, deep = (
        len(steady_run(setting, graphs.llama_of(LAYERS=layers, **DECODER), DECODER_SIZES))
        for layers in (2, 3)
    )
    report.table("Launches for one token", "Two layers", "Each further one", "Target")
    report.row(case, shallow, deep - shallow, report.at_most(deep - shallow, MAX_LAYER_LAUNCHES))
    measure = "Simulator: launches for a decoder layer, at one token"
    report.summarise_worst(measure, {case: deep - shallow}, most=MAX_LAYER_LAUNCHES)


def run(setting: Setting, report: Report) -> None:
    chosen = [
        (case, dtype)
        for case in cases.CASES
        for dtype in (["bf16"] if case in cases.LAYERS else graphs.DTYPES)
        if setting.wants(case.name(dtype))
    ]
    columns = ["Bytes over the least", "Written over the result", "Sector use"]
    report.table("", "Launches", *columns, "A row's threads, in blocks", "Target")
    results = []
    with ThreadPoolExecutor(setting.threads) as pool:
        for found in pool.map(lambda each: measure(setting, *each), chosen):
            show(report, found)
            results.append(found)
    summarise(report, results)
    if setting.wants("decoder bf16"):
        count_decoder(setting, report, "decoder bf16")
