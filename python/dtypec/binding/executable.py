"""Executables, which run a model on the caller's own memory (executable.h)."""

from __future__ import annotations

import ctypes
import functools
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any, NamedTuple

from .library import (
    Fallible,
    Function,
    LibraryError,
    array,
    decode,
    dtypec_error,
    encode,
    load,
    sized,
)
from .runtime import DTYPE_CODES, DTYPEC_MAX_RANK, DTYPES, Device, Model, Tensor, dtypec_tensor

DTYPEC_FAULT_BYTES = 64


class dtypec_view(ctypes.Structure):
    _fields_ = (
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", c_int64 * DTYPEC_MAX_RANK),
        ("strides", c_int64 * DTYPEC_MAX_RANK),
        ("data", c_void_p),
    )


class dtypec_executable_options(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("device", c_int),
        ("gpu", c_int),
        ("threads", c_int),
        ("cache_dir", c_char_p),
        ("params", POINTER(dtypec_tensor)),
        ("param_count", c_size_t),
        ("weights", c_char_p),
        ("example_arguments", POINTER(dtypec_view)),
        ("example_argument_count", c_size_t),
        ("example_outputs", POINTER(dtypec_view)),
        ("example_output_count", c_size_t),
        ("parallel", c_void_p),
        ("thread_number", c_void_p),
        ("device_asserts", c_int64),
    )


class dtypec_executable_info(ctypes.Structure):
    _fields_ = (
        ("arguments", POINTER(dtypec_tensor)),
        ("argument_count", c_size_t),
        ("input_count", c_size_t),
        ("param_count", c_size_t),
        ("state_count", c_size_t),
        ("outputs", POINTER(dtypec_tensor)),
        ("output_count", c_size_t),
        ("has_checks", c_int),
        ("device_name", c_char_p),
        ("kernels", c_int),
        ("kernels_compiled", c_int),
        ("notes", c_char_p),
    )


class dtypec_named_size(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_int64))


class dtypec_call(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("arguments", POINTER(dtypec_view)),
        ("argument_count", c_size_t),
        ("outputs", POINTER(dtypec_view)),
        ("output_count", c_size_t),
        ("workspace", c_void_p),
        ("workspace_bytes", c_size_t),
        ("stream", c_void_p),
        ("seed", c_uint64),
        ("sizes", POINTER(dtypec_named_size)),
        ("size_count", c_size_t),
        ("fault", c_void_p),
    )


_CALL = POINTER(dtypec_call)
_OPTIONS = POINTER(dtypec_executable_options)
_create = Fallible("dtypec_executable_create", c_void_p, _OPTIONS, POINTER(c_void_p), is_slow=True)
_create_all = Function(
    "dtypec_executable_create_all",
    c_int,
    c_size_t,
    POINTER(c_void_p),
    POINTER(_OPTIONS),
    POINTER(c_void_p),
    POINTER(dtypec_error),
    is_slow=True,
)
_free = Function("dtypec_executable_free", None, c_void_p)
_describe = Function("dtypec_executable_describe", POINTER(dtypec_executable_info), c_void_p)
_infer_outputs = Fallible("dtypec_executable_infer_outputs", c_void_p, _CALL, is_slow=True)
_prepare = Fallible("dtypec_executable_prepare", c_void_p, _CALL, POINTER(c_size_t), is_slow=True)
_run = Fallible("dtypec_executable_run", c_void_p, _CALL, is_slow=True)
_run_at = Fallible("dtypec_executable_run_at", c_void_p, _CALL, POINTER(c_void_p), is_slow=True)
_check = Fallible("dtypec_executable_check", c_void_p, _CALL, is_slow=True)


class View(NamedTuple):
    """A tensor at an address, with strides in elements. Whoever made it keeps that memory alive."""

    dtype: str
    shape: Sequence[int]
    strides: Sequence[int]
    address: int = 0

    @classmethod
    def of(cls, view: dtypec_view) -> View:
        shape, strides = tuple(view.shape[: view.rank]), tuple(view.strides[: view.rank])
        return cls(DTYPES[view.dtype], shape, strides, view.data or 0)

    def as_struct(self) -> dtypec_view:
        rank = len(self.shape)
        if rank > DTYPEC_MAX_RANK or len(self.strides) != rank:
            raise ValueError(
                f"{self} must have a stride for each of at most {DTYPEC_MAX_RANK} axes"
            )
        code = DTYPE_CODES[self.dtype]
        return dtypec_view(code, rank, tuple(self.shape), tuple(self.strides), self.address)


