"""What the translations of both frameworks' ops are given, and what they return."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from . import language
from .language import Expression, Shape, Term, Variable

Translation = Callable[..., Expression | Sequence[Expression]]


@dataclass
class Call:
    """An op, and the dtypes and shapes that the framework gave its results."""

    name: str
    results: Sequence[Term]
    # If not, only dtypes matter, and a translation need not spell out a long computation.
    is_exported: bool = field(default=False, kw_only=True)
    intermediates: list[tuple[Term, Expression]] = field(default_factory=list, init=False)
    requirements: list[Expression] = field(default_factory=list, init=False)
    assumptions: list[tuple[Expression, str]] = field(default_factory=list, init=False)

    @property
    def shape(self) -> Shape:
        return self.results[0].shape

    @property
    def dtype(self) -> str:
        return language.enumerator(self.results[0].dtype)

    def typed_as(self, model: Expression, result: int = 0) -> Expression:
        return language.typed_as(self.name, model, self.results[result].shape)

    def let(self, value: Expression, dtype: str, shape: Sequence[int]) -> Term:
        """Names a value that is used more than once, so that it is computed once."""
        name = f"{self.results[0].name}_part{len(self.intermediates)}"
        term = Term(Variable(name), dtype, tuple(shape))
        self.intermediates.append((term, value))
        return term

    def require(self, expression: Expression) -> None:
        """Has the analyzer type this too, for its errors."""
        self.requirements.append(expression)

    def assume(self, condition: Expression, claim: str) -> None:
        """The translation is right only if this is true, which an export then asserts."""
        self.assumptions.append((condition, claim))
