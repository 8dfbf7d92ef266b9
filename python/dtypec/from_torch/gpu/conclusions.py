"""Clears what code has concluded about the GPU and kept under `functools.lru_cache`.

That is done before a trace, so that the pretended GPU is seen, and after it, so that it is not.
A cache is cleared only if its function mentions a GPU and it holds nothing but plain answers. One
that holds a model, or the None of a function that must run only once, is left alone.
"""

from __future__ import annotations

import enum
import functools
import gc
import inspect
import re
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import torch

from ... import frameworks
from ...isolation import callers
from ...isolation.hooks import scope_of

_LRU_CACHE = type(functools.cache(print))
_ABOUT_A_GPU = re.compile(r"cuda|cudnn|nccl|gpu|accelerator|triton|device_cap", re.IGNORECASE)
_PLAIN = (int, float, str, type, enum.Enum, ModuleType, torch.dtype, torch.device)
# For each module, its size when it was searched, and the caches that were found.
_searched: dict[str, tuple[int, list[Any]]] = {}


def forget() -> None:
    for name, module in list(sys.modules.items()):
        scope = scope_of(module)
        size, caches = _searched.get(name, (-1, []))
        if size != len(scope):
            caches = list(_caches_in(name, scope))
            if name != "__main__" and callers.is_library(scope.get("__file__") or "<frozen "):
                _searched[name] = len(scope), caches
        for cache in caches:
            if cache.cache_info().currsize and _holds_only_answers(cache):
                cache.cache_clear()


def _caches_in(module: str, scope: dict[str, Any]) -> Iterator[Any]:
    for value in list(scope.values()):
        is_own_class = issubclass(type(value), type) and vars(value).get("__module__") == module
        for each in vars(value).values() if is_own_class else (value,):
            cache = each.__func__ if type(each) in (staticmethod, classmethod) else each
            if type(cache) is _LRU_CACHE and _mentions_a_gpu(inspect.unwrap(cache)):
                yield cache


def _mentions_a_gpu(function: Any) -> bool:
    if not isinstance(function, FunctionType):
        return False
    names = [function.__name__, *frameworks.global_names(function.__code__)]
    return bool(_ABOUT_A_GPU.search(" ".join(names)))


def _holds_only_answers(cache: Any) -> bool:
    """Only the collector sees inside: an unbounded cache's dict, or a bounded one's entries."""
    is_bounded = cache.cache_info().maxsize is not None
    held = []
    for part in gc.get_referents(cache):
        if part is cache.__wrapped__ or part is vars(cache):
            continue
        if type(part) is not dict:
            held.append(part)
        elif not is_bounded:
            held += part.values()
    return all(each is not None and _is_plain(each) for each in held)


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or type(value) is object or isinstance(value, _PLAIN)
