"""Keeps sizes symbolic where Python, or PyTorch's binding, would take a plain number."""

from __future__ import annotations

import builtins
import functools
import math
import sys
from typing import Any

import torch
from torch.nn import functional

from ... import frameworks
from ...patches import Patches
from ..nesting import mapped
from .recorder import Recorder
from .symbols import Asker


class Substitution(torch.overrides.TorchFunctionMode):
    """Gives PyTorch a fake for each tensor of the caller's, which is itself never touched."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = mapped(self.recorder.fake, (args, kwargs or {}))
        with self.recorder.symbols.asked_by(Asker.OP):
            if func in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
                args = (*_selected(*args[:2]), *args[2:])
            return _REPLACEMENTS.get(func, func)(*args, **kwargs)


def _selected(x: Any, index: Any) -> tuple[Any, Any]:
    """Applies each subscript that is a size, as in `x[:, length - 1]`, and gives the others."""
    items = list(index) if isinstance(index, tuple) else [index]
    if not any(isinstance(item, torch.SymInt) for item in items):
        return x, index
    for place in reversed(range(len(items))):
        if isinstance(items[place], torch.SymInt):
            is_from_end = any(item is ... for item in items[:place])
            axis = -_axes_of(items[place:]) if is_from_end else _axes_of(items[:place])
            x = x.select(axis, items.pop(place))
    return x, tuple(items)


def _axes_of(items: list[Any]) -> int:
    """How many of a tensor's axes these subscripts take."""
    real = [x for x in items if x is not None and not isinstance(x, bool)]
    return sum(x.dim() if getattr(x, "dtype", None) is torch.bool else 1 for x in real)


def _take_along_dim(input: Any, indices: Any, dim: int | None = None) -> Any:
    if dim is None:
        return input.flatten().gather(0, indices.flatten())
    shape = list(torch.broadcast_shapes(input.select(dim, 0).shape, indices.select(dim, 0).shape))
    before, after = shape[: dim % input.dim()], shape[dim % input.dim() :]
    return input.expand(*before, -1, *after).gather(dim, indices.expand(*before, -1, *after))


_REPLACEMENTS = {
    torch.Tensor.data.__set__: torch.Tensor.copy_,  # which no dispatch mode sees
    torch.take_along_dim: _take_along_dim,
    torch.Tensor.take_along_dim: _take_along_dim,
}


def install(patches: Patches) -> None:
    attend = functools.partial(_attend, functional.scaled_dot_product_attention)
    patches.attribute(functional, "scaled_dot_product_attention", attend)
    patches.attribute(math, "sqrt", functools.partial(_sqrt, math.sqrt))


def _attend(attention: Any, /, *args: Any, **kwargs: Any) -> Any:
    """PyTorch takes only a plain bool, which `length > 1 and is_causal` need not be."""
    if "is_causal" in kwargs:
        kwargs["is_causal"] = bool(kwargs["is_causal"])
    return attention(*args, **kwargs)


def _sqrt(plain: Any, x: Any) -> Any:
    return torch.sym_sqrt(x) if isinstance(x, torch.SymInt | torch.SymFloat) else plain(x)


def replace_builtins(patches: Patches, defined: Any) -> None:
    """In the file that defines this class or function."""
    module = sys.modules.get(getattr(defined, "__module__", ""))
    if module and not frameworks.is_internal(getattr(module, "__file__", None) or ""):
        for name, function in _BUILTINS.items():
            if name not in vars(module):
                patches.attribute(module, name, function)


def _len(value: Any) -> Any:
    return value.shape[0] if isinstance(value, torch.Tensor) and value.dim() else len(value)


def _extreme(plain: Any, symbolic: Any, /, *args: Any, **kwargs: Any) -> Any:
    kinds = {type(each) for each in args}
    is_of_sizes = len(args) == 2 and torch.SymInt in kinds and kinds <= {int, torch.SymInt}
    return symbolic(*args) if is_of_sizes and not kwargs else plain(*args, **kwargs)


_BUILTINS = {
    "len": _len,
    "min": functools.partial(_extreme, builtins.min, torch.sym_min),
    "max": functools.partial(_extreme, builtins.max, torch.sym_max),
}
