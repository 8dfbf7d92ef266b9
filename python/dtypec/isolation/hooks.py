"""Replaces other people's functions during a trace, under every name that they have."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import MethodType, ModuleType
from typing import Any

from ..patches import Patches
from . import callers
from .sandbox import current

Handler = Callable[..., Any]
Table = Mapping[str, Handler]
"""By "module:name" or "module:Class.name". A handler takes the sandbox and the function first.
If it has a method `wants`, it hooks only the objects for which that is true."""

# Imports use these, and must see the real files.
_BENEATH = {"posix", "_io"}


class Hook:
    """Stands for a function or class, and calls the handler instead if it is in a sandbox.

    Traced code may keep a hook for good, as a default argument for instance. So a hook belongs to
    no one sandbox, and binds and compares as its function does.
    """

    def __init__(self, function: Any, handler: Handler) -> None:
        self.function = function
        self.handler = handler
        functools.update_wrapper(self, function, updated=())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        sandbox = current()
        if sandbox:
            return self.handler(sandbox, self.function, *args, **kwargs)
        return self.function(*args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        binds = instance is not None and hasattr(type(self.function), "__get__")
        return MethodType(self, instance) if binds else self

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "function"), name)

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self.function)

    def __subclasscheck__(self, subclass: type) -> bool:
        return issubclass(subclass, self.function)

    def __mro_entries__(self, bases: Any) -> tuple[type]:
        return (self.function,)

    def __or__(self, other: Any) -> Any:
        return self.function | other

    def __ror__(self, other: Any) -> Any:
        return other | self.function

    def __reduce__(self) -> str:
        return str(self.function.__qualname__)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.function

    def __hash__(self) -> int:
        return hash(self.function)


class Hooks:
    """All that are installed. They stay for as long as any trace, or thread of one, holds them."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._holders = 0
        self._patches = Patches()
        self._handlers: dict[str, dict[str, Handler]] = {}  # by module and name
        self._hooks: dict[int, Hook] = {}  # by the function's id
        self._imported_before: set[str] = set()
        self._aliases: dict[frozenset[int], dict[tuple[str, int], list[str]]] = {}

    def hold(self) -> None:
        with self._lock:
            self._holders += 1
            if self._holders == 1:
                self._imported_before = set(sys.modules)
                sys.meta_path.insert(0, self)
                self._patches.callback(sys.meta_path.remove, self)

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders:
                return
            self._patches.close()
            for name in sys.modules.keys() - self._imported_before:
                scope = scope_of(sys.modules.get(name))
                scope.update({k: v.function for k, v in list(scope.items()) if type(v) is Hook})
            self._handlers.clear()
            self._hooks.clear()

    def install(self, table: Table, *, finds_aliases: bool = True) -> None:
        """The search for aliases reads every module, which in a forked process copies its pages."""
        with self._lock:
            for target, handler in table.items():
                module, _, name = target.partition(":")
                self._handlers.setdefault(module, {})[name] = handler
            for module in self._handlers.keys() & sys.modules.keys():
                self.hook_module(module)
            if finds_aliases:
                self._hook_aliases()

    def hook_module(self, module: str) -> None:
        for path, handler in self._handlers.get(module, {}).items():
            *steps, name = path.split(".")
            owner: Any = sys.modules.get(module)
            for step in steps:
                owner = getattr(owner, step, None)
            function = getattr(owner, "__dict__", {}).get(name)
            if function is None or isinstance(function, Hook):
                continue
            if hasattr(handler, "wants") and not handler.wants(function):
                continue
            if isinstance(function, staticmethod | classmethod):
                if not isinstance(function.__func__, Hook):
                    hooked: Any = Hook(function.__func__, handler)
                    self._patches.attribute(owner, name, type(function)(hooked))
            else:
                hook = self._hooks.setdefault(id(function), Hook(function, handler))
                self._patches.attribute(owner, name, hook)

    def hook_of(self, function: Any) -> Any:
        return self._hooks.get(id(function), function)

    def _hook_aliases(self) -> None:
        """As made by `from os import remove`. A library is searched again only if it has grown."""
        known = self._aliases.setdefault(frozenset(self._hooks), {})
        for module in sys.modules.keys() - _BENEATH:
            scope = scope_of(sys.modules.get(module))
            names = known.get((module, len(scope)))
            if names is None:
                items = list(scope.items())
                names = [n for n, value in items if callable(value) and id(value) in self._hooks]
                if module != "__main__" and callers.is_library(scope.get("__file__") or "<frozen "):
                    known[module, len(scope)] = names
            for name in names:
                if id(scope.get(name)) in self._hooks:
                    self._patches.attribute(sys.modules[module], name, self.hook_of(scope[name]))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Hooks a module that is first imported during the trace."""
        if name not in self._handlers:
            return None
        finders = [finder for finder in sys.meta_path if finder is not self]
        spec = next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        if spec and spec.loader:
            spec.loader = _HookingLoader(spec, self)  # type: ignore[assignment]
        return spec


class _HookingLoader:
    def __init__(self, spec: ModuleSpec, hooks: Hooks) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._hooks = hooks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._hooks.hook_module(self._spec.name)


def scope_of(module: Any) -> dict[str, Any]:
    """Without waking a module that loads lazily."""
    is_module = issubclass(type(module), ModuleType)
    return object.__getattribute__(module, "__dict__") if is_module else {}


def each(module: str, names: str, handler: Handler) -> Table:
    return {f"{module}:{name}": handler for name in names.split()}


INSTALLED = Hooks()
