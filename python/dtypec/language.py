"""Spells expressions of the model language. Nothing here knows a typing rule."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

MAX_RANK = 8
MOST_CONSTANT_ELEMENTS = 256

Shape = tuple[int, ...]

DTYPES = {
    "bool": "bool",
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    "float8_e4m3fn": "f8e4m3",
    "float8_e5m2": "f8e5m2",
    "bfloat16": "bf16",
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    "complex64": "c64",
    "complex128": "c128",
}


class UntranslatableError(Exception):
    """The model language cannot say this, so the op is taken on trust."""


@dataclass(eq=False)
class Term:
    """An expression for a tensor, with the dtype and shape that the framework gave it."""

    text: str
    dtype: str
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __str__(self) -> str:
        return self.text


Expression = Term | str


def dtype_name(dtype: Any) -> str:
    """The language's name for a dtype of either framework, or nothing if it has none."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    return DTYPES.get(name.removeprefix("torch."), "")


def is_float(dtype: str) -> bool:
    return dtype.startswith(("f", "bf"))


def enumerator(dtype: str) -> str:
    if not dtype:
        raise UntranslatableError
    return f"DT_{dtype.upper()}"


def number(value: Any) -> str:
    if isinstance(value, Integral):
        return str(int(value)) if abs(int(value)) < 2**63 else repr(float(value))
    if not isinstance(value, Real):
        raise UntranslatableError
    if math.isfinite(value):
        return repr(float(value))
    return "NAN" if math.isnan(value) else "INFINITY" if float(value) > 0 else "-INFINITY"


def string(text: str) -> str:
    plain = "".join(
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in text.encode(errors="surrogateescape")
    )
    return f'"{plain}"'


def tensor(value: Any) -> str:
    """An operand: an expression, a Python number or None."""
    if isinstance(value, Term | str):
        return str(value)
    if value is None:
        return "DT_NONE"
    if isinstance(value, bool):
        return f"dt_bool({str(value).lower()})"
    if isinstance(value, Integral):
        return "dt_int(INT64_MIN)" if value == -(2**63) else f"dt_int({number(value)})"
    return f"dt_float({number(value)})"


def op(name: str, *operands: Any) -> str:
    """A call whose arguments are all tensors."""
    return f"dt_{name}({', '.join(map(tensor, operands))})"


def call(name: str, *arguments: Any, **named: Any) -> str:
    """A call whose numbers stay plain C."""
    words = [_plain(argument) for argument in arguments]
    words += [f".{key} = {_plain(value)}" for key, value in named.items()]
    return f"dt_{name}({', '.join(words)})"


def _plain(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple | list):
        return sizes(value)
    return number(value) if isinstance(value, Real) else tensor(value)


def sizes(values: Iterable[int]) -> str:
    listed = ", ".join(map(number, values))
    return f"dt_shape({listed})" if listed else "DT_SCALAR"


def tensors(parts: Iterable[Any]) -> str:
    return f"dt_list({', '.join(map(tensor, parts)) or 'DT_NONE'})"


def cast(x: Any, dtype: str) -> str:
    return call("cast", tensor(x), enumerator(dtype))


def cast_like(x: Any, other: Expression) -> str:
    return call("cast", tensor(x), op("dtype_of", other))


def reshape(x: Expression, shape: Sequence[int]) -> Expression:
    if isinstance(x, Term) and x.shape == tuple(shape):
        return x
    return call("reshape", x, tuple(shape))


def expand(x: Expression, shape: Sequence[int]) -> Expression:
    if not shape or (isinstance(x, Term) and x.shape == tuple(shape)):
        return x
    return call("expand", x, tuple(shape))


def permute(x: Expression, axes: Sequence[int]) -> Expression:
    return x if list(axes) == sorted(axes) else call("permute", x, tuple(axes))


def narrow(x: Expression, axis: int, start: int, stop: int, step: int = 1) -> str:
    return call("slice", x, axis, start, stop, *([step] if step != 1 else []))


def flip(x: Expression, axis: int, size: int) -> str:
    backwards = op("sub", size - 1, call("arange", "DT_I32", size))
    return call("index_select", x, axis, backwards)


def constant(dtype: str, shape: Shape, values: Sequence[float]) -> str:
    if len(set(values)) < 2:
        return call("full", enumerator(dtype), shape, number(values[0] if values else 0))
    listed = ", ".join(map(number, values))
    return call("constant", enumerator(dtype), shape, f"(const double[]){{{listed}}}")


def opaque(name: str, operands: Iterable[Any], dtype: str, shape: Shape) -> str:
    """A result taken on trust. A dtype that the language lacks is carried as bytes."""
    held = shape if len(shape) <= MAX_RANK else (math.prod(shape),)
    return call("opaque", string(name), tensors(operands), enumerator(dtype or "u8"), held)


def sample(x: Any, rank: int = 1) -> Any:
    """One element of a tensor, on which an op can be typed whatever the real shapes are."""
    if not isinstance(x, Term):
        return x
    if 0 in x.shape:
        return call("full", op("dtype_of", x), (1,) * rank, 0)
    element = narrow(reshape(x, (math.prod(x.shape),)), 0, 0, 1)
    return element if rank == 1 else reshape(element, (1,) * rank)


def typed_as(name: str, model: Expression, shape: Shape) -> str:
    """The result of an op that cannot run, but is typed as the one-element `model` is.

    It keeps the model's lineage, which dt_opaque itself would cut.
    """
    unknown = call("opaque", string(name), tensors([]), "DT_BOOL", shape)
    element = reshape(model, ())
    return op("select", unknown, *[expand(element, shape)] * 2)


def contraction(a: Term, b: Term, labels: Sequence[Sequence[Any]], **named: Any) -> Expression:
    """A product of two tensors as one matmul. `labels` names the axes of a, b and the result."""
    left, right, result = labels
    size = dict(zip(left, a.shape, strict=True))
    for label, extent in zip(right, b.shape, strict=True):
        size[label] = max(size.get(label, extent), extent)
    batch = [label for label in left if label in right and label in result]
    summed = [label for label in left if label in right and label not in result]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]
    if sorted(map(str, batch + rows + columns)) != sorted(map(str, result)):
        raise UntranslatableError

    def matrices(x: Term, own: Sequence[Any], *groups: list[Any]) -> Expression:
        whole = expand(x, [size[label] for label in own])
        ordered = permute(whole, [own.index(label) for group in groups for label in group])
        return reshape(ordered, [math.prod(size[label] for label in group) for group in groups])

    sides = matrices(a, left, batch, rows, summed), matrices(b, right, batch, summed, columns)
    order = batch + rows + columns
    product = reshape(call("matmul", *sides, **named), [size[label] for label in order])
    return permute(product, [order.index(label) for label in result])
