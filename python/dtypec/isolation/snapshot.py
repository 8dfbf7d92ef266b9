"""Puts back every Python object that a traced call can reach, as it was before the call.

The walk starts at the function and its arguments, and follows containers, attributes, slots,
closures, and the globals that the user's functions name. Each object gets a shallow copy of its own
state, so objects keep their identity, and one that has not changed is never written to.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import io
import operator
import random
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Container, Iterable
from multiprocessing.process import BaseProcess
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from .. import frameworks
from ..patches import items_of, refill
from .callers import is_library
from .hooks import scope_of

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, slice})
_CONTAINERS = frozenset({dict, list, set, tuple, OrderedDict})
_MAX_ITEMS = 1 << 14  # a container with more is data: it is put back, but its items are not
_MAX_ARRAY_BYTES = 1 << 28  # in all
_MISSING = object()

# Their objects stand for something that cannot be wound back, or are there to observe the call.
_LEFT_ALONE = tuple(
    f"{name}."
    for name in """_thread threading queue concurrent asyncio multiprocessing subprocess selectors
    socket ssl http urllib3 requests httpx logging weakref _weakrefset tempfile pathlib enum typing
    os unittest.mock _pytest pluggy tqdm wandb IPython ipykernel""".split()
)


class Snapshot:
    """`is_traced` tells the framework's values that mean nothing once the trace has ended.

    A check may trace many times, and a later trace may overwrite what an earlier one added to a
    dict. So `records` has, by id, how many items each had before the first trace.
    """

    def __init__(self, is_traced: Callable[[Any], bool], records: dict[int, int]) -> None:
        self.is_traced = is_traced
        self.records = records
        self.seen: dict[int, Any] = {}
        self.modules = set(sys.modules)
        self.files: list[Any] = []  # open ones
        self._named: set[int] = set()  # by a function, as a closure or a global
        self._owned: set[int] = set()  # by an object, as an attribute
        self._added: dict[int, Any] = {}  # by take_attributes
        self._array_bytes = 0
        self._undo: list[tuple[Any, ...]] = []  # each a function and its arguments

    def take(self, *roots: Any) -> None:
        pending = list(roots)
        while pending:
            value = pending.pop()
            if type(value) not in _ATOMS and id(value) not in self.seen:
                self.seen[id(value)] = value
                pending.extend(self._preserve(value))

    def take_attributes(self, owner: Any) -> None:
        """Adds an object that the walk may have missed, such as a module that a library holds.

        The trace may have begun. So this follows containers alone: an object or a function could
        lead to the tracer, or to a name that is patched for now.
        """
        pending = [vars(owner)]
        while pending:
            value = pending.pop()
            if id(value) not in self.seen and id(value) not in self._added:
                self._added[id(value)] = value
                pending.extend(self._items(value))

    def restore(self) -> None:
        while self._undo:
            function, *args = self._undo.pop()
            try:
                function(*args)
            except BaseException:
                self.restore()
                raise

    def _later(self, *call: Any) -> None:
        self._undo.append(call)

    def _preserve(self, value: Any) -> Iterable[Any]:
        """Gives the objects that this one leads to. None of the object's own code is run."""
        kind: Any = type(value)
        if kind in _CONTAINERS:
            return self._items(value)
        if kind is FunctionType:
            return self._function(value)
        if kind is MethodType:
            return value.__self__, value.__func__
        if kind is CellType:
            return self._field(value, CellType.cell_contents)
        if issubclass(kind, ModuleType | type):
            return self._namespace(value)
        if issubclass(kind, io.IOBase) or kind.__name__ == "_TemporaryFileWrapper":
            self._file(value)
            return ()
        if _is_left_alone(kind) or _has_workers(value):
            return ()
        parts = [kind, *self._items(value), *self._attributes(value)]
        self._hidden_state(value)
        if issubclass(kind, staticmethod | classmethod | property | functools.partial):
            parts += gc.get_referents(value)
        return parts

    def _function(self, function: FunctionType) -> Iterable[Any]:
        cells = function.__closure__ or ()
        parts = [*cells, function.__defaults__, function.__kwdefaults__]
        if is_library(function.__code__.co_filename):
            return [*parts, vars(function).get("__wrapped__")]
        for _, value in frameworks.parts(function):
            self._named.add(id(value))
            parts.append(value)
        scope = function.__globals__
        for name in set(frameworks.global_names(function.__code__)):
            self._later(_rebind, scope, name, scope.get(name, _MISSING))
        return [*parts, vars(function)]

    def _namespace(self, owner: Any) -> Iterable[Any]:
        """A class or module of the user's own."""
        is_class = isinstance(owner, type)
        module = sys.modules.get(owner.__module__) if is_class else owner
        scope = scope_of(module)
        is_main = scope.get("__name__") == "__main__"
        if not is_main and is_library(scope.get("__file__") or "<frozen "):
            return ()
        before = {name: value for name, value in vars(owner).items() if _is_state(name, value)}
        self._later(_reset_namespace, owner, before)
        return [*before.values(), *(owner.__bases__ if is_class else ())]

    def _items(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if not issubclass(kind, (dict, list, set, deque, tuple, frozenset)):
            return ()
        if value is sys.modules or (kind is dict and "__spec__" in value):
            return ()  # a module's globals
        items = items_of(value)
        if not issubclass(kind, (tuple, frozenset)):
            self._later(self._refill, value, items)
        return items if len(items) <= _MAX_ITEMS else ()

    def _refill(self, container: Any, before: list[Any]) -> None:
        now = items_of(container)
        if not now and not before:
            return
        first = before[: self.records.get(id(container))] if type(container) is dict else before
        if len(now) > len(first) and self._is_a_record(container, first, now):
            self.records[id(container)] = len(first)
            return
        if len(now) > len(before) and isinstance(container, dict):
            # A registry keeps what an import has added, since no import runs twice.
            pairs = zip(now[len(before) :: 2], now[len(before) + 1 :: 2], strict=True)
            before = before + [x for pair in pairs if self._is_imported(pair[1]) for x in pair]
        refill(container, before)

    def _is_a_record(self, container: Any, before: list[Any], now: list[Any]) -> bool:
        """A container that a function names, and has only added to, is how it reports to a test."""
        if id(container) not in self._named or id(container) in self._owned:
            return False
        old = set(map(id, before))
        if isinstance(container, set):
            has_only_grown = old <= set(map(id, now))
        else:
            has_only_grown = all(map(operator.is_, now, before))
        added = [item for item in now if id(item) not in old]
        return has_only_grown and not holds(added, self._is_made_up, self.seen)

    def _is_imported(self, value: Any) -> bool:
        is_code = issubclass(type(value), type | FunctionType)
        return is_code and value.__module__ not in self.modules

    def _is_made_up(self, value: Any) -> bool:
        """A float may be a guess at a tensor's value, and a file is in the scratch folder."""
        return issubclass(type(value), float | io.IOBase) or self.is_traced(value)

    def _attributes(self, value: Any) -> Iterable[Any]:
        kind: type = type(value)
        parts: list[Any] = []
        with contextlib.suppress(AttributeError):
            parts.append(object.__getattribute__(value, "__dict__"))
            self._owned.update(map(id, parts[0].values()))
            self._later(_reset_class, value, kind)
        for slot in _slots(kind):
            parts += self._field(value, slot)
        return parts

    def _field(self, owner: Any, descriptor: Any) -> list[Any]:
        value = _read(owner, descriptor)
        self._later(_write, owner, descriptor, value)
        return [value]

    def _file(self, file: Any) -> None:
        if type(file) is io.BytesIO and not file.closed:
            self._later(_rewrite, file, file.getvalue(), file.tell())
        else:
            self.files.append(file)

    def _hidden_state(self, value: Any) -> None:
        """What objects written in C keep."""
        kind, numpy, torch = type(value), sys.modules.get("numpy"), sys.modules.get("torch")
        undo = self._later
        if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
            undo(random.Random.setstate, value, random.Random.getstate(value))
        elif kind is bytearray:
            undo(_reset_bytes, value, bytes(value))
        elif kind in _ITERATORS and len(state := value.__reduce__()) > 2:
            undo(value.__setstate__, state[2])
        elif torch and issubclass(kind, torch._C.Generator):
            undo(value.set_state, value.get_state())
        elif numpy and kind is numpy.ndarray:
            self._array(value)
        elif "numpy.random" in sys.modules and numpy:
            if issubclass(kind, numpy.random.RandomState):
                undo(value.set_state, value.get_state(legacy=False))
            elif issubclass(kind, numpy.random.Generator):
                undo(setattr, value.bit_generator, "state", value.bit_generator.state)

    def _array(self, array: Any) -> None:
        fits = self._array_bytes + array.nbytes <= _MAX_ARRAY_BYTES
        if fits and array.flags.writeable and not array.dtype.hasobject:
            self._array_bytes += array.nbytes
            self._later(_reset_array, array, array.tobytes())


_ITERATORS = frozenset({type(iter([0])), type(iter((0,))), type(iter(range(0)))})


def holds(value: Any, test: Callable[[Any], bool], known: Container[int] = ()) -> bool:
    """Whether any data within a value passes the test. Code, and what is known, are not entered."""
    seen: set[int] = set()
    pending = [value]
    while pending:
        part = pending.pop()
        kind: type = type(part)
        is_code = issubclass(kind, type | ModuleType | FunctionType)
        if is_code or id(part) in seen or id(part) in known:
            continue
        if test(part):
            return True
        seen.add(id(part))
        if not _is_left_alone(kind):
            pending += gc.get_referents(part)
    return False


@functools.lru_cache(maxsize=1024)
def _is_left_alone(kind: type) -> bool:
    bases = [base for base in kind.__mro__ if base.__name__ not in ("Generic", "Protocol")]
    return any(f"{base.__module__}.".startswith(_LEFT_ALONE) for base in bases)


def _has_workers(value: Any) -> bool:
    """Whether other processes keep in step with an object, as with a data loader's iterator."""
    try:
        attributes = list(object.__getattribute__(value, "__dict__").values())
    except AttributeError:
        return False
    firsts = [each[0] for each in attributes if type(each) is list and each]
    return any(issubclass(type(each), BaseProcess) for each in firsts)


@functools.lru_cache(maxsize=1024)
def _slots(kind: type) -> list[Any]:
    declaring = [vars(base) for base in kind.__mro__ if "__slots__" in vars(base)]
    return [x for scope in declaring for x in scope.values() if type(x) is MemberDescriptorType]


def _is_state(name: str, value: Any) -> bool:
    """An imported submodule is no change to its package, and Dynamo removes its own globals."""
    if issubclass(type(value), ModuleType) or name.startswith(("__compiled_fn", "__resume_at")):
        return False
    return not name.startswith("__") or callable(value)


def _reset_namespace(owner: Any, before: dict[str, Any]) -> None:
    for name, value in list(vars(owner).items()):
        if name not in before and _is_state(name, value):
            delattr(owner, name)
    for name, value in before.items():
        if vars(owner).get(name, _MISSING) is not value:
            setattr(owner, name, value)


def _rebind(scope: dict[str, Any], name: str, value: Any) -> None:
    if value is _MISSING:
        scope.pop(name, None)
    else:
        scope[name] = value


def _reset_class(value: Any, kind: type) -> None:
    if type(value) is not kind:
        object.__setattr__(value, "__class__", kind)


def _read(owner: Any, descriptor: Any) -> Any:
    try:
        return descriptor.__get__(owner)
    except (AttributeError, ValueError):  # an empty slot, or an empty cell
        return _MISSING


def _write(owner: Any, descriptor: Any, value: Any) -> None:
    if _read(owner, descriptor) is value:
        return
    if value is _MISSING:
        descriptor.__delete__(owner)
    else:
        descriptor.__set__(owner, value)


def _rewrite(file: io.BytesIO, contents: bytes, position: int) -> None:
    if not file.closed:
        if file.getvalue() != contents:
            file.__init__(contents)  # type: ignore[misc]
        file.seek(position)


def _reset_bytes(array: bytearray, contents: bytes) -> None:
    if array != contents:
        array[:] = contents


def _reset_array(array: Any, contents: bytes) -> None:
    if array.nbytes == len(contents) and array.tobytes() != contents:
        array[...] = sys.modules["numpy"].frombuffer(contents, array.dtype).reshape(array.shape)
