"""The table of ATen ops' translations.

A translation is written as those of from_torch/table.py are. It takes a Call and then the op's own
arguments, with a Term for each tensor and a Size for each symbolic size. It returns an expression
for each result, or None for one that is absent. It declines with UntranslatableError("the reason").
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeVar

from ..from_torch import ops as traced_ops  # noqa: F401  (it fills the tracer's table)
from ..from_torch import table as traced
from ..language import Expression
from ..translation import Call

Translation = Callable[..., Expression | Sequence[Expression | None]]
_Function = TypeVar("_Function", bound=Translation)


class Cost(Enum):
    VIEW = auto()  # the result shares its operand's memory
    MEMORY = auto()  # the op is bound by memory, and gains from fusion
    COMPUTE = auto()  # a matrix product, a convolution or attention


@dataclass
class AtenCall(Call):
    overload: str  # "dim_IntList", of sum.dim_IntList
    device: str  # "cpu" or "cuda". PyTorch's kernels for the two do not always round alike
    is_used: tuple[bool, ...]  # for each result. One that is not may be translated as None


@dataclass(frozen=True)
class Rule:
    translate: Translation
    cost: Cost


# By "op.overload", or by "op" for all its other overloads.
RULES: dict[str, Rule] = {}


def lowers(names: str, cost: Cost = Cost.MEMORY) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        RULES.update(dict.fromkeys(names.split(), Rule(function, cost)))
        return function

    return register


def as_traced(names: str, cost: Cost = Cost.MEMORY) -> None:
    """These ops are translated as the tracer translates their namesakes."""
    for name in names.split():
        RULES[name] = Rule(traced.RULES[name.partition(".")[0]].translate, cost)
