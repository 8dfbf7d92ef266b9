"""What an importer records: the statements of one graph, each with its place in Python."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from . import language
from .language import Expression, Shape, Term, Variable
from .options import StatePlan
from .report import Guess
from .source import Location, Stack

if TYPE_CHECKING:
    from .evaluation import Evaluator
    from .training import Event


class Kind(Enum):
    CHECKED = auto()  # an op of the user's, which the builder types
    TRUSTED = auto()  # an op of the user's, whose result the framework typed
    OTHER = auto()  # a source, an output, a later result of an op, or bookkeeping


class Form(Enum):
    IF = auto()  # the statement's value is the condition
    ELSE = auto()  # the bracket's values are the first arm's
    END_IF = auto()  # they are the second arm's
    LOOP = auto()  # they are the carries' first values, and the statement's is the condition
    END_LOOP = auto()  # they are the carries' next values


@dataclass(frozen=True)
class Bracket:
    """Begins, divides or ends a run-time branch or loop. See control.py."""

    form: Form
    # The merged values or the carries. All the brackets of one branch or loop share this list.
    results: list[Term] = field(default_factory=list)
    values: tuple[Expression, ...] = ()
    names: tuple[str, ...] = ()  # of the values, for findings


class Name(NamedTuple):
    """An expression on a line of the user's, and the variable or the module that it stood for."""

    location: Location
    text: str
    variable: str = ""
    module: str = ""  # its dotted path, if there is no variable


class ModelTensor(NamedTuple):
    names: list[str]  # more than one if it is a tied weight
    dtype: str
    rank: int
    is_input: bool


class Remark(NamedTuple):
    """A note of a complaint's own."""

    kind: str  # "cause", "origin" or "related"
    stack: Stack
    message: str


@dataclass(frozen=True)
class Complaint:
    """A finding about tensors' dtypes that no refused op stands behind. See dtypec_complaint."""

    code: str
    values: dict[str, Term]  # variables by their roles, the culprit first
    accepted: tuple[str, ...] = ()
    wanted: str = ""
    message: str = ""
    help: str = ""
    framework_message: str = ""
    notes: tuple[Remark, ...] = ()
    is_warning: bool = False


