"""Tells whether a call changed anything in Python, and whether anything that it reads has changed.

A profiler lists the code that the call runs. The call can then read or change only what is
reachable from its module, from the globals that this code names, from context variables and from
the environment. A State holds those objects, with what each refers to. Comparing that again takes
one pass in C.

Some state cannot be compared, such as an iterator's position or the time. A call that can reach any
is taken to be impure.
"""

from __future__ import annotations

import contextlib
import contextvars
import gc
import io
import itertools
import logging
import operator
import os
import pickle
import random
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import torch

from .. import frameworks
from ..isolation.hooks import scope_of

_MAX_OBJECTS = 100_000
_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, CodeType})
_IMPURE_MODULES = {"time", "posix", "_io", "io", "_socket", "_thread"}
_MISSING = object()


class ImpureError(Exception):
    pass


class Profile:
    """The code that has run, apart from PyTorch's and this package's."""

    def __init__(self) -> None:
        self.scopes: dict[tuple[CodeType, str], dict[str, Any]] = {}  # the globals of each
        self.is_pure = True
        self._is_internal: dict[str, bool] = {}

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        before = _random_states()
        sys.setprofile(self._note)
        try:
            yield
        finally:
            sys.setprofile(None)
        self.is_pure &= before == _random_states()

    def _note(self, frame: FrameType, event: str, callee: Any) -> None:
        if event not in ("call", "c_call"):
            return
        file = frame.f_code.co_filename
        if file not in self._is_internal:
            self._is_internal[file] = frameworks.is_internal(file)
            self.is_pure &= "/distributed/" not in file
        if self._is_internal[file] or _is_standard(frame.f_globals.get("__name__")):
            return
        if event == "call":
            self.scopes[frame.f_code, file] = frame.f_globals
        elif callee is print or callee.__module__ in _IMPURE_MODULES:
            self.is_pure = False


def _random_states() -> Any:
    numpy = sys.modules.get("numpy.random")
    if not numpy:
        return random.getstate()
    state = numpy.get_state(legacy=False)
    return random.getstate(), pickle.dumps(state)


def _is_standard(module: Any) -> bool:
    return str(module).partition(".")[0] in sys.stdlib_module_names and module != "__main__"


class State:
    """Raises ImpureError if it meets what it cannot compare."""

    def __init__(self, root: Any, profile: Profile) -> None:
        self.tensors: list[Any] = []
        self.seen: dict[int, Any] = {}
        self._objects: list[Any] = []
        self._arrays: list[Any] = []
        self._dicts: list[Any] = []  # the collector does not list keys that are strings
        scopes = [(code, scope) for (code, _), scope in profile.scopes.items()]
        self._names = [(scope, name) for code, scope in scopes for name in code.co_names]
        self._words = {word for code, _ in scopes for word in _words_in(code)}
        imported = [module for code, scope in scopes for module in _imported_by(code, scope)]
        modules = torch.nn.modules.module
        hooks = modules._global_forward_hooks, modules._global_forward_pre_hooks
        self._walk([root, os.environ, *hooks, *imported, *self._named()])
        self.accept_changes()

    def accept_changes(self) -> None:
        self._contents = self._read()
        self._bytes = [array.tobytes() for array in self._arrays]

    def is_unchanged(self) -> bool:
        now = self._read()
        return (
            len(now) == len(self._contents)
            and all(map(operator.is_, now, self._contents))
            and self._bytes == [array.tobytes() for array in self._arrays]
        )

    def _named(self) -> list[Any]:
        named = [scope.get(name, _MISSING) for scope, name in self._names]
        return [*named, *(x for x in contextvars.copy_context().values() if x is not None)]

    def _read(self) -> list[Any]:
        keys = itertools.chain.from_iterable(self._dicts)
        return [*gc.get_referents(*self._objects), *keys, *self._named()]

    def _walk(self, pending: list[Any]) -> None:
        while pending:
            value = pending.pop()
            if type(value) not in _ATOMS and id(value) not in self.seen:
                self.seen[id(value)] = value
                pending += self._visit(value)
                if len(self.seen) > _MAX_OBJECTS:
                    raise ImpureError

    def _visit(self, value: Any) -> Iterable[Any]:
        """Gives the objects that this one leads to."""
        kind = type(value)
        package = str(kind.__module__).partition(".")[0]
        if issubclass(kind, torch.Tensor):
            self.tensors.append(value)
            return [vars(value)]
        if issubclass(kind, ModuleType):
            return self._visit_module(scope_of(value))
        if issubclass(kind, logging.Logger) or package in ("dtypec", "typing"):
            return ()
        if kind is FunctionType:
            if frameworks.is_internal(value.__code__.co_filename):
                return [vars(value).get("__wrapped__")]
            return [
                *(value.__closure__ or ()),
                value.__defaults__,
                value.__kwdefaults__,
                vars(value),
            ]
        if issubclass(kind, type):
            owner = str(value.__module__).partition(".")[0]
            if owner in ("torch", "numpy", "dtypec") or _is_standard(owner):
                return ()
            return [*gc.get_referents(vars(value)), *value.__bases__]
        if hasattr(kind, "__next__") or issubclass(kind, random.Random | io.IOBase | bytearray):
            raise ImpureError
        if package == "numpy" and "random" in kind.__module__:
            raise ImpureError
        if package == "numpy" and hasattr(kind, "tobytes"):
            self._arrays.append(value)
        if kind is dict:
            self._dicts.append(value)
        self._objects.append(value)
        return gc.get_referents(value)

    def _visit_module(self, scope: dict[str, Any]) -> list[Any]:
        """Only what the code names, since the rest may be a loop's own variables."""
        package = str(scope.get("__name__")).partition(".")[0]
        if package in ("torch", "numpy", "dtypec") or _is_standard(package):
            return []
        names = self._words & scope.keys()
        self._names += [(scope, name) for name in names]
        return [scope[name] for name in names]


def _words_in(code: CodeType) -> list[str]:
    """What it may ask of a module, as in `config.DTYPE` or `getattr(config, "DTYPE")`."""
    return [*code.co_names, *(each for each in code.co_consts if type(each) is str)]


def _imported_by(code: CodeType, scope: dict[str, Any]) -> list[Any]:
    """The modules that an `import` within it may name."""
    names = [*code.co_names, *(f"{scope.get('__package__')}.{name}" for name in code.co_names)]
    return [sys.modules.get(name) for name in names]
