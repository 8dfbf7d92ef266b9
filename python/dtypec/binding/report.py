"""Reports: findings as data, and in each format (report.h)."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from enum import IntEnum

from .builder import Builder
from .library import Fallible, Function, decode, encode


class Severity(IntEnum):
    DTYPEC_SEVERITY_WARNING = 0
    DTYPEC_SEVERITY_ERROR = 1


class NoteKind(IntEnum):
    DTYPEC_NOTE_CAUSE = 0
    DTYPEC_NOTE_ORIGIN = 1
    DTYPEC_NOTE_CALL = 2
    DTYPEC_NOTE_RELATED = 3


class Format(IntEnum):
    DTYPEC_FORMAT_TEXT = 0
    DTYPEC_FORMAT_COLOR = 1
    DTYPEC_FORMAT_JSON = 2
    DTYPEC_FORMAT_SARIF = 3
    DTYPEC_FORMAT_GITHUB = 4


class dtypec_span(ctypes.Structure):
    _fields_ = (
        ("file", c_char_p),
        ("line", c_int),
        ("column", c_int),
        ("end_line", c_int),
        ("end_column", c_int),
        ("function", c_char_p),
    )


class dtypec_note(ctypes.Structure):
    _fields_ = (("kind", c_int), ("message", c_char_p), ("location", dtypec_span))


class dtypec_fix(ctypes.Structure):
    _fields_ = (("message", c_char_p), ("operand", c_char_p), ("dtype", c_int))


class dtypec_occurrence(ctypes.Structure):
    _fields_ = (("location", dtypec_span), ("count", c_int))


class dtypec_setting(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p))


class dtypec_configuration(ctypes.Structure):
    _fields_ = (("settings", POINTER(dtypec_setting)), ("count", c_size_t))


class dtypec_finding(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("severity", c_int),
        ("code", c_char_p),
        ("message", c_char_p),
        ("location", dtypec_span),
        ("language", c_int),
        ("graph", c_char_p),
        ("scope", c_char_p),
        ("in_library", c_int),
        ("notes", POINTER(dtypec_note)),
        ("note_count", c_size_t),
        ("fixes", POINTER(dtypec_fix)),
        ("fix_count", c_size_t),
        ("remarks", POINTER(c_char_p)),
        ("remark_count", c_size_t),
        ("occurrences", POINTER(dtypec_occurrence)),
        ("occurrence_count", c_size_t),
        ("when", POINTER(dtypec_configuration)),
        ("unless", POINTER(dtypec_configuration)),
        ("when_count", c_size_t),
        ("unless_count", c_size_t),
        ("own_location", dtypec_span),
    )


_create = Fallible("dtypec_report_create", POINTER(c_void_p))
_of_builders = Fallible("dtypec_builders_report", POINTER(c_void_p), c_size_t, POINTER(c_void_p))
_of_builder = Fallible("dtypec_builder_report", c_void_p, POINTER(c_void_p))
_free = Function("dtypec_report_free", None, c_void_p)
_count = Function("dtypec_report_count", c_size_t, c_void_p)
_finding = Function("dtypec_report_finding", POINTER(dtypec_finding), c_void_p, c_size_t)
_silenced = Function("dtypec_report_silenced", c_size_t, c_void_p)
_add = Fallible("dtypec_report_add", c_void_p, POINTER(dtypec_finding))
_add_failure = Fallible("dtypec_report_add_failure", c_void_p, c_char_p)
_silence = Fallible("dtypec_report_silence", c_void_p, c_char_p)
_warnings_to_errors = Function("dtypec_report_warnings_to_errors", None, c_void_p)
_set_source = Fallible("dtypec_report_set_source", c_void_p, c_char_p, c_char_p, c_size_t)
_apply_baseline = Fallible(
    "dtypec_report_apply_baseline", c_void_p, c_char_p, c_char_p, POINTER(c_size_t)
)
_write_baseline = Fallible("dtypec_report_write_baseline", c_void_p, c_char_p, c_char_p)
_render = Fallible("dtypec_report_render", c_void_p, c_int, POINTER(c_char_p))


class Report:
    def __init__(self, builders: Builder | Sequence[Builder] = ()) -> None:
        """The report on finished builders, on one without regard to other ranks, or on none."""
        self.handle = c_void_p()
        if isinstance(builders, Builder):
            _of_builder(builders.handle, self.handle)
        elif builders:
            handles = (c_void_p * len(builders))(*(builder.handle for builder in builders))
            _of_builders(handles, len(builders), self.handle)
        else:
            _create(self.handle)
        weakref.finalize(self, _free, self.handle)

    def findings(self) -> list[dtypec_finding]:
        """They point into the report, which must outlive them."""
        return [_finding(self.handle, index).contents for index in range(_count(self.handle))]

    def silenced(self) -> int:
        return int(_silenced(self.handle))

    def add(self, finding: dtypec_finding) -> None:
        _add(self.handle, finding)

    def add_failure(self, message: str) -> None:
        _add_failure(self.handle, encode(message))

    def silence(self, code: str) -> None:
        _silence(self.handle, encode(code))

    def warnings_to_errors(self) -> None:
        _warnings_to_errors(self.handle)

    def set_source(self, file: str, text: str) -> None:
        encoded = encode(text)
        _set_source(self.handle, encode(file), encoded, len(encoded))

    def apply_baseline(self, path: str, check: str) -> int:
        """Returns how many of that check's entries are stale."""
        stale = c_size_t()
        _apply_baseline(self.handle, encode(path), encode(check), stale)
        return stale.value

    def write_baseline(self, path: str, check: str) -> None:
        _write_baseline(self.handle, encode(path), encode(check))

    def render(self, form: Format) -> str:
        text = c_char_p()
        _render(self.handle, form, text)
        return decode(text.value)
