"""How far a script got."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .source import Location


@dataclass(frozen=True)
class Line:
    file: str
    line: int

    def __str__(self) -> str:
        return str(Location(self.file, self.line))


@dataclass(frozen=True)
class Shortened(Line):
    """A loop, or a trainer's data loader, that was cut short."""

    ran: int
    length: int | None  # the true one, if it is known

    def __str__(self) -> str:
        whole = "" if self.length is None else f" of {self.length:,}"
        return f"{self.ran}{whole} at {super().__str__()}"


@dataclass(frozen=True)
class Progress:
    """`steps` and `loops` are those of rank 0."""

    finished: bool = False
    steps: int = 0  # of optimizers, or else backward passes
    loops: tuple[Shortened, ...] = ()
    # The branches with tensor code that no rank took.
    unreached: tuple[Line, ...] = ()
    world_size: int = 1
    # Those that were run. If the script finished, any other was shown to behave as they do.
    ranks: tuple[int, ...] = (0,)
    # Whether the kernel, too, kept the script from changing files.
    landlock: bool = False

    def __str__(self) -> str:
        ending = "ran to its end" if self.finished else "stopped early"
        where = f" on {self.world_size} ranks" if self.world_size > 1 else ""
        steps = f"{self.steps or 'no'} training step{'s' * (self.steps > 1)}"
        parts = [f"The script {ending}{where}, after {steps}."]
        if self.finished and len(self.ranks) < self.world_size:
            parts.append(f"Ranks {_listed(self.ranks)} were run, and the others behave alike.")
        if self.loops:
            parts.append(f"Iterations run: {_listed(self.loops)}.")
        if self.unreached:
            parts.append(f"Not reached: {_listed(self.unreached)}.")
        return " ".join(parts)


def _listed(items: Sequence[object], most: int = 5) -> str:
    words = [*map(str, items[:most])] + [f"{len(items) - most} more"] * (len(items) > most)
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
