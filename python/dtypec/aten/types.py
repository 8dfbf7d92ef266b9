"""The types of an ATen graph's values. Reading them never adds a guard to the graph."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from .. import language, sizes
from ..errors import UntranslatableError
from ..language import Shape
from ..sizes import SizePool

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
}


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

    def tensor(self, fake: Any) -> TensorType:
        dtype = language.dtype_name(fake.dtype)
        if dtype not in _RUNNABLE:
            raise UntranslatableError(f"no kernel takes {fake.dtype}")
        if fake.layout is not torch.strided or fake.is_nested or fake.is_neg():
            raise UntranslatableError("a tensor is not a plain strided one")
        if fake.device.type not in ("cpu", "cuda"):
            raise UntranslatableError(f"there is no back end for {fake.device.type}")
        if fake.ndim > language.MAX_RANK:
            raise UntranslatableError(f"a tensor has more than {language.MAX_RANK} axes")
        shape, strides = (tuple(map(self.size, each)) for each in (fake.shape, fake.stride()))
        return TensorType(dtype, shape, strides, fake.device)

    def size(self, size: Any) -> Any:
        """An int or a Size, from an int or a SymInt."""
        if isinstance(size, int):
            return size
        return self._convert(size.node.expr, size.node.shape_env)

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

    def _convert(self, formula: Any, environment: Any) -> Any:
        if formula not in self._sizes:
            self._sizes[formula] = self._convert_anew(formula, environment)
        return self._sizes[formula]

    def _convert_anew(self, formula: Any, environment: Any) -> Any:
        if formula.is_Integer:
            return int(formula)
        if formula.is_Symbol:
            return self._declare(formula, environment)
        name = type(formula).__name__
        if name == "Pow" and formula.exp.is_Integer and formula.exp > 0:
            return math.prod([self._convert(formula.base, environment)] * int(formula.exp))
        if name not in _OPERATORS:
            raise UntranslatableError(f"the size {formula} is too complex")
        operands = (self._convert(each, environment) for each in formula.args)
        return functools.reduce(_OPERATORS[name], operands)

    def _declare(self, symbol: Any, environment: Any) -> Any:
        hint = _example_values(environment).get(symbol)
        if hint is None or environment.is_unbacked_symint(symbol):
            raise UntranslatableError("a size depends on a tensor's values")
        bounds = environment.var_to_range[symbol]
        low = int(bounds.lower) if bounds.lower.is_Integer else -(2**61)
        high = int(bounds.upper) if bounds.upper.is_Integer else sizes.UNBOUNDED
        self.hints[symbol.name] = int(hint)
        return self.pool.dim(symbol.name, low, high)


def _example_values(environment: Any) -> Any:
    """Later releases of PyTorch renamed the mapping."""
    is_renamed = hasattr(environment, "backed_var_to_val")
    return environment.backed_var_to_val if is_renamed else environment.var_to_val
