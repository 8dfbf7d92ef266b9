"""What `dtypec.explain` gives back, and its text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from textwrap import fill

from .source import Location

_WIDTH = 100
_NO_BREAK = "\N{NO-BREAK SPACE}"


@dataclass(frozen=True)
class Op:
    """One that reads or writes elements. Views and arithmetic on sizes are not listed."""

    name: str  # ATen's, such as "mul" or "native_layer_norm"
    location: Location | None
    # What bounds its speed: "compute" for matrix products, convolutions and attention, "generator"
    # for a draw of random numbers, and "memory" for all others.
    bound: str
    reason: str = ""  # why it is left to PyTorch


@dataclass(frozen=True)
class Region:
    """Ops that are compiled together, and run in one call."""

    ops: tuple[Op, ...]
    kernels: int  # how many distinct ones were generated for them


@dataclass
class Graph:
    kind: str  # "forward", "backward" or "inference"
    location: Location | None = None  # of its first op
    regions: list[Region] = field(default_factory=list)
    left: list[Op] = field(default_factory=list)
    calls: int = 0

    @property
    def fused(self) -> list[Op]:
        return [op for region in self.regions for op in region.ops]


@dataclass(frozen=True)
class GraphBreak:
    reason: str
    location: Location | None


@dataclass
class Explanation:
    """How one call is compiled. The ops of a graph count once for each time that it runs."""

    graphs: list[Graph] = field(default_factory=list)
    graph_breaks: list[GraphBreak] = field(default_factory=list)
    uncaptured: list[Op] = field(default_factory=list)  # these ran outside every graph

    @property
    def fused(self) -> list[Op]:
        """The ops that run in dtypec's kernels."""
        return [op for graph in self.graphs for op in graph.fused * graph.calls]

    @property
    def left(self) -> list[Op]:
        """The ops that run in PyTorch's."""
        return [op for graph in self.graphs for op in graph.left * graph.calls] + self.uncaptured

    @property
    def share(self) -> float:
        """Of the memory-bound ops, the fraction that runs in dtypec's kernels. Of none, it is 1."""
        ours, total = self.count("memory")
        return ours / total if total else 1.0

    @property
    def captured(self) -> Explanation:
        """Without the ops that ran outside the graphs, and so never reached dtypec."""
        return replace(self, uncaptured=[])

    def count(self, bound: str) -> tuple[int, int]:
        """How many ops of this kind run in dtypec's kernels, and how many there are."""
        ours, others = (sum(op.bound == bound for op in ops) for ops in (self.fused, self.left))
        return ours, ours + others

    def __str__(self) -> str:
        parts = [list(_graph(number, graph)) for number, graph in enumerate(self.graphs, 1)]
        if self.graph_breaks:
            lines = (f"  {_at(x.location)}{x.reason}" for x in self.graph_breaks)
            parts.append(["Graph breaks:", *lines])
        if self.uncaptured:
            parts.append(["Run by PyTorch outside the graphs:", *_left(self.uncaptured, "  ")])
        return "\n\n".join(map("\n".join, [*parts, list(self._summary())]))

    def _repr_pretty_(self, printer: object, cycle: bool) -> None:
        """A notebook shows the text."""
        printer.text(str(self))  # type: ignore[attr-defined]

    def _summary(self) -> Iterator[str]:
        yield f"Memory-bound ops in dtypec's kernels: {_fraction(*self.count('memory'))}."
        if self.captured.count("memory") != self.count("memory"):
            yield f"Counting only those in graphs: {_fraction(*self.captured.count('memory'))}."
        if (products := self.count("compute"))[1]:
            yield f"Matrix products, convolutions and attention: {_fraction(*products)}."
        if draws := self.count("generator")[1]:
            yield f"Random draws, which PyTorch makes: {draws}."


def _fraction(part: int, total: int) -> str:
    return f"{part} of {total}" + (f" ({part * 100 // total}%)" if total else "")


def _graph(number: int, graph: Graph) -> Iterator[str]:
    place = f", from {_place(graph.location)}" if graph.location else ""
    calls = f", run {graph.calls} times" if graph.calls != 1 else ""
    is_empty = not graph.regions and not graph.left
    yield f"Graph {number}, {graph.kind}{place}{calls}:" + " no ops" * is_empty
    alike = Counter((tuple(op.name for op in x.ops), x.kernels) for x in graph.regions)
    for (names, kernels), count in alike.items():
        title = "region" if count == 1 else f"{count} regions, each"
        size = f" of {kernels} kernel{'s' * (kernels != 1)}" if kernels else ""
        yield _wrapped(f"{title}{size}: {_tally(names)}", "  ")
    if graph.left:
        yield "  left to PyTorch:"
        yield from _left(graph.left, "    ")


def _left(ops: Iterable[Op], indent: str) -> Iterator[str]:
    groups: dict[tuple[str, str], list[str]] = {}
    for op in ops:
        groups.setdefault((_at(op.location), op.reason), []).append(op.name)
    for (place, reason), names in groups.items():
        yield _wrapped(f"{place}{_tally(names)}" + (f": {reason}" if reason else ""), indent)


def _at(location: Location | None) -> str:
    return f"{_place(location)}: " if location else ""


def _place(location: Location) -> str:
    """A library's file goes by its path in the package."""
    return f"{location.shown_file.rpartition('-packages/')[2]}:{location.line}"


def _tally(names: Iterable[str]) -> str:
    counts = Counter(names).items()
    return ", ".join(name + f"{_NO_BREAK}x{count}" * (count > 1) for name, count in counts)


def _wrapped(text: str, indent: str) -> str:
    return fill(
        text,
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + "    ",
        break_long_words=False,
        break_on_hyphens=False,
    ).replace(_NO_BREAK, " ")
