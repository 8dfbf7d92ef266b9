"""Run-time sizes, on which a translation does arithmetic as it does on numbers.

    batch = SizePool().dim("batch", 1)
    batch * 6 // 2 == 3 * batch     # True
    batch >= 1                      # True, from its range
    batch > 4                       # raises UntranslatableError: it depends on the run

The library simplifies each formula, so a result that is constant is a plain `int`. `==` says
whether two formulas are the same one, and not whether their values meet in some run.
"""

from __future__ import annotations

import operator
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


class SizePool:
    """Holds one Size for each formula. Sizes of different pools do not mix."""

    def __init__(self, builder: Builder | None = None) -> None:
        self.builder = builder or Builder("DT_STRICT")
        self._sizes: dict[int, Size] = {}

    def dim(self, name: str, low: int = 0, high: int = UNBOUNDED) -> int | Size:
        handle = self.builder.dim(name, low, high)
        return self._intern(Dim(self, handle, name, low, high))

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

    def __floordiv__(self, other: int | Size) -> int | Size:
        return _floor_divide(self.pool, self, other)

    def __rfloordiv__(self, other: int) -> int | Size:
        return _floor_divide(self.pool, other, self)

    def __mod__(self, other: int | Size) -> int | Size:
        return self - self // other * other

    def __rmod__(self, other: int) -> int | Size:
        return other - other // self * self

    def __lt__(self, other: int | Size) -> bool:
        return _decided(self.pool.calculate(SizeOp.DTYPEC_SIZE_LESS, self, other))

    def __gt__(self, other: int | Size) -> bool:
        return _decided(self.pool.calculate(SizeOp.DTYPEC_SIZE_LESS, other, self))

    def __le__(self, other: int | Size) -> bool:
        return not self > other

    def __ge__(self, other: int | Size) -> bool:
        return not self < other

    def __bool__(self) -> bool:
        return not _decided(self.pool.calculate(SizeOp.DTYPEC_SIZE_EQUAL, self, 0))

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


def _calculate(op: SizeOp, a: int | Size, b: int | Size) -> int | Size:
    if isinstance(a, Size):
        return a.pool.calculate(op, a, b)
    return b.pool.calculate(op, a, b) if isinstance(b, Size) else OPERATORS[op](a, b)


def _floor_divide(pool: SizePool, a: int | Size, b: int | Size) -> int | Size:
    """The library rounds toward zero, as C does."""
    if b < 0:
        return _floor_divide(pool, -a, -b)
    quotient = pool.calculate(SizeOp.DTYPEC_SIZE_DIVIDE, a, b)
    if pool.calculate(SizeOp.DTYPEC_SIZE_LESS, a, 0) == 0:
        return quotient
    remainder = pool.calculate(SizeOp.DTYPEC_SIZE_REMAINDER, a, b)
    return quotient - pool.calculate(SizeOp.DTYPEC_SIZE_LESS, remainder, 0)


def _decided(truth: int | Size) -> bool:
    if isinstance(truth, Size):
        raise UntranslatableError(f"it depends on whether {truth}")
    return bool(truth)
