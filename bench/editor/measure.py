"""Times dtypec lsp from an edit to its diagnostics, beside clangd, and follows its memory.

usage: python3 bench/editor/measure.py [--dtypec PATH] [--clangd PATH] [--rounds N] [--edits N]

It exits with 1 if dtypec is slower than clangd as editors run it, or if its memory grows.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests" / "lsp"))

from client import Client, Json  # noqa: E402

SOURCE = (ROOT / "examples" / "llama.c").read_text()
PAUSE = 0.15  # seconds between edits, in which a server finishes what it does afterwards
SLACK = 256  # KiB that memory may move by and still be flat

# What is typed over what, and the codes that dtypec must then report. All are inside functions,
# so clangd keeps its precompiled preamble.
EDITS: dict[str, tuple[str, str, list[str]]] = {
    "harmless": ("dt_silu(gate)", "dt_relu(gate)", []),
    "dtype error": ("dt_silu(gate)", "dt_cast(gate, DT_F64)", ["operand-mismatch"]),
    "half typed": ("dt_silu(gate)", "dt_silu(gate", ["c-error"]),
}


class Editor:
    """One server, with the model open in it."""

    def __init__(self, command: list[str], model: Path, extra: Json = None) -> None:
        self.client = Client(command)
        self.uri = model.as_uri()
        self.extra = extra or {}
        self.version = 1
        self.client.initialize({"textDocument": {"publishDiagnostics": {"versionSupport": True}}})
        self.client.open(self.uri, SOURCE)
        found = self.client.diagnostics(self.uri, 1)
        assert not found, found

    def replace(self, original: str, old: str, new: str) -> tuple[float, list[str]]:
        """Types over `old`, which stands where `original` stood. Gives seconds and codes."""
        before = SOURCE[: SOURCE.index(original)].split("\n")
        line, column = len(before) - 1, len(before[-1])
        where = {
            "start": {"line": line, "character": column},
            "end": {"line": line, "character": column + len(old)},
        }
        self.version += 1
        params = {
            "textDocument": {"uri": self.uri, "version": self.version},
            "contentChanges": [{"range": where, "text": new}],
        }
        start = time.perf_counter()
        self.client.notify("textDocument/didChange", params | self.extra)
        found = self.client.diagnostics(self.uri, self.version)
        return time.perf_counter() - start, sorted({item.get("code", "") for item in found})

    def resident(self) -> int:
        """In KiB."""
        rollup = Path(f"/proc/{self.client.process.pid}/smaps_rollup").read_text()
        return int(rollup.split("Rss:")[1].split()[0])


def compare_latency(dtypec: str, clangd: str, model: Path, rounds: int) -> bool:
    command = [clangd, "--log=error", "--background-index=false"]
    editors = {
        "dtypec": Editor([dtypec, "lsp"], model),
        "clangd": Editor(command, model),
        # clangd waits a moment for further edits, unless this extension of its own says not to.
        "clangd, no wait": Editor(command, model, {"wantDiagnostics": True}),
    }
    print(f"Edit to diagnostics in ms: median (90th percentile) of {rounds}\n")
    print(f"| Edit | {' | '.join(editors)} |\n|{' --- |' * (len(editors) + 1)}")
    is_no_slower = True
    for title, (old, new, expected) in EDITS.items():
        times: dict[str, list[float]] = {name: [] for name in editors}
        for _ in range(rounds):
            for name, editor in editors.items():
                seconds, codes = editor.replace(old, old, new)
                assert name != "dtypec" or codes == expected, codes
                times[name].append(seconds * 1000)
                time.sleep(PAUSE)
                editor.replace(old, new, old)
                time.sleep(PAUSE)
        medians = {name: statistics.median(samples) for name, samples in times.items()}
        cells = [
            f"{medians[name]:.0f} ({statistics.quantiles(samples, n=10)[-1]:.0f})"
            for name, samples in times.items()
        ]
        print(f"| {title} | {' | '.join(cells)} |", flush=True)
        is_no_slower &= medians["dtypec"] <= medians["clangd"]
    for editor in editors.values():
        editor.client.finish()
    return is_no_slower


def follow_memory(dtypec: str, model: Path, count: int) -> bool:
    editor = Editor([dtypec, "lsp"], model)
    everything = {"start": {"line": 0, "character": 0}, "end": {"line": 1 << 20, "character": 0}}
    samples: dict[int, int] = {}
    for edit in range(1, count + 1):
        old, new, _ = list(EDITS.values())[(edit - 1) // 2 % len(EDITS)]
        editor.replace(old, *((old, new) if edit % 2 else (new, old)))
        hints = editor.client.request(
            "textDocument/inlayHint", {"textDocument": {"uri": editor.uri}, "range": everything}
        )
        assert hints
        if edit % (count // 10) == 0:
            samples[edit] = editor.resident()
    editor.client.finish()
    print(f"\n| Edits | {' | '.join(map(str, samples))} |\n|{' --- |' * (len(samples) + 1)}")
    print(f"| Resident KiB | {' | '.join(map(str, samples.values()))} |")
    return max(samples.values()) - samples[count // 10] <= SLACK


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dtypec", default=str(ROOT / "build" / "dtypec"))
    parser.add_argument("--clangd", default=shutil.which("clangd-19") or shutil.which("clangd"))
    parser.add_argument("--rounds", type=int, default=20, help="of each edit, for the timing")
    parser.add_argument("--edits", type=int, default=1000, help="for the memory")
    arguments = parser.parse_args()
    if not arguments.clangd:
        parser.error("clangd was not found: sudo apt install clangd-19")
    if arguments.rounds < 2 or arguments.edits < 10:
        parser.error("it takes at least 2 rounds and 10 edits")
    print(subprocess.check_output([arguments.clangd, "--version"], text=True).splitlines()[0])

    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "llama.c"
        model.write_text(SOURCE)
        words = ["cc", f"-I{ROOT / 'include'}", "-c", model.name]
        entry = {"directory": folder, "file": model.name, "arguments": words}
        model.with_name("compile_commands.json").write_text(json.dumps([entry]))
        is_fast = compare_latency(arguments.dtypec, arguments.clangd, model, arguments.rounds)
        is_flat = follow_memory(arguments.dtypec, model, arguments.edits)
    print(f"\nNo slower than clangd: {is_fast}. Memory is flat: {is_flat}.")
    return 0 if is_fast and is_flat else 1


if __name__ == "__main__":
    sys.exit(main())
