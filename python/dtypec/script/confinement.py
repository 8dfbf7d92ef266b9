"""Takes from the worker its means of changing anything.

Python's own writes are redirected by isolation/, so that the script sees them. Landlock refuses
what gets past that: the writes of native code and of other programs.
"""

from __future__ import annotations

import contextlib
import faulthandler
import http.client
import os
import resource
import socket
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..isolation import outside
from . import landlock

# For each download cache, the variables that move it, and its name in ~/.cache.
_DOWNLOADS = {"HF_HOME": "huggingface", "TORCH_HOME": "torch"}
_OTHER_DOWNLOADS = "HF_HUB_CACHE HF_DATASETS_CACHE HF_MODULES_CACHE HF_XET_CACHE TIKTOKEN_CACHE_DIR"
# Compilers write these from native code, or through other programs.
_COMPILER_CACHES = (
    "TRITON_CACHE_DIR TORCHINDUCTOR_CACHE_DIR TORCH_EXTENSIONS_DIR NUMBA_CACHE_DIR CUDA_CACHE_PATH"
)


@dataclass(frozen=True)
class Confinement:
    scratch: str
    temporary: str  # the script's TMPDIR
    caches: tuple[str, ...]  # where downloads really land
    is_enforced: bool


@contextlib.contextmanager
def download_caches() -> Iterator[tuple[str, ...]]:
    """Landlock needs them to exist. One that was made for that is removed if it stays empty."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    named = [os.environ.get(variable) or home / name for variable, name in _DOWNLOADS.items()]
    named += filter(None, map(os.environ.get, _OTHER_DOWNLOADS.split()))
    folders = [Path(os.path.expanduser(each)).resolve() for each in named]
    missing = {x for folder in folders for x in (folder, *folder.parents) if not os.path.exists(x)}
    for folder in sorted(missing):
        with contextlib.suppress(OSError):
            folder.mkdir()
    try:
        yield tuple(map(str, folders))
    finally:
        for folder in sorted(missing, reverse=True):
            with contextlib.suppress(OSError):
                folder.rmdir()


def confine(scratch: str, caches: tuple[str, ...]) -> Confinement:
    temporary = os.path.join(scratch, "tmp")
    os.mkdir(temporary)
    os.environ |= {"TMPDIR": temporary, "PYTHONDONTWRITEBYTECODE": "1"}
    os.environ |= {name: os.path.join(temporary, name.lower()) for name in _COMPILER_CACHES.split()}
    tempfile.tempdir = temporary
    sys.dont_write_bytecode = True

    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    faulthandler.enable(2)
    # multiprocessing keeps its locks in /dev/shm.
    is_enforced = landlock.restrict_writes([scratch, "/dev/shm", *caches])
    if is_enforced:
        _do_without_audit_hooks()
    return Confinement(scratch, temporary, caches, is_enforced)


def _do_without_audit_hooks() -> None:
    """Such a hook slows the tracer, as each `id` raises an event. isolation/ and filelock add one.

    Landlock stands in for the part of ours that guards files. The rest is put on the senders.
    """

    def guard(owner: type, name: str, event: str) -> None:
        send = getattr(owner, name)

        def guarded(*args: Any, **kwargs: Any) -> Any:
            outside.refuse_sending(event, args)
            return send(*args, **kwargs)

        setattr(owner, name, guarded)

    guard(socket.socket, "connect", "socket.connect")
    guard(socket.socket, "connect_ex", "socket.connect")
    guard(http.client.HTTPConnection, "send", "http.client.send")
    sys.addaudithook = lambda hook: None
