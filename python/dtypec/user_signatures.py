"""The signatures that users give to their own kernels. docs/kernels.md is the guide.

The library parses and applies a row. This module only knows which rows are for which name.
"""

from __future__ import annotations

import functools
import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from .binding.signature import validate

Signatures = Mapping[str, str]
"""The rows of each kernel, by its name."""
Source = str | os.PathLike[str]
Caller = Callable[[str, str, Callable[..., Any], Any, Any], Any]
"""Calls a function in a trace. It takes a name, rows, the function and its arguments."""

_Kernel = TypeVar("_Kernel")
_ROW_START = re.compile(r"^(?=[^\s#)])", re.MULTILINE)

declared: dict[str, str] = {}  # by the decorator
callers: list[Caller] = []  # one for each trace that is running


def read(sources: Source | Iterable[Source]) -> Signatures:
    """A str holds rows, and a path names a file of them. Raises ValueError for a bad row."""
    found: dict[str, str] = {}
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        try:
            rows = _rows_in(source if isinstance(source, str) else Path(source).read_text("utf-8"))
        except ValueError as error:
            place = "signatures" if isinstance(source, str) else os.fspath(source)
            raise ValueError(f"{place}: {error}") from None
        for row in rows:
            for name in re.sub(r"#.*", "", row).partition("(")[0].split():
                found[name] = f"{found.get(name, '')}{row}\n"
    return found


def _rows_in(text: str) -> list[str]:
    """Only a row's first line is not indented, once the indent of the whole text is removed."""
    if "\0" in text:
        raise ValueError("a signature cannot hold a NUL")
    if not re.sub(r"#.*", "", text).strip():
        return []
    validate(text)
    rows = _ROW_START.split(inspect.cleandoc(f"\n{text}"))
    rows = [row for row in rows if re.sub(r"#.*", "", row).strip()]
    for row in rows:
        try:
            validate(row)
        except ValueError:
            raise ValueError(f"the lines after `{row.splitlines()[0]}` must be indented") from None
    return rows


def key_for(signatures: Signatures, name: str) -> str:
    """The name of the rows for "package.module.kernel", which may leave out its start."""
    steps = name.split(".")
    endings = (".".join(steps[start:]) for start in range(len(steps)))
    return next((each for each in endings if each in signatures), "")


def name_of(kernel: Any) -> str:
    """ "namespace::op" for an op of torch.library, and otherwise where it is defined."""
    kernel = getattr(kernel, "_opoverload", kernel)
    kernel = getattr(kernel, "overloadpacket", kernel)
    if hasattr(kernel, "_qualified_op_name"):
        return str(kernel._qualified_op_name)
    while not inspect.isroutine(kernel) and hasattr(kernel, "fn"):  # Triton's, perhaps autotuned
        kernel = kernel.fn
    if not hasattr(kernel, "__qualname__"):
        raise TypeError(f"a signature is for a function, an op or a kernel, not {kernel!r}")
    name = kernel.__name__ if inspect.isbuiltin(kernel) else kernel.__qualname__
    return f"{kernel.__module__}.{name}"


def signature(row: str) -> Callable[[_Kernel], _Kernel]:
    """A decorator that says which dtypes a kernel takes. Outside a check it does nothing.

        @dtypec.signature("(x: T, weight: T|f32) -> T; T: f16|bf16")
        def rms_norm(x, weight): ...

    It takes a function, compiled or not, a `torch.library` op, a Triton kernel or a `Function`.
    """
    rows = f"kernel{row}" if row.lstrip().startswith("(") else row
    validate(rows)

    def decorate(kernel: Any) -> Any:
        name = name_of(kernel)
        if not inspect.isfunction(kernel):
            declared[name] = rows
            return kernel

        @functools.wraps(kernel)
        def call(*args: Any, **kwargs: Any) -> Any:
            if callers:
                return callers[-1](name, rows, kernel, args, kwargs)
            return kernel(*args, **kwargs)

        return call

    return decorate
