"""Keeps the buffers that a call writes as states of its export.

A trace finds them by comparing each buffer's value at its end with the one that it began with. The
call is then traced again, with those buffers declared as states. So

    self.count += 1        is        count = state("count")    set_state("count", add(count, 1))

A state starts as zeros. One whose buffer has other values reads them from a parameter instead,
until a flag that is itself a state says that the first run is over.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import FunctionType
from typing import Any, NamedTuple

import torch

from .. import frameworks, language
from ..language import Expression, Term, string
from ..options import Job, StatePlan
from ..patches import Patches
from ..source import Stack
from ..trace import Trace
from .nesting import join, named_tensors
from .table import torch_dtype

_STARTED = "dtypec.started"
_DEEPEST = 5  # of the containers between a module and a tensor
_LARGEST_CONTAINER = 4096
# An optimizer's moments would be of no use without the parameters.
_NO_STATES = (torch.nn.Parameter, torch.optim.Optimizer, str)


class _Place(NamedTuple):
    value: Any
    # A cache that is an argument may be given new tensors, which are then the call's results.
    may_be_replaced: bool


class States:
    def __init__(self, trace: Trace, job: Job, plan: StatePlan) -> None:
        self._trace, self._job, self._plan = trace, job, plan
        for path, layer in self._empty_layers():
            if path in plan.caches:
                layer.lazy_initialization(*(_empty(*each) for each in plan.caches[path]))
        self._before = self._places()
        self._layers = list(self._empty_layers())
        places = reversed(self._before.items())
        self._names = {id(x.value): name for name, x in places if name in plan.names}
        self._keys: dict[int, str] = {}  # the names in the graph of those that it has declared

    def install(self, patches: Patches) -> None:
        for name in ("batch_norm", "instance_norm"):
            patches.attribute(torch, name, functools.partial(_norm, name, getattr(torch, name)))
        caches = sys.modules.get("transformers.cache_utils")
        sliding = getattr(caches, "StaticSlidingWindowLayer", None)
        if caches and sliding and self._plan.names:
            # It counts in Python. Until it is full, it is like a layer that counts in a tensor.
            for name in ("update", "get_mask_sizes", "get_seq_length"):
                patches.attribute(sliding, name, getattr(caches.StaticLayer, name))

    def declare(self, tensor: Any, dtype: str, shape: language.Shape) -> Expression | None:
        """The value that a run starts with, if the tensor is a state."""
        name = self._names.get(id(tensor))
        if not name:
            return None
        kind = language.enumerator(dtype), shape
        if _is_zero(tensor):
            self._keys[id(tensor)] = name
            return language.call("state", string(name), *kind)
        self._keys[id(tensor)] = key = f"{name}.state"
        self._trace.parameters[name] = tensor
        started = language.call("state", string(_STARTED), "DT_BOOL", ())
        later, first = (
            language.call("state", string(key), *kind),
            language.call("param", string(name), *kind),
        )
        return language.op("where", started, later, first)

    def holds(self, tensor: Any) -> bool:
        return id(tensor) in self._names

    def finish(
        self, declared: dict[int, Term], value_of: Callable[[Any], Term], stack: Stack
    ) -> None:
        """`declared` has the first value of each tensor that the call has used, by its id."""
        after, written, numbers = self._places(), set(self._plan.names), []
        for name, (old, may_be_replaced) in self._before.items():
            new = after[name].value if name in after else old
            if isinstance(old, int | float) and isinstance(new, int | float) and new != old:
                numbers.append(name)
            if id(old) not in declared or not isinstance(new, torch.Tensor):
                continue
            first, last = declared[id(old)], value_of(new if may_be_replaced else old)
            if last.name != first.name and (last.dtype, last.shape) == (first.dtype, first.shape):
                written.add(name)
                if self._names.get(id(old)) == name:
                    self._trace.say(
                        language.call("set_state", string(self._keys[id(old)]), last), stack
                    )
        if any(key != self._names[tensor] for tensor, key in self._keys.items()):
            true = language.constant("bool", (), [1])
            self._trace.say(language.call("set_state", string(_STARTED), true), stack)
        caches = dict(self._plan.caches)
        for path, layer in self._layers:
            if layer.is_initialized:
                terms = value_of(layer.keys), value_of(layer.values)
                caches[path] = tuple((x.dtype, x.shape) for x in terms)
                written |= {join(path, "keys"), join(path, "values")}
        self._trace.states = replace(self._plan, names=frozenset(written), caches=caches)
        self._trace.changed_numbers = numbers

    # ---- Finding the buffers

    def _empty_layers(self) -> Iterator[tuple[str, Any]]:
        """Those of transformers' StaticCache that will make their tensors when first used."""
        static: Any = getattr(sys.modules.get("transformers.cache_utils"), "StaticLayer", ())
        for name, (value, _) in self._walk():
            if isinstance(value, static) and not value.is_initialized:
                yield name, value

    def _places(self) -> dict[str, _Place]:
        return dict(self._walk())

    def _walk(self) -> Iterator[tuple[str, _Place]]:
        """Paths begin with a variable unless they are in the only model, as parameters' do."""
        job, seen = self._job, set[int]()
        for name, value in frameworks.named_arguments(job).items():
            is_cache = any("Cache" in kind.__name__ for kind in type(value).__mro__)
            if is_cache or isinstance(value, torch.nn.Module):
                yield from self._within(value, name, not is_cache, 0, seen)
        yield from self._within(job.function, "", True, 0, seen)

    def _within(
        self, value: Any, name: str, may_be_replaced: bool, depth: int, seen: set[int]
    ) -> Iterator[tuple[str, _Place]]:
        if isinstance(value, _NO_STATES) or value is None or id(value) in seen:
            return
        if isinstance(value, torch.nn.Module):
            name, depth = self._trace.modules.get(id(value), name), 0
        yield name, _Place(value, may_be_replaced)
        if isinstance(value, torch.Tensor | int | float) or depth == _DEEPEST:
            return
        seen.add(id(value))
        for key, part in _parts(value):
            path = key if isinstance(value, FunctionType) else join(name, key)
            yield from self._within(part, path, may_be_replaced, depth + 1, seen)


