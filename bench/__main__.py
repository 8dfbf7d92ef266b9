"""Run dtypec's benchmarks, and print their results as Markdown.

A word is a part, or else a filter on the names of cases: `kernels softmax,rotary bf16` takes the
cases that match one alternative of every filter. With no part named, all of them run.

The exit status is 1 if a part fails or dtypec's results are wrong, and 2 for bad usage.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from dtypec import DtypecError

from . import isa, kit, timing
from .report import Report, processor
from .setting import ROOT, BenchError, Setting, use_library

PARTS = ["check", "script", "kernels", "models", "decode", "start", "nvrtc", "memory", "simulator"]
PARTS += ["calls", "compile", "optimizer", "rounding"]
KIT_PARTS = ["kernels", "decode", "models", "start", "nvrtc", "compile", "optimizer", "rounding"]
RACES = ["compile", "decode", "models", "kernels"]  # whose peers take longest to compile, first
PAGE = ROOT / "docs" / "performance.md"

# glibc reads these when a process starts. They make malloc keep its pages, and ask for huge ones.
ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("words", nargs="*", metavar="WORD", help=f"parts: {', '.join(PARTS)}")
    add("--quick", action="store_true", help="leave out every peer but eager PyTorch")
    add("--smoke", action="store_true", help="tiny sizes and one round, to test the benchmarks")
    add("--strict", action="store_true", help="also fail if a target is missed")
    add("--write", action="store_true", help="put the results into docs/performance.md")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--isa", choices=["native", "avx2"], default="native", help="what everyone may use")
    add("--cpu-time", action="store_true", help="count processor time, on a machine that is busy")
    add("--warm", type=int, metavar="N", help="only fill the peers' cache, with N processes")
    add("--cache", type=Path, metavar="DIR", help="that cache; bench-cache in the build by default")
    add("--claims", type=Path, help=argparse.SUPPRESS)  # marks one of those processes
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), metavar="N")
    add("--build", type=Path, default=ROOT / "build", metavar="DIR")
    add("--prepare", type=Path, metavar="KIT", help="only make a kit for --device, in this folder")
    add("--kit", type=Path, help="run from a kit, on random weights, and without libclang")
    arguments = parser.parse_intermixed_args()

    offered = KIT_PARTS if arguments.kit or arguments.device == "cuda" else PARTS
    arguments.parts = [word for word in arguments.words if word in PARTS] or offered
    arguments.filters = tuple(word for word in arguments.words if word not in PARTS)
    if not set(arguments.parts) <= set(offered):
        parser.error(f"a kit or a GPU runs only {', '.join(offered)}")
    if not 1 <= arguments.threads <= len(os.sched_getaffinity(0)):
        parser.error("--threads must be from 1 to the number of cores")
    if arguments.warm is not None and arguments.warm < 1:
        parser.error("--warm needs at least one process")
    if arguments.cpu_time and (arguments.threads != 1 or arguments.device != "cpu"):
        parser.error("--cpu-time needs --threads 1, and the CPU")
    if arguments.isa == "avx2" and isa.native() not in isa.FLAGS:
        parser.error("this processor has no AVX2")
    partial = arguments.filters or arguments.quick or arguments.smoke or arguments.cpu_time
    if arguments.write and (partial or arguments.warm):
        parser.error("--write takes whole parts: no filter, --quick, --smoke, --cpu-time or --warm")
    return arguments


def level_the_field(setting: Setting) -> None:
    """Give every contestant the same cores, and let each choose its best code for them."""
    for name in ALLOCATOR:  # the commands that are timed run as a user's would
        del os.environ[name]
    os.environ.pop("OPENBLAS_CORETYPE", None)
    if isa.is_restricted(setting):
        os.environ |= isa.SWITCHES
    if not setting.cpu_time and not setting.claims:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: setting.threads])
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(setting.threads)
    os.environ["JAX_PLATFORMS"] = setting.device
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["DTYPEC_CACHE_DIR"] = str(setting.scratch / "kernels")
    compiled = setting.cache / setting.isa
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(compiled / "inductor"))
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(compiled / "xla")
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"


def note_machine(setting: Setting, report: Report, cores_taken: float) -> None:
    held = ", to which everyone is held" if isa.is_restricted(setting) else ""
    report.note(f"On {processor()}, with {setting.isa}{held}.")
    if cores_taken > 0.1:
        report.note(
            f"**The machine was busy**: other programs took {cores_taken:.1f} cores, so these "
            "times and ratios are not to be trusted."
        )


def block_of(setting: Setting, part: str) -> str:
    """The key of a part's place on the page."""
    if setting.device == "cuda" and part != "nvrtc":
        return f"{part} cuda"
    return f"{part} {setting.isa}" if part in ("kernels", "models", "compile") else part


