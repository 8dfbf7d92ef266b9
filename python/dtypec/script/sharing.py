"""Shows the other ranks what rank 0 has written, from the barrier after which they would see it.

Each rank has an overlay of its own, and runs after rank 0 has ended. Were it to see all that rank 0
left, it might resume from a checkpoint that does not exist yet. So at each barrier rank 0 keeps a
copy of its new files, by hard links, and another rank takes that copy at its own matching barrier.
Folders are taken sooner, since any collective may be what orders their making.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..isolation.hooks import Table, each
from ..isolation.sandbox import Sandbox, within

_MAX_COPIES = 64


@dataclass
class Shared:
    """What rank 0 leaves for the others."""

    upper: str = ""  # its overlay's upper layer
    copies: dict[int, str] = field(default_factory=dict)  # of that, by the barrier's number
    saved: list[tuple[tuple[int, ...], Any]] = field(default_factory=list)  # shapes and dtypes


def lead(sandbox: Sandbox, shared: Shared) -> Table:
    shared.upper = sandbox.overlay.scratch
    latest: list[Any] = []

    def keep(number: int) -> None:
        listing = [(x, os.lstat(x).st_mtime_ns) for x in _files(shared.upper)]
        if listing != latest and len(shared.copies) < _MAX_COPIES:
            latest[:] = listing
            shared.copies[number] = f"{shared.upper}-{number}"
            _link_tree(shared.upper, shared.copies[number])
            with sys.modules["torch"]._C.DisableTorchFunction():
                shared.saved = [(tuple(x.shape), x.dtype) for x in sandbox.saved]

    return _at_barriers(keep)


def follow(sandbox: Sandbox, shared: Shared) -> Table:
    """A file that rank 0 saved holds indices into its own list of tensors. See saving.py."""
    import torch

    with torch._C.DisableTorchFunction():
        sandbox.saved[:] = [torch.empty(x, dtype=dtype, device="meta") for x, dtype in shared.saved]
    overlay = sandbox.overlay
    overlay.leaders_upper = shared.upper

    def take(number: int) -> None:
        if number in shared.copies:
            _link_tree(shared.copies[number], overlay.scratch)
            overlay.is_empty = False

    return _at_barriers(take)


def _at_barriers(act: Callable[[int], None]) -> Table:
    numbers = itertools.count()

    def synchronize(sandbox: Sandbox, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        with within(None):
            act(next(numbers))
        return function(*args, **kwargs)

    return each("torch.distributed", "barrier monitored_barrier broadcast_object_list", synchronize)


def _files(folder: str) -> list[str]:
    return [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]


def _link_tree(source: str, target: str) -> None:
    for parent, _, names in os.walk(source):
        folder = target + parent.removeprefix(source)
        os.makedirs(folder, exist_ok=True)
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(os.path.join(folder, name))
            os.link(os.path.join(parent, name), os.path.join(folder, name), follow_symlinks=False)
