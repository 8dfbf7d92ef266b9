"""Temporary changes to other people's objects."""

from __future__ import annotations

from collections.abc import MutableMapping
from contextlib import ExitStack
from typing import Any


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

    def contents(self, container: dict[Any, Any] | list[Any] | set[Any]) -> None:
        """Whatever is done to the container from now on is undone too."""
        self.callback(_refill, container, _items(container))


def _items(container: dict[Any, Any] | list[Any] | set[Any]) -> list[Any]:
    if isinstance(container, dict):
        return [part for item in container.items() for part in item]
    return list(container)


def _refill(container: dict[Any, Any] | list[Any] | set[Any], items: list[Any]) -> None:
    # Some containers refuse all changes, so one that has not changed is left alone.
    now = _items(container)
    if len(now) == len(items) and all(a is b for a, b in zip(now, items, strict=True)):
        return
    container.clear()
    if isinstance(container, dict):
        for key, value in zip(items[::2], items[1::2], strict=True):
            container[key] = value
    elif isinstance(container, list):
        container.extend(items)
    else:
        container.update(items)
