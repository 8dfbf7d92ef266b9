"""Error recovery: gets a trace past the types that JAX refuses, so that one check finds them all.

Where JAX raises a TypeError, the offending values go through a marked function that gives them the
type that JAX wanted, and the call is made again. Say a scan carries f16, and its body returns f32:

    lax.scan(body, h, xs)    becomes    lax.scan(lambda c, x: mark_0(body(c, x)), h, xs)

where mark_0 casts to f16. The walk over the jaxpr leaves the marked calls out. So the builder sees
the f32 reach the end of the loop, and reports it with its cause.
"""

from __future__ import annotations

import functools
import itertools
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax._src.interpreters import partial_eval
from jax.extend.core import Primitive

from ..patches import Patches
from ..source import Location

_traces = itertools.count()
_PREFIX = "dtypec_mismatch_"


@dataclass
class Mismatch:
    """A value that JAX refused."""

    path: str = ""  # of the leaf
    function: Location | None = None  # that returned it
    is_found: bool = False
    is_tangent: bool = False  # of a custom JVP rule


class Recovery:
    """The marks of one trace, and the errors that they got past."""

    def __init__(self) -> None:
        self._all: list[Mismatch] = []
        self.refusals: list[Exception] = []

    def mark(self, value: Any, dtype: Any, shape: tuple[int, ...], mismatch: Mismatch) -> Any:
        def marked(x: Any) -> Any:
            return (
                lax.convert_element_type(x, dtype) if x.shape == shape else jnp.zeros(shape, dtype)
            )

        marked.__name__ = f"{_PREFIX}{len(self._all)}"
        self._all.append(mismatch)
        return jax.jit(marked)(value)

    def find(self, equation: Any, is_backward: bool) -> Mismatch | None:
        name = str(equation.params.get("name", ""))
        if not name.startswith(_PREFIX) or len(equation.invars) != 1 or len(equation.outvars) != 1:
            return None
        mismatch = self._all[int(name.removeprefix(_PREFIX))]
        if mismatch.is_found and is_backward:
            return None  # the backward pass repeats a mark of the forward pass
        mismatch.is_found = True
        return mismatch


def install_recovery(patches: Patches, recovery: Recovery) -> None:
    # What jit caches during the trace has the marks in it, and must never serve a real call.
    if hasattr(jax, "make_user_context"):
        patches.enter_context(_cache_key()(next(_traces)))
    else:
        jax.clear_caches()
        patches.callback(jax.clear_caches)
    patches.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", "overflow encountered in cast")
    # Folding would round a literal before the analyzer has seen it.
    patches.item(partial_eval.const_fold_rules, lax.convert_element_type_p, lambda *args: None)
    patches.attribute(Primitive, "bind", _lenient_bind(Primitive.bind, recovery))
    lenient = {
        id(original): functools.wraps(original)(functools.partial(wrapper, original, recovery))
        for original, wrapper in (
            (lax.cond, _cond),
            (lax.switch, _switch),
            (lax.scan, _scan),
            (lax.while_loop, _while_loop),
        )
    }
    # They may have been imported by name, in any module.
    for module in list(sys.modules.values()):
        scope = vars(module) if type(module) is ModuleType else {}
        for name in [name for name, value in list(scope.items()) if id(value) in lenient]:
            patches.item(scope, name, lenient[id(scope[name])])


@functools.cache
def _cache_key() -> Any:
    return jax.make_user_context()


def _is_of_dtypes(refusal: Exception, primitive: Any, operands: Sequence[Any]) -> bool:
    """A sum of two gradients only asserts. They differ after a custom rule has widened one."""
    if primitive.name == "add_any":
        return len({jax.typeof(x).dtype for x in operands}) > 1
    return "same dtype" in str(refusal) and not primitive.multiple_results


