"""What a builder is told about stored tensors, optimizers and scalers (training.h)."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from enum import IntEnum
from typing import Any

from .builder import Builder, dtypec_argument
from .library import Fallible, array, encode, sized


class StoredKind(IntEnum):
    DTYPEC_STORED_UNKNOWN = 0
    DTYPEC_STORED_PARAMETER = 1
    DTYPEC_STORED_BUFFER = 2


class Kernel(IntEnum):
    DTYPEC_KERNEL_SINGLE_TENSOR = 0
    DTYPEC_KERNEL_FOREACH = 1
    DTYPEC_KERNEL_FUSED = 2


class dtypec_stored(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("value", c_uint64),
        ("name", c_char_p),
        ("kind", c_int),
        ("sample", POINTER(c_double)),
        ("sample_count", c_size_t),
    )


class dtypec_step(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("site", c_uint64),
        ("algorithm", c_char_p),
        ("kernel", c_int),
        ("name", c_char_p),
        ("parameter", c_uint64),
        ("gradient", c_uint64),
        ("states", POINTER(dtypec_argument)),
        ("state_count", c_size_t),
        ("lr", c_double),
        ("eps", c_double),
        ("momentum", c_double),
        ("constructor", c_uint64),
        ("optimizer", c_char_p),
    )


_hint_stored = Fallible("dtypec_builder_hint_stored", c_void_p, POINTER(dtypec_stored))
_hint_skipped = Fallible("dtypec_builder_hint_skipped", c_void_p, c_uint64, c_uint64)
_step = Fallible("dtypec_builder_step", c_void_p, POINTER(dtypec_step))
_unscale = Fallible(
    "dtypec_builder_unscale", c_void_p, c_uint64, c_char_p, c_uint64, c_uint64, c_int
)


def hint_stored(
    builder: Builder, value: int, name: str, kind: StoredKind, sample: Sequence[float]
) -> None:
    elements = {"sample": array(c_double, sample), "sample_count": len(sample)}
    stored = sized(dtypec_stored, value=value, name=encode(name), kind=kind, **elements)
    _hint_stored(builder.handle, stored)


def hint_skipped(builder: Builder, value: int, count: int) -> None:
    _hint_skipped(builder.handle, value, count)


def step(builder: Builder, states: Sequence[dtypec_argument], **fields: Any) -> None:
    """Takes the other fields of dtypec_step. An error of the model goes into the report."""
    listed = {"states": array(dtypec_argument, states), "state_count": len(states)}
    builder.call_checking(_step, sized(dtypec_step, **listed, **fields))


def unscale(
    builder: Builder, site: int, name: str, parameter: int, gradient: int, allow_f16: bool
) -> None:
    builder.call_checking(_unscale, site, encode(name), parameter, gradient, allow_f16)
