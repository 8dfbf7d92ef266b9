"""Run-time sizes, on which a translation does arithmetic as it does on numbers.

    batch = SizePool().dim("batch", 1)
    batch * 6 // 2 == 3 * batch     # True
    batch >= 1                      # True, from its range
    batch > 4                       # raises UntranslatableError: it depends on the run

The library simplifies each formula, so a result that is constant is a plain `int`. `==` says
whether two formulas are the same one, and not whether their values meet in some run. A comparison
that the ranges leave open is put to the pool's `oracle`, which may know more.
"""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NoReturn

from .binding.builder import DTYPEC_LEAST_CONSTANT, Builder, SizeOp
from .binding.library import LibraryError
from .errors import UntranslatableError

UNBOUNDED = 2**63 - 1


def _quotient(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _remainder(a: int, b: int) -> int:
    return a - _quotient(a, b) * b


def _is_less(a: int, b: int) -> int:
    return int(a < b)


def _is_equal(a: int, b: int) -> int:
    return int(a == b)


OPERATORS: dict[SizeOp, Callable[[int, int], int]] = {
    SizeOp.DTYPEC_SIZE_ADD: operator.add,
    SizeOp.DTYPEC_SIZE_SUBTRACT: operator.sub,
    SizeOp.DTYPEC_SIZE_MULTIPLY: operator.mul,
    SizeOp.DTYPEC_SIZE_DIVIDE: _quotient,
    SizeOp.DTYPEC_SIZE_REMAINDER: _remainder,
    SizeOp.DTYPEC_SIZE_MINIMUM: min,
    SizeOp.DTYPEC_SIZE_MAXIMUM: max,
    SizeOp.DTYPEC_SIZE_LESS: _is_less,
    SizeOp.DTYPEC_SIZE_EQUAL: _is_equal,
}
# By the class of the operator, or the name of the function, in the library's text of a size.
_SPELLINGS: dict[object, SizeOp] = {
    ast.Add: SizeOp.DTYPEC_SIZE_ADD,
    ast.Sub: SizeOp.DTYPEC_SIZE_SUBTRACT,
    ast.Mult: SizeOp.DTYPEC_SIZE_MULTIPLY,
    ast.Div: SizeOp.DTYPEC_SIZE_DIVIDE,
    ast.Mod: SizeOp.DTYPEC_SIZE_REMAINDER,
    ast.Lt: SizeOp.DTYPEC_SIZE_LESS,
    "min": SizeOp.DTYPEC_SIZE_MINIMUM,
    "max": SizeOp.DTYPEC_SIZE_MAXIMUM,
}


class SizePool:
    """Holds one Size for each formula. Sizes of different pools do not mix."""

    def __init__(self, builder: Builder | None = None) -> None:
        self.builder = builder or Builder("DT_STRICT")
        # Whether a formula is not 0, or None if that depends on the run.
        self.oracle: Callable[[Size], bool | None] = lambda truth: None
        self._sizes: dict[int, Size] = {}
        self._dims: dict[str, int | Size] = {}

    def dim(self, name: str, low: int = 0, high: int = UNBOUNDED) -> int | Size:
        handle = self.builder.dim(name, low, high)
        self._dims[name] = self._intern(Dim(self, handle, name, low, high))
        return self._dims[name]

    def parse(self, text: str) -> int | Size:
        """A size that another builder has printed, whose dims this pool has too."""
        names = list(self._dims)
        numbered = renamed(text, lambda name: f"_{names.index(name)}")
        return self._evaluate(ast.parse(numbered, mode="eval").body)

    def _evaluate(self, node: ast.expr) -> int | Size:
        match node:
            case ast.Constant(int(value)):
                return value
            case ast.Name(name):
                return list(self._dims.values())[int(name[1:])]
            case ast.UnaryOp(operand=operand):
                return -self._evaluate(operand)
            case ast.BinOp(a, sign, b) | ast.Compare(a, [sign], [b]):
                return _calculate(_SPELLINGS[type(sign)], self._evaluate(a), self._evaluate(b))
            case ast.Call(ast.Name(name), [a, b]):
                return _calculate(_SPELLINGS[name], self._evaluate(a), self._evaluate(b))
        raise UntranslatableError(f"{ast.unparse(node)} is not a size")

    def calculate(self, op: SizeOp, a: int | Size, b: int | Size) -> int | Size:
        if not isinstance(a, int | Size) or not isinstance(b, int | Size):
            raise UntranslatableError
        try:
            handle = self.builder.calculate(op, handle_of(a), handle_of(b))
        except LibraryError as error:
            raise UntranslatableError(str(error)) from error
        return self._intern(Formula(self, handle, op, (a, b)))

    def _intern(self, size: Size) -> int | Size:
        if size.handle >= DTYPEC_LEAST_CONSTANT:
            return size.handle
        return self._sizes.setdefault(size.handle, size)


@dataclass(eq=False)
class Size:
    pool: SizePool = field(repr=False)
    handle: int = field(repr=False)  # in the pool's builder

    @property
    def dims(self) -> tuple[Dim, ...]:
        """Those that it is computed from. One may be listed twice."""
        raise NotImplementedError

    def value(self, dims: Mapping[str, int]) -> int:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.pool.builder.size_text(self.handle)

    def __add__(self, other: int | Size) -> int | Size:
        return self.pool.calculate(SizeOp.DTYPEC_SIZE_ADD, self, other)

    def __sub__(self, other: int | Size) -> int | Size:
        return self.pool.calculate(SizeOp.DTYPEC_SIZE_SUBTRACT, self, other)

    def __rsub__(self, other: int) -> int | Size:
        return self.pool.calculate(SizeOp.DTYPEC_SIZE_SUBTRACT, other, self)

    def __mul__(self, other: int | Size) -> int | Size:
        return self.pool.calculate(SizeOp.DTYPEC_SIZE_MULTIPLY, self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> int | Size:
        return 0 - self

    def __abs__(self) -> int | Size:
        return maximum(self, 0) + maximum(-self, 0)

    def __pow__(self, exponent: int) -> int | Size:
        if not isinstance(exponent, int) or exponent < 0:
            raise UntranslatableError(f"it needs {self} to be a constant")
        return math.prod([self] * exponent)

    def __floordiv__(self, other: int | Size) -> int | Size:
        return _floor_divide(self.pool, self, other)

    def __rfloordiv__(self, other: int) -> int | Size:
        return _floor_divide(self.pool, other, self)

    def __mod__(self, other: int | Size) -> int | Size:
        return _modulo(self, other)

    def __rmod__(self, other: int) -> int | Size:
        return _modulo(other, self)

    def __lt__(self, other: int | Size) -> bool:
        return decided(self.pool.calculate(SizeOp.DTYPEC_SIZE_LESS, self, other))

    def __gt__(self, other: int | Size) -> bool:
        return decided(self.pool.calculate(SizeOp.DTYPEC_SIZE_LESS, other, self))

    def __le__(self, other: int | Size) -> bool:
        return not self > other

    def __ge__(self, other: int | Size) -> bool:
        return not self < other

    def __bool__(self) -> bool:
        return not decided(self.pool.calculate(SizeOp.DTYPEC_SIZE_EQUAL, self, 0))

    def __index__(self) -> NoReturn:
        raise UntranslatableError(f"it needs {self} to be a constant")


@dataclass(eq=False)
class Dim(Size):
    name: str
    low: int
    high: int

    @property
    def dims(self) -> tuple[Dim, ...]:
        return (self,)

    def value(self, dims: Mapping[str, int]) -> int:
        return dims[self.name]


@dataclass(eq=False)
class Formula(Size):
    op: SizeOp
    operands: tuple[int | Size, int | Size]

    @property
    def dims(self) -> tuple[Dim, ...]:
        return tuple(dim for each in self.operands if isinstance(each, Size) for dim in each.dims)

    def value(self, dims: Mapping[str, int]) -> int:
        a, b = self.operands
        return OPERATORS[self.op](value_of(a, dims), value_of(b, dims))


def handle_of(size: int | Size) -> int:
    return size.handle if isinstance(size, Size) else size


def value_of(size: int | Size, dims: Mapping[str, int]) -> int:
    return size.value(dims) if isinstance(size, Size) else size


def minimum(a: int | Size, b: int | Size) -> int | Size:
    return _calculate(SizeOp.DTYPEC_SIZE_MINIMUM, a, b)


def maximum(a: int | Size, b: int | Size) -> int | Size:
    return _calculate(SizeOp.DTYPEC_SIZE_MAXIMUM, a, b)


def less(a: int | Size, b: int | Size) -> int | Size:
    """1 or 0, in each run."""
    return _calculate(SizeOp.DTYPEC_SIZE_LESS, a, b)


def equal(a: int | Size, b: int | Size) -> int | Size:
    """1 or 0, in each run."""
    return _calculate(SizeOp.DTYPEC_SIZE_EQUAL, a, b)


def renamed(text: str, rename: Callable[[str], str]) -> str:
    """The text of a size, with another word for each dim."""
    return re.sub(r"\b[^\W\d]\w*\b(?!\()", lambda word: rename(word[0]), text)


def _calculate(op: SizeOp, a: int | Size, b: int | Size) -> int | Size:
    if isinstance(a, Size):
        return a.pool.calculate(op, a, b)
    return b.pool.calculate(op, a, b) if isinstance(b, Size) else OPERATORS[op](a, b)


def _floor_divide(pool: SizePool, a: int | Size, b: int | Size) -> int | Size:
    """The library rounds toward zero, as C does."""
    if b < 0:
        return _floor_divide(pool, -a, -b)
    quotient = pool.calculate(SizeOp.DTYPEC_SIZE_DIVIDE, a, b)
    if _is_never_negative(a):
        return quotient
    remainder = pool.calculate(SizeOp.DTYPEC_SIZE_REMAINDER, a, b)
    return quotient - pool.calculate(SizeOp.DTYPEC_SIZE_LESS, remainder, 0)


def _is_never_negative(size: int | Size) -> bool:
    return less(size, 0) == 0


def _modulo(a: int | Size, b: int | Size) -> int | Size:
    """A remainder has a tighter range than the difference that defines it."""
    if _is_never_negative(a) and _is_never_negative(b):
        return _calculate(SizeOp.DTYPEC_SIZE_REMAINDER, a, b)
    return a - a // b * b


def decided(truth: int | Size) -> bool:
    """Whether it is not 0. Raises UntranslatableError if that depends on the run."""
    answer = truth.pool.oracle(truth) if isinstance(truth, Size) else bool(truth)
    if answer is None:
        raise UntranslatableError(f"it depends on whether {truth}")
    return answer