def run_part(setting: Setting, part: str, write: bool) -> Report | None:
    print(f"\n## {part}", flush=True)
    report, others, start = Report(), timing.others_seconds(), time.monotonic()
    try:
        importlib.import_module(f"{__package__}.parts.{part}").run(setting, report)
        if report.rows and part not in ("memory", "simulator", "rounding"):
            taken = (timing.others_seconds() - others) / (time.monotonic() - start)
            note_machine(setting, report, taken)
        if report.rows or report.wrong or setting.claims:
            report.finish()
        if write and not report.wrong:
            # The simulator's counts are the same everywhere, so the page has only the worst.
            report.write_into(PAGE, None if part == "simulator" else block_of(setting, part))
    except (BenchError, DtypecError, ModuleNotFoundError) as error:
        print(f"bench: {part} failed: {error}", file=sys.stderr)
        return None
    print(f"\n{part} took {time.monotonic() - start:.0f} s", flush=True)
    return report


def warm(setting: Setting, processes: int) -> int:
    """Each process goes through all the cases, and compiles those that no other has claimed."""
    command = [sys.executable, *sys.orig_argv[1:], f"--claims={setting.scratch}"]
    workers = [subprocess.Popen(command) for _ in range(processes)]
    statuses = [worker.wait() for worker in workers]
    return 1 if any(statuses) else 0


def compile_claims(setting: Setting, parts: list[str]) -> int:
    level_the_field(setting)
    os.environ["OMP_WAIT_POLICY"] = "passive"  # the processes share the cores
    outcomes = [run_part(setting, part, write=False) for part in RACES if part in parts]
    return 0 if all(report and not report.wrong for report in outcomes) else 1


def run_parts(setting: Setting, arguments: argparse.Namespace) -> int:
    level_the_field(setting)
    outcomes = [run_part(setting, part, arguments.write) for part in arguments.parts]
    reports = [report for report in outcomes if report]
    if len(reports) < len(outcomes) or any(report.wrong for report in reports):
        return 1
    if not any(report.rows for report in reports):
        print(f"bench: no case matches {' '.join(setting.filters)}", file=sys.stderr)
        return 2
    missed = sum(report.missed for report in reports)
    print(f"Targets missed: {missed}")
    return 1 if missed and arguments.strict else 0


def main() -> int:
    arguments = parse_arguments()
    if any(os.environ.get(name) != value for name, value in ALLOCATOR.items()):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | ALLOCATOR)
    with tempfile.TemporaryDirectory(prefix="dtypec-bench-") as scratch:
        build = (arguments.kit or arguments.build).resolve()
        use_library(build)
        setting = Setting(
            build=build,
            scratch=Path(scratch),
            cache=(arguments.cache or build / "bench-cache").resolve(),
            prepared=arguments.kit is not None,
            device=arguments.device,
            isa=isa.AVX2 if arguments.isa == "avx2" else isa.native(),
            threads=arguments.threads,
            quick=arguments.quick,
            smoke=arguments.smoke,
            filters=arguments.filters,
            cpu_time=arguments.cpu_time,
            claims=arguments.claims,
        )
        if arguments.claims:
            return compile_claims(setting, arguments.parts)
        if arguments.warm:
            return warm(setting, arguments.warm)
        if not arguments.prepare:
            return run_parts(setting, arguments)
        try:
            kit.prepare(setting, arguments.prepare)
        except (BenchError, DtypecError, OSError) as error:
            print(f"bench: {error}", file=sys.stderr)
            return 1
        return 0


if __name__ == "__main__":
    sys.exit(main())
