"""A torch.distributed that communicates with nobody, and records what it is asked to do.

torch.distributed's own Python runs unchanged, however it was imported. It reaches the network in
two ways, and both are intercepted: the methods of ProcessGroup (process_group.py), and the
operators of the functional collectives (functional.py).
"""

from __future__ import annotations

import inspect
from typing import Any

import torch.distributed as dist

from ...options import Job, PerRank
from ...patches import Patches
from ..exchange import Rank
from ..tracer import Tracer
from . import functional, letters, objects, process_group
from .world import World

__all__ = [
    "Rank",
    "install",
    "install_alone",
    "lacked_a_group",
    "world_size_asked",
    "world_size_of",
]

_NO_GROUP = (
    "process group has not been initialized",
    "env://",
    "Invalid usage of tensors with different dtypes",  # a collective checks this before its group
    "Unsupported group type: <class 'NoneType'>",  # dist.group.WORLD, to a functional collective
)


def world_size_of(job: Job) -> int:
    """The number of ranks that a call implies, or 0."""
    arguments = [*job.args, *job.kwargs.values()]
    for argument in arguments:
        if isinstance(argument, PerRank) and not callable(argument.values):
            return len(argument.values)
    if dist.is_available() and dist.is_initialized():
        return int(dist.get_world_size())
    return 2 if any(isinstance(argument, PerRank) for argument in arguments) else 0


def lacked_a_group(error: Exception | None) -> bool:
    return any(words in str(error) for words in _NO_GROUP)


class _GroupNeededError(RuntimeError):
    world_size = 0


def world_size_asked(error: Exception | None) -> int:
    """What the code passed to the `init_process_group` that raised this, or 0."""
    return error.world_size if isinstance(error, _GroupNeededError) else 0


def install_alone(patches: Patches) -> None:
    """A trace without ranks must make no real group. It ends there, and is repeated with ranks."""

    def refuse(
        backend: Any = None,
        init_method: Any = None,
        timeout: Any = None,
        world_size: int = -1,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        error = _GroupNeededError(f"the {_NO_GROUP[0]}")
        error.world_size = max(world_size, 0)
        raise error

    if dist.is_available():
        patches.function(inspect.unwrap(dist.init_process_group), refuse)


def install(patches: Patches, tracer: Tracer, rank: Rank, *, is_script: bool) -> World:
    """A function may count on a process group. A script makes its own."""
    world = World(tracer, rank)
    world.install(patches)
    process_group.install(patches, world)
    functional.install(patches, world)
    objects.install(patches, tracer, rank.exchange)
    letters.install(patches, world)
    if is_script:
        world.await_initialisation()
    return world
