"""What the translations of both frameworks' ops are given, and what they return."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from . import language
from .language import Expression, Shape, Term

Translation = Callable[..., Expression | Sequence[Expression]]


@dataclass
class Call:
    """An op, and the dtypes and shapes that the framework gave its results."""

    name: str
    results: Sequence[Term]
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

    def require(self, expression: Expression) -> None:
        """Has the analyzer type this too, for its errors."""
        self.requirements.append(expression)

    def assume(self, condition: Expression, claim: str) -> None:
        """The translation is right only if this is true, which an export then asserts."""
        self.assumptions.append((condition, claim))