def named_outputs(result: Any, states: States | None) -> Iterator[tuple[str, Any]]:
    """A cache that is returned stays in its states, and is not copied out in every run."""
    direct = {path for path, _ in named_tensors(result, objects=False)}
    for path, tensor in named_tensors(result):
        if path in direct or not (states and states.holds(tensor)):
            yield path if path[:1].isalpha() else f"output.{path}".rstrip("."), tensor


def _parts(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, torch.nn.Module):
        own = [
            (key, x) for key, x in vars(value).items() if not callable(x) and not _is_torchs(key)
        ]
        return [*value._buffers.items(), *own, *value._modules.items()]
    if isinstance(value, FunctionType) and frameworks.is_internal(value.__code__.co_filename):
        return [("", getattr(value, "__wrapped__", None))]
    parts = frameworks.parts(value)
    return parts if len(parts) <= _LARGEST_CONTAINER else []


def _is_torchs(attribute: str) -> bool:
    return attribute in ("_parameters", "_buffers", "_modules", "training") or "_hook" in attribute


def _empty(dtype: str, shape: language.Shape) -> Any:
    return torch.empty(shape, dtype=torch_dtype(dtype), device="cpu")


def _is_zero(tensor: Any) -> bool:
    """In every bit. A tensor that has no values may be given any."""
    with torch._C.DisableTorchFunction():
        return not tensor.is_meta and not tensor.detach().flatten().clone().view(torch.uint8).any()


def _norm(name: str, function: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    """A norm's kernel updates running statistics out of a trace's sight, so ops do it here."""
    if kwargs or args[2] is None or not args[4]:
        return function(x, *args, **kwargs)
    weight, bias, mean, variance, _, momentum, *rest = args
    with torch.no_grad():
        axes = list(range(2, x.dim())) if name == "instance_norm" else [0, *range(2, x.dim())]
        found = torch.var_mean(x.to(torch.promote_types(x.dtype, mean.dtype)), axes)
        for running, new in zip((variance, mean), found, strict=True):
            running.copy_(
                running * (1 - momentum) + (new.mean(0) if new.dim() > 1 else new) * momentum
            )
    return function(x, weight, bias, None, None, True, momentum, *rest)
