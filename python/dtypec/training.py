"""Statements that tell the builder about training, and define no tensor. See training.h."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from .binding import training as api
from .binding.library import encode
from .binding.training import Kernel, StoredKind
from .language import Term, node
from .source import Stack

if TYPE_CHECKING:
    from .evaluation import Evaluator
    from .trace import Trace

SAMPLE_SIZE = 64


def sample_positions(count: int) -> slice:
    """The stride is odd, so that it seldom stays in one column of a matrix."""
    return slice(None, None, (count // SAMPLE_SIZE) | 1)


@dataclass(frozen=True)
class Stored:
    term: Term
    name: str
    kind: StoredKind
    sample: tuple[float, ...]

    @property
    def terms(self) -> tuple[Term, ...]:
        return (self.term,)

    def submit(self, evaluator: Evaluator, site: int) -> None:
        value = evaluator.evaluate(self.term).value
        api.hint_stored(evaluator.builder, value, self.name, self.kind, self.sample)


@dataclass(frozen=True)
class Skipped:
    """The sums of a loop's iteration, and how many iterations after it were not run."""

    terms: tuple[Term, ...]
    count: int

    def submit(self, evaluator: Evaluator, site: int) -> None:
        for term in self.terms:
            api.hint_skipped(evaluator.builder, evaluator.evaluate(term).value, self.count)


def skip_iterations(trace: Trace, start: int, count: int) -> None:
    """`start` is the index of a statement at or before the last iteration that ran."""
    latest = {
        each.stack: each.target
        for each in trace.statements[start:]
        if each.op in ("add", "sub") and each.target and each.target.dtype in ("f16", "bf16")
    }
    if latest and count > 0 and not trace.is_in_brackets:
        trace.tell(Skipped(tuple(latest.values()), min(count, 1 << 62)), next(iter(latest)))


@dataclass(frozen=True)
class Settings:
    """What the parameters of one group have in common in a step."""

    algorithm: str
    kernel: Kernel
    lr: float
    eps: float
    momentum: float
    constructor: Stack


@dataclass(frozen=True)
class Step:
    settings: Settings
    optimizer: str  # as the calling line names it
    name: str
    parameter: Term
    gradient: Term
    states: dict[str, Term]

    @property
    def terms(self) -> tuple[Term, ...]:
        return (self.parameter, self.gradient, *self.states.values())

    def submit(self, evaluator: Evaluator, site: int) -> None:
        settings = self.settings
        states = [evaluator.argument(node(term)) for term in self.states.values()]
        for state, key in zip(states, self.states, strict=True):
            state.name = encode(key)
        api.step(
            evaluator.builder,
            states,
            site=site,
            algorithm=encode(settings.algorithm),
            kernel=settings.kernel,
            name=encode(self.name),
            parameter=evaluator.evaluate(self.parameter).value,
            gradient=evaluator.evaluate(self.gradient).value,
            lr=settings.lr,
            eps=settings.eps,
            momentum=settings.momentum,
            constructor=evaluator.site(settings.constructor) if settings.constructor else 0,
            optimizer=encode(self.optimizer) or None,
        )


@dataclass(frozen=True)
class Unscale:
    name: str
    parameter: Term
    gradient: Term
    allow_f16: bool

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.parameter, self.gradient

    def submit(self, evaluator: Evaluator, site: int) -> None:
        parameter, gradient = (evaluator.evaluate(term).value for term in self.terms)
        api.unscale(evaluator.builder, site, self.name, parameter, gradient, self.allow_f16)


Event = Stored | Skipped | Step | Unscale
