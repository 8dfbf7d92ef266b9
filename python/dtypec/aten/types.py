"""The types of an ATen graph's values. Reading them never adds a guard to the graph.

PyTorch's sizes are sympy formulas, which become Sizes here. Its ShapeEnv also knows the guards that
the graph runs under, so a comparison that our ranges leave open is turned back and put to that.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import sympy
import torch
from torch.utils._sympy import functions

from .. import language, sizes
from ..binding.builder import SizeOp
from ..errors import UntranslatableError
from ..language import Shape
from ..sizes import Dim, Formula, Size, SizePool

_RUNNABLE = set(language.DTYPES.values()) - {"c64", "c128"}

# By the name of the sympy class.
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "CeilDiv": lambda a, b: (a + b - 1) // b,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Min": sizes.minimum,
    "Max": sizes.maximum,
    "Identity": operator.add,  # of one operand
    # A condition is 1 or 0.
    "StrictLessThan": sizes.less,
    "StrictGreaterThan": lambda a, b: sizes.less(b, a),
    "LessThan": lambda a, b: 1 - sizes.less(b, a),
    "GreaterThan": lambda a, b: 1 - sizes.less(a, b),
    "Equality": sizes.equal,
    "Unequality": lambda a, b: 1 - sizes.equal(a, b),
    "And": sizes.minimum,
    "Or": sizes.maximum,
}
# Of a quotient, as in `int(height * 0.5)` or `math.ceil(height / stride)`.
_ROUNDINGS: dict[str, Callable[[Any, Any], Any]] = {
    "FloorToInt": operator.floordiv,
    "floor": operator.floordiv,
    "CeilToInt": _OPERATORS["CeilDiv"],
    "ceiling": _OPERATORS["CeilDiv"],
    "TruncToInt": lambda a, b: a // b if a >= 0 else -(-a // b),
}
_SYMPY_OPERATORS: dict[SizeOp, Callable[[Any, Any], Any]] = {
    SizeOp.DTYPEC_SIZE_ADD: operator.add,
    SizeOp.DTYPEC_SIZE_SUBTRACT: operator.sub,
    SizeOp.DTYPEC_SIZE_MULTIPLY: operator.mul,
    SizeOp.DTYPEC_SIZE_DIVIDE: functions.FloorDiv,
    SizeOp.DTYPEC_SIZE_REMAINDER: functions.Mod,
    SizeOp.DTYPEC_SIZE_MINIMUM: functions.Min,
    SizeOp.DTYPEC_SIZE_MAXIMUM: functions.Max,
}
_SYMPY_RELATIONS = {SizeOp.DTYPEC_SIZE_LESS: sympy.Lt, SizeOp.DTYPEC_SIZE_EQUAL: sympy.Eq}
_LARGEST_DENOMINATOR = 1 << 10  # of a float that sizes are multiplied by without rounding
_TYPICAL_SIZE = 64  # stands for one that depends on a tensor's values


class TensorType(NamedTuple):
    dtype: str
    shape: Shape
    strides: Shape
    device: Any


class Types:
    """Converts the fake values of one graph."""

    def __init__(self, pool: SizePool) -> None:
        self.pool = pool
        self.hints: dict[str, int] = {}  # each dim's value in the example
        self._sizes: dict[Any, Any] = {}
        self._symbols: dict[Dim, Any] = {}
        self._environment: Any = None
        pool.oracle = functools.cache(self._ask_pytorch)

    def name(self, symbol: Any, dim: Any, hint: int) -> None:
        """Makes a symbol of PyTorch's stand for a dim of the pool."""
        self._sizes[symbol] = dim
        if isinstance(dim, Dim):
            self._symbols[dim], self.hints[dim.name] = symbol, hint

    def tensor(self, fake: Any) -> TensorType:
        dtype = language.dtype_name(fake.dtype)
        if dtype not in _RUNNABLE:
            raise UntranslatableError(f"no kernel takes {fake.dtype}")
        if fake.layout is not torch.strided or fake.is_nested or fake.is_neg():
            raise UntranslatableError("a tensor is not a plain strided one")
        if fake.device.type not in ("cpu", "cuda"):
            raise UntranslatableError(f"there is no back end for {fake.device.type}")
        if fake.device.type == "cuda" and torch.version.hip:
            raise UntranslatableError("there is no back end for ROCm")
        if fake.ndim > language.MAX_RANK:
            raise UntranslatableError(f"a tensor has more than {language.MAX_RANK} axes")
        shape, strides = (tuple(map(self.size, each)) for each in (fake.shape, fake.stride()))
        return TensorType(dtype, shape, strides, fake.device)

    def size(self, size: Any) -> Any:
        """An int or a Size, from an int or a SymInt."""
        if isinstance(size, int):
            return size
        return self.size_of(size.node.expr, size.node.shape_env)

    def size_of(self, formula: Any, environment: Any) -> Any:
        self._environment = environment
        return self.convert(formula)

    def hinted(self, shape: Shape) -> tuple[int, ...]:
        return tuple(sizes.value_of(size, self.hints) for size in shape)

    def is_dense(self, tensor: TensorType) -> bool:
        """Whether its elements fill their memory, in any order of the axes."""
        count = 1
        axes = zip(self.hinted(tensor.strides), self.hinted(tensor.shape), strict=True)
        for stride, size in sorted(axes):
            if size > 1 and stride != count:
                return 0 in tensor.shape
            count *= size
        return True

    # ---- From sympy

    def convert(self, formula: Any) -> Any:
        """An int or a Size, from a formula or a condition."""
        if formula not in self._sizes:
            self._sizes[formula] = self._convert_anew(formula)
        return self._sizes[formula]

    def _convert_anew(self, formula: Any) -> Any:
        name = type(formula).__name__
        if name.startswith("Boolean"):
            return int(bool(formula))
        if formula.is_Integer:
            return int(formula)
        if formula.is_Symbol and formula.is_integer:
            return self._declare(formula)
        if name in ("Pow", "PowByNatural") and formula.args[1].is_Integer and formula.args[1] >= 0:
            return self.convert(formula.args[0]) ** int(formula.args[1])
        if name == "Not":
            return 1 - self.convert(formula.args[0])
        if name in _ROUNDINGS:
            return _ROUNDINGS[name](*self._quotient(formula.args[0]))
        if formula.is_Relational and not all(side.is_integer for side in formula.args):
            (a, b), (c, d) = map(self._quotient, formula.args)
            return _OPERATORS[name](a * d, c * b)
        if name not in _OPERATORS:
            raise UntranslatableError(f"the size {formula} is too complex")
        return functools.reduce(_OPERATORS[name], map(self.convert, formula.args))

    def _quotient(self, formula: Any) -> tuple[Any, Any]:
        """A float's numerator and denominator, if only its last operation can round."""
        if type(formula).__name__ not in ("IntTrueDiv", "FloatTrueDiv"):
            return self._exact_quotient(formula)
        (a, b), (c, d) = map(self._exact_quotient, formula.args)
        return (a * d, b * c) if c > 0 else (-a * d, -b * c)

    def _exact_quotient(self, formula: Any) -> tuple[Any, Any]:
        name = type(formula).__name__
        if formula.is_Float and Fraction(float(formula)).denominator <= _LARGEST_DENOMINATOR:
            return float(formula).as_integer_ratio()
        if name == "ToFloat":
            return self.convert(formula.args[0]), 1
        if formula.is_integer or name not in ("Add", "Mul"):
            return self.convert(formula), 1
        parts = list(map(self._exact_quotient, formula.args))
        denominator = math.prod(b for _, b in parts)
        if name == "Mul":
            return math.prod(a for a, _ in parts), denominator
        return sum(a * (denominator // b) for a, b in parts), denominator

    def _declare(self, symbol: Any) -> Any:
        bounds = self._environment.var_to_range.get(symbol)
        if bounds is None:
            raise UntranslatableError("a size is that of a jagged axis")
        if bounds.lower < 0:
            raise UntranslatableError("a number is known only at run time, and may be negative")
        low = int(bounds.lower)
        high = (
            min(int(bounds.upper), sizes.UNBOUNDED) if bounds.upper.is_Integer else sizes.UNBOUNDED
        )
        hint = _example_values(self._environment).get(symbol, max(low, min(_TYPICAL_SIZE, high)))
        self.name(symbol, self.pool.dim(symbol.name, low, high), int(hint))
        return self._sizes[symbol]

    # ---- And back

    def _ask_pytorch(self, truth: Size) -> bool | None:
        """Whether a comparison holds in every run that the graph's guards let through."""
        if not isinstance(truth, Formula) or self._environment is None:
            return None
        if truth.op not in _SYMPY_RELATIONS:  # it has the form of an earlier difference or product
            return self._known(sympy.Ne(self._as_sympy(truth), 0))
        return self._known(_SYMPY_RELATIONS[truth.op](*map(self._as_sympy, truth.operands)))

    def _known(self, condition: Any) -> bool | None:
        answer = self._environment._maybe_evaluate_static(condition)
        return None if answer is None else bool(answer)

    def _as_sympy(self, size: int | Size) -> Any:
        if isinstance(size, Dim):
            return self._symbols[size]
        if not isinstance(size, Formula):
            return sympy.Integer(size)
        if size.op in _SYMPY_RELATIONS:
            return sympy.Integer(int(sizes.decided(size)))
        is_division = size.op in (SizeOp.DTYPEC_SIZE_DIVIDE, SizeOp.DTYPEC_SIZE_REMAINDER)
        if is_division and any(each < 0 for each in size.operands):  # C rounds these otherwise
            raise UntranslatableError(f"the size {size} is too complex")
        return _SYMPY_OPERATORS[size.op](*map(self._as_sympy, size.operands))


def _example_values(environment: Any) -> Any:
    """Later releases of PyTorch renamed the mapping."""
    is_renamed = hasattr(environment, "backed_var_to_val")
    return environment.backed_var_to_val if is_renamed else environment.var_to_val
