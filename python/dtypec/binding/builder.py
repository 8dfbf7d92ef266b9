"""The builder, which types and checks a graph one op at a time (builder.h)."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from enum import IntEnum
from typing import Any

from ..errors import DtypecError
from .library import Fallible, Function, LibraryError, Status, array, decode, encode, sized
from .runtime import DTYPE_CODES, DTYPEC_MAX_RANK, DTYPES, Model, Role

# The most results that an op may have.
_CAPACITY = 4

DTYPEC_LEAST_CONSTANT = -(2**62)


class Rules(IntEnum):
    DT_TORCH = 0
    DT_JAX = 1
    DT_JAX_X64 = 2
    DT_PADDLE = 3
    DT_NUMPY = 4
    DT_STRICT = 5
    DT_TORCH_2_16 = 6


class Language(IntEnum):
    DTYPEC_LANGUAGE_C = 0
    DTYPEC_LANGUAGE_PYTHON = 1


class SizeOp(IntEnum):
    DTYPEC_SIZE_ADD = 0
    DTYPEC_SIZE_SUBTRACT = 1
    DTYPEC_SIZE_MULTIPLY = 2
    DTYPEC_SIZE_DIVIDE = 3
    DTYPEC_SIZE_REMAINDER = 4
    DTYPEC_SIZE_MINIMUM = 5
    DTYPEC_SIZE_MAXIMUM = 6
    DTYPEC_SIZE_LESS = 7
    DTYPEC_SIZE_EQUAL = 8


class ArgumentKind(IntEnum):
    DTYPEC_ARGUMENT_ABSENT = 0
    DTYPEC_ARGUMENT_VALUE = 1
    DTYPEC_ARGUMENT_BOOL = 2
    DTYPEC_ARGUMENT_INTEGER = 3
    DTYPEC_ARGUMENT_REAL = 4
    DTYPEC_ARGUMENT_SIZE = 5
    DTYPEC_ARGUMENT_DTYPE = 6
    DTYPEC_ARGUMENT_DTYPE_OF = 7
    DTYPEC_ARGUMENT_STRING = 8
    DTYPEC_ARGUMENT_SIZES = 9
    DTYPEC_ARGUMENT_REALS = 10
    DTYPEC_ARGUMENT_LIST = 11


class dtypec_builder_options(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("rules", c_int),
        ("language", c_int),
        ("rank", c_int),
        ("world_size", c_int),
        ("configuration", c_char_p),
    )


class dtypec_location(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("file", c_char_p),
        ("line", c_int),
        ("column", c_int),
        ("end_line", c_int),
        ("end_column", c_int),
        ("function", c_char_p),
        ("caller", c_uint64),
        ("text", c_char_p),
        ("op", c_char_p),
        ("is_formula", c_int),
    )


class _Payload(ctypes.Union):
    _fields_ = (
        ("value", c_uint64),
        ("integer", c_int64),
        ("real", c_double),
        ("string", c_char_p),
        ("sizes", POINTER(c_int64)),
        ("reals", POINTER(c_double)),
        ("items", c_void_p),
    )


class dtypec_argument(ctypes.Structure):
    _anonymous_ = ("payload",)
    _fields_ = (
        ("kind", c_int),
        ("count", c_int),
        ("payload", _Payload),
        ("name", c_char_p),
        ("site", c_uint64),
    )


class dtypec_result(ctypes.Structure):
    _fields_ = (
        ("value", c_uint64),
        ("dtype", c_int),
        ("is_weak", c_int),
        ("rank", c_int),
        ("shape", c_int64 * DTYPEC_MAX_RANK),
    )


class dtypec_complaint_note(ctypes.Structure):
    _fields_ = (("kind", c_int), ("site", c_uint64), ("message", c_char_p))


class dtypec_complaint(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("site", c_uint64),
        ("code", c_char_p),
        ("values", POINTER(dtypec_argument)),
        ("value_count", c_size_t),
        ("is_warning", c_int),
        ("accepted", ctypes.c_uint32),
        ("wanted", c_int),
        ("message", c_char_p),
        ("help", c_char_p),
        ("framework_message", c_char_p),
        ("notes", POINTER(dtypec_complaint_note)),
        ("note_count", c_size_t),
    )


_HANDLE = POINTER(c_uint64)
_RESULTS = POINTER(dtypec_result)
_create = Fallible("dtypec_builder_create", POINTER(dtypec_builder_options), POINTER(c_void_p))
_free = Function("dtypec_builder_free", None, c_void_p)
_source = Fallible("dtypec_builder_source", c_void_p, c_char_p, c_char_p, c_size_t)
_site = Fallible("dtypec_builder_site", c_void_p, POINTER(dtypec_location), _HANDLE)
_dim = Fallible("dtypec_builder_dim", c_void_p, c_char_p, c_int64, c_int64, POINTER(c_int64))
_calculate = Fallible(
    "dtypec_builder_calculate", c_void_p, c_int, c_int64, c_int64, POINTER(c_int64)
)
_size_text = Fallible("dtypec_builder_size_text", c_void_p, c_int64, POINTER(c_char_p))
_apply = Fallible(
    "dtypec_builder_apply",
    *(c_void_p, c_uint64, c_char_p, POINTER(dtypec_argument), c_size_t, _RESULTS, c_size_t),
)
_error_code = Function("dtypec_builder_error_code", c_char_p, c_void_p)
_recover = Fallible(
    "dtypec_builder_recover", c_void_p, c_uint64, c_int, POINTER(c_int64), c_int, _RESULTS
)
_mark = Fallible("dtypec_builder_mark", c_void_p, _HANDLE)
_rewind = Fallible("dtypec_builder_rewind", c_void_p, c_uint64)
_complain = Fallible("dtypec_builder_complain", c_void_p, POINTER(dtypec_complaint))
_is_silenced = Fallible("dtypec_builder_is_silenced", c_void_p, c_uint64, c_char_p, POINTER(c_int))
_hint_tensor = Fallible(
    "dtypec_builder_hint_tensor", c_void_p, c_int, POINTER(c_char_p), c_size_t, c_int, c_int
)
_model_dtype = Fallible("dtypec_builder_model_dtype", c_void_p, POINTER(c_int))
_hint_value = Fallible("dtypec_builder_hint_value", c_void_p, c_uint64, c_uint64, c_char_p)
_hint_module = Fallible("dtypec_builder_hint_module", c_void_p, c_uint64, c_char_p, c_char_p)
_hint_library = Fallible("dtypec_builder_hint_library", c_void_p, c_char_p)
_ARGUMENTS = POINTER(dtypec_argument)
_if = Fallible("dtypec_builder_if", c_void_p, c_uint64, _ARGUMENTS)
_else = Fallible("dtypec_builder_else", c_void_p, _ARGUMENTS, c_size_t)
_end_if = Fallible("dtypec_builder_end_if", c_void_p, _ARGUMENTS, c_size_t, _RESULTS)
_loop = Fallible("dtypec_builder_loop", c_void_p, c_uint64, _ARGUMENTS, c_size_t, _RESULTS)
_while = Fallible("dtypec_builder_while", c_void_p, _ARGUMENTS)
_end_loop = Fallible("dtypec_builder_end_loop", c_void_p, _ARGUMENTS, c_size_t, _RESULTS)
_rank = Fallible("dtypec_builder_rank", c_void_p, c_uint64, POINTER(c_int))
_finish = Fallible("dtypec_builder_finish", c_void_p)
_model = Fallible("dtypec_builder_model", c_void_p, POINTER(c_void_p))
_serialize = Fallible(
    "dtypec_builders_serialize", POINTER(c_void_p), c_size_t, POINTER(c_void_p), POINTER(c_size_t)
)


# ---- Arguments


def absent() -> dtypec_argument:
    return dtypec_argument()


def value(handle: int) -> dtypec_argument:
    return dtypec_argument(ArgumentKind.DTYPEC_ARGUMENT_VALUE, value=handle)


def dtype_of(handle: int) -> dtypec_argument:
    return dtypec_argument(ArgumentKind.DTYPEC_ARGUMENT_DTYPE_OF, value=handle)


def dtype(name: str) -> dtypec_argument:
    return dtypec_argument(ArgumentKind.DTYPEC_ARGUMENT_DTYPE, integer=DTYPE_CODES[name])


def number(x: float) -> dtypec_argument:
    if isinstance(x, bool):
        return dtypec_argument(ArgumentKind.DTYPEC_ARGUMENT_BOOL, integer=x)
    if isinstance(x, int):
        return dtypec_argument(ArgumentKind.DTYPEC_ARGUMENT_INTEGER, integer=x)
    return dtypec_argument(ArgumentKind.DTYPEC_ARGUMENT_REAL, real=x)


def string(text: str) -> dtypec_argument:
    """A name, or an enumerator such as "DT_F32"."""
    return dtypec_argument(ArgumentKind.DTYPEC_ARGUMENT_STRING, string=encode(text))


def size(handle: int) -> dtypec_argument:
    return dtypec_argument(ArgumentKind.DTYPEC_ARGUMENT_SIZE, integer=handle)


def sizes(items: Sequence[int]) -> dtypec_argument:
    data = array(c_int64, items)
    return dtypec_argument(ArgumentKind.DTYPEC_ARGUMENT_SIZES, len(items), sizes=data)


def reals(items: Sequence[float]) -> dtypec_argument:
    data = array(c_double, items)
    return dtypec_argument(ArgumentKind.DTYPEC_ARGUMENT_REALS, len(items), reals=data)


def tensors(items: Sequence[dtypec_argument]) -> dtypec_argument:
    data = ctypes.cast(array(dtypec_argument, items), c_void_p)
    return dtypec_argument(ArgumentKind.DTYPEC_ARGUMENT_LIST, len(items), items=data)


# ---- Builders


class RefusedError(DtypecError):
    """The model has an error, which is now in the report. `unknown` stands for the op's result."""

    def __init__(self, message: str, code: str, unknown: int) -> None:
        super().__init__(message)
        self.code = code
        self.unknown = unknown


