"""include/dtypec/runtime.h through ctypes, on PyTorch's tensors."""

import ctypes
import weakref
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import torch

from .setting import BenchError, Setting

Tensors = dict[str, Any]

DTYPES = {"i64": torch.int64, "bf16": torch.bfloat16, "f32": torch.float32}
DTYPE_CODES = {torch.int64: 9, torch.bfloat16: 13, torch.float32: 14}
DEVICE_CODES = {"cpu": 1, "cuda": 2}
PARAMS_ROLE = 1
MAX_RANK = 8


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", c_int64 * MAX_RANK),
        ("data", c_void_p),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("device", c_int),
        ("gpu", c_int),
        ("threads", c_int),
        ("seed", c_uint64),
        ("weights", c_char_p),
        ("params", POINTER(Tensor)),
        ("param_count", c_size_t),
        ("cache_dir", c_char_p),
        ("stream", c_void_p),
        ("tensors_on_device", c_int),
    )


class Error(ctypes.Structure):
    _fields_ = (("status", c_int), ("message", ctypes.c_char * 1024))


class Described(NamedTuple):
    """An array of dtypec_tensor, and the tensors that must live as long as it does."""

    array: Any
    tensors: Tensors


def describe(tensors: Tensors) -> Described:
    dense = {name: x.contiguous() for name, x in tensors.items()}
    items = [
        Tensor(name.encode(), DTYPE_CODES[x.dtype], x.ndim, tuple(x.shape), x.data_ptr())
        for name, x in dense.items()
    ]
    return Described((Tensor * len(items))(*items), dense)


class Model:
    def __init__(self, setting: Setting, path: Path) -> None:
        self.library = ctypes.CDLL(str(setting.build / "libdtypec.so"))
        self.library.dtypec_model_tensors.restype = POINTER(Tensor)
        self.error = Error()
        self.handle = c_void_p()
        self.call("dtypec_model_load", bytes(path), byref(self.handle))
        weakref.finalize(self, self.library.dtypec_model_free, self.handle)

    def call(self, function: str, *arguments: object) -> None:
        if getattr(self.library, function)(*arguments, byref(self.error)):
            raise BenchError(f"{function}: {self.error.message.decode()}")

    def free_session(self, handle: c_void_p) -> None:
        self.library.dtypec_session_free(handle)

    def params(self) -> Tensors:
        """Each with its dtype and shape, and no data."""
        count = c_size_t()
        items = self.library.dtypec_model_tensors(self.handle, PARAMS_ROLE, byref(count))
        dtypes = {code: dtype for dtype, code in DTYPE_CODES.items()}
        return {
            x.name.decode(): torch.empty(x.shape[: x.rank], dtype=dtypes[x.dtype], device="meta")
            for x in items[: count.value]
        }


class Session:
    """It reads and writes the caller's tensors where they are, on either device."""

    def __init__(self, setting: Setting, model: Model, params: Tensors, outputs: Tensors) -> None:
        self.model, self.params, self.outputs = model, describe(params), outputs
        options = Options(
            struct_size=ctypes.sizeof(Options),
            device=DEVICE_CODES[setting.device],
            threads=setting.threads,
            params=self.params.array,
            param_count=len(params),
        )
        if setting.device == "cuda":
            torch.cuda.synchronize()
            self.stream = torch.cuda.Stream()
            options.stream, options.tensors_on_device = self.stream.cuda_stream, 1
        self.handle = c_void_p()
        model.call("dtypec_session_create", model.handle, byref(options), byref(self.handle))
        weakref.finalize(self, model.free_session, self.handle)  # which keeps the model until then
        for name, x in outputs.items():
            place = c_void_p(x.data_ptr()), c_size_t(x.nbytes)
            model.call("dtypec_session_bind_output", self.handle, name.encode(), *place)

    def set_size(self, name: str, size: int) -> None:
        self.model.call("dtypec_session_set_size", self.handle, name.encode(), c_int64(size))

    def run(self, inputs: Described) -> Tensors:
        self.model.call(
            "dtypec_session_run", self.handle, inputs.array, c_size_t(len(inputs.array))
        )
        return self.outputs
