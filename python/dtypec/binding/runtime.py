"""Dtypes, models and sessions (dtype.h, runtime.h)."""

from __future__ import annotations

import ctypes
import os
import weakref
from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from enum import IntEnum
from typing import Any, NamedTuple

from .library import Fallible, Function, array, decode, encode, sized

DTYPEC_MAX_RANK = 8

# By their codes in dt_dtype. The first is DT_NO_DTYPE.
DTYPES = ("", *"bool u8 u16 u32 u64 i8 i16 i32 i64 f8e4m3 f8e5m2 f16 bf16 f32 f64 c64 c128".split())
DTYPE_CODES = {name: code for code, name in enumerate(DTYPES)}


class Role(IntEnum):
    DTYPEC_INPUTS = 0
    DTYPEC_PARAMS = 1
    DTYPEC_OUTPUTS = 2


class Device(IntEnum):
    DTYPEC_DEVICE_AUTO = 0
    DTYPEC_DEVICE_CPU = 1
    DTYPEC_DEVICE_CUDA = 2

    @classmethod
    def named(cls, name: str) -> Device:
        """From "auto", "cpu" or "cuda"."""
        return cls[f"DTYPEC_DEVICE_{name.upper()}"]


class dtypec_tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", c_int64 * DTYPEC_MAX_RANK),
        ("data", c_void_p),
    )


class dtypec_options(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("device", c_int),
        ("gpu", c_int),
        ("threads", c_int),
        ("seed", c_uint64),
        ("weights", c_char_p),
        ("params", POINTER(dtypec_tensor)),
        ("param_count", c_size_t),
        ("cache_dir", c_char_p),
        ("stream", c_void_p),
        ("tensors_on_device", c_int),
    )


_TENSORS = POINTER(dtypec_tensor)
_dtype_size = Function("dtypec_dtype_size", c_size_t, c_int)
_model_load = Fallible("dtypec_model_load", c_char_p, POINTER(c_void_p), is_slow=True)
_model_free = Function("dtypec_model_free", None, c_void_p)
_model_tensors = Function("dtypec_model_tensors", _TENSORS, c_void_p, c_int, POINTER(c_size_t))
_session_create = Fallible(
    "dtypec_session_create", c_void_p, POINTER(dtypec_options), POINTER(c_void_p), is_slow=True
)
_session_free = Function("dtypec_session_free", None, c_void_p)
_set_size = Fallible("dtypec_session_set_size", c_void_p, c_char_p, c_int64)
_run = Fallible("dtypec_session_run", c_void_p, _TENSORS, c_size_t, is_slow=True)
_bind_output = Fallible("dtypec_session_bind_output", c_void_p, c_char_p, c_void_p, c_size_t)
_output = Fallible("dtypec_session_output", c_void_p, c_char_p, _TENSORS)


def size_of_dtype(dtype: str) -> int:
    """In bytes."""
    return int(_dtype_size(DTYPE_CODES[dtype]))


class Tensor(NamedTuple):
    """Dense, row-major data at an address. Whoever made it keeps that memory alive."""

    dtype: str
    shape: Sequence[int]
    address: int = 0

    @classmethod
    def of(cls, tensor: dtypec_tensor) -> Tensor:
        return cls(DTYPES[tensor.dtype], tuple(tensor.shape[: tensor.rank]), tensor.data or 0)


def tensor_array(tensors: Mapping[str, Tensor]) -> Any:
    """Named tensors as a session takes them. One array can serve many runs."""
    items = [
        dtypec_tensor(encode(name), DTYPE_CODES[x.dtype], len(x.shape), tuple(x.shape), x.address)
        for name, x in tensors.items()
    ]
    return array(dtypec_tensor, items)


class Model:
    def __init__(self, handle: c_void_p) -> None:
        self.handle = handle
        weakref.finalize(self, _model_free, handle)

    @classmethod
    def load(cls, path: os.PathLike[str]) -> Model:
        handle = c_void_p()
        _model_load(os.fsencode(path), handle)
        return cls(handle)

    def tensors(self, role: Role) -> dict[str, Tensor]:
        """Those that it declares, without data. A size that is known only at run time is -1."""
        count = c_size_t()
        items = _model_tensors(self.handle, role, count)
        return {decode(x.name): Tensor.of(x) for x in items[: count.value]}


class Session:
    def __init__(self, model: Model, device: str, params: Any, **settings: Any) -> None:
        """`params` is a tensor_array, and `settings` are further fields of dtypec_options."""
        self.handle = c_void_p()
        options = sized(dtypec_options, device=Device.named(device), **settings)
        options.params, options.param_count = params, len(params)
        _session_create(model.handle, options, self.handle)
        # The finalizer holds the model, which must outlive the session.
        weakref.finalize(self, lambda handle, _: _session_free(handle), self.handle, model)

    def set_size(self, name: str, size: int) -> None:
        _set_size(self.handle, encode(name), size)

    def bind_output(self, name: str, address: int, size: int) -> None:
        _bind_output(self.handle, encode(name), address, size)

    def run(self, inputs: Any) -> None:
        """`inputs` is a tensor_array."""
        _run(self.handle, inputs, len(inputs))

    def output(self, name: str) -> Tensor:
        """Its memory belongs to the session, and lasts until the next run."""
        found = dtypec_tensor()
        _output(self.handle, encode(name), found)
        return Tensor.of(found)
