"""Temporary changes to other people's objects."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict, deque
from collections.abc import Callable, MutableMapping
from contextlib import ExitStack
from typing import Any

Container = dict[Any, Any] | list[Any] | set[Any] | deque[Any]
_BASES = (OrderedDict, dict, list, set, deque, tuple, frozenset)


class Patches(ExitStack):
    """Undoes every change made through it when its `with` block ends, last first."""

    def attribute(self, owner: Any, name: str, value: Any) -> None:
        if name in vars(owner):
            self.callback(setattr, owner, name, vars(owner)[name])
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, value)

    def item(self, mapping: MutableMapping[Any, Any], key: Any, value: Any) -> None:
        self.callback(mapping.__setitem__, key, mapping[key])
        mapping[key] = value

    def function(self, original: Any, replacement: Callable[..., Any]) -> None:
        """Diverts a Python function that has no closure, under whatever name it was imported."""
        for name in ("__code__", "__kwdefaults__"):
            self.callback(setattr, original, name, getattr(original, name))
        original.__code__ = _divert.__code__
        original.__kwdefaults__ = {"_replacement": replacement}

    def contents(self, container: Container) -> None:
        """Whatever is done to the container from now on is undone too."""
        self.callback(refill, container, items_of(container))


def _divert(*args: Any, _replacement: Callable[..., Any], **kwargs: Any) -> Any:
    return _replacement(*args, **kwargs)


def _base_of(container: Any) -> Any:
    """A subclass may refuse changes, or do more than it is asked."""
    kind = type(container)
    return kind if kind in _BASES else next(base for base in _BASES if issubclass(kind, base))


def items_of(container: Container | tuple[Any, ...] | frozenset[Any]) -> list[Any]:
    """Of a dict, its keys and values by turns."""
    base = _base_of(container)
    if issubclass(base, dict):
        return list(itertools.chain.from_iterable(base.items(container)))
    return list(base.__iter__(container))


def refill(container: Container, items: list[Any]) -> None:
    now, base = items_of(container), _base_of(container)
    if len(now) == len(items) and all(map(operator.is_, now, items)):
        return
    base.clear(container)
    if issubclass(base, dict):
        for key, value in zip(items[::2], items[1::2], strict=True):
            base.__setitem__(container, key, value)
    elif isinstance(container, set):
        set.update(container, items)
    else:
        base.extend(container, items)
