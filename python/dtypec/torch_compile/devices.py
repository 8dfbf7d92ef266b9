"""What a launch needs from PyTorch on each device: its memory, its threads and its stream."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Protocol

import torch

from ..binding.executable import DTYPEC_FAULT_BYTES, Executable
from .cuda import Cuda


class Fault(Protocol):
    """Where one run records a failed check."""

    address: int

    def has_failed(self) -> bool:
        """It is asked once, after the run."""


class Device(Protocol):
    options: dict[str, Any]  # of an executable
    empty: Callable[[tuple[int, ...], tuple[int, ...], Any], Any]  # from shape, strides and dtype
    stream: Callable[[], int]
    new_fault: Callable[[], Fault] | None

    def adopt(self, executable: Executable) -> None:
        """It is told of each executable that is made for it."""


def device_for(device: Any) -> Device:
    return Cuda(device) if device.type == "cuda" else Cpu()


class Cpu:
    def __init__(self) -> None:
        # Dynamo compiles again if the number of threads changes.
        threads = _openmp()
        self.options: dict[str, Any] = {"threads": torch.get_num_threads() if threads else 1}
        self.options |= threads
        self.empty = torch._C._dynamo.guards._empty_strided_cpu
        self.stream: Callable[[], int] = int
        self.new_fault: Callable[[], Fault] | None = _HostFault.take

    def adopt(self, executable: Executable) -> None:
        pass


@functools.cache
def _openmp() -> dict[str, int | None]:
    """The functions of the runtime that PyTorch uses. LLVM's and Intel's have GNU's names too.

    The loader looks first among the process's global names, and then in PyTorch's own libraries.
    """
    names = {"parallel": "GOMP_parallel", "thread_number": "omp_get_thread_num"}
    for path in (None, torch._C.__file__) if torch.backends.openmp.is_available() else ():
        library = ctypes.CDLL(path)
        if all(hasattr(library, name) for name in names.values()):
            return {key: ctypes.cast(library[x], ctypes.c_void_p).value for key, x in names.items()}
    return {}


_Record = ctypes.c_uint64 * (DTYPEC_FAULT_BYTES // 8)


class _HostFault:
    """One whose run has passed is still clear, and serves another."""

    _clear: ClassVar[list[_HostFault]] = []

    def __init__(self) -> None:
        self._record = _Record()
        self.address = ctypes.addressof(self._record)

    @staticmethod
    def take() -> Fault:
        try:
            return _HostFault._clear.pop()
        except IndexError:
            return _HostFault()

    def has_failed(self) -> bool:
        if self._record[0]:
            return True
        self._clear.append(self)
        return False
