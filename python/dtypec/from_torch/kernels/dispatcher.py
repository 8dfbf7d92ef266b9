"""What PyTorch's dispatcher knows of a custom op."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .. import autocast
from ..nesting import mapped, tensors_in

# In the order in which a GPU would choose. The last shows at least what the author accepts.
_KEYS = ("CUDA", "CompositeExplicitAutograd", "CompositeImplicitAutograd", "CPU")


def overload_of(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if isinstance(function, torch._ops.OpOverload):
        return function
    names = function.overloads()
    if len(names) > 1:
        names = [torch._C._jit_resolve_packet(function._qualified_op_name, *args, **kwargs)]
    return getattr(function, names[0])


def has_kernel(op: Any, key: str) -> bool:
    name = op.name()
    is_known = torch._C._dispatch_has_kernel(name)
    return bool(is_known and torch._C._dispatch_has_kernel_for_dispatch_key(name, key))


def runs_on_cpu(op: Any) -> bool:
    return any(has_kernel(op, key) for key in _KEYS[1:])


def has_fake_kernel(op: Any) -> bool:
    is_known = torch._C._dispatch_has_kernel(op.name())
    return not is_known or torch._library.utils.has_fake_kernel(op)


def python_kernel(op: Any) -> Callable[..., Any] | None:
    """The op's implementation, if that is written in Python. It takes tensors of any device."""
    key = next((key for key in _KEYS if has_kernel(op, key)), None)
    path = op.name().replace("::", "/")
    registered = {f"{path}/{key}", *([f"{path}/"] if key == "CompositeImplicitAutograd" else [])}
    if not key or registered.isdisjoint(torch.library._impls):
        return None
    backend = "CPU" if key == "CPU" else "CUDA"
    kernel = torch.library.get_kernel(op, backend)
    keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, backend))
    return functools.partial(kernel.call_boxed, keys)


def definition_of(op: Any) -> Any:
    """What `torch.library.custom_op` made for it, or None."""
    return torch._library.custom_ops.OPDEFS.get(op.name())


class _Arrived(Exception):
    pass


def dtypes_after_autocast(op: Any, args: Any, kwargs: Any) -> list[Any]:
    """Those with which the operands reach the kernel, after any `register_autocast`."""
    given = [meta.dtype for meta in tensors_in((args, kwargs))]
    if not autocast.current() or not has_kernel(op, "AutocastCUDA"):
        return given
    arrived: list[Any] = []

    class Watched(autocast.OnCuda):
        @classmethod
        def __torch_dispatch__(
            cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if function is not op:
                return super().__torch_dispatch__(function, types, args, kwargs)
            arrived.extend(x.dtype for x in tensors_in((args, kwargs)))
            raise _Arrived

    try:
        op(*mapped(Watched, args), **mapped(Watched, kwargs))
    except Exception:  # noqa: BLE001 - past the casts, anything may ask for the missing GPU
        return arrived if len(arrived) == len(given) else given
    return given
