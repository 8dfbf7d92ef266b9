"""Calls test_loading.py's models on arrays in the CUDA simulator's memory."""

import ctypes
import sys
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p, py_object
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import dtypec
from dtypec.loading.dlpack import DLTensor

CUDA = ctypes.CDLL("libcuda.so.1")
DLPACK_CUDA = 2
NON_BLOCKING = 1
new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def driver(name, *arguments):
    assert getattr(CUDA, name)(*arguments) == 0, name


class Device:
    def __enter__(self):
        pass

    def __exit__(self, *exception):
        pass


class Array:
    """It has the strides of the array that it copies, and follows the array API standard."""

    device = Device()
    expected_stream = 1

    def __init__(self, host):
        self.host, self.address = host, c_uint64()
        driver("cuMemAlloc_v2", byref(self.address), c_size_t(host.nbytes))
        driver("cuMemcpyHtoD_v2", self.address, c_void_p(host.ctypes.data), c_size_t(host.nbytes))
        driver("cuCtxSynchronize")
        self.data = SimpleNamespace(ptr=self.address.value)

    def __dlpack_device__(self):
        return DLPACK_CUDA, 0

    def __dlpack__(self, stream):
        assert stream == self.expected_stream
        x, numbers = self.host, ctypes.c_int64 * self.host.ndim
        layout = numbers(*x.shape), numbers(*(step // x.itemsize for step in x.strides))
        kind = "iuf".index(x.dtype.kind), 8 * x.itemsize, 1
        self.tensor = DLTensor(self.address.value, DLPACK_CUDA, 0, x.ndim, *kind, *layout)
        return new_capsule(ctypes.addressof(self.tensor), b"dltensor", None)

    def __array_namespace__(self):
        return SimpleNamespace(float32="f4", int32="i4", empty=self.empty)

    @classmethod
    def empty(cls, shape, dtype, device=None):
        return cls(np.zeros(shape, dtype))

    def read(self, stream):
        target, size = c_void_p(self.host.ctypes.data), c_size_t(self.host.nbytes)
        driver("cuMemcpyDtoHAsync_v2", target, self.address, size, stream)
        driver("cuStreamSynchronize", stream)
        return self.host


class LikeCuPy(Array):
    """It has a current stream, on which its results are read."""


def main(folder):
    context, stream = c_void_p(), c_void_p()
    driver("cuInit", 0)
    driver("cuDevicePrimaryCtxRetain", byref(context), 0)
    driver("cuCtxSetCurrent", context)
    driver("cuStreamCreate", byref(stream), NON_BLOCKING)
    LikeCuPy.expected_stream = stream.value
    cuda = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=stream.value))
    sys.modules["cupy"] = SimpleNamespace(ndarray=LikeCuPy, empty=LikeCuPy.empty, cuda=cuda)

    x, ids = -np.arange(6, dtype="f4").reshape(3, 2).T, np.array([3, 1], "i4")
    expected = x + np.arange(12).reshape(4, 3)[ids]
    for name, sign in (("plain", 1), ("branches", -1)):
        model = dtypec.load(folder / f"{name}.dtg")
        for calls, kind in enumerate((Array, LikeCuPy, LikeCuPy, Array), 1):
            result = model(kind(x), kind(ids))
            assert type(result["y"]) is kind
            np.testing.assert_array_equal(result["y"].read(stream), sign * expected)
            assert result["calls"].read(stream) == calls
        model.reset()
        assert model(Array(x), Array(ids))["calls"].read(stream) == 1
    assert not {"torch", "jax"} & sys.modules.keys()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
