"""The caller's array library: how to see its arrays, and how to make results that are its own.

Results are allocated by that library, and kernels write straight into them. So they live as long as
the caller keeps them. No library is imported unless the caller has imported it.
"""

from __future__ import annotations

import importlib
import math
import sys
from collections.abc import Sequence
from typing import Any

from .. import language
from ..binding.executable import View
from ..errors import DtypecError
from . import dlpack
from .dlpack import CPU, Device

_LONG_NAMES = {short: long for long, short in language.DTYPES.items()}
_JAX_ALIGNMENT = 64  # at which it takes the host's memory without a copy


class Library:
    """One that follows the array API standard. Its work is ordered only with DLPack's handshake."""

    follows_stream = False  # if not, a run must have ended before its results are handed over

    def __init__(self, array: Any) -> None:
        self.array = array  # one of its own

    @staticmethod
    def of(array: Any) -> Library:
        for module, name, library in _KNOWN:
            if isinstance(array, getattr(sys.modules.get(module), name, ())):
                return library(array)
        if not hasattr(array, "__dlpack__"):
            raise TypeError(f"must be an array that supports DLPack, not {type(array).__name__}")
        return Library(array)

    @property
    def device(self) -> Device:
        return dlpack.device_of(self.array)

    def stream(self) -> int:
        """The one that work on its GPU goes to now."""
        return 0

    def borrow(self, stream: int) -> tuple[View, Any]:
        """Its array's memory, and something that keeps that alive."""
        return dlpack.borrow(self.array, stream)

    def empty(self, dtype: str, shape: Sequence[int]) -> tuple[Any, int]:
        """A dense array on its array's device, and the address of that."""
        if not hasattr(self.array, "__array_namespace__"):
            if self.device == CPU:
                return NumPy(None).empty(dtype, shape)
            raise DtypecError(f"dtypec cannot make a {type(self.array).__name__} for a result")
        namespace = self.array.__array_namespace__()
        kind = getattr(namespace, _LONG_NAMES[dtype])
        result = namespace.empty(tuple(shape), dtype=kind, device=self.array.device)
        view = dlpack.borrow(result, self.stream())[0]
        if view.dtype != dtype:
            raise DtypecError(f"a result is {dtype}, which {namespace.__name__} made {view.dtype}")
        return result, view.address

    def finished(self, result: Any) -> Any:
        """What the caller gets, once a run has filled in what `empty` gave."""
        return result


class NumPy(Library):
    """Its own interface also shows bf16 arrays and negative strides."""

    device = CPU

    def borrow(self, stream: int) -> tuple[View, Any]:
        x = sys.modules["numpy"].asarray(self.array)
        dtype = language.DTYPES.get(x.dtype.name)
        if not dtype or not x.dtype.isnative:
            raise TypeError(f"is of {x.dtype}, which dtypec lacks")
        if any(stride % x.itemsize for stride in x.strides):  # as in a field of a record
            x = x.copy()
        strides = tuple(stride // x.itemsize for stride in x.strides)
        return View(dtype, x.shape, strides, x.ctypes.data), x

    def empty(self, dtype: str, shape: Sequence[int]) -> tuple[Any, int]:
        result = importlib.import_module("numpy").empty(shape, _numpy_dtype(dtype))
        return result, result.ctypes.data


class PyTorch(Library):
    follows_stream = True

    @property
    def device(self) -> Device:
        device = self.array.device
        if device.type not in ("cpu", "cuda"):
            raise TypeError(f"is on {device}, not on the CPU or CUDA")
        return Device("cuda", device.index) if device.type == "cuda" else CPU

    def stream(self) -> int:
        return int(sys.modules["torch"].cuda.current_stream(self.array.device).cuda_stream)

    def borrow(self, stream: int) -> tuple[View, Any]:
        x, torch = self.array, sys.modules["torch"]
        dtype = language.dtype_name(x.dtype)
        if not dtype or x.layout is not torch.strided or x.is_nested:
            raise TypeError(f"is a tensor of {x.dtype} and {x.layout}, which dtypec cannot take")
        x = x.resolve_neg()
        if x.is_cuda and stream != self.stream():
            return dlpack.borrow(x.detach(), stream)
        return View(dtype, tuple(x.shape), x.stride(), x.data_ptr()), x

    def empty(self, dtype: str, shape: Sequence[int]) -> tuple[Any, int]:
        torch = sys.modules["torch"]
        kind = getattr(torch, _LONG_NAMES[dtype])
        result = torch.empty(shape, dtype=kind, device=self.array.device)
        return result, result.data_ptr()


class CuPy(Library):
    follows_stream = True

    def stream(self) -> int:
        with self.array.device:
            return int(sys.modules["cupy"].cuda.get_current_stream().ptr)

    def empty(self, dtype: str, shape: Sequence[int]) -> tuple[Any, int]:
        with self.array.device:
            result = sys.modules["cupy"].empty(shape, _numpy_dtype(dtype))
        return result, result.data.ptr


class Jax(Library):
    """On the CPU it adopts an array of NumPy's, since making one of its own would compile."""

    def empty(self, dtype: str, shape: Sequence[int]) -> tuple[Any, int]:
        if self.device != CPU:
            return super().empty(dtype, shape)
        numpy, kind = sys.modules["numpy"], _numpy_dtype(dtype)
        memory = numpy.empty(math.prod(shape) * kind.itemsize + _JAX_ALIGNMENT, "uint8")
        result = numpy.ndarray(shape, kind, memory, -memory.ctypes.data % _JAX_ALIGNMENT)
        return result, result.ctypes.data

    def finished(self, result: Any) -> Any:
        return sys.modules["jax"].device_put(result, self.array.device)


def _numpy_dtype(dtype: str) -> Any:
    name = _LONG_NAMES[dtype]
    if dtype.startswith(("bf", "f8")):
        try:
            name = getattr(importlib.import_module("ml_dtypes"), name)
        except ImportError as error:
            raise DtypecError(f"a result is {dtype}, for which NumPy needs ml_dtypes") from error
    return importlib.import_module("numpy").dtype(name)


_KNOWN: tuple[tuple[str, str, type[Library]], ...] = (
    ("numpy", "ndarray", NumPy),
    ("numpy", "generic", NumPy),
    ("torch", "Tensor", PyTorch),
    ("jax", "Array", Jax),
    ("cupy", "ndarray", CuPy),
)
