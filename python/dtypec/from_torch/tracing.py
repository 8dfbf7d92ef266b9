"""Traces PyTorch code on meta tensors that claim to be on a GPU."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

import torch

from .. import cards, isolation, versions
from ..isolation.process import purge_caches
from ..options import Job, PerRank
from ..patches import Patches
from ..trace import Trace
from . import (
    autocast,
    data_loading,
    deployment,
    distributed,
    environment,
    gpu,
    host_data,
    kernels,
    pretrained,
    raised,
    saving,
    settings,
    sharded_checkpoints,
    sharding,
)
from .autograd import checkpoints, engine, functions, hooks, transforms
from .distributed import Rank
from .exchange import Exchange
from .guesses import Choice, Guesser
from .inventory import Inventory
from .mode import Mode
from .nesting import mapped, tensors_in
from .states import States
from .tracer import Tracer
from .values import is_traced

DEFAULT_WORLD_SIZE = 2
MAX_ATTEMPTS = 8
MAX_ROUNDS = 4
SCRIPT_PATIENCE = 8
_HOOKS = {
    **data_loading.HOOKS,
    **deployment.HOOKS,
    **gpu.HOOKS,
    **host_data.HOOKS,
    **pretrained.HOOKS,
    **saving.HOOKS,
    **settings.HOOKS,
    **sharded_checkpoints.HOOKS,
}


def trace(job: Job) -> list[Trace]:
    if job.route:
        job = with_distinct_arguments(job)
    world_size = job.world_size or distributed.world_size_of(job)
    if not world_size:
        alone = _trace_rank(job, None)
        if not distributed.lacked_a_group(alone.exception):
            return [alone]
        world_size = distributed.world_size_asked(alone.exception) or DEFAULT_WORLD_SIZE
    exchange = None
    for _ in range(MAX_ROUNDS):
        exchange = Exchange(exchange)
        traces = [_trace_rank(job, Rank(rank, world_size, exchange)) for rank in range(world_size)]
        if not exchange.has_misled:
            break
    return traces


def has_values(tensor: Any) -> bool:
    return not tensor.is_meta


def bytes_of(tensor: Any) -> bytes:
    flat = tensor.detach().cpu().reshape(-1).clone(memory_format=torch.contiguous_format)
    return bytes(flat.view(torch.uint8).numpy().data)


def _is_traced(value: Any) -> bool:
    return issubclass(type(value), torch.Tensor) and is_traced(value)


def with_distinct_arguments(job: Job) -> Job:
    """An example may pass one tensor twice, as ids and as labels. They are still two inputs."""
    seen: set[int] = set()

    def distinct(tensor: Any) -> Any:
        is_repeated = id(tensor) in seen
        seen.add(id(tensor))
        return tensor.detach().requires_grad_(tensor.requires_grad) if is_repeated else tensor

    def argument(value: Any) -> Any:
        changed = mapped(distinct, value)
        return value if all(map(operator.is_, tensors_in(value), tensors_in(changed))) else changed

    kwargs = job.kwargs.items()
    args = [argument(value) for value in job.args]
    return replace(job, args=args, kwargs={name: argument(value) for name, value in kwargs})


def _trace_rank(job: Job, rank: Rank | None) -> Trace:
    """A guess that leads to an exception was probably wrong, so the other answer is tried."""
    guesser = Guesser(frozenset())
    best = trace_once(job, rank, guesser)
    tried: set[Choice] = set()
    while best.exception and len(tried) < MAX_ATTEMPTS:
        latest = next((site for site in reversed(guesser.sites) if site not in tried), None)
        if not latest:
            break
        tried.add(latest)
        other = Guesser(guesser.reversed | {latest})
        attempt = trace_once(job, rank, other)
        if not attempt.exception or len(attempt.statements) > len(best.statements):
            best, guesser = attempt, other
    return best


def trace_once(job: Job, rank: Rank | None, guesser: Guesser) -> Trace:
    def own(value: Any) -> Any:
        return value.on(rank.number) if rank and isinstance(value, PerRank) else value

    args = [own(value) for value in job.args]
    kwargs = {name: own(value) for name, value in job.kwargs.items()}
    roots = [job.function, *args, *kwargs.values()]
    with (
        Patches() as afterwards,  # what the snapshot has put back is no cache to purge
        isolation.preserved(roots, _is_traced, job.records) as snapshot,
        Patches() as patches,
    ):
        settings.preserve(patches)
        inventory = Inventory(snapshot, job.configuration)
        inventory.take(job.function, args, kwargs)
        recorded = Trace(versions.torch_rules(), job.name)
        if rank:
            recorded.rank, recorded.world_size = rank.number, rank.world_size
        tracer = Tracer(recorded, inventory, guesser, job.route)
        if job.route:
            tracer.states = States(recorded, job, job.route.states)
            tracer.states.install(patches)
        if job.is_script:  # whose loops are mostly cut before an observation could pay off
            tracer.calls.patience = SCRIPT_PATIENCE
        else:  # a script's process ends with the trace
            afterwards.callback(purge_caches, tracer.trace, snapshot)
        gpu.install(patches, cards.find(job.gpu), rank.world_size if rank else 1)
        environment.install(patches, tracer)
        saving.install(patches)
        autocast.install(patches, tracer, job.configuration.autocast)
        for part in (checkpoints, engine, functions, hooks, transforms):
            part.install(patches, tracer)
        if rank:
            world = distributed.install(patches, tracer, rank, is_script=job.is_script)
            sharding.install(patches, world)
        else:
            distributed.install_alone(patches)
        mode = Mode(tracer, kernels.Kernels(tracer, job.signatures))
        mode.kernels.install(patches)
        table = {**mode.kernels.hooks(), **_HOOKS, **kernels.hooks()}
        raised.install(patches, tracer)
        try:
            with isolation.sandboxed(snapshot, table, tracer.trace, tracer.entry), mode:
                result = tracer.enter(job.function, args, kwargs)
        except Exception as error:  # noqa: BLE001 - it is the user's, and is raised again later
            tracer.trace.exception = error
            raised.explain(tracer, error)
        else:
            tracer.finish(result)
    return tracer.trace