class Builder:
    """Sites, values, sizes and marks are the header's handles, as integers."""

    def __init__(self, rules: str, **settings: Any) -> None:
        """`rules` is an enumerator, and `settings` are further fields of the options."""
        self.handle = c_void_p()
        settings |= {"rules": Rules[rules], "language": Language.DTYPEC_LANGUAGE_PYTHON}
        _create(sized(dtypec_builder_options, **settings), self.handle)
        weakref.finalize(self, _free, self.handle)

    def source(self, file: str, text: str) -> None:
        encoded = encode(text)
        _source(self.handle, encode(file), encoded, len(encoded))

    def site(self, **fields: int | str) -> int:
        """Takes the fields of dtypec_location. An empty string is unknown."""
        given = {key: encode(x) if isinstance(x, str) else x for key, x in fields.items() if x}
        site = c_uint64()
        _site(self.handle, sized(dtypec_location, **given), site)
        return site.value

    def dim(self, name: str, low: int, high: int) -> int:
        size = c_int64()
        _dim(self.handle, encode(name), low, high, size)
        return size.value

    def calculate(self, op: SizeOp, a: int, b: int) -> int:
        size = c_int64()
        _calculate(self.handle, op, a, b, size)
        return size.value

    def size_text(self, size: int) -> str:
        text = c_char_p()
        _size_text(self.handle, size, text)
        return decode(text.value)

    def apply(
        self, site: int, op: str, arguments: Sequence[dtypec_argument]
    ) -> Sequence[dtypec_result]:
        """The results, followed by zeroed ones. An error of the model raises RefusedError."""
        given, results = array(dtypec_argument, arguments), (dtypec_result * _CAPACITY)()
        status, message = _apply.attempt(
            self.handle, site, encode(op), given, len(arguments), results, _CAPACITY
        )
        if status == Status.DTYPEC_BAD_MODEL:
            raise RefusedError(message, self.error_code(), results[0].value)
        if status:
            raise LibraryError(message, status)
        return results  # type: ignore[return-value]

    def error_code(self) -> str:
        """That of the latest refusal."""
        return decode(_error_code(self.handle))

    def recover(self, unknown: int, dtype: str, shape: Sequence[int]) -> dtypec_result:
        """A value of this type, with which to go on in place of a refused op's result."""
        result = dtypec_result()
        _recover(
            self.handle, unknown, DTYPE_CODES[dtype], array(c_int64, shape), len(shape), result
        )
        return result

    def mark(self) -> int:
        mark = c_uint64()
        _mark(self.handle, mark)
        return mark.value

    def rewind(self, mark: int) -> None:
        """Takes back the ops and findings since the mark."""
        _rewind(self.handle, mark)

    def complain(
        self,
        values: Sequence[dtypec_argument],
        notes: Sequence[dtypec_complaint_note],
        **fields: int | str,
    ) -> None:
        """Takes the other fields of dtypec_complaint. An empty string is none."""
        given: dict[str, Any] = {
            key: encode(x) if isinstance(x, str) else x for key, x in fields.items() if x
        }
        given |= {"values": array(dtypec_argument, values), "value_count": len(values)}
        given |= {"notes": array(dtypec_complaint_note, notes), "note_count": len(notes)}
        _complain(self.handle, sized(dtypec_complaint, **given))

    def is_silenced(self, site: int, code: str) -> bool:
        answer = c_int()
        _is_silenced(self.handle, site, encode(code), answer)
        return bool(answer.value)

    def hint_tensor(self, role: Role, names: Sequence[str], dtype: str, rank: int) -> None:
        encoded = array(c_char_p, [encode(name) for name in names])
        _hint_tensor(self.handle, role, encoded, len(names), DTYPE_CODES[dtype], rank)

    def model_dtype(self) -> str:
        """The dtype that the weights were meant to have, or nothing if there are none."""
        dtype = c_int()
        _model_dtype(self.handle, dtype)
        return DTYPES[dtype.value]

    def hint_value(self, site: int, handle: int, text: str) -> None:
        _hint_value(self.handle, site, handle, encode(text))

    def hint_module(self, site: int, path: str, text: str) -> None:
        _hint_module(self.handle, site, encode(path), encode(text))

    def hint_library(self, file: str) -> None:
        _hint_library(self.handle, encode(file))

    def rank(self, site: int) -> int:
        """The builder's rank, which the program asks for at this site."""
        rank = c_int()
        _rank(self.handle, site, rank)
        return rank.value

    def finish(self) -> bool:
        """Makes the checks that need the whole graph. Returns whether it has no error."""
        return self.call_checking(_finish)

    def model(self) -> Model:
        """The finished graph, which must have no error."""
        handle = c_void_p()
        _model(self.handle, handle)
        return Model(handle)

    # An error of the model does not stop a branch or loop. It leaves results that have no dtype.

    def begin_if(self, site: int, condition: dtypec_argument) -> None:
        self.call_checking(_if, site, condition)

    def begin_else(self, values: Sequence[dtypec_argument]) -> None:
        _else(self.handle, array(dtypec_argument, values), len(values))

    def end_if(self, values: Sequence[dtypec_argument]) -> list[dtypec_result]:
        return self._exchange(_end_if, values)

    def begin_loop(self, site: int, values: Sequence[dtypec_argument]) -> list[dtypec_result]:
        return self._exchange(_loop, values, site)

    def begin_while(self, condition: dtypec_argument) -> None:
        self.call_checking(_while, condition)

    def end_loop(self, values: Sequence[dtypec_argument]) -> list[dtypec_result]:
        return self._exchange(_end_loop, values)

    def _exchange(
        self, function: Fallible, values: Sequence[dtypec_argument], *before: int
    ) -> list[dtypec_result]:
        given, results = array(dtypec_argument, values), (dtypec_result * len(values))()
        self.call_checking(function, *before, given, len(values), results)
        return list(results)

    def call_checking(self, function: Fallible, *arguments: Any) -> bool:
        """False if the model has an error. Any other failure raises."""
        status, message = function.attempt(self.handle, *arguments)
        if status not in (Status.DTYPEC_OK, Status.DTYPEC_BAD_MODEL):
            raise LibraryError(message, status)
        return not status


def serialize(builders: Sequence[Builder]) -> bytes:
    """The content of a .dtg file, from a finished builder for each rank."""
    data, length = c_void_p(), c_size_t()
    _serialize(array(c_void_p, [each.handle for each in builders]), len(builders), data, length)
    return ctypes.string_at(data, length.value)
