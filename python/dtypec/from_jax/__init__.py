"""Traces JAX code to a jaxpr, and records its equations as statements."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import frameworks, isolation, language
from ..dims import Dims
from ..options import Job
from ..patches import Patches
from ..source import caller
from ..trace import Trace
from . import (  # noqa: F401 - two fill the table
    derivatives,
    indexing,
    operand_names,
    saving,
    windows,
)
from .reading import Reader
from .recovery import Recovery, install_recovery
from .symbols import Symbols
from .walk import Walker


def trace(job: Job, dims: Dims | None = None) -> list[Trace]:
    configuration = job.configuration
    if configuration.autocast or job.world_size:
        raise ValueError("autocast and world_size are for PyTorch; JAX's named axes are in `axes`")
    names = frameworks.argument_names(job.function, len(job.args))
    paths, tree = jax.tree_util.tree_flatten_with_path((list(job.args), dict(job.kwargs)))
    leaves = [leaf for _, leaf in paths]
    arrays = {index: leaf for index, leaf in enumerate(leaves) if _is_array(leaf)}
    results: list[str] = []

    def call(*traced: Any) -> list[Any]:
        """Anything but an array, in the arguments or in the result, is static."""
        values = dict(enumerate(leaves)) | dict(zip(arrays, traced, strict=True))
        args, kwargs = tree.unflatten(list(values.values()))
        if job.is_script:
            _run_script(job, recorded)
            return []
        returned = jax.tree_util.tree_leaves_with_path(job.function(*args, **kwargs))
        kept = [(path, leaf) for path, leaf in returned if _is_array(leaf)]
        results[:] = [_dotted("output", path) for path, _ in kept]
        return [leaf for _, leaf in kept]

    recorded = Trace("DT_JAX_X64" if jax.config.jax_enable_x64 else "DT_JAX", job.name)
    entry, recovery = caller(), Recovery()
    types = [
        _type_of(leaf, configuration.inputs or configuration.dtype) for leaf in arrays.values()
    ]
    input_names = []
    for index in arrays:
        place, head, *rest = paths[index][0]
        input_names.append(_dotted(head.key if place.idx else names[head.idx], rest))
    symbols = dims and Symbols(dims, recorded, entry)
    types = list(map(symbols.symbolic, input_names, types)) if symbols else types

    def stage(fill: int, recovery: Recovery) -> tuple[Any, bool]:
        """The jaxpr, and whether it was made with a tracer's values made up."""
        conversions = saving.Conversions(fill)
        with (
            isolation.preserved(
                [job.function, job.args, job.kwargs], saving.is_traced, job.records
            ) as snapshot,
            Patches() as patches,
        ):
            install_recovery(patches, recovery)
            derivatives.install(patches, recovery)
            conversions.install(patches)
            with isolation.sandboxed(snapshot, saving.HOOKS, recorded, entry) as sandbox:
                # A new function each time, since JAX remembers the jaxpr of one that it has seen.
                staged = jax.make_jaxpr(functools.partial(call), axis_env=list(job.axes.items()))
                closed = staged(*types)
        if conversions.refusal and not sandbox.has_written and not job.is_script:
            raise conversions.refusal
        return closed, bool(conversions.refusal) and not job.is_script

    try:
        closed, is_made_up = stage(0, recovery)
        is_tainted = is_made_up and not saving.are_equal(closed, stage(1, Recovery())[0])
    except Exception as error:  # noqa: BLE001 - it is the user's, and is raised again later
        recorded.exception = error
        return [recorded]

    walker = Walker(recorded, recovery, entry, is_script=job.is_script)
    if symbols:
        walker.sized = symbols.converted
    inputs, variables = [], closed.jaxpr.invars
    for index, name, declared, variable in zip(arrays, input_names, types, variables, strict=True):
        recorded.inputs[name] = leaves[index]
        inputs.append(walker.declare("input", name, variable.aval, declared.dtype))
        walker.describe(inputs[-1], name, leaves[index])
    for name, value in zip(results, walker.walk(closed, inputs, (entry,)), strict=True):
        recorded.output(
            name, saving.distrusted(recorded, value, entry) if is_tainted else value, (entry,)
        )
    operand_names.add(recorded)
    recorded.suppressed = next(iter(recovery.refusals), None)
    return [recorded]


def _run_script(job: Job, recorded: Trace) -> None:
    """If it raises, the equations so far are still checked."""
    with Patches() as patches:
        Reader(recorded).install(patches)
        try:
            job.function()
        except Exception as error:  # noqa: BLE001 - it is the user's, and is raised again later
            recorded.exception = error


def has_values(tensor: Any) -> bool:
    return not isinstance(tensor, jax.ShapeDtypeStruct) and bool(language.dtype_name(tensor.dtype))


def bytes_of(tensor: Any) -> bytes:
    return bytes(np.asarray(tensor).tobytes())


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | jax.ShapeDtypeStruct | np.ndarray | np.generic)


def _type_of(leaf: Any, cast: Any) -> Any:
    dtype = cast if cast and jnp.issubdtype(leaf.dtype, jnp.floating) else leaf.dtype
    return jax.ShapeDtypeStruct(leaf.shape, dtype, weak_type=getattr(leaf, "weak_type", False))


def _dotted(root: str, path: Any) -> str:
    return ".".join([root, *(jax.tree_util.keystr([key], simple=True) for key in path)])
