"""Results as Markdown: tables, verdicts against targets, and bar charts."""

import os
import platform
import re
from dataclasses import dataclass, field
from pathlib import Path

from .setting import BenchError

BAR_WIDTH = 40


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:#.3g}".rstrip(".")


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.0f}"


def processor() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{found[1] if found else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


@dataclass
class Report:
    """One part's results. Each line is printed as soon as it is known."""

    lines: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    bars: dict[str, float] = field(default_factory=dict)
    rows: int = 0
    missed: int = 0
    wrong: bool = False  # dtypec's results disagreed with PyTorch's
    _heading: tuple[str, ...] = ()

    def _say(self, *lines: str) -> None:
        self.lines += lines
        print(*lines, sep="\n", flush=True)

    def table(self, *columns: str) -> None:
        """Start a table, which shows only if it gets a row."""
        self._heading = columns

    def row(self, *cells: object) -> None:
        if self._heading:
            self._say("", f"| {' | '.join(self._heading)} |", "|" + " --- |" * len(self._heading))
            self._heading = ()
        self._say(f"| {' | '.join(map(str, cells))} |")
        self.rows += 1

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def verdict(self, target: str, met: bool) -> str:
        self.missed += not met
        return f"{target}: {'met' if met else '**missed**'}"

    def at_most(self, value: float, limit: float) -> str:
        return self.verdict(f"≤ {limit:.3g}", value <= limit)

    def at_least(self, value: float, limit: float) -> str:
        return self.verdict(f"≥ {limit:.3g}", value >= limit)

    def finish(self) -> None:
        if self.bars:
            self._say(
                "", "```", "Speed against the best peer, which is at |", *self._chart(), "```"
            )
        if self.notes:
            self._say("", *(f"- {note}" for note in self.notes))

    def _chart(self) -> list[str]:
        unit = max(1, int(BAR_WIDTH / max(2, *self.bars.values())))
        margin = max(map(len, self.bars))
        lines = []
        for name, ratio in self.bars.items():
            bar = ("#" * round(ratio * unit)).ljust(unit)
            lines.append(f"{name:{margin}} {ratio:5.2f} {bar[:unit]}|{bar[unit:]}")
        return lines

    def write_into(self, page: Path, key: str) -> None:
        """Replace what stands between `<!-- bench KEY -->` and the next `<!-- end -->`."""
        before, marker, rest = page.read_text(encoding="utf-8").partition(f"<!-- bench {key} -->")
        _, end, after = rest.partition("<!-- end -->")
        if not end:
            raise BenchError(f"{page} has no <!-- bench {key} --> and <!-- end -->")
        text = "\n".join(self.lines)
        page.write_text(f"{before}{marker}\n{text}\n\n{end}{after}", encoding="utf-8")
