"""Tells which framework a call is written for, without importing either."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .options import Job, PerRank
from .source import PACKAGE

_DEPTH = 4


def is_jax(job: Job) -> bool:
    """The tensors and modules in the call decide, and else the names that the function uses."""
    if "torch" not in sys.modules or "jax" not in sys.modules:
        return "jax" in sys.modules
    for package in _packages([*job.args, *job.kwargs.values(), job.function], 0):
        if package in ("torch", "jax", "jaxlib"):
            return package != "torch"
    return False


def _packages(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, ModuleType):
        yield value.__name__.partition(".")[0]
        return
    yield from (str(kind.__module__).partition(".")[0] for kind in type(value).__mro__)
    if isinstance(value, FunctionType):
        yield str(value.__module__).partition(".")[0]
    for _, part in parts(value) if depth < _DEPTH else ():
        yield from _packages(part, depth + 1)


def parts(value: Any) -> list[tuple[str, Any]]:
    """What a container holds, an object has or a function refers to, each with its name."""
    if isinstance(value, dict):
        return [(str(key), item) for key, item in value.items()]
    if isinstance(value, tuple | list):
        names = getattr(value, "_fields", None) or map(str, range(len(value)))
        return list(zip(names, value, strict=False))
    if isinstance(value, PerRank):
        return [("", value.values)]
    if isinstance(value, functools.partial):
        return [("", value.func), ("", value.args), *value.keywords.items()]
    if inspect.ismethod(value):
        return [("", value.__self__), ("", value.__func__)]
    if isinstance(value, FunctionType):
        return _references(value)
    if isinstance(value, type | ModuleType):
        return []
    return list(getattr(value, "__dict__", {}).items())


def _references(function: FunctionType) -> list[tuple[str, Any]]:
    found = []
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found.append((name, cell.cell_contents))
        except ValueError:  # the variable has not been set yet
            continue
    used = dict.fromkeys(global_names(function.__code__))
    return found + [
        (name, function.__globals__[name]) for name in used if name in function.__globals__
    ]


def global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from global_names(constant)


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return []


def keyword_names(function: Any) -> set[str]:
    """The keywords that a function, or a module's `forward`, takes by name."""
    parameters = _parameters(function.forward if hasattr(type(function), "forward") else function)
    return {x.name for x in parameters if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)}


def argument_names(function: Any, count: int) -> list[str]:
    """What the function calls its first positional arguments."""
    names = [each.name for each in _parameters(function) if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return names[:count] + [f"arg{index}" for index in range(len(names), count)]


def named_arguments(job: Job) -> dict[str, Any]:
    """By the names that the function, or a module's `forward`, has for them."""
    function: Any = job.function
    is_module = hasattr(type(function), "forward")
    names = argument_names(function.forward if is_module else function, len(job.args))
    return dict(zip(names, job.args, strict=True)) | dict(job.kwargs)


@functools.cache
def _folder(package: str) -> str:
    return f"{Path(str(sys.modules[package].__file__)).parent}/"


def is_internal(file: str) -> bool:
    """Whether a file belongs to a framework, or to this package."""
    folders = [_folder(name) for name in ("torch", "jax") if name in sys.modules]
    return file.startswith((PACKAGE, "<frozen importlib", *folders)) or file.endswith(
        "/contextlib.py"
    )
