"""Functions that a C++ or CUDA extension exposes through pybind11.

pybind11 starts each docstring with the signature, as in `scale(arg0: torch.Tensor) -> None`. That
tells which modules take tensors, and how many a function returns. It does not tell their types, so
each result is guessed to be like the first operand.
"""

from __future__ import annotations

import dis
import functools
import re
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from types import ModuleType
from typing import Any

import torch

from ... import user_signatures
from ...isolation.hooks import Handler, Hook, Table, each, scope_of
from ...isolation.sandbox import Sandbox
from ..handlers.storage import is_pretended_address
from ..nesting import tensors_in
from ..tracer import Tracer
from ..untraced import current_tracer
from ..values import is_traced
from . import trust
from .signed import short_name

_SIGNATURE = re.compile(r"^(?:\d+\. )?\w+\(.*\) -> (.*)$", re.MULTILINE)
_TENSOR = re.compile(r"\b(torch\.|at::)Tensor\b")
_NATIVE = ("builtin_function_or_method", "instancemethod")
_PLAIN_RESULTS = {"int": 0, "float": 0.0, "bool": False, "str": ""}
_SUFFIXES = tuple(EXTENSION_SUFFIXES)
_UNBUILT = "?"  # the result of a function that was never compiled
_searched: dict[str, list[str]] = {}  # the paths to hook, by the module's file


def hooks_of_imported() -> Table:
    table: dict[str, Handler] = {}
    for name, module in list(sys.modules.items()):
        file = scope_of(module).get("__file__")
        if isinstance(file, str) and file.endswith(_SUFFIXES):
            if file not in _searched:
                _searched[file] = [path for path, _, _ in _functions(module)]
            table |= {f"{name}:{path}": _call for path in _searched[file]}
    return table


def _functions(module: Any) -> list[tuple[str, Any, str]]:
    """The path, owner and name of each, if any takes tensors. The rest may take their addresses."""
    if module.__name__.partition(".")[0] in ("torch", "functorch"):
        return []
    found = list(_natives(module, ""))
    docstrings = (vars(owner)[name].__doc__ or "" for _, owner, name in found)
    return found if any(map(_TENSOR.search, docstrings)) else []


def _natives(owner: Any, prefix: str) -> Iterator[tuple[str, Any, str]]:
    for name, value in list(vars(owner).items()):
        if name.startswith("__") and name != "__call__":
            continue
        kind = type(value).__name__
        is_submodule = kind == "module" and value.__name__.startswith(f"{owner.__name__}.")
        if kind in _NATIVE and _SIGNATURE.search(value.__doc__ or ""):
            yield prefix + name, owner, name
        elif is_submodule or (kind == "pybind11_type" and isinstance(owner, ModuleType)):
            yield from _natives(value, f"{prefix}{name}.")


def _imported(sandbox: Sandbox, function: Any, loader: Any, module: Any) -> None:
    function(loader, module)
    for _, owner, name in _functions(module):
        sandbox.patches.attribute(owner, name, Hook(vars(owner)[name], _call))


def _call(sandbox: Sandbox, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    tracer, tensors = current_tracer(), tensors_in((args, kwargs))
    has_no_data = any(tracer or is_traced(tensor) or tensor.is_meta for tensor in tensors)
    if not has_no_data and not any(map(is_pretended_address, [*args, *kwargs.values()])):
        return function(*args, **kwargs)
    if not tracer:
        raise NotImplementedError(f"{function.__name__} is compiled, and meta tensors have no data")
    # A function with overloads has `(*args, **kwargs)` on its first line, and no result there.
    returned = _SIGNATURE.findall(function.__doc__)[0]
    return _stand_in(tracer, user_signatures.name_of(function), returned, args, kwargs)


def _stand_in(tracer: Tracer, path: str, returned: str, args: Any, kwargs: Any) -> Any:
    """One that returns tensors is taken to leave its operands alone."""
    kernels, name, tensors = tracer.mode.kernels, short_name(path), tensors_in((args, kwargs))
    rows, gives_tensors = kernels.rows_for(path), bool(_TENSOR.search(returned))
    trust.record(tracer, name, tensors, [] if gives_tensors else tensors, is_counted=not rows)
    if not rows:
        like = functools.partial(trust.result_like, tracer, name)
        return _results(tracer, name, returned, tensors, like)
    with torch._C.DisableTorchFunction():
        fakes = list(map(tracer.fake, tensors))
        results = _results(tracer, name, returned, fakes, torch.empty_like)
    if tensors_in(results):
        return kernels.apply(name, rows, args, kwargs, lambda: results)
    kernels.check(name, rows, args, kwargs)
    return results


def _results(
    tracer: Tracer, name: str, returned: str, tensors: list[Any], like: Callable[[Any], Any]
) -> Any:
    def result(kind: str) -> Any:
        if kind.strip() in _PLAIN_RESULTS:
            tracer.guess(f"{name} is not run; its result is taken to be 0")
        if not tensors or not (_TENSOR.search(kind) or kind == _UNBUILT):
            return _PLAIN_RESULTS.get(kind.strip())
        tracer.guess(f"{name} is not run; its result is taken to be like its first tensor")
        return like(tensors[0])

    container, _, items = returned.partition("[")
    count = _count_unpacked(tracer)
    if container.lower() == "tuple":
        return tuple(map(result, items.removesuffix("]").split(",")))
    if container.lower() == "list" or (returned == _UNBUILT and count):
        return [result(returned) for _ in range(count or len(tensors))]
    return result(returned)


def _count_unpacked(tracer: Tracer) -> int:
    """How many results the caller expects, if it is written `a, b = function(...)`; else 0."""
    for frame in tracer.frames()[:1]:
        later = (x for x in dis.get_instructions(frame.f_code) if x.offset > frame.f_lasti)
        following = next(later, None)
        if following and following.opname == "UNPACK_SEQUENCE":
            return int(following.argval)
        if following and following.opname == "UNPACK_EX":
            return sum(divmod(following.argval, 256))
    return 0


class _Unbuilt(ModuleType):
    """Stands for an extension whose CUDA sources the script would have compiled."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return functools.partial(self._call, name)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        tracer = current_tracer()
        if not tracer:
            raise NotImplementedError(f"{self.__name__} was not compiled, as dtypec was checking")
        return _stand_in(tracer, f"{self.__name__}.{name}", _UNBUILT, args, kwargs)


def _build(sandbox: Sandbox, function: Any, /, name: str, *args: Any, **kwargs: Any) -> Any:
    """Without the CUDA toolkit, only plain C++ can be compiled."""
    is_inline = function.__name__ == "load_inline"
    if is_inline:
        needs_cuda = kwargs.get("cuda_sources", args[1:2] and args[1])
    else:
        needs_cuda = re.search(r"\.cuh?\b", str(kwargs.get("sources", args[:1])))
    if needs_cuda and kwargs.get("is_python_module", True):
        return _Unbuilt(name)
    return function(name, *args, **kwargs)


HOOKS: Table = {
    "importlib.machinery:ExtensionFileLoader.exec_module": _imported,
    **each("torch.utils.cpp_extension", "load load_inline", _build),
}