def _view_array(views: Sequence[View | None]) -> Any:
    return array(dtypec_view, [dtypec_view() if x is None else x.as_struct() for x in views])


def _by_name(tensors: Any, count: int) -> list[tuple[str, Tensor]]:
    return [(decode(x.name), Tensor.of(x)) for x in tensors[:count]]


def executable_options(
    device: str,
    params: Any = (),
    example_arguments: Sequence[View | None] = (),
    example_outputs: Sequence[View | None] = (),
    **settings: Any,
) -> dtypec_executable_options:
    """`params` is a tensor_array, and `settings` are further fields."""
    options: dtypec_executable_options
    options = sized(dtypec_executable_options, device=Device.named(device), **settings)
    options.params, options.param_count = params or None, len(params)
    options.example_arguments = _view_array(example_arguments)
    options.example_argument_count = len(example_arguments)
    options.example_outputs = _view_array(example_outputs)
    options.example_output_count = len(example_outputs)
    return options


class Executable:
    def __init__(self, model: Model, *options: Any, **more: Any) -> None:
        """Takes the arguments of `executable_options` after the model."""
        handle = c_void_p()
        _create(model.handle, executable_options(*options, **more), handle)
        self._adopt(handle, model)

    @classmethod
    def create_all(
        cls, requests: Sequence[tuple[Model, dtypec_executable_options]]
    ) -> list[Executable | LibraryError]:
        """Compiles them together. One that fails has its error in its place."""
        count = len(requests)
        models = array(c_void_p, (model.handle for model, _ in requests))
        options = array(_OPTIONS, (ctypes.pointer(each) for _, each in requests))
        handles, errors = (c_void_p * count)(), (dtypec_error * count)()
        _create_all(count, models, options, handles, errors)
        return [
            cls.__new__(cls)._adopt(c_void_p(handle), model) if handle else _exception(error)
            for (model, _), handle, error in zip(requests, handles, errors, strict=True)
        ]

    def _adopt(self, handle: c_void_p, model: Model) -> Executable:
        self.handle = handle
        # The finalizer holds the model, which must outlive the executable. It is not called at
        # exit, when a daemon thread or another exit handler may still be running the executable.
        finalizer: Any = weakref.finalize(self, lambda handle, _: _free(handle), handle, model)
        finalizer.atexit = False

        info = _describe(self.handle).contents
        self.arguments = _by_name(info.arguments, info.argument_count)
        self.outputs = _by_name(info.outputs, info.output_count)
        self.has_checks = bool(info.has_checks)
        self.kernels, self.kernels_compiled = info.kernels, info.kernels_compiled
        return self

    def call(
        self, arguments: Sequence[View], sizes: Mapping[str, int] | None = None, **fields: Any
    ) -> dtypec_call:
        """A call whose outputs have their shapes and strides, but no memory yet.

        It can serve many runs: between them, set the `data` of its arguments and outputs.
        """
        named = [dtypec_named_size(encode(name), size) for name, size in (sizes or {}).items()]
        call: dtypec_call = sized(dtypec_call, **fields)
        call.arguments, call.argument_count = _view_array(arguments), len(arguments)
        call.outputs, call.output_count = (dtypec_view * len(self.outputs))(), len(self.outputs)
        call.sizes, call.size_count = array(dtypec_named_size, named), len(named)
        _infer_outputs(self.handle, call)
        return call

    def prepare(self, call: dtypec_call) -> int:
        """The bytes of workspace that the call needs."""
        size = c_size_t()
        _prepare(self.handle, call, size)
        return size.value

    def run(self, call: dtypec_call) -> None:
        _run(self.handle, call)

    def check(self, call: dtypec_call | None = None) -> None:
        """Waits for the call's stream, and raises if a check in a kernel has failed."""
        _check(self.handle, call)


class PerThread(threading.local):
    """A dtypec_error for each thread, so that a quick call need not make one."""

    def __init__(self) -> None:
        self._error = dtypec_error()
        self.pointer = ctypes.byref(self._error)

    def exception(self) -> LibraryError:
        return _exception(self._error)


@functools.cache
def unchecked_run_at() -> Callable[..., int]:
    """dtypec_executable_run_at, without ctypes' conversions, which take longer than a small run.

    It takes a handle, `byref` of a call, the addresses packed as bytes, and `byref` of an error.
    """
    return load()[_run_at.name]


def _exception(error: dtypec_error) -> LibraryError:
    return LibraryError(error.message.decode(errors="replace"), error.status)
