"""Results as Markdown: tables, and verdicts against targets."""

import os
import platform
import re
import statistics
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from .setting import BenchError

TARGET_COLUMNS = ("Measure", "Target", "Measured", "")


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:#.3g}".rstrip(".")


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.0f}"


def processor() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{found[1] if found else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def table_line(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def heading_lines(columns: tuple[str, ...]) -> list[str]:
    return [table_line(columns), table_line(["---"] * len(columns))]


def rewrite_block(page: Path, key: str, rewrite: Callable[[list[str]], list[str]]) -> None:
    """Change the lines between `<!-- bench KEY -->` and the next `<!-- end -->`."""
    before, marker, rest = page.read_text(encoding="utf-8").partition(f"<!-- bench {key} -->")
    block, end, after = rest.partition("<!-- end -->")
    if not end:
        raise BenchError(f"{page} has no <!-- bench {key} --> and <!-- end -->")
    text = "\n".join(rewrite(block.strip().splitlines())).strip()
    page.write_text(f"{before}{marker}\n\n{text}\n\n{end}{after}", encoding="utf-8")


@dataclass
class Report:
    """One part's results. Each line is printed as soon as it is known."""

    lines: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    targets: list[tuple[str, ...]] = field(default_factory=list)  # rows of the summary
    rows: int = 0
    missed: int = 0
    wrong: bool = False  # dtypec failed, or its results disagreed with PyTorch's
    _heading: tuple[str, ...] = ()

    def _say(self, *lines: str) -> None:
        self.lines += lines
        print(*lines, sep="\n", flush=True)

    def table(self, *columns: str) -> None:
        """Start a table, which shows only if it gets a row."""
        self._heading = columns

    def row(self, *cells: object) -> None:
        if self._heading:
            self._say("", *heading_lines(self._heading))
            self._heading = ()
        self._say(table_line(cells))
        self.rows += 1

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def fail(self, case: str, failure: Exception) -> None:
        """The other cases go on, but the whole run then fails."""
        print(f"bench: {case} failed: {failure}", file=sys.stderr)
        self.note(f"**{case} did not run.**")
        self.wrong = True

    def verdict(self, target: str, met: bool) -> str:
        self.missed += not met
        return f"{target}: {'met' if met else '**missed**'}"

    def at_most(self, value: float, limit: float) -> str:
        return self.verdict(f"≤ {limit:.3g}", value <= limit)

    def at_least(self, value: float, limit: float) -> str:
        return self.verdict(f"≥ {limit:.3g}", value >= limit)

    def checks(self, **met: bool) -> str:
        """One verdict on several things, which names those that are missed."""
        missed = [name for name, is_met in met.items() if not is_met]
        self.missed += bool(missed)
        return f"**missed**: {', '.join(missed)}" if missed else "met"

    def summarise(self, measure: str, target: str, measured: str, met: bool) -> None:
        self.targets.append((measure, target, measured, "met" if met else "**missed**"))

    def summarise_worst(
        self, measure: str, values: dict[str, float], *, least: float = 0, most: float = 0
    ) -> None:
        """A row for a limit that every one of these cases must keep. Give one of the two."""
        if not values:
            return
        worst = (max if most else min)(values, key=lambda case: values[case])
        beyond = sum(x > most if most else x < least for x in values.values())
        measured = f"{values[worst]:,.2f}".removesuffix(".00")
        if len(values) > 1:
            measured += f" ({worst})" + f"; {beyond} of {len(values)} miss" * bool(beyond)
        target = f"≤ {most:.3g}" if most else f"≥ {least:.3g}"
        self.summarise(measure, target, measured, not beyond)

    def summarise_mean(self, measure: str, values: list[float], least: float) -> None:
        if len(values) > 1:
            mean = statistics.geometric_mean(values)
            self.summarise(measure, f"≥ {least:.3g}", f"{mean:.2f}", mean >= least)
            self.missed += mean < least

    def finish(self) -> None:
        if self.notes:
            self._say("", *(f"- {note}" for note in self.notes))
        if self.targets:
            print("", *heading_lines(TARGET_COLUMNS), *map(table_line, self.targets), sep="\n")

    def write_into(self, page: Path, key: str | None) -> None:
        """Replaces this part's block, if it has one, and its rows of the shared summary."""

        def merged(lines: list[str]) -> list[str]:
            rows = {line.split("|")[1].strip(): line for line in lines[2:]}
            rows |= {row[0]: table_line(row) for row in self.targets}
            return [*heading_lines(TARGET_COLUMNS), *rows.values()]

        if key:
            rewrite_block(page, key, lambda _: self.lines)
        rewrite_block(page, "targets", merged)
