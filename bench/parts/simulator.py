"""What the ten kernels ask of a GPU's memory, counted on the simulator. No time is measured."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from .. import graphs
from ..report import Report
from ..setting import BenchError, Setting, execute

SECTOR = 32
ROWS = 16
# Enough for the column sum to be split as a large one is, and to outweigh its partial sums.
TALL_ROWS = {"round": 512, "awkward": 2048}


@dataclass
class Traffic:
    launches: int
    bytes_over_least: float
    sector_use: float
    spilled: int


def count_traffic(launches: list[dict[str, Any]], sizes: list[int]) -> tuple[float, float]:
    """Bytes over the least possible, and the share of fetched sectors' bytes that was wanted.

    The simulator has no cache, but a small operand that is only read, such as a row of weights,
    would stay in one. It counts once."""
    cached = streamed = sectors = 0
    for launch in launches:
        for buffer in launch["allocations"]:
            if not buffer["bytes_written"] and buffer["size"] < max(sizes) / 4:
                cached += min(buffer["size"], buffer["bytes_read"])
            else:
                streamed += buffer["bytes_read"] + buffer["bytes_written"]
                sectors += buffer["sectors_read"] + buffer["sectors_written"]
    return (cached + streamed) / sum(sizes), min(1, streamed / (sectors * SECTOR))


def measure(setting: Setting, kernel: str, dtype: str, size: graphs.Size) -> Traffic:
    """compare_backend runs the kernel, and fails unless it agrees with the reference."""
    size = size.with_rows(TALL_ROWS[size.name] if kernel == "column_sum" else ROWS)
    graph, rows = (
        graphs.kernel(kernel, dtype, size),
        {} if kernel == "adamw" else {"rows": size.rows},
    )
    log = setting.scratch / f"{graph.name}.launches"
    program = setting.build / "tests/backends/compare_backend"
    simulated = {
        "LD_LIBRARY_PATH": library_path(setting),
        "DTYPEC_SEPARATE_BUFFERS": 1,
        "GPUSIM_REPORT": log,
    }
    sizes = f"rows={size.rows}" if rows else ""
    execute(program, "cuda", "kernel", graph.file(setting), sizes, environment=simulated)
    launches = [json.loads(line) for line in log.read_text().splitlines()]

    ends = ("input", "param", "state", "output", "set_state")
    least = [edge["bytes"] for edge in graph.edges(setting, **rows) if edge["op"] in ends]
    ptx = execute(setting.dtypec, "emit", graph.file(setting), "--target=ptx", "--arch=sm_80")
    spills = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", ptx)
    if not spills:
        raise BenchError("the PTX has no report from ptxas")
    return Traffic(len(launches), *count_traffic(launches, least), sum(map(int, spills)))


def library_path(setting: Setting) -> str:
    return ":".join(filter(None, [str(setting.build / "gpusim"), os.getenv("LD_LIBRARY_PATH")]))


def run(setting: Setting, report: Report) -> None:
    cases = [
        (kernel, dtype, size)
        for kernel in graphs.KERNELS
        for dtype in graphs.DTYPES
        for size in (graphs.ROUND, graphs.AWKWARD)
        if setting.wants(f"{kernel} {dtype} {size.name}")
    ]
    report.table("", "Launches", "Bytes over the least", "Sector use", "Spilled bytes", "Target")
    with ThreadPoolExecutor(setting.threads) as pool:
        results = pool.map(lambda case: measure(setting, *case), cases)
        for (kernel, dtype, size), found in zip(cases, results, strict=True):
            met = {
                "launches": found.launches <= (2 if kernel == "column_sum" else 1),
                "bytes": found.bytes_over_least <= 1.05,
                "sectors": found.sector_use >= 0.95,
                "spills": not found.spilled,
            }
            missed = ", ".join(name for name, is_met in met.items() if not is_met)
            report.row(
                f"{kernel} {dtype} {size.name}",
                *(found.launches, f"{found.bytes_over_least:.3f}", f"{found.sector_use:.1%}"),
                *(found.spilled, report.verdict(missed or "all", not missed)),
            )
