"""The ctypes declarations are those of the public headers, as the C compiler reads them."""

import ctypes
import enum
import importlib
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

from dtypec import binding
from dtypec.binding import library, runtime

ROOT = Path(__file__).parents[2]
HEADERS = sorted((ROOT / "include" / "dtypec").glob("*.h"))
MODULES = [
    importlib.import_module(f"{binding.__name__}.{module.name}")
    for module in pkgutil.iter_modules(binding.__path__)
]
DECLARED = [(name, value) for module in MODULES for name, value in vars(module).items()]


def is_like(expression, kind):
    """A condition in C: that the expression has the size and class of a ctypes type."""
    same_size = f"sizeof({expression}) == {ctypes.sizeof(kind)}"
    if issubclass(kind, ctypes.Array):
        return f"{same_size} && {is_like(f'({expression})[0]', kind._type_)}"
    if issubclass(kind, ctypes.Structure):
        return f"__builtin_types_compatible_p(__typeof__({expression}), {kind.__name__})"
    if issubclass(kind, ctypes._Pointer):
        return is_like(f"*({expression})", kind._type_)
    if issubclass(kind, (ctypes.c_void_p, ctypes.c_char_p)):
        return f"__builtin_classify_type({expression}) == __builtin_classify_type((void *)0)"
    like = "0.0" if kind is ctypes.c_double else "0"
    same_class = f"__builtin_classify_type(+({expression})) == __builtin_classify_type({like})"
    return f"{same_size} && {same_class}"


def of_struct(kind):
    name = kind.__name__
    can_grow = kind._fields_[0][0] == "struct_size"
    yield f"sizeof({name}) {'>=' if can_grow else '=='} {ctypes.sizeof(kind)}"
    for field, member in kind._fields_:
        is_anonymous = field in getattr(kind, "_anonymous_", ())
        for each, its_kind in member._fields_ if is_anonymous else [(field, member)]:
            yield f"offsetof({name}, {each}) == {getattr(kind, each).offset}"
            yield is_like(f"(({name} *)0)->{each}", its_kind)


def of_function(function, text):
    found = re.search(rf"DTYPEC_API ([^;(]*?)\b{function.name}\(([^)]*)\);", text)
    assert found, f"no header declares {function.name}"
    parameters = [re.sub(r"\w+$", "", each) for each in found[2].split(",") if each != "void"]
    assert len(parameters) == len(function.parameters), function.name
    assert (found[1].strip() == "void") == (function.result is None), function.name
    pairs = [(found[1], function.result), *zip(parameters, function.parameters, strict=True)]
    yield from (is_like(f"*({' '.join(c.split())} *)0", kind) for c, kind in pairs if kind)


def conditions():
    text = "".join(header.read_text() for header in HEADERS)
    for name, value in DECLARED:
        if isinstance(value, library.Function):
            yield from of_function(value, text)
        elif isinstance(value, enum.EnumMeta):
            yield from (f"{member.name} == {member.value}" for member in value)
        elif name.startswith("dtypec_"):
            yield from of_struct(value)
        elif name.startswith("DTYPEC_"):
            yield f"{name} == {value}"
    for dtype, code in runtime.DTYPE_CODES.items():
        yield f"DT_{dtype.upper() or 'NO_DTYPE'} == {code}"


def compiler_says(checks):
    lines = [f"#include <dtypec/{header.name}>" for header in HEADERS]
    lines += [f'_Static_assert({check}, "");' for check in checks]
    command = ["cc", "-fsyntax-only", "-w", f"-I{ROOT / 'include'}", "-xc", "-"]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    return re.sub(r"<stdin>:(\d+)", lambda place: lines[int(place[1]) - 1], done.stderr)


def test_the_declarations_match_the_headers():
    assert compiler_says(conditions()) == ""


def test_a_wrong_declaration_would_be_seen():
    class dtypec_error(ctypes.Structure):
        _fields_ = (("status", ctypes.c_int), ("message", ctypes.c_char * 512))

    text = (ROOT / "include" / "dtypec" / "runtime.h").read_text()
    narrow = library.Function("dtypec_dtype_size", ctypes.c_int, ctypes.c_int)
    assert "sizeof(dtypec_error)" in compiler_says(of_struct(dtypec_error))
    assert "size_t" in compiler_says(of_function(narrow, text))


def test_the_library_has_every_function():
    names = [value.name for _, value in DECLARED if isinstance(value, library.Function)]
    assert [name for name in names if not hasattr(library.load(), name)] == []


def test_a_failure_is_raised_with_its_status(tmp_path):
    with pytest.raises(library.LibraryError, match=r"absent\.dtg") as raised:
        runtime.Model.load(tmp_path / "absent.dtg")
    assert raised.value.status == library.Status.DTYPEC_IO_ERROR


def test_a_missing_library_is_named(tmp_path):
    code = "from dtypec.binding import library; library.load()"
    variables = {"PYTHONPATH": str(ROOT / "python"), "DTYPEC_LIBRARY": str(tmp_path / "absent.so")}
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True
    )
    assert re.search(r"DtypecError: cannot load libdtypec .*absent\.so", done.stderr)
