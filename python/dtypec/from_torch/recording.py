"""Translates an op into statements, and has the builder type them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import evaluation, language
from ..language import Expression, SignedResult, Term, UntranslatableError, dtype_name
from ..trace import Kind, Statement, Trace
from ..translation import Call
from . import autocast, hidden_reads, implied, operand_names, signatures
from .execution import Invocation, Outcome
from .nesting import mapped
from .table import call_overload, torch_dtype

if TYPE_CHECKING:
    from .tracer import Tracer

_IRRELEVANT = {"device", "layout", "memory_format", "non_blocking", "out"}
_NUMPY_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}
# Each variable with its value, how the op is counted, and any bug of its translation.
_Spelling = tuple[list[tuple[Term, Expression]], Kind, Exception | None]


def record(
    tracer: Tracer, invocation: Invocation, outcome: Outcome, terms: dict[int, Term]
) -> list[Term]:
    """The variables of the op's results. They and the outcome get the builder's dtypes.

    `terms` has the variable of each operand, by its id.
    """
    name, trace = invocation.name, tracer.trace
    made = [trace.variable(name, dtype_name(x.dtype), x.shape) for x in outcome.tensors(invocation)]
    call = Call(name, made, is_exported=bool(tracer.guards))
    if outcome.mixes_floats and autocast.may_unify(invocation):
        outcome.refusal = ""
    details = _shared_details(tracer, invocation, terms)
    steps, kind, fault = _spell(trace, invocation, outcome, call, terms, details)
    if tracer.guards and kind is Kind.CHECKED:
        for condition, claim in call.assumptions:
            tracer.guards.assume(condition, claim, *invocation.operands)
        if outcome.reads_values:
            hidden_reads.pin_unused(tracer.guards, invocation, terms, [value for _, value in steps])

    dtypes = {term.dtype for term in terms.values()}
    first = len(trace.statements)
    # A promotion may turn out to be a cause only later, when these frames are gone.
    may_promote = len(dtypes) > 1 and any(map(language.is_float, dtypes))
    names = operand_names.find(tracer, details["stack"], first) if may_promote else ()
    for index, (term, value) in enumerate(steps):
        statement = Statement(value, target=term, fault=fault, **details)
        if term.dtype in dtypes:  # unlike the bools of a comparison, say
            statement.common_dtype = statement.autocast or dtype_name(outcome.common_dtype)
        if not index:
            statement.kind, statement.refusal = kind, outcome.refusal
            statement.requirements = tuple(call.requirements) if kind is Kind.CHECKED else ()
            statement.names = names
        trace.add(statement)
    evaluator = evaluation.of(trace)
    if not names and not evaluator.refused.isdisjoint(trace.statements[first:]):
        evaluator.hint(operand_names.find(tracer, details["stack"], first))
    _take_dtypes(evaluator, invocation, outcome, made)
    return made


def _shared_details(
    tracer: Tracer, invocation: Invocation, terms: dict[int, Term]
) -> dict[str, Any]:
    """The fields that all of an op's statements have in common."""
    is_formula = bool(invocation.rule and invocation.rule.is_formula)
    follows_autocast = invocation.target is None and not is_formula
    requested = invocation.args[1] if invocation.name == "to" else invocation.kwargs.get("dtype")
    return {
        "stack": tracer.stack(),
        "op": invocation.name,
        "operands": tuple(terms.values()),
        "scope": tracer.scope,
        "autocast": dtype_name(autocast.current()) if follows_autocast else "",
        "is_formula": is_formula,
        "dtype_of": requested and tracer.dtype_source(requested),
    }


def _take_dtypes(
    evaluator: evaluation.Evaluator, invocation: Invocation, outcome: Outcome, made: list[Term]
) -> None:
    """A view, or a tensor that is written to, keeps the dtype of its storage."""
    if invocation.target is not None or invocation.is_view:
        return
    remaining = iter(made)

    def typed(meta: Any) -> Any:
        term = next(remaining)
        term.dtype = term.dtype and evaluator.dtype_of(term)
        return meta if term.dtype == dtype_name(meta.dtype) else meta.to(torch_dtype(term.dtype))

    outcome.result = mapped(typed, outcome.result)


