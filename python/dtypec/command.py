"""Finds the `dtypec` command. Only `python -m dtypec` needs it."""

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
    if (_PACKAGE / "lib").is_dir():
        raise DtypecError(
            "this package was built without libclang's headers, so it has no dtypec command. "
            "dtypec.check works without it. To read model files, run `sudo apt install "
            "libclang-19-dev` and install the package again with `pip install --no-cache-dir "
            "--force-reinstall`, or set DTYPEC_COMMAND to the command's path"
        )
    if found := shutil.which("dtypec"):
        return found
    raise DtypecError(
        "the dtypec command was not found: install the package with pip, "
        "or set DTYPEC_COMMAND to the command's path"
    )
