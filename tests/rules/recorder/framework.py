"""What the recorder needs of a framework."""

import contextlib
import operator
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from . import kinds, ops
from .table import Cells, letter_of

Function = Callable[..., Any]

# Python's operators, which every framework overloads.
OPERATORS: dict[str, Function] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "mod", "pow", "xor")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "div": operator.truediv,
    "floor_div": operator.floordiv,
    "and": operator.and_,
    "or": operator.or_,
}


class UnavailableError(Exception):
    """The framework cannot run on this machine."""


def is_literal(value: object) -> bool:
    return type(value) in (bool, int, float)


class Framework(ABC):
    title: str  # with its version
    functions: dict[str, Function]  # by the names of ops.OPS
    dtypes: tuple[str, ...]  # those that a tensor can have
    weak_dtypes: tuple[str, ...] = ()
    autocasts: tuple[str, ...] = ()

    def __init__(self) -> None:
        self.complaints: Counter[str] = Counter()
        self._operands: dict[tuple[str, ops.Shape], Any] = {}

    @abstractmethod
    def dtype(self, name: str) -> Any:
        """The framework's own object for a dtype."""

    @abstractmethod
    def ones(self, kind: str, shape: ops.Shape) -> Any:
        """A new tensor. One is a valid index, divisor and probability."""

    def describe(self, tensor: Any) -> str:
        """Waits for the tensor to be computed, and gives its kind."""
        dtype = kinds.SHORT_NAMES.get(str(tensor.dtype).rpartition(".")[2])
        return kinds.kind_of(dtype, scalar=not tensor.shape) if dtype else kinds.FOREIGN

    def classify(self, error: Exception) -> str:
        del error
        return kinds.REFUSED

    def region(self, autocast: str) -> contextlib.AbstractContextManager[Any]:
        """Where the ops of a table run. `autocast` is a dtype, or empty."""
        del autocast
        return contextlib.nullcontext()

    def graph_region(self, autocast: str) -> contextlib.AbstractContextManager[Any]:
        return self.region(autocast)

    def operand(self, op: str, index: int, kind: str) -> Any:
        if ops.OPS[op][index].is_dtype:
            return kind
        if kind in kinds.LITERALS or kind == kinds.ABSENT:
            return kinds.LITERALS.get(kind)
        key = (kind, ops.shape_of(op, index, kind))
        if key not in self._operands:
            self._operands[key] = self.ones(*key)
        return self._operands[key]

    def choices(self, op: str) -> list[list[str]]:
        return [operand.choices(self.dtypes, self.weak_dtypes) for operand in ops.OPS[op]]

    def execute(self, op: str, operands: Sequence[Any]) -> tuple[str, Any]:
        """The result's kind and the result, or why there is none."""
        try:
            if ops.OPS[op][-1].is_dtype:
                operands = [*operands[:-1], self.dtype(operands[-1])]
            result = self.functions[op](*operands)
            return self.describe(result), result
        except Exception as error:  # noqa: BLE001  (a framework may refuse with any exception)
            self.complaints[f"{type(error).__name__}: {str(error)[:400]}"] += 1
            return self.classify(error), None

    def record(self, op: str, autocast: str = "") -> Cells:
        cells: Cells = {}
        with self.region(autocast):
            for combination in ops.combinations(op, self.choices(op)):
                if ops.is_void(op, combination):
                    continue
                operands = [self.operand(op, i, kind) for i, kind in enumerate(combination)]
                cells[combination] = letter_of(self.execute(op, operands)[0])
        return cells