def _spell(
    trace: Trace,
    invocation: Invocation,
    outcome: Outcome,
    call: Call,
    terms: dict[int, Term],
    details: dict[str, Any],
) -> _Spelling:
    """By the op's translation if it has one and no signature objects, or else by the signature.

    In the second case `details` is changed, since the builder then applies autocast itself.
    """
    has_rows = invocation.rows or signatures.exists(trace, call.name)
    if not has_rows or not all(term.dtype for term in terms.values()):
        return _translate_or_trust(invocation, outcome, call, terms)
    args, kwargs = mapped(lambda meta: terms[id(meta)], (invocation.args, invocation.kwargs))
    kwargs |= implied.circumstances(invocation)
    signed = signatures.call_of(call.name, args, kwargs, call.results, invocation.rows)
    region = dtype_name(autocast.current()) if invocation.target is None else ""
    own_details = details | {"autocast": region, "is_formula": False}
    is_accepted = signatures.preview(trace, signed, call.results, **own_details)
    if is_accepted is None:
        return _translate_or_trust(invocation, outcome, call, terms)
    types = [(term.dtype, term.shape) for term in call.results]
    if is_accepted and invocation.rule:
        steps, kind, fault = _translate_or_trust(invocation, outcome, call, terms)
        if fault or kind is Kind.CHECKED:
            return steps, kind, fault
        for term, (dtype, _) in zip(call.results, types, strict=True):
            term.dtype = dtype
    details |= own_details
    call.assumptions.clear()
    values: list[Expression] = [
        SignedResult.of(signed, index, terms.values(), *each) for index, each in enumerate(types)
    ]
    target = invocation.target
    if target is not None and terms[id(target)].shape == call.shape and not invocation.is_view:
        values = [language.op("in_place", terms[id(target)], values[0])]
    return list(zip(call.results, values, strict=True)), Kind.CHECKED, None


def _translate_or_trust(
    invocation: Invocation, outcome: Outcome, call: Call, terms: dict[int, Term]
) -> _Spelling:
    try:
        values = _translate(invocation, outcome, call, terms)
    except Exception as error:  # noqa: BLE001 - raised later, as the traced code might catch it
        fault = None if isinstance(error, UntranslatableError) else error
    else:
        return [*call.intermediates, *zip(call.results, values, strict=True)], Kind.CHECKED, None
    dtypes = autocast.result_dtypes(invocation)
    if len(dtypes) == len(call.results) and not outcome.refusal:
        for result, dtype in zip(call.results, dtypes, strict=True):
            result.dtype = dtype_name(dtype)
    opaque = [language.opaque(call.name, terms.values(), x.dtype, x.shape) for x in call.results]
    return list(zip(call.results, opaque, strict=True)), Kind.TRUSTED, fault


def _translate(
    invocation: Invocation, outcome: Outcome, call: Call, terms: dict[int, Term]
) -> list[Expression]:
    rule, target = invocation.rule, invocation.target
    if not rule or any(term.rank > language.MAX_RANK or not term.dtype for term in call.results):
        raise UntranslatableError
    if any(not term.dtype for term in terms.values()):
        raise UntranslatableError

    first = outcome.tensors(invocation)[0]
    dtype = autocast.operand_dtype(invocation, first) if rule.is_formula else None

    def operand(meta: Any) -> Term:
        term = terms[id(meta)]
        if dtype and autocast.is_eligible(meta) and meta.dtype != dtype:
            return Term(language.cast(term, dtype_name(dtype)), dtype_name(dtype), term.shape)
        return term

    kwargs = {
        _NUMPY_SPELLINGS.get(key, key): mapped(operand, value)
        for key, value in invocation.kwargs.items()
        if key not in _IRRELEVANT
    }
    spelled = call_overload(rule.translate, call, *mapped(operand, invocation.args), **kwargs)
    expressions = [spelled] if isinstance(spelled, Expression) else list(spelled)
    if len(expressions) != len(call.results):
        raise UntranslatableError
    if target is not None and not (rule.is_write or rule.is_view):
        if terms[id(target)].shape != call.shape:  # as after resize_
            raise UntranslatableError
        return [language.op("in_place", terms[id(target)], expressions[0])]
    return expressions
