"""Tells from the call stack on whose behalf a file is written."""

from __future__ import annotations

import functools
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

from ..source import PACKAGE, Location, locate_frame

# The hooks and guards, which stand between a caller and the question of who called.
_GUARDS = (f"{Path(__file__).parent}/", f"{PACKAGE}script/confinement.py")
_STANDARD = (f"{sysconfig.get_path('stdlib')}/", "<frozen ")

# Code that fills a cache with what it imports, downloads or compiles: a package or a function.
# A log that is already open counts as one, so that it can roll over.
# The writer decides, and not the place, since people keep checkpoints under ~/.cache too.
_CACHE_KEEPERS = tuple(
    f"{name}."
    for name in """
    importlib._bootstrap importlib._bootstrap_external _frozen_importlib _frozen_importlib_external
    huggingface_hub.file_download huggingface_hub._snapshot_download
    transformers.dynamic_module_utils.get_cached_module_file
    diffusers.utils.dynamic_modules_utils.get_cached_module_file
    datasets.load datasets.builder evaluate.loading
    logging.emit logging.handlers.emit
    torch.hub torchvision.datasets.utils tiktoken.load
    torch.utils.cpp_extension torch._inductor triton numba.core.caching jax._src.compilation_cache
    """.split()
)


@functools.cache
def is_library(file: str) -> bool:
    """Whether a source file is installed, as against the user's own."""
    is_installed = "/site-packages/" in file or "/dist-packages/" in file
    return is_installed or file.startswith((PACKAGE, *_STANDARD)) or _is_framework(file)


def _is_framework(file: str) -> bool:
    files = [getattr(sys.modules.get(name), "__file__", None) for name in ("torch", "jax", "numpy")]
    return any(each and file.startswith(f"{Path(each).parent}/") for each in files)


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if not frame.f_code.co_filename.startswith(_GUARDS):
            yield frame
        frame = frame.f_back


def library_calls() -> Iterator[str]:
    """ "module.function." for each call since the user's code, or the tracer, was last running."""
    for frame in _frames():
        file = frame.f_code.co_filename
        if file.startswith(PACKAGE) or not is_library(file):
            return
        yield f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}."


def is_within(*prefixes: str) -> bool:
    return any(call.startswith(prefixes) for call in library_calls())


def keeps_a_cache() -> bool:
    return is_within(*_CACHE_KEEPERS)


def is_the_user() -> bool:
    """Whether the call comes from the user's code, through nothing but the standard library."""
    for frame in _frames():
        file = frame.f_code.co_filename
        if "-packages/" in file or not file.startswith(_STANDARD):
            return not is_library(file)
    return False


def users_place() -> Location | None:
    frames = (frame for frame in _frames() if not is_library(frame.f_code.co_filename))
    return next(map(locate_frame, frames), None)
