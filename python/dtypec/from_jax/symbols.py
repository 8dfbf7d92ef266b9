"""The dynamic shapes of an export, as jax.export's symbolic ones and then as Sizes."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

import jax
from jax import export

from .. import language, sizes
from ..dims import Dims
from ..errors import DtypecError
from ..sizes import Size, SizePool
from ..source import Location
from ..trace import Trace

# By the class of the operator, or the name of the function, in JAX's text of a size.
_OPERATORS: dict[object, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: operator.pow,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "min": sizes.minimum,
    "max": sizes.maximum,
}


class Symbols:
    def __init__(self, dims: Dims, trace: Trace, entry: Location) -> None:
        self._dims, self._trace, self._entry = dims, trace, entry
        pool, roots = SizePool(), dims.roots.values()
        pool.oracle = self._assume
        self._hints = {root.name: root.hint for root in roots}
        self._sizes = {root.name: pool.dim(root.name, root.low, root.high) for root in roots}
        bounds = [f"{x.name} >= {x.low}" for x in roots if x.low > 1]
        bounds += [f"{x.name} <= {x.high}" for x in roots if x.high != sizes.UNBOUNDED]
        self._scope = export.SymbolicScope(bounds)

    def symbolic(self, name: str, declared: Any) -> Any:
        """The type of the input with this name."""
        shape = list(declared.shape)
        for axis, (root, scale, offset) in self._dims.axes.get(name, {}).items():
            shape[axis] = export.symbolic_shape(root.name, scope=self._scope)[0] * scale + offset
        return jax.ShapeDtypeStruct(shape, declared.dtype, weak_type=declared.weak_type)

    def converted(self, value: Any) -> Any:
        """A shape or an equation's parameter, with a Size for each symbolic size."""
        if type(value) in (tuple, list):
            return type(value)(map(self.converted, value))
        if not export.is_symbolic_dim(value):
            return value
        return self._evaluate(ast.parse(str(value).replace("^", "**"), mode="eval").body)

    def _evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._sizes[name]
            case ast.UnaryOp(ast.USub(), operand):
                return -self._evaluate(operand)
            case ast.BinOp(a, sign, b):
                return _OPERATORS[type(sign)](self._evaluate(a), self._evaluate(b))
            case ast.Call(ast.Name(name), [a, b]) if name in _OPERATORS:
                return _OPERATORS[name](self._evaluate(a), self._evaluate(b))
        raise DtypecError(f"the size {ast.unparse(node)} is too complex")

    def _assume(self, truth: Size) -> bool:
        """For a translation that compares sizes."""
        answer = bool(truth.value(self._hints))
        holds = language.call("bool", truth if answer else sizes.equal(truth, 0))
        message = f"the export holds only if {truth} is {answer}"
        self._trace.assertion(holds, message, (self._entry,))
        return answer
