"""Sees every call that Python makes into PyTorch, and decides who handles it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any

import torch
from torch.overrides import _get_current_function_mode_stack as _function_modes
from torch.utils._device import _device_constructors

from . import handlers, ops, placement, signatures  # noqa: F401 - importing ops fills the table
from .execution import Invocation
from .nesting import mapped, tensors_in
from .table import RULES
from .tracer import Tracer

if TYPE_CHECKING:
    from .kernels import Kernels

_OPERATORS = {
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "rand": "bitwise_and",
    "ror": "bitwise_or",
    "rxor": "bitwise_xor",
    "radd": "add",
    "rmul": "mul",
    "invert": "bitwise_not",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
_AUGMENTED = {
    f"__i{name}__"
    for name in "add sub mul div truediv floordiv mod pow and or xor lshift rshift".split()
}
_MORE_CONSTRUCTORS = {"normal", "randint_like"}
# While it builds a model, transformers puts its own functions in place of PyTorch's.
_INITIALISERS = ("torch.nn.init", "transformers.initialization")
_DROPPED = ("requires_grad", "pin_memory", "generator")


class Mode(torch.overrides.TorchFunctionMode):
    def __init__(self, tracer: Tracer, kernels: Kernels) -> None:
        super().__init__()
        self.kernels = kernels
        self.tracer, tracer.mode = tracer, self
        self._entered: list[Any] = []

    def is_on(self) -> bool:
        """Whether a call into PyTorch would be traced. It is not while one is being handled."""
        return torch._C._is_torch_function_mode_enabled() and self in _function_modes()

    @contextlib.contextmanager
    def from_the_top(self) -> Iterator[None]:
        """For code that PyTorch calls back, which may enter the functions that led to it."""
        entered, self._entered = self._entered, []
        try:
            yield
        finally:
            self._entered = entered

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = _name_of(function)
        handler = handlers.HANDLERS.get(name)
        if handler:
            with torch._C.DisableTorchFunctionSubclass():
                return handler(self, *args, **kwargs)
        if getattr(function, "__module__", "") in _INITIALISERS:
            with torch.no_grad():
                return self.apply("initialise_", _unchanged, *tensors_in((args, kwargs))[:1])
        if name.endswith(".__get__"):
            with torch._C.DisableTorchFunctionSubclass():
                return function(self.tracer.fake(args[0]))
        if isinstance(function, FunctionType) and function not in self._entered:
            return self._descend(function, args, kwargs)
        with torch._C.DisableTorchFunctionSubclass():
            if "::" in name and self.kernels.is_custom_op(name):
                return self.kernels.call_custom_op(self, name, function, args, kwargs)
            return self.apply(name, function, *args, **kwargs)

    def _descend(self, function: FunctionType, args: Any, kwargs: dict[str, Any]) -> Any:
        """What is written in Python is traced through, so the table needs only kernels."""
        self._entered.append(function)
        try:
            with self:
                return _without_dispatch(function)(*args, **kwargs)
        finally:
            self._entered.pop()

    def apply(self, name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if name.startswith("_foreach_"):
            return handlers.batched.for_each(self, name.removeprefix("_foreach_"), args, kwargs)
        requires_grad, device = kwargs.get("requires_grad"), kwargs.get("device")
        fake = self.tracer.fake
        args = mapped(fake, args)
        if kwargs:
            kwargs = {key: mapped(fake, x) for key, x in kwargs.items() if key not in _DROPPED}
        is_constructor = function in _constructors() or name in _MORE_CONSTRUCTORS
        if "device" in kwargs or (is_constructor and not tensors_in(args)):
            kwargs["device"] = "meta"
        is_in_place = name.endswith("_") and not name.endswith("__")
        out = kwargs.get("out")
        target = out if isinstance(out, torch.Tensor) else None
        if target is not None and args and "out_dtype" not in kwargs:
            self._check_out(name, args, target)
        if is_in_place:
            name, target = name[:-1], next(iter(tensors_in((args, kwargs))), None)
        elif target is not None and not target.numel():
            del kwargs["out"]
            return self._store(target, self.apply(name, function, *args, **kwargs))
        elif isinstance(out, tuple | list):
            del kwargs["out"]
            results = self.apply(name, function, *args, **kwargs)
            return type(results)([self._store(*pair) for pair in zip(out, results, strict=True)])
        rule = (RULES.get(f"{name}_") if is_in_place else None) or RULES.get(name)
        invocation = Invocation(name, function, args, kwargs, rule, target)
        result = self.tracer.apply(invocation)
        placement.follow(invocation, device, result)
        if requires_grad:
            self.tracer.fake(result).requires_grad_()
        return result

    def _check_out(self, name: str, args: Any, out: Any) -> None:
        """Most ops cast their result to the dtype of `out=`. Those that do not have a signature."""
        first = args[0]
        if not isinstance(first, torch.Tensor) or any(isinstance(x, torch.dtype) for x in args):
            return
        if first.dtype != out.dtype and signatures.exists(self.tracer.trace, f"{name}.out"):
            self.kernels.check(f"{name}.out", "", (first, out), {})

    def _store(self, target: Any, result: Any) -> Any:
        """Puts a result in a tensor of `out=`, which takes its shape if it has another."""
        out = self.tracer.outward(target)
        if target.shape == self.tracer.fake(result).shape:
            self.apply("copy_", torch.Tensor.copy_, target, result)
        else:
            converted = handlers.tensors.convert(self, result, target.dtype)
            handlers.tensors.set_data(self, out, converted)
        return out


def _unchanged(x: Any) -> Any:
    return x


@functools.cache
def _constructors() -> frozenset[Any]:
    return frozenset(_device_constructors())


@functools.lru_cache(maxsize=1 << 12)
def _name_of(function: Any) -> str:
    """ "add" for `+`, "add_" for `+=`, and "shape.__get__" for an attribute."""
    name: str = getattr(function, "__name__", type(function).__name__)
    if name in ("__get__", "__set__", "__delete__"):
        owner = function.__self__
        return f"{getattr(owner, 'fget', owner).__name__}.{name}"
    if isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        namespace, _, rest = str(function).partition(".")
        name = rest.partition(".")[0]
        return name if namespace == "aten" else f"{namespace}::{name}"
    if function is torch.Tensor.where:  # its arguments come in another order than torch.where's
        return "Tensor.where"
    if name in _AUGMENTED:
        return _OPERATORS.get(name[3:-2], name[3:-2]) + "_"
    if (
        name not in handlers.HANDLERS
        and name.startswith("__")
        and (name[2:-2] in _OPERATORS or name[2:-2] in RULES)
    ):
        return _OPERATORS.get(name[2:-2], name[2:-2])
    return name.removeprefix("special_")


@functools.cache
def _without_dispatch(function: FunctionType) -> FunctionType:
    """A copy that runs its body, where the function would hand itself to the mode again."""
    checks = [name for name in function.__globals__ if "has_torch_function" in name]
    scope = function.__globals__ | dict.fromkeys(checks, lambda *operands: False)
    copy = FunctionType(
        function.__code__, scope, function.__name__, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
