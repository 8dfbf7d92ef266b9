"""CUDA's autocast, on a machine that may have no CUDA.

The builder has autocast's rules, and is told which region each op is in. It has none for an op that
is taken on trust, or that is spelled as a formula of other ops. For those, and to compute concrete
values as a GPU would, this module asks PyTorch's own dispatcher what it casts.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import torch

from ..patches import Patches
from .execution import Invocation
from .gpu import driver
from .nesting import mapped, tensors_in

if TYPE_CHECKING:
    from .tracer import Tracer

_is_enabled, _get_dtype = torch.is_autocast_enabled, torch.get_autocast_dtype
_answers: dict[Hashable, list[Any]] = {}


def current() -> Any:
    """The dtype that ops are autocast to, or None."""
    return _get_dtype("cuda") if _is_enabled("cuda") else None


def _set(enabled: bool, dtype: Any) -> None:
    torch.set_autocast_enabled("cuda", enabled)
    torch.set_autocast_dtype("cuda", dtype)


def _state() -> tuple[bool, Any]:
    return torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda")


def install(patches: Patches, tracer: Tracer, dtype: Any) -> None:
    """Makes every autocast region one of CUDA's, which is where all tensors claim to be."""
    regions: list[tuple[str, tuple[bool, Any]]] = []

    def create(
        self: Any,
        device_type: str,
        dtype: Any = None,
        enabled: bool = True,
        cache_enabled: Any = None,
    ) -> None:
        self.device = device_type
        self.fast_dtype = dtype or torch.get_autocast_dtype(device_type)
        self._enabled = enabled
        self._cache_enabled = True if cache_enabled is None else cache_enabled
        self._made_in_trace = True

    def enter(self: Any) -> Any:
        outer = regions[-1][0] if regions else "cuda" if current() else ""
        if self.device != "cuda" and outer == "cuda" and current():
            regions.append((outer, _state()))
        else:
            regions.append((self.device, _state()))
            _set(_was_meant_on(self, tracer), self.fast_dtype)
        return self

    def leave(self: Any, *exception: Any) -> None:
        _set(*regions.pop()[1])

    patches.callback(_set, *_state())
    if not dtype and torch.is_autocast_enabled("cpu"):
        dtype = torch.get_autocast_dtype("cpu")
    patches.callback(torch.set_autocast_enabled, "cpu", torch.is_autocast_enabled("cpu"))
    torch.set_autocast_enabled("cpu", False)
    if dtype:
        _set(True, dtype)
    patches.attribute(torch.autocast, "__init__", create)
    patches.attribute(torch.autocast, "__enter__", enter)
    patches.attribute(torch.autocast, "__exit__", leave)
    _answer_for_the_cpu(patches, lambda: bool(regions) and regions[-1][0] == "cpu")


def _answer_for_the_cpu(patches: Patches, is_in_cpu_region: Callable[[], bool]) -> None:
    """Code that opens a region for "cpu" also asks about that one, as `custom_fwd` does."""

    def holder(device_type: str) -> str:
        return "cuda" if device_type == "cpu" and is_in_cpu_region() else device_type

    def is_enabled(device_type: str = "cuda") -> bool:
        return bool(_is_enabled(holder(device_type)))

    def get_dtype(device_type: str) -> Any:
        return _get_dtype(holder(device_type))

    def cast_inputs(value: Any, device_type: str, dtype: Any) -> Any:
        return cast(value, "cuda", dtype)

    cast = torch.amp.autocast_mode._cast
    patches.attribute(torch, "is_autocast_enabled", is_enabled)
    patches.attribute(
        torch, "get_autocast_dtype", lambda device_type: _get_dtype(holder(device_type))
    )
    patches.attribute(torch.amp.autocast_mode, "_cast", cast_inputs)


