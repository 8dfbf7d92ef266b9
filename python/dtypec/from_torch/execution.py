"""Runs an op on fake tensors, for the shapes and strides of its results.

Dtypes are for the builder to judge: meta kernels pass most of what a GPU refuses, and autocast does
not reach them. So where the operands' dtypes do not suit the op, they are cast until they do.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any

import torch

from . import guesses
from .nesting import ATOMS, mapped, tensors_in
from .table import Rule

# The last is a slip in the meta kernels of nearest resizing, which an empty batch meets.
_NEEDS_VALUES = re.compile(
    r"meta|data.dependent|output_size|fake impl|not allocated|cond must be a bool", re.IGNORECASE
)
# A GPU's kernels mostly have these dtypes, whether or not the CPU's do.
ONLY_ON_THE_CPU = re.compile(r"not implemented for '(Half|BFloat16|Float8\w+)'")
_OF_DTYPES = re.compile(r"type|not implemented for|BoolTensor|integral", re.IGNORECASE)
_MAX_INVENTED_ELEMENTS = 1 << 26
_RARER_DTYPES = (torch.float32, torch.int32, torch.int8, torch.complex64, torch.float8_e4m3fn)
_REFUSALS = (RuntimeError, TypeError, LookupError, ValueError, AssertionError)


@dataclass
class Invocation:
    name: str  # without the underscore of an in-place op
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    rule: Rule | None
    target: Any  # the operand that is written to, or None
    rows: str = ""  # a user's signature for it
    operands: list[Any] = field(init=False)

    def __post_init__(self) -> None:
        self.operands = tensors_in(self.args)
        if self.kwargs:
            self.operands += tensors_in(self.kwargs)

    @property
    def is_view(self) -> bool:
        return bool(self.rule and self.rule.is_view)

    @property
    def description(self) -> Hashable:
        """Its arguments, with only the type of each tensor."""
        return describe(self.args), describe(tuple(self.kwargs.items())) if self.kwargs else ()

    @property
    def requested_dtype(self) -> Any:
        return self.args[1] if self.name == "to" else self.kwargs.get("dtype")

    @property
    def needs_gradient(self) -> bool:
        return torch.is_grad_enabled() and any(meta.requires_grad for meta in self.operands)

    def with_operand(self, old: Any, new: Any) -> Invocation:
        args, kwargs = mapped(lambda x: new if x is old else x, (self.args, self.kwargs))
        return replace(self, args=args, kwargs=kwargs)

    def with_operands(self, change: Callable[[Any], Any], **more: Any) -> Any:
        return self.function(*mapped(change, self.args), **mapped(change, self.kwargs) | more)


@dataclass
class Outcome:
    result: Any
    refusal: str = ""  # what PyTorch said of the operands' dtypes
    mixes_floats: bool = False  # that refusal was only of floats of several dtypes
    common_dtype: Any = None
    reads_values: bool = False  # it failed on meta tensors
    concretes: Any = None  # the result on the CPU, if it took values to get its shape
    differentiable: tuple[int, ...] = ()  # the results that need a node, by their indices
    saved: tuple[int, ...] = ()  # the operands that autograd saves, likewise; -1 is anything else

    def tensors(self, invocation: Invocation) -> list[Any]:
        return tensors_in(self.result) if invocation.target is None else [invocation.target]


class Executor:
    """Meta kernels are slow, and a model's layers are alike, so fresh results are remembered."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Outcome] = {}

    def run(self, invocation: Invocation, prevailing: Any) -> Outcome:
        if not invocation.rule or invocation.is_view or invocation.target is not None:
            return _run(invocation, prevailing)
        key = invocation.function, invocation.description, prevailing, invocation.needs_gradient
        known = self._known.get(key)
        if known:
            return replace(known, result=_fresh_like(known.result))
        outcome = _run(invocation, prevailing)
        result = outcome.result
        is_fresh = isinstance(result, torch.Tensor) and not any(
            torch._C._is_alias_of(result, operand) for operand in invocation.operands
        )
        if is_fresh and outcome.concretes is None:
            self._known[key] = replace(outcome, result=_fresh_like(result))
        return outcome


def describe(value: Any) -> Hashable:
    kind = type(value)
    if kind is not tuple and isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.stride(), value.requires_grad
    if isinstance(value, (tuple, list)):
        return tuple([(type(x), x) if type(x) in ATOMS else describe(x) for x in value])
    return kind, value if kind in ATOMS else repr(value)


def _fresh_like(meta: Any) -> Any:
    return torch.empty_strided(meta.shape, meta.stride(), dtype=meta.dtype, device="meta")


def _run(invocation: Invocation, prevailing: Any) -> Outcome:
    """Autograd watches, so that views get their nodes. Other results are left without any."""
    if not invocation.needs_gradient:
        return _run_for_shapes(invocation, prevailing)
    if invocation.target is not None and not invocation.is_view:
        with torch.no_grad():
            outcome = _run_for_shapes(invocation, prevailing)
        outcome.differentiable = (0,) * is_differentiable(invocation.target)
        return outcome
    with _saved_tensors() as saved:
        outcome = _run_for_shapes(invocation, prevailing)
    outcome.saved = tuple(_index_of_alias(x, invocation.operands) for x in saved)
    # A function of this package's may only make up results of the right shapes.
    is_native = not (outcome.reads_values or outcome.refusal or _is_python(invocation.function))
    results = outcome.tensors(invocation)
    fresh = {id(x): x.detach() for x in results if _index_of_alias(x, invocation.operands) < 0}
    outcome.differentiable = tuple(
        index
        for index, x in enumerate(results)
        if id(x) in fresh and (x.requires_grad if is_native else is_differentiable(x))
    )
    outcome.result = mapped(lambda x: fresh.get(id(x), x), outcome.result)
    return outcome


