"""The GPUs that a check can pretend to run on."""

from __future__ import annotations

import re
from typing import NamedTuple


class Card(NamedTuple):
    name: str  # as the driver gives it
    capability: tuple[int, int]
    memory_gib: int
    multiprocessors: int


DEFAULT = "H100"
CARDS = {
    "P100": Card("Tesla P100-PCIE-16GB", (6, 0), 16, 56),
    "V100": Card("Tesla V100-SXM2-32GB", (7, 0), 32, 80),
    "T4": Card("Tesla T4", (7, 5), 15, 40),
    "RTX2080Ti": Card("NVIDIA GeForce RTX 2080 Ti", (7, 5), 11, 68),
    "A100": Card("NVIDIA A100-SXM4-80GB", (8, 0), 80, 108),
    "A10": Card("NVIDIA A10", (8, 6), 22, 72),
    "A10G": Card("NVIDIA A10G", (8, 6), 22, 80),
    "A40": Card("NVIDIA A40", (8, 6), 45, 84),
    "A6000": Card("NVIDIA RTX A6000", (8, 6), 48, 84),
    "RTX3090": Card("NVIDIA GeForce RTX 3090", (8, 6), 24, 82),
    "L4": Card("NVIDIA L4", (8, 9), 22, 58),
    "L40S": Card("NVIDIA L40S", (8, 9), 45, 142),
    "RTX4090": Card("NVIDIA GeForce RTX 4090", (8, 9), 24, 128),
    "H100": Card("NVIDIA H100 80GB HBM3", (9, 0), 80, 132),
    "H200": Card("NVIDIA H200", (9, 0), 140, 132),
    "B200": Card("NVIDIA B200", (10, 0), 179, 148),
    "RTX5090": Card("NVIDIA GeForce RTX 5090", (12, 0), 32, 170),
}


def find(name: str) -> Card:
    """Takes a short name or the driver's, with any case and spacing: "t4", "RTX 4090"."""
    if not isinstance(name, str):
        raise TypeError(f"gpu must be the name of a card, not {type(name).__name__}")
    for short, card in CARDS.items():
        if _folded(name) in (_folded(short), _folded(card.name)):
            return card
    raise ValueError(f"unknown GPU {name!r}: choose one of {', '.join(CARDS)}")


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]|nvidia|geforce|tesla|rtx", "", name.lower())
