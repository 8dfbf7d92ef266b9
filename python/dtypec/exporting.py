"""Chooses the paths through the code that an export holds.

An export is traced as a check is, but asserts each answer that Python was given. Two things keep
those assertions from refusing good inputs. Answers that had to be guessed are worked out from the
real weights. And where a mask alone decides, as in `if mask.all()`, the code is traced again with
the other answer, and the assertion gives way to a run-time branch between the two traces. So does
a condition on dynamic sizes.
"""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace

from . import evaluation, language, writer
from .binding import builder
from .dims import Dims
from .errors import DtypecError
from .language import Apply, Expression, String
from .options import Job, Route
from .sizes import Size
from .trace import Bracket, Fork, Form, Statement, Trace

# Each path is a copy of the rest of the model.
MAX_PATHS = 4
MAX_ATTEMPTS = 8
# To find the states, to find what writes to them lead to, and to see that there are no more.
_MAX_STATE_PASSES = 4

TraceJob = Callable[[Job], list[Trace]]


def follow(trace_job: TraceJob, job: Job, route: Route) -> tuple[list[Trace], Route]:
    """The example's own trace for each rank, and the route that they were found to need."""
    traces = trace_job(replace(job, route=route))
    if any(not guess.from_example for each in traces for guess in each.guesses.values()):
        route = replace(route, computes_values=True)
        traces = trace_job(replace(job, route=route))
    for _ in range(_MAX_STATE_PASSES):
        if traces[0].exception or traces[0].states == route.states:
            break
        route = replace(route, states=traces[0].states)
        traces = trace_job(replace(job, route=route))
    return traces, route


def explore(trace_job: TraceJob, job: Job, route: Route, traces: list[Trace]) -> list[Trace]:
    """The traces to write, which may have more paths than the example's."""
    if route.states.names and traces[0].changed_numbers:
        warnings.warn(
            f"the call changes {', '.join(traces[0].changed_numbers[:3])} in Python, which an "
            "export cannot: every run begins with the present value. Keep it in a buffer",
            stacklevel=3,
        )
    if len(traces) > 1 or traces[0].exception:
        return traces

    def retrace(answers: Mapping[str, bool]) -> Trace:
        return trace_job(replace(job, route=replace(route, answers=answers)))[0]

    return [_with_inputs_in_order(_Explorer(retrace, traces[0]).run())]


def require_example_to_run(trace: Trace, dims: Dims) -> None:
    """A size of 1 is traced as a larger one, which the code may have treated otherwise."""
    example = {name: root.example for name, root in dims.roots.items()}
    for statement in itertools.takewhile(lambda each: not each.bracket, trace.statements):
        match statement.value:
            case Apply("assert", (Apply("bool", (Size() as truth,)), String(message))):
                if not truth.value(example):
                    reason = f"the example's own sizes would be refused, as {message}"
                    raise DtypecError(f"{statement.location}: {reason}")


def serialize(traces: list[Trace]) -> bytes:
    """As the content of a .dtg file."""
    builders = []
    for each in traces:
        statements = [x for x in each.statements if not x.complaint and not x.event]
        evaluator = evaluation.of(replace(each, statements=statements))
        evaluator.finish()
        builders.append(evaluator.builder)
    return builder.serialize(builders)


def _with_inputs_in_order(trace: Trace) -> Trace:
    """A model takes its inputs in the order of their declarations, which may be repeated."""
    declared = {language.label(each.value, "input"): each for each in trace.statements}
    declared.pop("", None)
    names = [x.names[0] for x in trace.inventory if x.is_input and x.names[0] in declared]
    if names == list(declared)[: len(names)]:
        return trace
    first = [Statement(declared[name].value, declared[name].stack) for name in names]
    return replace(trace, statements=first + trace.statements)


class _Explorer:
    def __init__(self, retrace: Callable[[Mapping[str, bool]], Trace], example: Trace) -> None:
        self.retrace = retrace
        self.example = example
        self.inputs, self.parameters = dict(example.inputs), dict(example.parameters)
        self.paths, self.attempts = 1, 0

    def run(self) -> Trace:
        statements = self._paths_from(self.example, 0, {})
        return replace(
            self.example, statements=statements, inputs=self.inputs, parameters=self.parameters
        )

    def _paths_from(self, path: Trace, start: int, answers: dict[str, bool]) -> list[Statement]:
        """The statements from `start` on, with a branch for each fork that can have one."""
        for fork in path.forks:
            if fork.index < start or self.paths == MAX_PATHS or self.attempts == MAX_ATTEMPTS:
                continue
            self.attempts += 1
            reversed_answers = answers | {fork.value_number: not fork.answer}
            other = self.retrace(reversed_answers)
            if not self._can_join(path, other, fork):
                continue
            self.paths += 1
            self.inputs |= other.inputs
            self.parameters |= other.parameters
            taken = self._paths_from(path, fork.index + 1, answers)
            not_taken = self._paths_from(other, fork.index + 1, reversed_answers)
            return path.statements[start : fork.index] + _branch(path, fork, taken, not_taken)
        return path.statements[start:]

    def _can_join(self, path: Trace, other: Trace, fork: Fork) -> bool:
        """Whether the other path can run, and can stand in one graph with this one."""
        if other.exception or other.states != path.states or len(other.statements) <= fork.index:
            return False
        before, own, others = _parts(path, other, fork)
        if _texts(before) != _texts(other.statements[: fork.index]):
            return False
        if _output_names(own) != _output_names(others):
            return False
        if any(language.calls(statement.value, "opaque") for statement in others):
            return False
        # The example's values are of no use for a path that the example does not take.
        if not _asserted_at(other) <= _asserted_at(path):
            return False
        # Tensors that have no name of their own are numbered, by each trace for itself.
        if any(self.parameters.get(name, x) is not x for name, x in other.parameters.items()):
            return False
        joined = replace(path, statements=before + _branch(path, fork, own, others))
        return evaluation.of(joined).finish()


def _parts(path: Trace, other: Trace, fork: Fork) -> tuple[list[Statement], ...]:
    after = fork.index + 1
    return path.statements[: fork.index], path.statements[after:], other.statements[after:]


def _branch(
    path: Trace, fork: Fork, taken: list[Statement], not_taken: list[Statement]
) -> list[Statement]:
    if _texts(taken) == _texts(not_taken):  # as when the condition only leads to a warning
        return taken
    assertion = path.statements[fork.index]

    def line(form: Form, condition: Expression | None = None) -> Statement:
        return Statement(condition, assertion.stack, Bracket(form), op="if", scope=assertion.scope)

    return [line(Form.IF, fork.condition), *taken, line(Form.ELSE), *not_taken, line(Form.END_IF)]


def _texts(statements: list[Statement]) -> list[tuple[Form | None, list[str], str]]:
    return [
        (
            each.bracket.form if each.bracket else None,
            list(map(writer.spell, each.expressions)),
            each.autocast,
        )
        for each in statements
    ]


def _output_names(statements: list[Statement]) -> set[str]:
    return {language.label(statement.value, "output") for statement in statements} - {""}


def _asserted_at(path: Trace) -> set[object]:
    """The places of the assertions that no branch could replace."""
    forks = {fork.index for fork in path.forks}
    return {
        statement.location
        for index, statement in enumerate(path.statements)
        if statement.op == "assert" and index not in forks
    }
