"""Runs the autograd engine with the tracer on."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ...patches import Patches
from ..execution import describe
from ..nesting import mapped, tensors_in
from ..values import Gradient, Memory, autograd_tensor, is_traced, slot_of

if TYPE_CHECKING:
    from ..tracer import Tracer

_ADD_IN_PLACE = torch.ops.aten.add_.Tensor


def install(patches: Patches, tracer: Tracer) -> None:
    engine = torch.autograd.Variable._execution_engine
    patches.attribute(torch.autograd.Variable, "_execution_engine", _Engine(engine, tracer))
    # It would look for NaNs in gradients that have no values.
    patches.callback(
        torch.set_anomaly_enabled, torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled()
    )
    torch.set_anomaly_enabled(False)
    patches.attribute(torch, "set_anomaly_enabled", lambda *args, **kwargs: None)
    # A fake's node leads back to the tracer, in a cycle that the garbage collector cannot see.
    patches.callback(tracer.fakes.clear)


class _Engine:
    def __init__(self, engine: Any, tracer: Tracer) -> None:
        self._engine = engine
        self._tracer = tracer
        self._layouts: dict[Hashable, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        tracer = self._tracer
        if not tracer.mode.is_on():
            return self._engine.run_backward(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            args, kwargs = mapped(lambda x: autograd_tensor(tracer.fake(x)), (args, kwargs))
        with tracer.mode.from_the_top(), _EngineOps(tracer, self._layouts):
            return self._engine.run_backward(*args, **kwargs)


class _EngineOps(TorchDispatchMode):
    """Runs the engine's own ops: its sums and casts of gradients, and the formulas of views.

    None of them can fail on a dtype, so they are not recorded. Their results are gradients too.
    """

    def __init__(self, tracer: Tracer, layouts: dict[Hashable, Any]) -> None:
        super().__init__()
        self._tracer = tracer
        self._layouts = layouts

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Else the first op would import Dynamo, which takes seconds."""
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if any(kind is not torch.Tensor and kind is not torch.nn.Parameter for kind in types):
            return NotImplemented
        with torch._C.DisableTorchFunction():
            if op is _ADD_IN_PLACE and args[0].is_meta:
                return self._accumulate(args[0])
            if _returns_an_operand(op):
                return op(*args, **kwargs)
            operands = tensors_in(args)
            if not all(each.is_meta for each in operands):
                return op(*args, **kwargs)
            result = self._run(op, args, kwargs)
            for meta in tensors_in(result):
                if meta.is_meta:
                    meta.untyped_storage()._dtypec = self._gradient_like(operands, meta.dtype)
            return result

    def _run(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        key = op, describe(args), describe(tuple(kwargs.items()))
        if key in self._layouts:
            shape, strides, dtype = self._layouts[key]
            return torch.empty_strided(shape, strides, dtype=dtype, device="meta")
        result = op(*args, **kwargs)
        if isinstance(result, torch.Tensor) and result.is_meta:
            self._layouts[key] = result.shape, result.stride(), result.dtype
        return result

    def _accumulate(self, total: Any) -> Any:
        """A `.grad` that the code has read or set no longer has the value that it had then."""
        tracer = self._tracer
        if isinstance(vars(total.untyped_storage()).get("_dtypec"), Memory):
            meta = tracer.fake(total)
            tracer.write(meta, tracer.define_gradient(meta, Gradient(tracer, tracer.term(meta))))
            slot_of(meta).memory.is_concrete_valid = False
        return total

    def _gradient_like(self, operands: list[Any], dtype: Any) -> Gradient:
        for meta in operands:
            if meta.dtype == dtype:
                held = vars(meta.untyped_storage()).get("_dtypec")
                if isinstance(held, Gradient):
                    return held
                if is_traced(meta):
                    return Gradient(self._tracer, slot_of(meta).term)
        return Gradient(self._tracer)


@functools.cache
def _returns_an_operand(op: Any) -> bool:
    """Or a view of one."""
    return op is torch.ops.aten._unsafe_view.default or any(
        result.alias_info for result in op._schema.returns
    )
