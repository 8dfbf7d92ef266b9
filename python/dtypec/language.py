"""Expressions of the model language, as small trees. Nothing here knows a typing rule.

A translation builds one with the helpers below. `op("add", x, 1)` is the tree

    Apply("add", (Variable("x_1"), Literal(1)))

which writer.py prints as `dt_add(x_1, dt_int(1))`. An op has the name and the arguments of its
function in model.h. An enumerator is a plain string, such as "DT_F32" or "DT_MEAN".
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from .errors import UntranslatableError as UntranslatableError
from .sizes import Size

MAX_RANK = 8
MAX_CONSTANT_ELEMENTS = 256

# A size that is known only at run time is a Size, which stands in for an int.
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


@dataclass(eq=False, slots=True)
class Variable:
    name: str


@dataclass(eq=False, slots=True)
class Literal:
    """A Python number that stands for a tensor. It is weakly typed."""

    value: bool | int | float | Size


@dataclass(eq=False, slots=True)
class Apply:
    name: str
    arguments: tuple[Argument, ...]
    named: tuple[tuple[str, Argument], ...] = ()


@dataclass(eq=False, slots=True)
class SignedCall:
    """A call of an op that has a signature. An argument that is a str is a dtype, such as "f32"."""

    op: str
    arguments: tuple[tuple[str, Argument], ...]  # each with its keyword, or ""
    types: tuple[tuple[str, Shape], ...]  # of the results, as the framework gave them
    rows: str = ""  # a user's, in place of the rule set's own
    is_backward: bool = False
    gradients: tuple[bool, ...] = ()  # whether that pass is asked for each argument's


@dataclass(eq=False, slots=True, kw_only=True)
class SignedResult(Apply):
    """One result of such a call. To a model file it is opaque, but the builder types it."""

    call: SignedCall
    index: int

    @classmethod
    def of(
        cls, call: SignedCall, index: int, operands: Iterable[Any], dtype: str, shape: Shape
    ) -> SignedResult:
        spelled = opaque(call.op, operands, dtype, shape)
        return cls(spelled.name, spelled.arguments, call=call, index=index)


@dataclass(eq=False, slots=True)
class Field:
    """One result of an op that has several."""

    of: Apply
    name: str
    index: int


@dataclass(eq=False, slots=True)
class String:
    text: str


@dataclass(eq=False, slots=True)
class Tensors:
    items: tuple[Node | None, ...]


@dataclass(eq=False, slots=True)
class Reals:
    values: tuple[int | float, ...]


Node = Variable | Literal | Apply | Field
# None is an absent tensor, a str is an enumerator, and a tuple holds sizes or axes.
Argument = Node | String | Tensors | Reals | Shape | Size | str | bool | int | float | None


@dataclass(eq=False)
class Term:
    """An expression for a tensor, with its dtype and shape."""

    expression: Expression
    dtype: str
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def name(self) -> str:
        """The name of the variable that it is, or nothing."""
        root = node(self)
        return root.name if isinstance(root, Variable) else ""


Expression = Term | Node


def node(expression: Expression) -> Node:
    while isinstance(expression, Term):
        expression = expression.expression
    return expression


def walk(argument: Argument | Term) -> Iterator[Node]:
    """Every node of a tree, parents first."""
    if isinstance(argument, Term):
        argument = node(argument)
    if isinstance(argument, Node):
        yield argument
    for child in children(argument):
        yield from walk(child)


def children(argument: Argument) -> Iterable[Argument]:
    if isinstance(argument, Apply):
        return (*argument.arguments, *(value for _, value in argument.named))
    if isinstance(argument, Field):
        return (argument.of,)
    return argument.items if isinstance(argument, Tensors) else ()


def calls(expression: Expression | None, name: str) -> list[Apply]:
    """The calls of this op, anywhere in a tree."""
    return [each for each in walk(expression) if isinstance(each, Apply) and each.name == name]


def is_approximated(expression: Expression | None) -> bool:
    """Whether it is typed as a similar op is, for lack of a definition or a signature."""
    return any(not isinstance(each, SignedResult) for each in calls(expression, "opaque"))


def label(expression: Expression | None, *names: str) -> str:
    """The string that it begins with, if it is a call of one of these ops: an input's name, say."""
    if isinstance(expression, Apply) and expression.name in names:
        first = expression.arguments[0]
        return first.text if isinstance(first, String) else ""
    return ""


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


def number(value: Any) -> int | float:
    if isinstance(value, Integral):
        return int(value) if -(2**63) <= int(value) < 2**63 else float(value)
    if not isinstance(value, Real):
        raise UntranslatableError
    return float(value)


