"""Finds the `dtypec` command. Only `python -m dtypec` and the pytest plugin need it."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from .errors import DtypecError

_PACKAGE = Path(__file__).parent


def locate() -> str:
    """The command that $DTYPEC_COMMAND names, else the package's own, else the one on the path."""
    if chosen := os.environ.get("DTYPEC_COMMAND"):
        return chosen
    if (bundled := _PACKAGE / "bin" / "dtypec").is_file():
        return str(bundled)
    # In a wheel, the `dtypec` on the path may be the script that has called this.
    if not (_PACKAGE / "lib").is_dir() and (found := shutil.which("dtypec")):
        return found
    raise DtypecError(
        "the dtypec command was not found: install the package with pip, "
        "or set DTYPEC_COMMAND to the command's path"
    )
