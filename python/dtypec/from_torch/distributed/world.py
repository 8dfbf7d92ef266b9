"""The process groups of one traced rank, kept in copies of torch.distributed's own registries."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NoReturn

import torch
import torch.cuda.nccl
import torch.distributed as dist
from torch.distributed import device_mesh
from torch.distributed import distributed_c10d as c10d

from ...errors import DtypecError
from ...patches import Patches
from ..exchange import Rank
from ..tracer import Tracer
from .collectives import Collectives

_REGISTRIES = "_pg_map _pg_names _pg_group_ranks _pg_backend_config _tags_to_pg _pg_to_tag".split()


class World:
    def __init__(self, tracer: Tracer, rank: Rank) -> None:
        self.tracer = tracer
        self.rank = rank
        self._collectives: dict[tuple[int, ...], Collectives] = {}
        self._default: Any = None  # the group of all ranks
        self._failure: DtypecError | None = None

    def install(self, patches: Patches) -> None:
        """Real groups stay registered, since the traced code may hold them."""
        patches.callback(self._raise_failure)
        real = c10d._world.default_pg
        for name in _REGISTRIES:
            patches.attribute(c10d, name, dict(vars(c10d)[name]))
        patches.attribute(c10d, "_group_count", c10d._group_count or 1)
        patches.attribute(c10d, "_world", c10d._World())
        patches.attribute(c10d, "has_torch_function", lambda tensors: False)
        patches.attribute(c10d, "_new_process_group_helper", self._new_group)
        for module in (c10d, device_mesh):
            patches.attribute(module, "_resolve_process_group", self.group_named)
        # The message of any exception in a collective names NCCL's version.
        patches.attribute(torch.cuda.nccl, "version", lambda: (2, 0, 0))
        if not torch.cuda.is_available():  # a GPU is often chosen by `rank % device_count()`
            patches.attribute(torch.cuda, "device_count", lambda: self.rank.world_size)
        patches.function(inspect.unwrap(c10d.init_process_group), self._initialise)
        patches.function(inspect.unwrap(c10d.destroy_process_group), lambda group=None: None)
        patches.function(inspect.unwrap(c10d.split_group), self._split_group)

        if not hasattr(dist, "ProcessGroupNCCL"):
            options = dict.fromkeys(("Options", "NCCLConfig"), _NcclOptions)
            patches.attribute(dist, "ProcessGroupNCCL", type("ProcessGroupNCCL", (), options))

        everyone = range(self.rank.world_size)
        self._default = default = real or _register(
            everyone, self.rank.number, "nccl", "0", _everyone()
        )
        c10d._world.default_pg = default
        c10d._world.pg_group_ranks[default] = {rank: rank for rank in everyone}

    def await_initialisation(self) -> None:
        """There is no default group until the code calls `init_process_group`."""
        c10d._world.default_pg = None

    def _initialise(self, backend: str | None = None, *args: Any, **kwargs: Any) -> None:
        c10d._world.default_pg = self._default
        if backend:
            c10d._world.pg_map[self._default] = (dist.Backend(backend), dist.HashStore())

    def fail(self, reason: str) -> NoReturn:
        """Ends the check, even if the traced code catches the exception."""
        self._failure = DtypecError(f"{self.tracer.stack()[0]}: {reason}")
        raise self._failure

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def collectives(self, group: Any) -> Collectives:
        ranks = self.ranks_of(group)
        if not ranks:
            self.fail("this process group is not one that torch.distributed has registered")
        if self.rank.number not in ranks or max(ranks) >= self.rank.world_size:
            self.fail(
                f"this process group, of ranks {list(ranks)}, cannot be used by rank "
                f"{self.rank.number} of {self.rank.world_size}: create it in the checked function"
            )
        return self.among(ranks)

    def ranks_of(self, group: Any) -> tuple[int, ...]:
        return tuple(c10d._world.pg_group_ranks.get(group, ()))

    def group(self, ranks: tuple[int, ...]) -> Any:
        """One of these ranks, which include the traced one."""
        name = f"ranks{list(ranks)}"
        if name not in c10d._world.pg_names.values():
            _register(ranks, ranks.index(self.rank.number), "nccl", name)
        return self.group_named(name)

    def among(self, ranks: tuple[int, ...]) -> Collectives:
        if ranks not in self._collectives:
            self._collectives[ranks] = Collectives(self.tracer, self.rank, ranks)
        return self._collectives[ranks]

    def group_named(self, name: Any) -> Any:
        """Some callers pass the group itself for its name."""
        for group, own_name in c10d._world.pg_names.items():
            if name is group or name == own_name:
                return group
        raise RuntimeError(f"there is no process group named {name!r}")

    def _new_group(
        self,
        size: int,
        own: int | None,
        ranks: list[int],
        backend: str,
        store: Any,
        name: str,
        **options: Any,
    ) -> tuple[Any, Any]:
        if own is None:
            return c10d.GroupMember.NON_GROUP_MEMBER, None
        return _register(ranks, own, backend, name), store

    def _split_group(
        self,
        parent_pg: Any = None,
        split_ranks: Sequence[Sequence[int]] = (),
        *args: Any,
        **kw: Any,
    ) -> Any:
        parent = dist.get_process_group_ranks(parent_pg or c10d._world.default_pg)
        for split in split_ranks:
            ranks = [parent[index] for index in split]
            if self.rank.number in ranks:
                name = f"split{len(c10d._world.pg_names)}"
                return _register(ranks, ranks.index(self.rank.number), "nccl", name)
        return c10d.GroupMember.NON_GROUP_MEMBER


class _NcclOptions:
    """For a build of PyTorch that has no NCCL."""

    _timeout = None

    def __init__(self, *args: Any, **options: Any) -> None:
        self.config = SimpleNamespace()


@functools.cache
def _everyone() -> Any:
    """All traces share it, since a module that one imports may keep it as a default argument."""
    return dist.ProcessGroup(0, 1)


def _register(ranks: Sequence[int], own: int, backend: str, name: str, group: Any = None) -> Any:
    """A new group, which has no back end."""
    group, world = group or dist.ProcessGroup(own, len(ranks)), c10d._world
    world.pg_map[group] = (backend, dist.HashStore())
    world.pg_names[group] = name
    world.pg_backend_config[group] = "cuda:nccl"
    world.pg_group_ranks[group] = {rank: index for index, rank in enumerate(ranks)}
    world.pg_to_tag[group] = f"ptd:{name}"
    for tag in ("", f"ptd:{name}"):
        world.tags_to_pg[tag] = [*world.tags_to_pg.get(tag, []), group]
    return group
