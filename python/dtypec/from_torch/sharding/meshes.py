"""Device meshes. Their tensors of ranks are no part of the model, so they stay real."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch

from ...patches import Patches
from ..distributed.collectives import Collectives
from ..distributed.world import World
from ..nesting import mapped
from ..values import concrete_of, is_traced


def install(patches: Patches, world: World, module: Any) -> None:
    mesh_class = module.DeviceMesh
    get_group = mesh_class.get_group

    def own_group(mesh: Any, mesh_dim: int | str | None = None) -> Any:
        """A mesh that was made before the check has the groups of the real rank."""
        names = mesh.mesh_dim_names or ()
        axis = names.index(mesh_dim) if mesh_dim in names else mesh_dim
        axis = 0 if axis is None and mesh.ndim == 1 else axis
        ranks = ranks_along(world, mesh, axis) if isinstance(axis, int) else ()
        group = get_group(mesh, mesh_dim)
        return (
            group if not ranks or world.rank.number in world.ranks_of(group) else world.group(ranks)
        )

    patches.attribute(mesh_class, "get_group", own_group)
    patches.attribute(mesh_class, "get_coordinate", lambda mesh: coordinate(world, mesh))
    for name, member in list(vars(mesh_class).items()):
        if isinstance(member, property) and member.fget:
            patches.attribute(mesh_class, name, member.getter(_untraced(member.fget)))
        elif isinstance(member, staticmethod):
            patches.attribute(mesh_class, name, staticmethod(_untraced(member.__func__)))
        elif isinstance(member, FunctionType) and name not in ("__enter__", "__exit__"):
            patches.attribute(mesh_class, name, _untraced(member))


def coordinate(world: World, mesh: Any) -> list[int] | None:
    """Where the traced rank is in the mesh, if it is in it."""
    with torch._C.DisableTorchFunction():
        found: list[list[int]] = (mesh.mesh == world.rank.number).nonzero().tolist()
    return found[0] if found else None


def ranks_along(world: World, mesh: Any, axis: int) -> tuple[int, ...]:
    """Those that differ from the traced rank along this axis alone. None if it is not there."""
    place = coordinate(world, mesh)
    if place is None:
        return ()
    index: list[Any] = list(place)
    index[axis] = slice(None)
    with torch._C.DisableTorchFunction():
        return tuple(mesh.mesh[tuple(index)].tolist())


def collectives_along(world: World, mesh: Any, axis: int | None) -> Collectives | None:
    """None where there is nobody to talk to."""
    ranks = () if axis is None else ranks_along(world, mesh, axis)
    return world.among(ranks) if len(ranks) > 1 else None


def _untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return function(*mapped(_real, args), **mapped(_real, kwargs))

    return run


def _real(ranks: Any) -> Any:
    if not is_traced(ranks):
        return ranks
    known = concrete_of(ranks)
    if known is None:
        raise RuntimeError("the ranks of a device mesh must not depend on data")
    return known
