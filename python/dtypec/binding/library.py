"""Finds and loads libdtypec, and calls its functions (error.h)."""

from __future__ import annotations

import ctypes
import functools
import os
import shutil
from collections.abc import Iterable
from ctypes import POINTER, c_int
from enum import IntEnum
from pathlib import Path
from typing import Any

from ..errors import DtypecError

_SONAME = "libdtypec.so.0"
# CMake installs libraries in one of these, beside the folder of commands.
_LIBRARY_FOLDERS = ("lib", "lib64", "lib/*-linux-gnu")


class Status(IntEnum):
    DTYPEC_OK = 0
    DTYPEC_BAD_MODEL = 1
    DTYPEC_BAD_INPUT = 2
    DTYPEC_IO_ERROR = 3
    DTYPEC_UNAVAILABLE = 4
    DTYPEC_UNSUPPORTED = 5
    DTYPEC_BACKEND_ERROR = 6
    DTYPEC_OUT_OF_MEMORY = 7


class dtypec_error(ctypes.Structure):
    _fields_ = (("status", c_int), ("message", ctypes.c_char * 1024))


class LibraryError(DtypecError):
    """A function of libdtypec failed."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def decode(text: bytes | None) -> str:
    return (text or b"").decode(errors="surrogateescape")


def locate() -> str:
    """The library that the environment names, else the package's own, else the system's."""
    if chosen := os.environ.get("DTYPEC_LIBRARY"):
        return str(Path(chosen).absolute())
    if found := _of_command(os.environ.get("DTYPEC_COMMAND")):
        return found
    package = Path(__file__).parents[1]
    in_wheel, in_checkout = package / "lib" / _SONAME, package.parent.parent / "build" / _SONAME
    own = next((str(file) for file in (in_wheel, in_checkout) if file.is_file()), None)
    return own or _of_command("dtypec") or _SONAME


def _of_command(command: str | None) -> str | None:
    """The library that was built or installed with a command."""
    path = shutil.which(command) if command else None
    if not path:
        return None
    folder = Path(path).resolve().parent
    found = [*folder.glob(_SONAME)]
    found += [file for name in _LIBRARY_FOLDERS for file in folder.parent.glob(f"{name}/{_SONAME}")]
    return str(found[0]) if found else None


@functools.cache
def load() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(locate())
    except OSError as error:
        raise DtypecError(
            f"cannot load libdtypec ({error}): install the package with pip, "
            "or set DTYPEC_LIBRARY to the library's path"
        ) from error


class Function:
    """A function of the library, which is loaded by the first call.

    It keeps Python's global lock, so that two threads cannot enter one builder or report. A
    function that `is_slow` releases it.
    """

    def __init__(self, name: str, result: Any, *parameters: Any, is_slow: bool = False) -> None:
        self.name = name
        self.result = result
        self.parameters = parameters
        self._prototype = ctypes.CFUNCTYPE if is_slow else ctypes.PYFUNCTYPE

    @functools.cached_property
    def _function(self) -> Any:
        try:
            return self._prototype(self.result, *self.parameters)((self.name, load()))
        except AttributeError as error:
            raise DtypecError(f"libdtypec is older than this package: {error}") from error

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)


class Fallible(Function):
    """A function that returns a status and takes a dtypec_error last. A failure is raised."""

    def __init__(self, name: str, *parameters: Any, is_slow: bool = False) -> None:
        super().__init__(name, c_int, *parameters, POINTER(dtypec_error), is_slow=is_slow)

    def __call__(self, *arguments: Any) -> None:
        status, error = self.attempt(*arguments)
        if status:
            raise LibraryError(error, status)

    def attempt(self, *arguments: Any) -> tuple[int, str]:
        """The status, and the message of a failure."""
        error = dtypec_error()
        status = self._function(*arguments, error)
        return status, error.message.decode(errors="replace") if status else ""


def array(kind: Any, items: Iterable[Any]) -> Any:
    listed = list(items)
    return (kind * len(listed))(*listed)


def sized(kind: Any, /, **fields: Any) -> Any:
    """A struct that records its own size, so that later versions can add fields."""
    return kind(ctypes.sizeof(kind), **fields)
