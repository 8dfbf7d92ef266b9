"""Runs cases for real, on ranks that are forked from this process and talk through gloo."""

import multiprocessing
import os
import tempfile
import traceback
import warnings
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

Cases = Mapping[str, Callable[[], Any]]

# Autograd counts the devices at its first pass. In a CUDA build, fake tensors may have added one by
# then, and the thread that it starts for that device forbids a backward pass in a forked rank.
torch.ones((), requires_grad=True).backward()


def on_gloo(cases: Cases, world_size: int) -> dict[str, list[Any]]:
    """By name, what each case returns on each rank, or the text of what it raises."""
    context = multiprocessing.get_context("fork")
    pipes = [context.Pipe(duplex=False) for _ in range(world_size)]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ranks = [
            context.Process(target=_run, args=(cases, rank, world_size, folder, pipe[1]))
            for rank, pipe in enumerate(pipes)
        ]
        for process, (_, own_end) in zip(ranks, pipes, strict=True):
            process.start()
            own_end.close()
        try:
            results = [pipe[0].recv() for pipe in pipes]
        finally:
            for process in ranks:
                process.kill()
                process.join()
    return {name: [each[name] for each in results] for name in cases}


def _run(cases: Cases, rank: int, world_size: int, folder: str, pipe: Any) -> None:
    os.chdir(folder)
    os.environ.update(GLOO_SOCKET_IFNAME="lo", LOCAL_RANK=str(rank))
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(world_size))
    torch.set_num_threads(1)
    store = dist.FileStore("store", world_size)
    limit = timedelta(seconds=60)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=world_size, timeout=limit)
    results = {}
    for name, case in cases.items():
        try:
            results[name] = case()
        except Exception:  # noqa: BLE001
            results[name] = traceback.format_exc()
    dist.barrier()
    pipe.send(results)
