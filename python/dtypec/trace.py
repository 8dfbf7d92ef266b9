"""What an importer records: the statements of one graph, each with its place in Python."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from . import language
from .language import Expression, Shape, Term, Variable
from .report import Guess
from .source import Location, Stack


class Kind(Enum):
    CHECKED = auto()  # an op of the user's, which the analyzer types
    TRUSTED = auto()  # an op of the user's, whose result the framework typed
    OTHER = auto()  # a source, an output, a later result of an op, or bookkeeping


class Form(Enum):
    """What a statement does with its value. Branches and loops are flat runs of statements."""

    EVALUATE = auto()  # it is the value of `target`, or has an effect, as an output has
    DECLARE = auto()  # it is the first value of `variable`, which a branch or loop assigns
    ASSIGN = auto()  # it is the new value of `variable`
    IF = auto()  # it is the condition of a run-time branch
    ELSE = auto()  # with a value, this is `else if`
    WHILE = auto()
    END = auto()  # of a branch or loop


@dataclass(eq=False)
class Statement:
    """One step of a trace, which is one line of an exported model file."""

    value: Expression | None
    stack: Stack
    form: Form = Form.EVALUATE
    variable: Term | None = None
    op: str = ""
    kind: Kind = Kind.OTHER
    target: Term | None = None
    operands: tuple[Term, ...] = ()
    scope: tuple[str, ...] = ()
    autocast: str = ""
    # Expressions that are typed for their errors alone.
    requirements: tuple[Expression, ...] = ()
    # Spelled with several ops, whose casts and squares the real kernel does not have.
    is_formula: bool = False
    # A cast to the dtype that its operand has already.
    is_redundant: bool = False
    # The tensor from whose `.dtype` the result's dtype was taken.
    dtype_of: Term | None = None
    # What the framework said, if it refused these operands.
    refusal: str = ""
    # Why it could not be translated, if that is a bug of this package's.
    fault: Exception | None = None
    # What the user would call the variables in `value`.
    names: dict[str, str] = field(default_factory=dict)

    @property
    def location(self) -> Location:
        return self.stack[0]

    @property
    def module(self) -> str:
        return self.scope[-1] if self.scope else ""


@dataclass(frozen=True)
class Fork:
    """An assertion that a branch could replace, if the other answer can be traced too."""

    index: int  # among the statements
    condition: Expression  # true on the path that was traced
    value_number: str  # of what Python asked about
    answer: bool


@dataclass
class Trace:
    """One configuration on one rank."""

    rules: str
    statements: list[Statement] = field(default_factory=list)
    guesses: dict[tuple[Location, str], Guess] = field(default_factory=dict)
    forks: list[Fork] = field(default_factory=list)
    # The framework's tensors behind dt_input and dt_param, by name.
    inputs: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)
    # The other names of tied parameters.
    aliases: dict[str, list[str]] = field(default_factory=dict)
    # The tensors that each call of a module returned.
    module_outputs: list[tuple[str, list[Term]]] = field(default_factory=list)
    # The float dtype that the model mostly works in. Where two meet, the other is the suspect.
    prevailing: str = ""
    asked_for_rank: Stack = ()
    exception: Exception | None = None
    # An exception of the framework's that the trace went past, for the analyzer to explain.
    suppressed: Exception | None = None
    _uses: Counter[str] = field(default_factory=Counter)

    def variable(self, stem: str, dtype: str, shape: Shape) -> Term:
        stem = re.sub(r"\W+", "_", stem, flags=re.ASCII).strip("_0123456789") or "t"
        self._uses[stem] += 1
        return Term(Variable(f"{stem}_{self._uses[stem]}"), dtype, tuple(shape))

    def define(self, term: Term, value: Expression, stack: Stack, **details: Any) -> Term:
        self.statements.append(Statement(value, stack, target=term, **details))
        return term

    def say(self, value: Expression | None, stack: Stack, **details: Any) -> None:
        """Adds a statement that defines no tensor."""
        self.statements.append(Statement(value, stack, **details))

    def output(self, name: str, value: Expression, stack: Stack) -> None:
        self.say(language.call("output", language.string(name), value), stack)

    def assertion(self, condition: Expression, message: str, stack: Stack, **details: Any) -> None:
        value = language.call("assert", condition, language.string(message))
        self.say(value, stack, op="assert", is_formula=True, **details)

    def guess(self, location: Location, message: str, *, from_example: bool = False) -> None:
        self.guesses.setdefault((location, message), Guess(location, message, from_example))
