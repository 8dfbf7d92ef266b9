"""Reads the description of an array from its DLPack capsule (dlpack.h)."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p, py_object
from typing import Any, NamedTuple

from ..binding.executable import View
from ..language import dense_strides

# By DLDeviceType. Pinned memory is the host's, and managed memory a GPU's.
_DEVICES = {1: "cpu", 2: "cuda", 3: "cpu", 13: "cuda"}
# By DLDataTypeCode, with a place for the number of bits.
_DTYPES = {0: "i{}", 1: "u{}", 2: "f{}", 4: "bf{}", 5: "c{}", 6: "bool", 10: "f8e4m3", 12: "f8e5m2"}
_LEGACY_STREAM = 1
_VERSIONED = b"dltensor_versioned"
_VERSIONED_HEADER_BYTES = 32

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Device(NamedTuple):
    kind: str  # "cpu" or "cuda"
    index: int = 0  # type: ignore[assignment]

    def __str__(self) -> str:
        return f"cuda:{self.index}" if self.kind == "cuda" else self.kind


CPU = Device("cpu")


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


def device_of(array: Any) -> Device:
    kind, index = array.__dlpack_device__()
    if kind not in _DEVICES:
        raise TypeError(f"is on a device of DLPack's type {int(kind)}, not on the CPU or CUDA")
    return Device("cuda", index) if _DEVICES[kind] == "cuda" else CPU


def borrow(array: Any, stream: int) -> tuple[View, Any]:
    """The array's memory, ready for work on this stream, and a capsule that keeps it alive.

    The capsule is never marked as consumed, so its producer releases the memory when it is dropped.
    """
    options = {} if device_of(array) == CPU else {"stream": stream or _LEGACY_STREAM}
    try:
        capsule = array.__dlpack__(**options, max_version=(1, 0))  # which read-only arrays need
    except TypeError:
        capsule = array.__dlpack__(**options)
    name = _capsule_name(capsule)
    offset = _VERSIONED_HEADER_BYTES if name == _VERSIONED else 0
    tensor = DLTensor.from_address(_capsule_pointer(capsule, name) + offset)
    if tensor.code not in _DTYPES or tensor.lanes != 1:
        raise TypeError(f"has a dtype that dtypec lacks, with DLPack's code {tensor.code}")
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else dense_strides(shape)
    address = (tensor.data or 0) + tensor.byte_offset
    return View(_DTYPES[tensor.code].format(tensor.bits), shape, strides, address), capsule