def _with_one_gradient(invocation: Invocation) -> Invocation:
    """Autograd refuses to differentiate some operands, such as a running mean. That says nothing of
    dtypes, so the op is run as if only its first operand needed a gradient."""
    first = invocation.operands[0]
    args, kwargs = mapped(
        lambda x: x if x is first else x.detach(), (invocation.args, invocation.kwargs)
    )
    return replace(invocation, args=args, kwargs=kwargs)


def is_differentiable(meta: Any) -> bool:
    dtype = meta.dtype
    return bool(dtype.is_floating_point or dtype.is_complex)


def _is_python(function: Any) -> bool:
    return isinstance(function, FunctionType | functools.partial)


def _index_of_alias(meta: Any, operands: list[Any]) -> int:
    return next((i for i, each in enumerate(operands) if torch._C._is_alias_of(meta, each)), -1)


@contextlib.contextmanager
def _saved_tensors() -> Iterator[list[Any]]:
    """Collects what autograd saves, and keeps that from the hooks of a checkpoint."""
    saved: list[Any] = []

    def pack(meta: Any) -> Any:
        saved.append(meta.detach())
        return saved[-1]

    if torch._C._autograd._saved_tensors_hooks_is_enabled():
        with torch.autograd.graph.saved_tensors_hooks(pack, lambda meta: meta):
            yield saved
    else:
        yield saved


def _run_for_shapes(invocation: Invocation, prevailing: Any) -> Outcome:
    common = _common_dtype(invocation, prevailing)
    try:
        outcome = Outcome(invocation.with_operands(lambda x: x))
    except _REFUSALS as error:
        wanted = {id(x) for x in invocation.operands if x.requires_grad}
        if len(wanted) > 1 and "is not differentiable with respect to" in str(error):
            return _run_for_shapes(_with_one_gradient(invocation), prevailing)
        if _NEEDS_VALUES.search(str(error)):
            outcome = _run_on_values(invocation, error)
        else:
            outcome = _run_with_casts(invocation, common, error)
    outcome.common_dtype = common
    return outcome


def _common_dtype(invocation: Invocation, prevailing: Any) -> Any:
    """The dtype that the op's floats were most likely all meant to have."""
    if invocation.target is not None and invocation.target.is_floating_point():
        return invocation.target.dtype
    floats = [x.dtype for x in invocation.operands if x.is_floating_point()]
    return prevailing if prevailing in floats or not floats else floats[-1]


def _run_with_casts(invocation: Invocation, common: Any, error: Exception) -> Outcome:
    """If no casts help, the fault is in the shapes, and the traced code gets the error."""

    def attempt(casts: dict[int, Any]) -> Any:
        return invocation.with_operands(lambda x: x.to(casts[id(x)]) if id(x) in casts else x)

    for index, casts in enumerate(_casts(invocation.operands, common)):
        try:
            result = attempt(casts)
        except _REFUSALS:
            continue
        result = result if invocation.target is None else invocation.target
        refusal = str(error).partition("\n")[0] or type(error).__name__
        return Outcome(result, refusal, mixes_floats=index == 0)
    raise error


def _casts(operands: list[Any], common: Any) -> Iterator[dict[int, Any]]:
    """New dtypes to try, by the operands' ids. The first gives all the floats one dtype."""
    floats = {id(x): common for x in operands if x.is_floating_point()}
    yield floats
    for dtype in (common, torch.int64, torch.bool, torch.float32):
        for operand in reversed(operands):
            yield {id(operand): dtype}
            yield floats | {id(operand): dtype}
        yield {id(x): dtype for x in operands}
    for dtype in _RARER_DTYPES:
        for own in dict.fromkeys(x.dtype for x in operands):
            yield {id(x): dtype for x in operands if x.dtype == own}
        yield from ({id(x): dtype} for x in operands)


def _run_on_values(invocation: Invocation, error: Exception) -> Outcome:
    """For an op whose shape depends on values, or that has no meta kernel."""
    if any(x.numel() > _MAX_INVENTED_ELEMENTS for x in invocation.operands):
        raise error

    on_cpu = {"device": "cpu"} if "device" in invocation.kwargs else {}
    args, kwargs = mapped(guesses.values_or_invented, (invocation.args, invocation.kwargs))
    real = replace(invocation, args=args, kwargs=kwargs | on_cpu, target=None)
    try:
        outcome = Outcome(real.with_operands(lambda x: x))
    except _REFUSALS as refusal:
        if not _OF_DTYPES.search(str(refusal)):  # a cast would also change the values
            raise
        outcome = _run_with_casts(real, torch.float32, refusal)
        if ONLY_ON_THE_CPU.search(outcome.refusal):
            own = _common_dtype(invocation, None)
            outcome = Outcome(
                mapped(lambda x: x.to(own) if x.is_floating_point() else x, outcome.result)
            )
    outcome.reads_values = True
    if invocation.target is not None:
        return replace(outcome, result=invocation.target)
    result = mapped(lambda x: torch.empty_like(x, device="meta"), outcome.result)
    return replace(outcome, result=result, concretes=outcome.result)
