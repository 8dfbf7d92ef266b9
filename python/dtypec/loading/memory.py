"""Memory for a model's states and workspace, on the CPU or through CUDA's driver."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import weakref
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_size_t, c_ubyte, c_uint64, c_void_p
from typing import Any

from ..errors import DtypecError
from .dlpack import CPU, Device


class Buffer:
    """Its memory lives as long as it does."""

    def __init__(self, address: int, size: int, owner: Any = None) -> None:
        self.address, self.size, self._owner = address, size, owner


class Host:
    def zeros(self, size: int, stream: int) -> Buffer:
        """Its pages take no memory until they are written to."""
        pages = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE)
        return Buffer(ctypes.addressof(c_ubyte.from_buffer(pages)), size, pages)

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        ctypes.memmove(target, source, size)

    def wait(self, stream: int) -> None:
        """Work on the CPU is done when its call returns."""

    def wait_for_all(self) -> None:
        """For every stream, also one that has been destroyed since."""


class Gpu(Host):
    def __init__(self, index: int) -> None:
        try:
            self._driver = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise DtypecError(f"cannot load CUDA's driver: {error}") from error
        device, self._context = c_int(), c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", byref(device), index)
        self._call("cuDevicePrimaryCtxRetain", byref(self._context), device)

    def zeros(self, size: int, stream: int) -> Buffer:
        address = c_uint64()
        with self._current():
            self._call("cuMemAlloc_v2", byref(address), c_size_t(max(size, 1)))
            buffer = Buffer(address.value, size)
            finalizer: Any = weakref.finalize(buffer, self._free, address)
            finalizer.atexit = False
            self._call("cuMemsetD8Async", address, c_ubyte(0), c_size_t(size), c_void_p(stream))
        return buffer

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        addresses = c_uint64(target), c_uint64(source)
        with self._current():
            self._call("cuMemcpyDtoDAsync_v2", *addresses, c_size_t(size), c_void_p(stream))

    def wait(self, stream: int) -> None:
        with self._current():
            self._call("cuStreamSynchronize", c_void_p(stream))

    def wait_for_all(self) -> None:
        with self._current():
            self._call("cuCtxSynchronize")

    def _free(self, address: c_uint64) -> None:
        self.wait_for_all()
        with self._current():
            self._call("cuMemFree_v2", address)

    @contextlib.contextmanager
    def _current(self) -> Iterator[None]:
        self._call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            self._call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._driver, name)(*arguments):
            text = c_char_p()
            self._driver.cuGetErrorString(status, byref(text))
            raise DtypecError(f"{name} failed: {(text.value or b'').decode() or status}")


@functools.cache
def of(device: Device) -> Host:
    return Host() if device == CPU else Gpu(device.index)
