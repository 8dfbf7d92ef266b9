"""The table of translations: for each PyTorch op, the model language's words for it.

A translation takes a Call and then the op's own arguments, with a Term for each tensor. It returns
an expression for each tensor of the result. An in-place op is translated as its plain form,
unless the table has its own name, as it has `normal_`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from .. import language
from ..language import Term, UntranslatableError
from ..translation import Translation

_Function = TypeVar("_Function", bound=Translation)
_TORCH_DTYPES = {short: getattr(torch, long) for long, short in language.DTYPES.items()}


@dataclass(frozen=True)
class Rule:
    translate: Translation
    # It is spelled with ops that autocast treats otherwise, so autocast's casts are written out.
    is_formula: bool = False
    is_view: bool = False
    is_random: bool = False
    # Its result has the first operand's dtype, so the in-place form needs no dt_in_place.
    is_write: bool = False


RULES: dict[str, Rule] = {}


def translates(names: str, **traits: bool) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        RULES.update(dict.fromkeys(names.split(), Rule(function, **traits)))
        return function

    return register


def call_overload(translate: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """An op has overloads that its translation does not take. Any other TypeError is a bug."""
    try:
        return translate(*args, **kwargs)
    except TypeError:
        if _takes(translate, args, kwargs):
            raise
    raise UntranslatableError


def _takes(translate: Translation, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether the arguments fit the signature, with a real number wherever it asks for one."""
    signature = inspect.signature(translate)
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError:
        return False
    return all(
        isinstance(value, int | float)
        for name, value in given.items()
        if signature.parameters[name].annotation in ("int", "float")
    )


def torch_dtype(name: str) -> Any:
    """PyTorch's dtype, from the model language's name for it."""
    return _TORCH_DTYPES[name]


def require_axes(x: Term) -> None:
    """PyTorch takes `dim=0` of a 0-d tensor, and the model language does not."""
    if not x.rank:
        raise UntranslatableError


def converted(x: Any, dtype: Any) -> Any:
    """An operand, after an op's `dtype=` argument."""
    if dtype is None or language.dtype_name(dtype) == x.dtype:
        return x
    name = language.dtype_name(dtype)
    return Term(language.cast(x, name), name, x.shape)


def widened(x: Term) -> Term:
    """An operand in the dtype that PyTorch's kernels compute in."""
    return Term(language.cast(x, "f32"), "f32", x.shape) if x.dtype in ("f16", "bf16") else x


def listed(value: Any, count: int = 1) -> tuple[int, ...]:
    """An argument that is a number for each axis, or one for all."""
    values = tuple(value) if isinstance(value, tuple | list) else (value,)
    return values * count if len(values) == 1 else values


def spread(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Arguments that come one by one, or as one sequence."""
    return tuple(values[0]) if len(values) == 1 and isinstance(values[0], tuple | list) else values