def _was_meant_on(region: Any, tracer: Tracer) -> bool:
    """With no GPU, a region that was made before the trace has switched itself off."""
    is_sure = region.device != "cuda" or hasattr(region, "_made_in_trace")
    if region._enabled or is_sure or driver.current().hides_a_real_gpu:
        return bool(region._enabled)
    # A region that is meant to be off seldom names a dtype, and f16 is the default.
    is_on = bool(region.fast_dtype != torch.float16)
    tracer.guess(
        "this autocast region was made before the trace, where it may have disabled itself for "
        f"lack of a GPU; it is taken to be {'on' if is_on else 'off'}"
    )
    return is_on


class OnCuda(torch.Tensor):
    """A meta tensor that the dispatcher takes for one on a GPU."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    casts: list[Any] = []  # noqa: RUF012 - the dispatcher calls the class, not an instance

    @staticmethod
    def __new__(cls: Any, meta: Any) -> Any:
        wrapper = torch.Tensor._make_wrapper_subclass(
            cls, meta.shape, strides=meta.stride(), dtype=meta.dtype, device="cuda:0"
        )
        wrapper.meta = meta
        return wrapper

    @classmethod
    def __torch_dispatch__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = mapped(lambda tensor: getattr(tensor, "meta", tensor), (args, kwargs or {}))
        if function is torch.ops.aten._to_copy.default:
            cls.casts.append(kwargs.get("dtype"))
        if "device" in kwargs:
            kwargs["device"] = "meta"
        return mapped(cls, function(*args, **kwargs))


@functools.cache
def _casts_operands(name: str) -> bool:
    """Whether autocast has a rule for this op itself, and not only for those that it is made of."""
    packet: Any = getattr(torch.ops.aten, name, None)
    overloads = packet.overloads() if hasattr(packet, "overloads") else []
    names = [getattr(packet, overload).name() for overload in overloads]
    return any(
        torch._C._dispatch_has_kernel(each)
        and torch._C._dispatch_has_kernel_for_dispatch_key(each, "AutocastCUDA")
        for each in names
    )


def is_eligible(meta: Any) -> bool:
    return bool(meta.is_floating_point() and meta.dtype != torch.float64)


def may_unify(invocation: Invocation) -> bool:
    """Whether autocast may give the op's floats one dtype. The builder judges a translated op."""
    return bool(current() and (invocation.rule or result_dtypes(invocation)))


def operand_dtype(invocation: Invocation, result: Any) -> Any:
    """What the op's floats are cast to, or None.

    An op with no rule of its own may be made of ones that have, as `square` is of `pow`. That shows
    in a dtype that its fake result does not have.
    """
    dtypes = result_dtypes(invocation)
    if not dtypes or not dtypes[0].is_floating_point or dtypes[0] == torch.float64:
        return None
    return dtypes[0] if _casts_operands(invocation.name) or dtypes[0] != result.dtype else None


def result_dtypes(invocation: Invocation) -> list[Any]:
    """Those that the op gives under autocast, or none if it is unaffected or that is unknown."""
    if not current() or invocation.target is not None or invocation.is_view:
        return []
    if not any(map(is_eligible, invocation.operands)):
        return []
    function, args, kwargs = invocation.function, invocation.args, invocation.kwargs
    key = (function, current(), _signature(args), _signature(tuple(kwargs.items())))
    if key not in _answers:
        OnCuda.casts.clear()
        try:
            result = function(*mapped(OnCuda, args), **mapped(OnCuda, kwargs))
            _answers[key] = [tensor.dtype for tensor in tensors_in(result)]
        except Exception:  # noqa: BLE001 - past the casts, anything may ask for the missing GPU
            return OnCuda.casts[:1] if _casts_operands(invocation.name) else []
    return _answers[key]


def _signature(value: Any) -> Hashable:
    if isinstance(value, torch.Tensor):
        return value.dtype, value.dim()
    if isinstance(value, tuple | list):
        return tuple(map(_signature, value))
    return repr(value if isinstance(value, str | bool | torch.dtype) else type(value))