@dataclass(eq=False)
class Statement:
    """One step of a trace, which is one line of an exported model file."""

    value: Expression | None
    stack: Stack
    bracket: Bracket | None = None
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
    # The tensor from whose `.dtype` the result's dtype was taken.
    dtype_of: Term | None = None
    # The dtype to go on with if its operands should have had one dtype, and have not.
    common_dtype: str = ""
    # What the framework said, if it refused these operands.
    refusal: str = ""
    # Why it could not be translated, if that is a bug of this package's.
    fault: Exception | None = None
    # What the lines of its stack call the tensors and modules that they use.
    names: tuple[Name, ...] = ()
    # How many later ops were like this one, and so were not recorded.
    repeats: int = 0
    # A statement that has one has no value.
    complaint: Complaint | None = None
    event: Event | None = None  # likewise

    @property
    def expressions(self) -> list[Expression]:
        """All that it evaluates."""
        own = list(self.event.terms) if self.event else [] if self.value is None else [self.value]
        return [*self.requirements, *(self.bracket.values if self.bracket else ()), *own]

    def take_on_trust(self) -> None:
        """Drops its translation. Its result has the type that the framework gave it."""
        if self.target:
            self.value = language.opaque(
                self.op, self.operands, self.target.dtype, self.target.shape
            )
        self.requirements = ()
        self.kind = Kind.TRUSTED if self.kind is Kind.CHECKED else self.kind

    @property
    def variables(self) -> list[str]:
        """The names of those that it reads."""
        nodes = (node for each in self.expressions for node in language.walk(each))
        return [node.name for node in nodes if isinstance(node, Variable)]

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
    configuration: str = ""  # its name
    rank: int = 0
    world_size: int = 1
    statements: list[Statement] = field(default_factory=list)
    guesses: dict[tuple[Location, str], Guess] = field(default_factory=dict)
    forks: list[Fork] = field(default_factory=list)
    # The framework's tensors behind dt_input and dt_param, by name.
    inputs: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)
    # For an export: the states that it would need, and the Python numbers that the call changed.
    states: StatePlan = field(default_factory=StatePlan)
    changed_numbers: list[str] = field(default_factory=list)
    # All the model's weights and inputs, also those that no op reads. It only ever grows.
    inventory: list[ModelTensor] = field(default_factory=list)
    # The dotted path of each module, by its id.
    modules: dict[int, str] = field(default_factory=dict)
    # The tensors that each call of a module returned.
    module_outputs: list[tuple[str, list[Term]]] = field(default_factory=list)
    # The names of those of the user's signatures whose kernels were called.
    used_signatures: set[str] = field(default_factory=set)
    exception: Exception | None = None
    is_exception_explained: bool = False  # by a complaint
    # An exception of the framework's that the trace went past, for the builder to explain.
    suppressed: Exception | None = None
    # See evaluation.of. A copy that `replace` makes starts without one.
    evaluator: Evaluator | None = field(default=None, init=False)
    _uses: Counter[str] = field(default_factory=Counter)
    # The definitions in each arm or body that is open, and in those that have ended, by name.
    _open: list[dict[str, Statement]] = field(default_factory=list)
    _out_of_scope: dict[str, Statement] = field(default_factory=dict)
    _final_carries: set[str] = field(default_factory=set)  # of the loops that have ended

    @property
    def is_in_brackets(self) -> bool:
        """Whether a real run may skip, or repeat, what is recorded now."""
        return bool(self._open)

    def add(self, statement: Statement) -> None:
        if self._out_of_scope:
            self._bring_into_scope(statement)
        self.statements.append(statement)
        if statement.bracket:
            self._pass_bracket(statement, statement.bracket)
        elif self._open and statement.target:
            self._open[-1][statement.target.name] = statement

    def _pass_bracket(self, statement: Statement, bracket: Bracket) -> None:
        if bracket.form in (Form.ELSE, Form.END_IF, Form.END_LOOP):
            self._out_of_scope |= self._open.pop()
        if bracket.form in (Form.IF, Form.ELSE, Form.LOOP):
            self._open.append({})
            return
        if self._open:
            self._open[-1] |= {x.name: _unknown(x, statement) for x in bracket.results}
        if bracket.form is Form.END_LOOP:
            self._final_carries.update(x.name for x in bracket.results)

    def _bring_into_scope(self, statement: Statement) -> None:
        """Repeats the definitions that it needs from arms and bodies that have ended.

        A weight is declared where it is first used, which may be in an arm, and Python may cache
        what it computes in one. What was computed from a carry, or by a whole branch or loop,
        cannot be repeated. It keeps its type, and an export with it does not run.
        """
        for name in statement.variables:
            if (earlier := self._out_of_scope.pop(name, None)) and earlier.target:
                if not self._final_carries.isdisjoint(earlier.variables):
                    earlier = _unknown(earlier.target, earlier)
                self.add(replace(earlier, kind=Kind.OTHER))
        if statement.dtype_of and statement.dtype_of.name in self._out_of_scope:
            statement.dtype_of = None
        statement.names = tuple(x for x in statement.names if x.variable not in self._out_of_scope)

    def variable(self, stem: str, dtype: str, shape: Shape) -> Term:
        stem = re.sub(r"\W+", "_", stem, flags=re.ASCII).strip("_0123456789") or "t"
        self._uses[stem] += 1
        return Term(Variable(f"{stem}_{self._uses[stem]}"), dtype, tuple(shape))

    def define(self, term: Term, value: Expression, stack: Stack, **details: Any) -> Term:
        self.add(Statement(value, stack, target=term, **details))
        return term

    def say(self, value: Expression, stack: Stack, **details: Any) -> None:
        """Adds a statement that defines no tensor."""
        self.add(Statement(value, stack, **details))

    def complain(self, complaint: Complaint, stack: Stack, **details: Any) -> None:
        self.add(Statement(None, stack, complaint=complaint, **details))

    def tell(self, event: Event, stack: Stack, **details: Any) -> None:
        self.add(Statement(None, stack, event=event, **details))

    def output(self, name: str, value: Expression, stack: Stack) -> None:
        self.say(language.call("output", language.string(name), value), stack)

    def assertion(self, condition: Expression, message: str, stack: Stack, **details: Any) -> None:
        value = language.call("assert", condition, language.string(message))
        self.say(value, stack, op="assert", is_formula=True, **details)

    def guess(self, location: Location, message: str, *, from_example: bool = False) -> None:
        self.guesses.setdefault((location, message), Guess(location, message, from_example))


def _unknown(term: Term, source: Statement) -> Statement:
    value = language.opaque("a value kept from a branch or loop", [], term.dtype, term.shape)
    return Statement(value, source.stack, op=source.op, target=term, scope=source.scope)
