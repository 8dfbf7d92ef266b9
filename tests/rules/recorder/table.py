"""The text form of a table, which docs/rule-sets.md describes."""

import itertools
import textwrap
from collections import defaultdict
from collections.abc import Iterator

from . import kinds

Cells = dict[tuple[str, ...], str]  # one letter for each combination of operands
Table = dict[str, Cells]  # by the op's label, such as `pool/max@f16`

NOT_RECORDED = "_"
LETTERS = {
    **dict(zip(kinds.DTYPES, "buvwxcsilmnhgfdyz", strict=True)),
    kinds.REFUSED: ".",
    kinds.FOREIGN: "*",
    kinds.NO_KERNEL: "?",
}
LEGEND = (
    "Results: "
    + ", ".join(f"{letter}={name}" for name, letter in LETTERS.items())
    + f", {NOT_RECORDED}=not recorded here. A capital is weakly typed."
)


def letter_of(result: str) -> str:
    letter = LETTERS[kinds.dtype_of(result)]
    return letter.upper() if kinds.is_weak(result) else letter


def name_of(letter: str) -> str:
    name = next(name for name, its_letter in LETTERS.items() if its_letter == letter.lower())
    return kinds.kind_of(name, weak=letter.isupper())


def comment(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# ") + "\n"


def _spell_row(cells: Cells, prefix: tuple[str, ...], columns: list[str]) -> str:
    forms = itertools.groupby(columns, lambda kind: kinds.POSITION[kind] // len(kinds.DTYPES))
    return " ".join(
        "".join(cells.get((*prefix, column), NOT_RECORDED) for column in group)
        for _, group in forms
    )


def _format_cells(cells: Cells) -> str:
    """One column for each last operand. Rows that read alike are joined, an operand at a time."""
    columns = kinds.in_order(operands[-1] for operands in cells)
    prefixes = sorted({key[:-1] for key in cells}, key=lambda p: [kinds.POSITION[k] for k in p])
    rows = [(prefix, _spell_row(cells, prefix, columns)) for prefix in prefixes]
    for axis in reversed(range(len(prefixes[0]))):
        alike = defaultdict(list)
        for sets, letters in rows:
            alike[sets[:axis], sets[axis + 1 :], letters].append(sets[axis])
        rows = [
            ((*before, kinds.format_set(members), *after), letters)
            for (before, after, letters), members in alike.items()
        ]
    lines = [f"columns {kinds.format_set(columns)}"]
    lines += [" ".join((letters, ":", *sets)) for sets, letters in rows]
    return "\n".join(lines)


def format_table(table: Table) -> str:
    labels = defaultdict(list)
    for label, cells in table.items():
        if cells:
            labels[_format_cells(cells)].append(label)
    blocks = (f"\nops {' '.join(names)}\n{body}\n" for body, names in labels.items())
    return comment(LEGEND) + "".join(blocks)


def parse_table(text: str) -> Table:
    table: Table = {}
    cells: Cells = {}
    columns: list[str] = []
    for line in text.splitlines():
        first, _, rest = line.partition(" ")
        if first == "ops":
            cells = {}
            table.update(dict.fromkeys(rest.split(), cells))
        elif first == "columns":
            columns = kinds.parse_set(rest)
        elif first not in ("", "#"):
            letters, _, sets = line.partition(":")
            row = list(zip(columns, letters.replace(" ", ""), strict=True))
            for prefix in itertools.product(*map(kinds.parse_set, sets.split())):
                cells.update({(*prefix, c): letter for c, letter in row if letter != NOT_RECORDED})
    return table


def differing(cells: Cells, others: Cells) -> Iterator[tuple[str, ...]]:
    return (operands for operands, letter in cells.items() if others.get(operands) != letter)