def _lenient_bind(bind: Callable[..., Any], recovery: Recovery) -> Callable[..., Any]:
    def lenient(primitive: Any, /, *operands: Any, **params: Any) -> Any:
        try:
            return bind(primitive, *operands, **params)
        except (TypeError, AssertionError) as refusal:
            if not _is_of_dtypes(refusal, primitive, operands):
                raise
            recovery.refusals.append(refusal)
            # The condition of a select, and the indices of an update, are no values.
            first = int(primitive.name == "select_n")
            end = 2 if primitive.name == "dynamic_update_slice" else len(operands)
            wanted = jax.typeof(operands[first]).dtype
            conformed = [
                recovery.mark(x, wanted, jnp.shape(x), Mismatch())
                if first < index < end and jax.typeof(x).dtype != wanted
                else x
                for index, x in enumerate(operands)
            ]
            return bind(primitive, *conformed, **params)

    return lenient


def _place_of(function: Any) -> Location | None:
    code = getattr(getattr(function, "func", function), "__code__", None)
    return code and Location(code.co_filename, code.co_firstlineno, function=code.co_name)


def _conformed(recovery: Recovery, tree: Any, model: Any, root: str, function: Any) -> Any:
    """The tree, with the types of the model's leaves. A weak leaf of a carry yields by itself."""
    if jax.tree.structure(tree) != jax.tree.structure(model):
        return tree

    def conform(path: Any, leaf: Any, wanted: Any) -> Any:
        own = jax.typeof(leaf)
        dtype = wanted.dtype
        if root == "carry" and wanted.weak_type:
            dtype = jnp.result_type(wanted.dtype.type(0).item(), leaf)
        if (own.dtype, own.shape) == (dtype, wanted.shape):
            return leaf
        mismatch = Mismatch(root + jax.tree_util.keystr(path), _place_of(function))
        return recovery.mark(leaf, dtype, wanted.shape, mismatch)

    return jax.tree_util.tree_map_with_path(conform, tree, model)


def _or_recovered(
    recovery: Recovery, attempt: Callable[[], Any], conformed: Callable[[], Any]
) -> Any:
    try:
        return attempt()
    except TypeError as refusal:
        if "equal types" not in str(refusal) and "equal output types" not in str(refusal):
            raise
        recovery.refusals.append(refusal)
    return conformed()


def _like_first(recovery: Recovery, branches: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
    model = jax.eval_shape(branches[0], *operands)

    def conforming(branch: Any) -> Any:
        return lambda *args: _conformed(recovery, branch(*args), model, "result", branch)

    return [branches[0], *map(conforming, branches[1:])]


def _cond(
    cond: Any,
    recovery: Recovery,
    /,
    pred: Any,
    true_fun: Any,
    false_fun: Any,
    *operands: Any,
    **named: Any,
) -> Any:
    every = (*operands, *named.values())
    return _or_recovered(
        recovery,
        lambda: cond(pred, true_fun, false_fun, *operands, **named),
        lambda: cond(pred, *_like_first(recovery, [true_fun, false_fun], every), *every),
    )


def _switch(
    switch: Any, recovery: Recovery, /, index: Any, branches: Any, *operands: Any, **named: Any
) -> Any:
    every = (*operands, *named.values())
    return _or_recovered(
        recovery,
        lambda: switch(index, branches, *operands, **named),
        lambda: switch(index, _like_first(recovery, branches, every), *every),
    )


def _scan(scan: Any, recovery: Recovery, /, f: Any, init: Any, *args: Any, **kwargs: Any) -> Any:
    def body(carry: Any, x: Any) -> Any:
        types = jax.tree.map(jax.typeof, carry)  # first, as the body may change the containers
        carried, y = f(carry, x)
        return _conformed(recovery, carried, types, "carry", f), y

    return _or_recovered(
        recovery, lambda: scan(f, init, *args, **kwargs), lambda: scan(body, init, *args, **kwargs)
    )


def _while_loop(
    loop: Any, recovery: Recovery, /, cond_fun: Any, body_fun: Any, init_val: Any
) -> Any:
    def body(carry: Any) -> Any:
        types = jax.tree.map(jax.typeof, carry)
        return _conformed(recovery, body_fun(carry), types, "carry", body_fun)

    return _or_recovered(
        recovery, lambda: loop(cond_fun, body_fun, init_val), lambda: loop(cond_fun, body, init_val)
    )
