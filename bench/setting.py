"""What one run of the benchmarks was asked to do, and where its files are."""

import os
import shlex
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


class BenchError(Exception):
    """Stops a part, with a message for the user."""


@dataclass(frozen=True)
class Setting:
    build: Path  # holds dtypec and libdtypec.so
    scratch: Path  # deleted when the run ends
    cache: Path  # of what the peers compile, which is kept from run to run
    prepared: bool  # `build` is a kit, and holds the .dtg files too
    device: str
    isa: str  # of the CPU
    threads: int
    quick: bool
    smoke: bool
    filters: tuple[str, ...]
    cpu_time: bool = False
    claims: Path | None = None  # shared by the processes that fill the cache, and time nothing

    @property
    def dtypec(self) -> Path:
        return self.build / "dtypec"

    def wants(self, case: str) -> bool:
        """Every filter must match. Within one, commas separate alternatives.

        Of the processes that share `claims`, only the first to ask gets a case."""
        if not all(any(word in case for word in words.split(",")) for words in self.filters):
            return False
        try:
            if self.claims:
                (self.claims / case).mkdir()
        except FileExistsError:
            return False
        return True

    def rounds(self, usual: int) -> int:
        return 1 if self.smoke else usual


def use_library(build: Path) -> None:
    """Has this process, and those that it starts, load the libdtypec of this build or kit."""
    os.environ["DTYPEC_LIBRARY"] = str(build.resolve() / "libdtypec.so")


def execute(
    *command: object,
    statuses: tuple[int, ...] = (0,),
    environment: Mapping[str, object] | None = None,
) -> str:
    """Run a command from the top of the project, and return its standard output."""
    words = [str(word) for word in command]
    variables = os.environ | {name: str(value) for name, value in (environment or {}).items()}
    try:
        done = subprocess.run(words, cwd=ROOT, env=variables, capture_output=True, text=True)
    except OSError as error:
        raise BenchError(f"cannot run {words[0]}: {error.strerror}") from error
    if done.returncode not in statuses:
        raise BenchError(f"{shlex.join(words)} failed:\n{done.stderr[-2000:]}")
    return done.stdout
