"""The profiler keeps its schedule and calls its handlers, but records nothing."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerActivity

from ...patches import Patches


class _Results:
    def events(self) -> list[Any]:
        return []

    experimental_event_tree = trace_activities = events

    def trace_start_ns(self) -> int:
        return 0

    def save(self, path: str) -> None:
        Path(path).write_text('{"traceEvents": []}')


def _do_nothing(*args: Any, **kwargs: Any) -> None:
    pass


def _activities() -> set[Any]:
    return {ProfilerActivity.CPU, ProfilerActivity.CUDA}


def install(patches: Patches) -> None:
    profiler = torch.autograd.profiler
    for name in (
        "_prepare_profiler",
        "_enable_profiler",
        "_kineto_step",
        "_toggle_collection_dynamic",
    ):
        patches.attribute(profiler, name, _do_nothing)
    patches.attribute(profiler, "_disable_profiler", _Results)
    patches.attribute(profiler, "_is_profiler_enabled", profiler._is_profiler_enabled)
    patches.attribute(torch.autograd, "_add_metadata_json", _do_nothing)
    for owner in (profiler, torch.autograd):
        patches.attribute(owner, "_supported_activities", _activities)
