"""Makes PyTorch, and the libraries that ask it, see a GPU of a named kind.

Only the native layer is replaced (driver.py). So `torch.cuda.is_bf16_supported()` is still
PyTorch's own function, under whatever name it was imported, and concludes from the card's
capability what it would conclude on that card. This works on a CPU-only build too. A real GPU is
hidden in the same way, so a check gives one result on every machine.
"""

from __future__ import annotations

from ...cards import Card
from ...isolation.hooks import Table
from ...patches import Patches
from . import (
    conclusions,
    driver,
    generators,
    graphs,
    host,
    legacy_types,
    profiler,
    streams,
    triton_driver,
)

HOOKS: Table = streams.HOOKS


def install(patches: Patches, card: Card, count: int) -> None:
    conclusions.forget()
    patches.callback(conclusions.forget)
    driver.install(patches, card, count)
    for part in (streams, generators, graphs, host, profiler, legacy_types, triton_driver):
        part.install(patches)
