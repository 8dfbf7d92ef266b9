"""Lists the cases in which a recording differs from that of PyTorch's CUDA build.

python differences.py recordings/cpu.jsonl.gz > cpu_differences.txt
"""

from __future__ import annotations

import argparse
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import recording
from recording import Json

HEADING = """\
# Where PyTorch {torch} on {device} differs from {source}.
# That was recorded from PyTorch's CUDA build, whose own messages are quoted. Each line is
#
#     op: the operands' dtypes: what happens here -> what happens there
"""
AUTOCAST = """
# These ops differ under autocast. Each device has its own lists of the ops that are cast, in
# PyTorch's aten/src/ATen/autocast_mode.h and autocast_mode.cpp.
"""


def describe(outcome: Json) -> str:
    """Without dtypes' names in a message, so that the cases with one cause share a line."""
    message = outcome.get("error") or recording.backward_error(outcome)
    names = r"(c10::)?\b(BFloat16|Half|Float|Double|Long|Int|Bool|float|double|long int)\b"
    if message:
        return ("backward: " if "result" in outcome else "") + re.sub(names, "T", message)
    return "accepted"


def compare(path: str | Path) -> Iterator[str]:
    heading, lines = recording.read(path)
    source = recording.of_cuda(heading["torch"])
    expected = recording.by_case(recording.read(source)[1])
    groups: defaultdict[tuple[str, str, str], set[str]] = defaultdict(set)
    under_autocast = set()
    for key, own in recording.by_case(lines).items():
        op, _, dtypes, autocast = key
        if key not in expected or not recording.differ(own, expected[key]):
            continue
        sides = describe(own), describe(expected[key])
        if sides[0] == sides[1] == "accepted":
            sides = " ".join(own["result"]), " ".join(expected[key]["result"])
        if autocast:
            under_autocast.add(op)
        else:
            groups[(op, *sides)].add(" ".join(dtypes))
    yield HEADING.format(**heading, source=f"recordings/{source.name}")
    for (op, here, there), cases in sorted(groups.items()):
        yield f"{op}: {', '.join(sorted(cases))}: {here} -> {there}"
    if under_autocast:
        yield AUTOCAST
        yield from sorted(under_autocast)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("recording", metavar="FILE")
    print(*compare(parser.parse_args().recording), sep="\n")
