"""Custom derivative rules: their ops stand on their own lines, and a wrong tangent is a finding."""

from __future__ import annotations

import copy
from typing import Any

import jax
from jax import lax
from jax._src import source_info_util
from jax._src.interpreters import ad

from ..patches import Patches
from .recovery import Mismatch, Recovery


def install(patches: Patches, recovery: Recovery) -> None:
    _locate_backward_rules(patches)
    call = jax.custom_jvp.__call__

    def call_leniently(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if function.jvp and not function.symbolic_zeros:
            function = copy.copy(function)
            function.jvp = _lenient_rule(function.jvp, recovery)
        return call(function, *args, **kwargs)

    patches.attribute(jax.custom_jvp, "__call__", call_leniently)


def _locate_backward_rules(patches: Patches) -> None:
    """Older releases of JAX give every op of such a rule the place of the forward call."""
    transpose = ad.primitive_transposes.get(ad.custom_lin_p)
    if not transpose or hasattr(source_info_util, "extend_traceback"):
        return

    def transpose_in_place(*args: Any, **params: Any) -> Any:
        holder = source_info_util._source_info_context
        outer = holder.context
        holder.context = source_info_util.SourceInfo(None, outer.name_stack)
        try:
            return transpose(*args, **params)
        finally:
            holder.context = outer

    patches.item(ad.primitive_transposes, ad.custom_lin_p, transpose_in_place)


def _lenient_rule(rule: Any, recovery: Recovery) -> Any:
    """JAX refuses a tangent of another dtype than its primal.

    `grad` transposes the ops on tangents, so they never reach the jaxpr as they were written. The
    rule is therefore run again, with the primals for tangents, and that result is marked.
    """

    def differs(primal: Any, tangent: Any) -> bool:
        dtypes = jax.typeof(primal).dtype, jax.typeof(tangent).dtype
        are_floats = all(jax.dtypes.issubdtype(each, jax.numpy.floating) for each in dtypes)
        return are_floats and dtypes[0] != dtypes[1]

    def witness(primal: Any, tangent: Any) -> Any:
        if not differs(primal, tangent):
            return primal
        marked = recovery.mark(tangent, primal.dtype, primal.shape, Mismatch(is_tangent=True))
        return lax.select(True, primal, marked)

    def conform(primal: Any, tangent: Any) -> Any:
        return tangent.astype(primal.dtype) if differs(primal, tangent) else tangent

    def lenient(*args: Any) -> Any:
        result = rule(*args)
        if not isinstance(result, tuple | list) or len(result) != 2:
            return result
        (primals, one), (tangents, other) = map(jax.tree.flatten, result)
        if one != other or not any(map(differs, primals, tangents)):
            return result
        recovery.refusals.append(TypeError("a custom JVP rule gives a tangent of another dtype"))
        again = rule(*args[:-1], args[-2])[1]
        return jax.tree.map(witness, result[0], again), jax.tree.map(conform, *result)

    return lenient