def string(text: str) -> String:
    return String(text)


def tensor(value: Any) -> Node | None:
    """An operand: an expression, a Python number or None."""
    if isinstance(value, Expression):
        return node(value)
    if value is None:
        return None
    return Literal(value if isinstance(value, bool | Size) else number(value))


def op(name: str, *operands: Any) -> Apply:
    """A call whose arguments are all tensors."""
    return Apply(name, tuple(map(tensor, operands)))


def call(name: str, *arguments: Any, **named: Any) -> Apply:
    """A call whose numbers stay plain numbers."""
    by_name = tuple((key, _plain(value)) for key, value in named.items())
    return Apply(name, tuple(map(_plain, arguments)), by_name)


def _plain(value: Any) -> Argument:
    if isinstance(value, bool | str | Size | String | Tensors | Reals):
        return value
    if isinstance(value, tuple | list):
        return sizes(value)
    return number(value) if isinstance(value, int | Real) else tensor(value)


def field(results: Apply, name: str, index: int) -> Field:
    """A result by its member in model.h's struct, and by its position there."""
    return Field(results, name, index)


def sizes(values: Iterable[Any]) -> Shape:
    return tuple(x if isinstance(x, Size) else int(number(x)) for x in values)  # type: ignore[misc]


def tensors(parts: Iterable[Any]) -> Tensors:
    return Tensors(tuple(map(tensor, parts)))


def reals(values: Iterable[float]) -> Reals:
    return Reals(tuple(map(number, values)))


def cast(x: Any, dtype: str) -> Apply:
    return call("cast", tensor(x), enumerator(dtype))


def cast_like(x: Any, other: Expression) -> Apply:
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


def narrow(x: Expression, axis: int, start: int, stop: int, step: int = 1) -> Apply:
    return call("slice", x, axis, start, stop, *([step] if step != 1 else []))


def flip(x: Expression, axis: int, size: int) -> Apply:
    backwards = op("sub", size - 1, call("arange", "DT_I32", size))
    return call("index_select", x, axis, backwards)


def along(vector: Expression, axis: int, rank: int) -> Expression:
    """A vector in the shape that broadcasts along one axis of a tensor of this rank."""
    return vector if axis == rank - 1 else reshape(vector, (-1,) + (1,) * (rank - axis - 1))


def dense_strides(shape: Sequence[int], order: Iterable[int] = ()) -> Shape:
    """With the axes in memory in this order, or else row-major."""
    strides, count = list(shape), 1
    for axis in reversed(list(order) or range(len(shape))):
        strides[axis], count = count, count * shape[axis]
    return tuple(strides)


def strided_positions(shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Expression:
    """Where each element of a strided view lies in memory."""
    total: Expression = call("full", "DT_I64", (), offset)
    for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        steps = op("mul", call("arange", "DT_I64", size), stride)
        total = op("add", total, reshape(steps, (size,) + (1,) * (len(shape) - axis - 1)))
    return total


def declaration(name: str, dtype: str, shape: Sequence[Any], role: str = "input") -> Apply:
    return call(role, string(name), enumerator(dtype), shape)


def constant(dtype: str, shape: Shape, values: Sequence[float]) -> Apply:
    if len(set(values)) < 2:
        return call("full", enumerator(dtype), shape, number(values[0] if values else 0))
    return call("constant", enumerator(dtype), shape, reals(values))


def held_type(dtype: str, shape: Shape) -> tuple[str, Shape]:
    """A dtype that the language lacks is carried as bytes, and too many axes as one."""
    return dtype or "u8", shape if len(shape) <= MAX_RANK else (math.prod(shape),)


def opaque(name: str, operands: Iterable[Any], dtype: str, shape: Shape) -> Apply:
    """A result that is taken on trust."""
    dtype, shape = held_type(dtype, shape)
    return call("opaque", string(name), tensors(operands), enumerator(dtype), shape)


def opaque_like(name: str, model: Term, shape: Shape) -> Apply:
    """Unknown values whose dtype is taken from another tensor, so that causes lead on to that."""
    return call("opaque", string(name), tensors([]), op("dtype_of", model), held_type("", shape)[1])


def sample(x: Any, rank: int = 1) -> Any:
    """One element of a tensor, on which an op can be typed whatever the real shapes are."""
    if not isinstance(x, Term):
        return x
    if 0 in x.shape:
        return call("full", op("dtype_of", x), (1,) * rank, 0)
    element = narrow(reshape(x, (math.prod(x.shape),)), 0, 0, 1)
    return element if rank == 1 else reshape(element, (1,) * rank)


def typed_as(name: str, model: Expression, shape: Shape) -> Apply:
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
