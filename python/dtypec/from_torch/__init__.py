"""Traces PyTorch code on meta tensors that claim to be on a GPU."""

from __future__ import annotations

from typing import Any

import torch

from ..options import Job, PerRank
from ..patches import Patches
from ..source import Location, caller
from ..trace import Trace
from . import autocast, distributed, environment
from .census import Census
from .guesses import Guesser
from .mode import Mode
from .tracer import Tracer

DEFAULT_WORLD_SIZE = 2
MOST_ATTEMPTS = 8


def trace(job: Job) -> list[Trace]:
    world_size = job.world_size or distributed.world_size_of(job)
    first = _trace_rank(job, 0, world_size)
    if not world_size and distributed.lacked_a_group(first.exception):
        world_size = DEFAULT_WORLD_SIZE
        first = _trace_rank(job, 0, world_size)
    return [first, *(_trace_rank(job, rank, world_size) for rank in range(1, world_size))]


def has_values(tensor: Any) -> bool:
    return not tensor.is_meta


def bytes_of(tensor: Any) -> bytes:
    flat = tensor.detach().cpu().reshape(-1).clone(memory_format=torch.contiguous_format)
    return bytes(flat.view(torch.uint8).numpy().data)


def _trace_rank(job: Job, rank: int, world_size: int) -> Trace:
    """A guess that leads to an exception was probably wrong, so the other answer is tried."""
    guesser = Guesser(frozenset())
    best = _attempt(job, rank, world_size, guesser)
    tried: set[Location] = set()
    while best.exception and len(tried) < MOST_ATTEMPTS:
        latest = next((site for site in reversed(guesser.sites) if site not in tried), None)
        if not latest:
            break
        tried.add(latest)
        other = Guesser(guesser.reversed | {latest})
        attempt = _attempt(job, rank, world_size, other)
        if not attempt.exception or len(attempt.statements) > len(best.statements):
            best, guesser = attempt, other
    return best


def _attempt(job: Job, rank: int, world_size: int, guesser: Guesser) -> Trace:
    def own(value: Any) -> Any:
        return value.on(rank) if isinstance(value, PerRank) else value

    args = [own(value) for value in job.args]
    kwargs = {name: own(value) for name, value in job.kwargs.items()}
    with Patches() as patches:
        census = Census(patches, job.configuration)
        census.take(job.function, args, kwargs)
        tracer = Tracer(census, guesser, caller())
        environment.install(patches, tracer)
        autocast.install(patches, tracer, job.configuration.autocast)
        if world_size:
            distributed.install(patches, tracer, rank, world_size)
        try:
            with Mode(tracer):
                result = tracer.enter(job.function, args, kwargs)
        except Exception as error:  # noqa: BLE001 - it is the user's, and is raised again later
            tracer.trace.exception = error
        else:
            tracer.finish(result)
    return tracer.trace
