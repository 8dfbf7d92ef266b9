"""Lets `backend="dtypec"` resolve from a checkout, which has no entry point for Dynamo to find."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .imports import when_imported
from .patches import Patches


def register_backend() -> None:
    is_installed = (Path(__file__).parent / "lib").is_dir()
    if not is_installed:
        when_imported(Patches(), "torch._dynamo.backends.registry", _add_entry_point)


def _add_entry_point(registry: Any) -> None:
    """As Dynamo does itself, so that the back end is imported when it is first asked for."""
    from importlib.metadata import EntryPoint

    entry = EntryPoint("dtypec", "dtypec.torch_compile:backend", "torch_dynamo_backends")
    registry._BACKENDS.setdefault(entry.name, entry)
