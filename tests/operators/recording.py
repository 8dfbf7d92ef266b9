"""Reads the recordings that record.py writes. Its opening comment has their format."""

from __future__ import annotations

import gzip
import json
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Key = tuple[str, str, tuple[str, ...], str]

FOLDER = Path(__file__).resolve().parent / "recordings"


def read(path: str | Path) -> tuple[Json, list[Json]]:
    """The heading, and a line for each call."""
    with gzip.open(path, "rt") as file:
        heading, *lines = map(json.loads, file)
    return heading, lines


def of_cuda(version: str) -> Path:
    """The recording of the release whose rules dtypec applies to this one."""
    is_newer = tuple(map(int, version.split(".")[:2])) >= (2, 12)
    return FOLDER / f"cuda-{'2.16' if is_newer else '2.10'}.jsonl.gz"


def key_of(line: Json, outcome: Json) -> Key:
    """What a case has in common with itself in another recording."""
    call = json.dumps([line["call"], line["args"], line["kwargs"]])
    return line["op"], call, tuple(outcome["dtypes"]), outcome.get("autocast", "")


def is_verdict(outcome: Json) -> bool:
    """Not if the recorder crashed on it, or if it raised because of its values."""
    return "crash" not in outcome and bool(outcome.get("about_dtype", True))


def by_case(lines: list[Json]) -> dict[Key, Json]:
    return {key_of(line, x): x for line in lines for x in line["outcomes"] if is_verdict(x)}


def backward_error(outcome: Json) -> str:
    backward = outcome.get("backward")
    return str(backward["error"]) if isinstance(backward, dict) and backward["about_dtype"] else ""


def differ(a: Json, b: Json) -> bool:
    return (a.get("result"), bool(backward_error(a))) != (b.get("result"), bool(backward_error(b)))
