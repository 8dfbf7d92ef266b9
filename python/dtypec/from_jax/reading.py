"""Answers a script when it reads an array that a real run would have computed eagerly.

A script is staged whole, as if it were one jitted function, so that no weight is ever allocated.
Its arrays are therefore tracers, even outside `jit`. When Python asks for one's value, the
equations behind it are run, as far back as they are cheap. A costly result is made up instead:

    order = jax.random.permutation(key, 1000)     the true order
    loss = train_step(state, batch)               made up: 1
    if jnp.isfinite(loss): ...                    computed from that: True

Inside `jit`, `scan` and the like, reading a tracer raises as it does in a real run.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax._src import api, core, sharding_impls

from .. import frameworks, source
from ..patches import Patches
from ..trace import Trace

_MAX_ELEMENTS = 1 << 22
_MAX_FETCHED = 1 << 16  # a larger array, such as a weight, stays staged in `device_get`
_MAX_DEPTH = 48  # of the equations that are run for one answer
_READERS = "__int__ __index__ __float__ __complex__ __format__ item tolist tobytes".split()
_ANSWERS: dict[str, Callable[[], Any]] = {
    "device": lambda: jax.devices()[0],
    "sharding": lambda: jax.sharding.SingleDeviceSharding(jax.devices()[0]),
    "is_fully_addressable": lambda: True,
    "is_fully_replicated": lambda: True,
}
_METHODS: dict[str, Callable[..., Any]] = {
    "block_until_ready": lambda x: x,
    "addressable_data": lambda x, index: x,
    "copy_to_host_async": lambda x: None,
    "delete": lambda x: None,
    "is_deleted": lambda x: False,
    "devices": lambda x: {jax.devices()[0]},
}


class _Value(NamedTuple):
    array: Any
    is_made_up: bool


class Reader:
    """Make it inside the staged function."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._outermost = core.trace_ctx.trace
        self._known: dict[Any, _Value] = {}  # by the jaxpr's variable

    def install(self, patches: Patches) -> None:
        def replace(name: str, method: Callable[..., Any]) -> None:
            patches.attribute(core.Tracer, name, self._if_eager(name, method))

        for name in _READERS:
            replace(name, functools.partial(self._read_by, name))
        for name, method in _METHODS.items():
            replace(name, method)
        replace("__bool__", self._truth)
        replace("__array__", lambda x, dtype=None, **_: np.array(self._read(x), dtype))
        for name, answer in _ANSWERS.items():
            patches.attribute(core.Tracer, name, self._attribute(name, answer))
        self._allow_dynamic_shapes(patches)
        self._allow_meshes(patches)
        self._allow_device_get(patches)

    # ---- What Python asks

    def _eager(self, value: Any) -> Any:
        """The tracer that a real run would have a value for, or None."""
        while isinstance(value, core.Tracer) and value._trace is not self._outermost:
            value = getattr(value, "primal", None)  # under an eager `grad`
        return value if isinstance(value, core.Tracer) else None

    def _if_eager(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        original = getattr(core.Tracer, name, None)

        def call_method(tracer: Any, /, *args: Any, **kwargs: Any) -> Any:
            if (eager := self._eager(tracer)) is not None:
                return method(eager, *args, **kwargs)
            if original:
                return original(tracer, *args, **kwargs)
            return tracer.__getattr__(name)(*args, **kwargs)

        return call_method

    def _attribute(self, name: str, answer: Callable[[], Any]) -> property:
        """JAX itself tells a tracer from an array by these."""
        original = getattr(core.Tracer, name)

        def get(tracer: Any) -> Any:
            is_jax = frameworks.is_internal(sys._getframe(1).f_code.co_filename)
            return original.fget(tracer) if is_jax or self._eager(tracer) is None else answer()

        return property(get)

    def _read_by(self, name: str, tracer: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(self._read(tracer), name)(*args, **kwargs)

    def _truth(self, tracer: Any) -> bool:
        holds = bool(self._read(tracer))
        is_asserted = _caller().excerpt.lstrip().startswith("assert ")
        return holds or (is_asserted and self._compute(tracer).is_made_up)

    def _allow_dynamic_shapes(self, patches: Patches) -> None:
        """As in `x[mask]` and `jnp.arange(count)`. A made-up mask selects everything."""
        require, index = core.concrete_or_error, core.Tracer.__getitem__

        def concrete(force: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
            eager = self._eager(value)
            return require(force, value if eager is None else self._read(eager), *args, **kwargs)

        def known_mask(part: Any) -> Any:
            eager = self._eager(part)
            if eager is None or eager.dtype != bool:
                return part
            return self._read(eager) | self._compute(eager).is_made_up

        def select(tracer: Any, key: Any) -> Any:
            return index(
                tracer, tuple(map(known_mask, key)) if type(key) is tuple else known_mask(key)
            )

        patches.attribute(core, "concrete_or_error", concrete)
        patches.attribute(core.Tracer, "__getitem__", select)

    def _allow_meshes(self, patches: Patches) -> None:
        """`jax.set_mesh` and `get_mesh` refuse to run inside a trace."""
        is_clean = core.trace_state_clean

        def is_outside_jit() -> bool:
            if sys._getframe(1).f_globals is vars(sharding_impls):
                return core.trace_ctx.trace is self._outermost
            return bool(is_clean())

        patches.attribute(core, "trace_state_clean", is_outside_jit)

    def _allow_device_get(self, patches: Patches) -> None:
        """JAX hands a tracer back, where the script expects an array of NumPy's."""
        fetch = api._device_get

        def device_get(value: Any) -> Any:
            eager = self._eager(value)
            if eager is None or jax.dtypes.issubdtype(eager.dtype, jax.dtypes.extended):
                return fetch(value)
            return self._read(eager) if eager.size <= _MAX_FETCHED else value

        patches.attribute(api, "_device_get", device_get)

    # ---- Values

    def _read(self, tracer: Any) -> Any:
        value = self._compute(tracer)
        if value.is_made_up:
            self._trace.guess(_caller(), "this value depends on data; a plausible one was taken")
        return np.asarray(value.array)

    def _compute(self, tracer: Any, depth: int = 0) -> _Value:
        constant = self._outermost.get_const(tracer)
        if constant is not None:
            return _Value(constant, False)
        equation = tracer.parent
        if (
            tracer.val not in self._known
            and equation
            and depth < _MAX_DEPTH
            and _is_cheap(equation)
        ):
            operands = [self._compute(each, depth + 1) for each in equation.in_tracers]
            with core.eval_context():
                results = equation.primitive.bind(*(x.array for x in operands), **equation.params)
            is_made_up = any(x.is_made_up for x in operands)
            listed = results if equation.primitive.multiple_results else [results]
            for variable, result in zip(equation.outvars, listed, strict=True):
                self._known[variable] = _Value(result, is_made_up)
        return self._known.get(tracer.val) or _Value(_made_up(tracer.aval), True)


def _is_cheap(equation: Any) -> bool:
    """A small op of JAX's own. One that runs a function of the user's may be a whole model."""
    types = [each.aval for each in (*equation.in_tracers, *equation.outvars)]
    if equation.effects or not all(isinstance(each, core.ShapedArray) for each in types):
        return False
    bodies = [getattr(x, "jaxpr", x) for x in equation.params.values() if hasattr(x, "eqns")]
    is_plain = not bodies and not {"branches", "_prim"} & equation.params.keys()
    is_numpy = equation.primitive.name == "jit" and all(
        frameworks.is_internal(str(body.debug_info.func_filename)) for body in bodies
    )
    return (is_plain or is_numpy) and all(math.prod(each.shape) <= _MAX_ELEMENTS for each in types)


def _made_up(aval: Any) -> Any:
    """1 is safe to divide by and to take the logarithm of, and 0 is a safe index."""
    if jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key):
        with core.eval_context():
            return jax.random.split(jax.random.key(0), aval.shape)
    is_small_float = aval.dtype.kind not in "biu" and math.prod(aval.shape) <= _MAX_ELEMENTS
    is_count = not aval.shape and aval.dtype.kind != "b"
    return (np.ones if is_small_float or is_count else np.zeros)(aval.shape, aval.dtype)


def _caller() -> source.Location:
    frame = sys._getframe()
    while frame.f_back and frameworks.is_internal(frame.f_code.co_filename):
        frame = frame.f_back
    return source.locate_frame(frame)
