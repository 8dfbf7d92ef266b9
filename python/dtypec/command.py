"""Finds and runs the `dtypec` command."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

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


def ask(subcommand: str, model: str, world_size: int = 1) -> dict[str, Any]:
    """The JSON document that `dtypec check` or `dtypec types` gives for a model file's text."""
    with tempfile.TemporaryDirectory(prefix="dtypec-") as folder:
        Path(folder, "model.c").write_text(model, encoding="utf-8")
        program = locate()
        if os.sep in program:
            program = str(Path(program).absolute())
        options = ["--format", "json", "--world-size", str(world_size)]
        try:
            # The folder is empty, so that the caller's project file has no say in the verdict.
            done = subprocess.run(
                [program, subcommand, "model.c", *options],
                cwd=folder,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
            )
        except OSError as error:
            raise DtypecError(f"cannot run {program}: {error.strerror}") from error
    if done.returncode not in (0, 1) or not done.stdout.startswith("{"):
        reason = done.stderr.strip().removeprefix("dtypec: error: ")
        raise DtypecError(reason or f"{program} ended with status {done.returncode}")
    document: dict[str, Any] = json.loads(done.stdout)
    return document
