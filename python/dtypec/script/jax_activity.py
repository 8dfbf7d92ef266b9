"""What a JAX script has done so far, read off the primitives that reach its outermost trace."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from jax._src import core, source_info_util

from ..patches import Patches
from .activity import Activity, Counts

_PRODUCTS = {"dot_general", "conv_general_dilated", "ragged_dot_general"}


class _Work(NamedTuple):
    has_product: bool  # which stands for a model here
    is_backward: bool


class JaxActivity(Activity):
    max_layers = 128  # a model that is called eagerly is a function like any other

    def __init__(self, patches: Patches) -> None:
        self._outermost = core.trace_ctx.trace
        self._seen: set[Hashable] = set()
        self._jaxprs: dict[int, tuple[Any, _Work]] = {}
        self._calls = 0
        self._was_backward = False
        kind = type(self._outermost)
        process = kind.process_primitive

        def process_and_count(trace: Any, primitive: Any, operands: Any, params: Any) -> Any:
            if trace is self._outermost:
                self._count(primitive, operands, params)
            return process(trace, primitive, operands, params)

        patches.attribute(kind, "process_primitive", process_and_count)

    @property
    def is_in_model(self) -> bool:  # type: ignore[override]
        """Under `jit`, `grad` or `vmap`."""
        return core.trace_ctx.trace is not self._outermost

    def counts(self) -> Counts:
        return Counts(self.steps, self._calls, len(self._seen))

    def _count(self, primitive: Any, operands: Any, params: Any) -> None:
        dtypes = tuple(getattr(operand, "dtype", None) for operand in operands)
        self._seen.add((primitive, str(params.get("name")), dtypes))
        names = source_info_util.current_name_stack()
        work = self._work_of(primitive, params, names)
        self._calls += work.has_product
        # An eager backward pass comes as many primitives in a row.
        is_whole_step = work.is_backward and not _is_transposed(
            source_info_util.current_name_stack()
        )
        self.steps += is_whole_step or (work.is_backward and not self._was_backward)
        self._was_backward = work.is_backward

    def _work_of(self, primitive: Any, params: Any, names: Any) -> _Work:
        inner = [self._work_in(jaxpr) for jaxpr in core.jaxprs_in_params(params)]
        return _any([_Work(primitive.name in _PRODUCTS, _is_transposed(names)), *inner])

    def _work_in(self, jaxpr: Any) -> _Work:
        if id(jaxpr) not in self._jaxprs:
            each = [
                self._work_of(x.primitive, x.params, x.source_info.name_stack) for x in jaxpr.eqns
            ]
            self._jaxprs[id(jaxpr)] = jaxpr, _any(each)
        return self._jaxprs[id(jaxpr)][1]


def _any(works: list[_Work]) -> _Work:
    return _Work(any(x.has_product for x in works), any(x.is_backward for x in works))


def _is_transposed(names: Any) -> bool:
    return any(each.name == "transpose" for each in names.stack)
