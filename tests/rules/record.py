#!/usr/bin/env python3
"""Records one framework into tables/, or holds the PyTorch tables against a GPU.

record.sh installs the pinned frameworks and runs this for each. docs/rule-sets.md has the method.
"""

import argparse
import os
import sys
import warnings
from pathlib import Path

from recorder import graphs, ops, table
from recorder.framework import Framework, UnavailableError
from recorder.table import Table

TABLES = Path(__file__).resolve().parent / "tables"
NEWER_TORCH = "torch-2.16"
FRAMEWORKS = ("torch", NEWER_TORCH, "jax", "jax-x64", "paddle", "numpy")
REMARKS = {
    "torch-cuda": "Only the cells that differ from the CPU's are here, and for autocast (op@dtype) "
    "only those that differ from CUDA's without it.",
    NEWER_TORCH: "Only the cells that differ from those of torch-cpu.txt and torch-cuda.txt "
    "are here.",
}
MAX_SHOWN = 5  # differences, for each op


def load(name: str) -> Framework:
    """Imports only the framework that is asked for."""
    if name.startswith("torch"):
        from recorder.torch_ops import Torch

        if name == NEWER_TORCH:  # its NCCL back end does not start over null_cuda.c
            return Torch("cuda", collectives=False)
        return Torch(name.removeprefix("torch-"))
    if name.startswith("jax"):
        from recorder.jax_ops import Jax

        return Jax(x64=name == "jax-x64")
    if name == "paddle":
        from recorder.paddle_ops import Paddle

        return Paddle()
    from recorder.numpy_ops import NumPy

    return NumPy()


def read_table(name: str) -> Table:
    return table.parse_table((TABLES / f"{name}.txt").read_text())


def record_table(framework: Framework, only: list[str]) -> Table:
    recorded = {
        ops.label(op, autocast): framework.record(op, autocast)
        for op in only or ops.OPS
        if op in framework.functions
        for autocast in ("", *framework.autocasts)
    }
    print(f"{framework.title}: {sum(map(len, recorded.values())):,} cells", flush=True)
    return recorded


def departures(cuda: Table, cpu: Table) -> Table:
    """The cells in which CUDA differs from the CPU, and autocast from CUDA without it."""
    result: Table = {}
    for label, cells in cuda.items():
        op, _, autocast = label.partition("@")
        differing = table.differing(cells, cuda[op] if autocast else cpu.get(op, {}))
        result[label] = {operands: cells[operands] for operands in differing}
    return result


def changes(newer: Table) -> Table:
    """The cells in which a newer PyTorch departs from the tables of CUDA's rules."""
    cpu, apart = read_table("torch-cpu"), read_table("torch-cuda")
    result: Table = {}
    for label, cells in newer.items():
        op, _, autocast = label.partition("@")
        before = (newer[op] if autocast else cpu.get(op, {})) | apart.get(label, {})
        result[label] = {operands: cells[operands] for operands in table.differing(cells, before)}
    return result


def write_table(path: Path, framework: Framework, recorded: Table, remark: str = "") -> None:
    heading = f"Recorded from {framework.title}. {remark}".rstrip()
    path.write_text(table.comment(heading) + table.format_table(recorded))


def record(name: str, only: list[str]) -> Framework:
    """With `only`, the other ops and the graphs stay as they were."""

    def update(name: str, framework: Framework, recorded: Table) -> Table:
        merged = read_table(name) | recorded if only else recorded
        position = {op: i for i, op in enumerate(ops.OPS)}
        merged = dict(sorted(merged.items(), key=lambda item: position[item[0].partition("@")[0]]))
        write_table(TABLES / f"{name}.txt", framework, merged, REMARKS.get(name, ""))
        return merged

    def update_graphs(name: str, framework: Framework, avoided: Table) -> None:
        if not only:
            (TABLES / f"{name}.graphs").write_text(graphs.record_graphs(framework, avoided))

    if name == NEWER_TORCH:
        framework = load(name)
        update(name, framework, changes(record_table(framework, only)))
        return framework
    if name != "torch":
        framework = load(name)
        update(name, framework, record_table(framework, only))
        update_graphs(name, framework, {})
        return framework
    cpu, cuda = load("torch-cpu"), load("torch-cuda")
    on_cpu = update("torch-cpu", cpu, record_table(cpu, only))
    apart = update("torch-cuda", cuda, departures(record_table(cuda, only), on_cpu))
    update_graphs("torch-cpu", cpu, apart)
    update_graphs("torch-cuda", cuda, {})
    return cuda


def compare_with_gpu(framework: Framework, only: list[str], output: Path | None) -> int:
    """Gives the number of cells in which the GPU differs from the tables."""
    cpu, apart = read_table("torch-cpu"), read_table("torch-cuda")
    newer = read_table(NEWER_TORCH) if framework.title.startswith("PyTorch 2.16") else {}
    recorded = record_table(framework, only)
    if output:
        write_table(output, framework, departures(recorded, cpu), REMARKS["torch-cuda"])
    for op in only or ops.OPS:
        if op in apart and op not in recorded:
            print(f"{op}: cannot be recorded from this version")
    total = 0
    for label, cells in recorded.items():
        op = label.partition("@")[0]
        expected = cpu.get(op, {}) | apart.get(op, {}) | newer.get(op, {})
        if label != op:
            expected |= apart.get(label, {}) | newer.get(label, {})
        differing = list(table.differing(cells, expected))
        total += len(differing)
        for operands in differing[:MAX_SHOWN]:
            got, wanted = table.name_of(cells[operands]), table.name_of(expected[operands])
            print(f"{label} {' '.join(operands)}: {got} here, {wanted} in the tables")
        if len(differing) > MAX_SHOWN:
            print(f"{label}: and {len(differing) - MAX_SHOWN:,} more")
    print(f"{total:,} cells differ from the tables")
    return total


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("framework", nargs="?", choices=FRAMEWORKS, help="record this framework")
    job.add_argument("--device", choices=["cuda"], help="compare PyTorch on it with the tables")
    parser.add_argument("--output", type=Path, help="with --device: write what it recorded here")
    parser.add_argument("--op", action="append", default=[], choices=ops.OPS, metavar="OP")
    parser.add_argument("--complaints", action="store_true", help="print the refusals' messages")
    arguments = parser.parse_args()
    if arguments.output and not arguments.device:
        parser.error("--output needs --device")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    warnings.simplefilter("ignore")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    os.environ.update(XLA_FLAGS="--xla_cpu_multi_thread_eigen=false", GLOG_minloglevel="2")
    differences = 0
    try:
        if arguments.device:
            framework = load("torch-cuda")
            differences = compare_with_gpu(framework, arguments.op, arguments.output)
        else:
            framework = record(arguments.framework, arguments.op)
    except (ImportError, OSError, UnavailableError) as error:
        print(f"record.py: {error}", file=sys.stderr)
        return 2
    if arguments.complaints:
        for message, count in framework.complaints.most_common():
            print(count, " ".join(message.split()))
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
