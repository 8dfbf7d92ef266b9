"""Tensors inside lists, tuples and dicts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch

from .. import frameworks

_DEEPEST = 5
_CONTAINERS = (dict, list, tuple)
# Most arguments are of these types, which are quicker to tell than `isinstance` of a tensor.
ATOMS = frozenset({int, float, bool, str, type(None), type(...), torch.dtype, torch.Size})


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """An op's arguments, with each tensor changed."""
    kind = type(value)
    if kind is tuple:
        return tuple([item if type(item) in ATOMS else mapped(change, item) for item in value])
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, dict):
        return {key: mapped(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [mapped(change, item) for item in value]
    if isinstance(value, tuple) and not isinstance(value, torch.Size):
        items = [mapped(change, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value


def tensors_in(value: Any) -> list[Any]:
    """Those of an op's arguments or result."""
    if isinstance(value, torch.Tensor):
        return [value]
    found = []
    if isinstance(value, _CONTAINERS):
        for item in value.values() if isinstance(value, dict) else value:
            if type(item) is torch.Tensor:
                found.append(item)
            elif type(item) not in ATOMS:
                found += tensors_in(item)
    return found


def named_tensors(
    value: Any, path: str = "", depth: int = 0, *, objects: bool = True
) -> Iterator[tuple[str, Any]]:
    """Those of any result; with `objects`, in attributes too."""
    if isinstance(value, torch.Tensor):
        yield path, value
        return
    is_data = objects and not callable(value) and not isinstance(value, torch.optim.Optimizer)
    if depth < _DEEPEST and (is_data or isinstance(value, dict | list | tuple)):
        for name, part in frameworks.parts(value):
            yield from named_tensors(part, join(path, name), depth + 1, objects=objects)


def join(path: str, name: str) -> str:
    return f"{path}.{name}" if path and name else path or name
