import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]

os.environ.setdefault("DTYPEC_COMMAND", str(ROOT / "build" / "dtypec"))
os.environ.setdefault("DTYPEC_CACHE_DIR", str(ROOT / "build" / "kernel-cache"))
torch.set_num_threads(1)
gc.set_threshold(50_000)  # a full collection walks the frameworks' millions of objects


@pytest.fixture
def runs(tmp_path: Path) -> Path:
    """A folder for a user's checkpoints."""
    (tmp_path / "runs").mkdir()
    return tmp_path / "runs"


@pytest.fixture(scope="session")
def warm_python(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """An interpreter for the command's --python, which has imported the frameworks already."""
    folder, source = tmp_path_factory.mktemp("warm"), Path(__file__).with_name("warm_python.py")
    python, socket = folder / "python", folder / "socket"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "{source}" "{socket}" "$@"\n')
    python.chmod(0o755)
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python"), "OMP_NUM_THREADS": "1"}
    words = [sys.executable, source, "serve", socket]
    with subprocess.Popen(words, env=environment, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"ready\n"
        yield python
        server.kill()
