"""Finds out whether a custom op takes some dtypes, by trying its own implementation.

An implementation in Python is traced, so it sees a GPU and needs no data. A compiled one is run on
tiny tensors on the CPU. Both happen in a forked child, which may crash, hang or change anything.

A trial can fail for many reasons: a missing device, the tiny shapes, the made-up values. So dtypes
are blamed only if the same trial gets further with other dtypes:

    half_attention(f32, f32, bf16)      "this kernel only supports f16 and bf16"
    half_attention(bf16, bf16, bf16)    passes, so the first two operands should be bf16
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from ... import evaluation
from ...isolation.forks import in_child
from ..execution import ONLY_ON_THE_CPU
from ..handlers.tensors import convert
from ..nesting import mapped, tensors_in
from . import dispatcher

if TYPE_CHECKING:
    from ..mode import Mode

Dtypes = tuple[Any, ...]  # one for each operand
Trial = Callable[[Dtypes], str]
"""Gives the message with which the op fails on these dtypes, or nothing."""

_SECONDS = 20
_MAX_ALTERNATIVES = 64
_MAX_ELEMENTS = 1 << 14
_TINY_SIZE = 8
_OF_DTYPES = re.compile(
    r"dtype|(scalar|data|same|input).?type|\b(b?float\d*|b?fp?\d+|half|double|long|u?int\d+)\b",
    re.I,
)
_OF_DEVICES = re.compile(r"cuda|device|gpu|driver", re.I)


class Refusal(NamedTuple):
    message: str
    dtypes: Dtypes  # that it takes instead


def find_refusal(
    mode: Mode, op: Any, args: Any, kwargs: Any, dtypes: Dtypes, prevailing: Any
) -> Refusal | None:
    """`dtypes` are those with which the operands reach the kernel."""
    kernel = dispatcher.python_kernel(op)
    if not kernel and not dispatcher.runs_on_cpu(op):
        return None

    def search() -> Refusal | None:
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        if not kernel or dispatcher.has_kernel(op, "AutocastCUDA"):
            torch.set_autocast_enabled("cuda", False)
        if kernel:
            return _search(lambda x: _trace(mode, kernel, args, kwargs, x), dtypes, prevailing)
        found = _search(lambda x: _run(op, args, kwargs, x), dtypes, prevailing)
        is_sure = found and _OF_DTYPES.search(found.message)
        return found if found and is_sure and not ONLY_ON_THE_CPU.search(found.message) else None

    return in_child(search, _SECONDS)


def _search(trial: Trial, given: Dtypes, prevailing: Any) -> Refusal | None:
    message = trial(given)
    if not message:
        return None
    # An op may test its dtypes first, and then stop because the device is only pretended.
    names_dtypes = _OF_DTYPES.search(message) and not _OF_DEVICES.search(message)

    def gets_further(dtypes: Dtypes) -> bool:
        other = trial(dtypes)
        is_of_devices = _OF_DEVICES.search(other) and not _OF_DTYPES.search(other)
        return not other or bool(names_dtypes and is_of_devices)

    alternatives = dict.fromkeys(x for x in _alternatives(given, prevailing) if x != given)
    found = next(filter(gets_further, itertools.islice(alternatives, _MAX_ALTERNATIVES)), None)
    if not found:
        return None
    for index, dtype in enumerate(given):  # takes back each cast that is not needed
        fewer = (*found[:index], dtype, *found[index + 1 :])
        found = fewer if fewer not in (found, given) and gets_further(fewer) else found
    return Refusal(message, found)


def _alternatives(given: Dtypes, prevailing: Any) -> Iterator[Dtypes]:
    """The likeliest first: one dtype for all floats or all integers, and then single casts."""
    usual = (torch.bfloat16, torch.float16, torch.float32)
    floats = list(dict.fromkeys([prevailing, *(x for x in given if x.is_floating_point), *usual]))
    integers = [torch.int32, torch.int64, torch.bool]
    for exact, inexact in itertools.product([None, *integers], [None, *floats]):
        yield tuple((inexact if x.is_floating_point else exact) or x for x in given)
    for dtype, index in itertools.product([*floats, *integers], range(len(given))):
        yield (*given[:index], dtype, *given[index + 1 :])


def _failure_of(call: Callable[[], Any]) -> str:
    try:
        call()
    except Exception as error:  # noqa: BLE001 - any failure is an answer
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return ""


def _with(change: Callable[[Any, Any], Any], operands: Any, dtypes: Sequence[Any]) -> Any:
    remaining = iter(dtypes)
    return mapped(lambda meta: change(meta, next(remaining)), operands)


def _trace(mode: Mode, kernel: Any, args: Any, kwargs: Any, dtypes: Dtypes) -> str:
    trace = mode.tracer.trace
    cast, named = _with(lambda x, dtype: convert(mode, x, dtype), (args, kwargs), dtypes)
    first = len(trace.statements)
    with mode.from_the_top(), mode:
        failure = _failure_of(lambda: kernel(*cast, **named))
    refused = evaluation.of(trace).refused
    for statement in trace.statements[first:]:
        if statement in refused:
            return f"a dtype error in the {statement.op} at {statement.location}"
    return failure


def _run(op: Any, args: Any, kwargs: Any, dtypes: Dtypes) -> str:
    """Integers are zeros, which are valid indices, and floats are ones."""
    is_small = all(meta.numel() <= _MAX_ELEMENTS for meta in tensors_in((args, kwargs)))

    def tiny(meta: Any, dtype: Any) -> Any:
        shape = [size if is_small else min(size, _TINY_SIZE) for size in meta.shape]
        return torch.full(shape, int(meta.is_floating_point()), device="cpu").to(dtype)

    real, named = _with(tiny, (args, kwargs), dtypes)
    return _failure_of(lambda: op(*real, **named))
