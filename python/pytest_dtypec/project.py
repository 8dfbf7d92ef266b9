"""The little that the plugin reads of dtypec.json. Judging the file is left to the command."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

NAME = "dtypec.json"


def find(folder: Path) -> Path | None:
    return next((each / NAME for each in (folder, *folder.parents) if (each / NAME).exists()), None)


def _member(path: Path, key: str) -> Any:
    try:
        return json.loads(path.read_bytes())[key]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None


def baseline(path: Path) -> Path | None:
    name = _member(path, "baseline")
    return path.parent / name if name and isinstance(name, str) else None


def scripts(path: Path) -> list[tuple[str, bool]]:
    """Each name once, with whether it is a module's."""
    entries = _member(path, "scripts")
    found = []
    for entry in entries if isinstance(entries, list) else ():
        keys = entry if isinstance(entry, dict) else {"file": entry}
        found.append((str(keys.get("module", keys.get("file"))), "module" in keys))
    return list(dict.fromkeys(found))
