"""Finds the caller's modules and tensors, and gives each its dotted name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch

from .. import frameworks
from ..errors import DtypecError
from ..isolation.snapshot import Snapshot
from ..language import dtype_name
from ..options import Configuration
from ..trace import ModelTensor
from .nesting import join

_DEEPEST = 5
_LARGEST_CONTAINER = 4096


@dataclass
class Entry:
    tensor: Any  # held, so that its id stays its own
    name: str
    is_input: bool
    dtype: Any  # in this configuration
    owner: Any = None  # the module whose parameter or buffer it is


class Inventory:
    def __init__(self, snapshot: Snapshot, configuration: Configuration) -> None:
        self.snapshot = snapshot
        self.configuration = configuration
        self.entries: dict[int, Entry] = {}
        self.paths: dict[int, str] = {}
        self._seen: dict[int, Any] = {}
        self._roots: list[tuple[str, Any]] = []
        self._loose: list[tuple[str, Any, bool]] = []
        self.tensors: list[ModelTensor] = []
        self._names: dict[int, list[str]] = {}  # of each weight
        # Each tensor that the trace has met, with its fake, by id. `Module.to` casts only the fake.
        self.fakes: dict[int, tuple[Any, Any]] = {}

    def take(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        is_module = isinstance(function, torch.nn.Module)
        names = frameworks.argument_names(function.forward if is_module else function, len(args))
        for name, value in [*zip(names, args, strict=True), *kwargs.items()]:
            self._visit(value, name, True, 0)
        self._visit(function, "", False, 0)
        inner = {id(part) for _, root in self._roots for part in list(root.modules())[1:]}
        roots = [(name, root) for name, root in self._roots if id(root) not in inner]
        for name, root in roots:
            self.add_module(root, name if len(roots) > 1 else "")
        for name, tensor, is_input in self._loose:
            cast = self.configuration.inputs if is_input else None
            entry = self._add(tensor, name, is_input, cast)
            if entry.is_input:
                self._list(entry, [name])

    def add_module(self, root: Any, prefix: str) -> None:
        for path, module in root.named_modules(prefix=prefix):
            if id(module) in self.paths:
                continue
            if isinstance(module, torch.jit.ScriptModule):
                raise DtypecError(
                    f"{path or 'the model'} is compiled by TorchScript, whose ops cannot be "
                    "traced: check the module that it was made from"
                )
            self.paths[id(module)] = path
            self._seen[id(module)] = module
            self.snapshot.take_attributes(module)
            for name, tensor in (module._parameters | module._buffers).items():
                if torch.nn.parameter.is_lazy(tensor):
                    if _was_made_in_a_trace(tensor):
                        continue
                    raise DtypecError(f"{join(path, name)} is lazy: call the model once first")
                if tensor is not None:
                    self._add_weight(module, tensor, join(path, name))
            for name, value in vars(module).items():
                if isinstance(value, torch.Tensor):
                    self._add(value, join(path, name), False, None)

    def _add_weight(self, module: Any, tensor: Any, name: str) -> None:
        entry = self._add(tensor, name, False, self.configuration.dtype)
        entry.owner = module
        if id(tensor) not in self._names:
            self._list(entry, self._names.setdefault(id(tensor), [entry.name]))
        if name != entry.name:
            self._names[id(tensor)].append(name)

    def _list(self, entry: Entry, names: list[str]) -> None:
        if dtype := dtype_name(entry.dtype):
            self.tensors.append(ModelTensor(names, dtype, entry.tensor.dim(), entry.is_input))

    def _add(self, tensor: Any, name: str, is_input: bool, cast: Any) -> Entry:
        dtype = cast if cast and tensor.is_floating_point() else tensor.dtype
        if id(tensor) in self.fakes:
            dtype = self.fakes[id(tensor)][1].dtype
        return self.entries.setdefault(id(tensor), Entry(tensor, name, is_input, dtype))

    def _visit(self, value: Any, name: str, is_input: bool, depth: int) -> None:
        if id(value) in self._seen or isinstance(value, str | int | float | type | ModuleType):
            return
        self._seen[id(value)] = value
        if isinstance(value, torch.Tensor):
            self._loose.append((name, value, is_input))
        elif isinstance(value, torch.nn.Module):
            self._roots.append((name, value))
        elif isinstance(value, torch.optim.Optimizer | torch.optim.lr_scheduler.LRScheduler):
            self.snapshot.take_attributes(value)
        elif depth < _DEEPEST:
            parts = frameworks.parts(value)
            if len(parts) > _LARGEST_CONTAINER:
                return
            is_function = hasattr(type(value), "__code__")
            if is_function and frameworks.is_internal(value.__code__.co_filename):
                parts = [("", getattr(value, "__wrapped__", None))]
            for part_name, part in parts:
                path = part_name if is_function else join(name, part_name)
                self._visit(part, path, is_input and not is_function, depth + 1)


def _was_made_in_a_trace(tensor: Any) -> bool:
    with torch._C.DisableTorchFunction():
        return "_dtypec" in vars(tensor.untyped_storage())
