"""Ops that are checked by a row of text, and cannot run (signature.h)."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any, NamedTuple

from .builder import Builder, Rules, dtypec_argument, dtypec_result
from .library import Fallible, LibraryError, Status, array, encode, sized
from .runtime import DTYPE_CODES


class dtypec_signature_call(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("op", c_char_p),
        ("rows", c_char_p),
        ("arguments", POINTER(dtypec_argument)),
        ("count", c_size_t),
        ("is_backward", c_int),
        ("is_preview", c_int),
        ("gradients", POINTER(c_int)),
    )


_validate = Fallible("dtypec_signature_validate", c_char_p)
_find = Fallible("dtypec_signature_find", c_int, c_char_p, POINTER(c_int), POINTER(c_int))
_apply = Fallible(
    "dtypec_builder_apply_signature",
    *(c_void_p, c_uint64, POINTER(dtypec_signature_call), POINTER(dtypec_result), c_size_t),
)


class Found(NamedTuple):
    has_rows: bool
    has_backward: bool


class Answer(NamedTuple):
    results: list[dtypec_result]
    refusal: str  # the finding's message, or nothing


def validate(rows: str) -> None:
    """Raises ValueError unless the text is one or more rows."""
    status, message = _validate.attempt(encode(rows))
    if status:
        raise ValueError(message)


@functools.cache
def find(rules: str, op: str) -> Found:
    has_rows, has_backward = c_int(), c_int()
    _find(Rules[rules], encode(op), has_rows, has_backward)
    return Found(bool(has_rows.value), bool(has_backward.value))


def apply(
    builder: Builder,
    site: int,
    arguments: Sequence[dtypec_argument],
    types: Sequence[tuple[str, Sequence[int]]],
    gradients: Sequence[bool],
    **fields: Any,
) -> Answer | None:
    """None if no row fits. `types` has each result's dtype and shape, and `fields` the call's."""
    results = (dtypec_result * len(types))()
    for result, (dtype, shape) in zip(results, types, strict=True):
        result.dtype, result.rank = DTYPE_CODES[dtype], len(shape)
        result.shape[: len(shape)] = shape
    given = array(dtypec_argument, arguments)
    fields["gradients"] = array(c_int, gradients) if gradients else None
    call = sized(dtypec_signature_call, arguments=given, count=len(arguments), **fields)
    status, message = _apply.attempt(builder.handle, site, call, results, len(types))
    if status == Status.DTYPEC_UNSUPPORTED:
        return None
    if status not in (Status.DTYPEC_OK, Status.DTYPEC_BAD_MODEL):
        raise LibraryError(message, status)
    return Answer(list(results), message)
