"""Applies a trace's statements to a builder, which types and checks them.

Each node of a statement's expression is one call of the builder, operands first, and all of them
stand at the statement's place in the Python. So `h = torch.addcmul(x, a, b)` is

    mul(a, b) -> t          add(x, t) -> h

If the builder refuses one, it has recorded a finding. The statement's result is then given the type
that the framework chose for it, and evaluation goes on. That is why one pass finds every error.

The framework has already accepted an op's shapes and attributes. A refusal of those is therefore a
bug in the op's translation and not in the user's code, and ends the check.
"""

from __future__ import annotations

import linecache
from collections.abc import Iterable, Sequence
from typing import Any

from . import language
from .applier import Applier
from .binding import builder as api
from .binding import signature
from .binding.builder import Builder, RefusedError, dtypec_argument, dtypec_result
from .binding.library import LibraryError, Status, encode
from .binding.runtime import DTYPE_CODES, DTYPES, Role
from .errors import DtypecError
from .findings import NOTE_KINDS
from .language import (
    Apply,
    Expression,
    SignedCall,
    SignedResult,
    Term,
)
from .source import Location, Stack
from .trace import Bracket, Complaint, Form, Kind, ModelTensor, Name, Statement, Trace

_MISTRANSLATIONS = {"shape-mismatch", "bad-argument"}
# These say nothing of the user's dtypes: the trace as a whole cannot be checked.
_FAILURES = {"limit-exceeded", "conflicting-name"}
_MAX_EXPLAINED = 4  # of the operands of an op that the framework refuses
_MAX_DEPTH = 1000  # of the calls that lead to a site


class _MistranslationError(Exception):
    pass


def of(trace: Trace) -> Evaluator:
    """The trace's evaluator, once it has been given every statement so far."""
    evaluator = trace.evaluator = trace.evaluator or Evaluator(trace)
    evaluator.take_inventory(trace.inventory)
    for statement in trace.statements[evaluator.count :]:
        evaluator.run(statement)
    return evaluator


class Evaluator(Applier):
    def __init__(self, trace: Trace) -> None:
        name = encode(trace.configuration) or None
        super().__init__(
            Builder(trace.rules, rank=trace.rank, world_size=trace.world_size, configuration=name)
        )
        self.refused: set[Statement] = set()
        self.count = 0  # of the statements that it has been given
        self.files: set[str] = set()  # of its sites
        self.hinted: list[Name] = []
        self.model_dtype = ""  # that the weights were meant to have
        # Raised by `finish`, since the traced code might catch it before then.
        self._failure: DtypecError | None = None
        self._is_valid: bool | None = None
        self._sites: dict[tuple[Stack, str, bool], int] = {}
        self._inventory_count = 0
        self._signed: tuple[SignedCall, signature.Answer] | None = None  # the latest
        self._module = self._autocast = ""
        self._dtype_source: dtypec_result | None = None  # of the present statement

    def run(self, statement: Statement) -> None:
        self.count += 1
        if self._failure:
            return
        try:
            self._begin(statement)
            if statement.bracket:
                self._run_bracket(statement.bracket, statement.value)
            elif statement.event:
                statement.event.submit(self, self._site)
            elif statement.complaint:
                self._complain(statement.complaint)
                self.refused.add(statement)
            else:
                self._run_or_trust(statement)
        except DtypecError as error:
            self._failure = error

    def finish(self) -> bool:
        """Whether the graph has no error. Raises DtypecError if it could not be checked."""
        if self._failure:
            raise self._failure
        if self._is_valid is None:
            self._enter("", "")
            self._is_valid = self.builder.finish()
        return self._is_valid

    def dtype_of(self, term: Term) -> str:
        """The dtype that the builder gave a variable."""
        result = self._values.get(term.name)
        return DTYPES[result.dtype] if result else term.dtype

    def preview(self, statement: Statement, call: SignedCall) -> signature.Answer | None:
        """What a signature would say of a call in this statement, or None if no row fits."""
        if self._failure:
            return None
        self._begin(statement)
        return self._ask_signature(call, is_preview=True)

    # ---- Hints for the report

    def take_inventory(self, tensors: Sequence[ModelTensor]) -> None:
        for tensor in tensors[self._inventory_count :]:
            role = Role.DTYPEC_INPUTS if tensor.is_input else Role.DTYPEC_PARAMS
            self.builder.hint_tensor(role, tensor.names, tensor.dtype, tensor.rank)
        if self._inventory_count < len(tensors):
            self._inventory_count, self.model_dtype = len(tensors), self.builder.model_dtype()

    def hint(self, names: Iterable[Name]) -> None:
        for name in names:
            self.hinted.append(name)
            site = self.site((name.location,))
            if not name.variable:
                self.builder.hint_module(site, name.module, name.text)
            elif name.variable in self._values:
                self.builder.hint_value(site, self._values[name.variable].value, name.text)

    # ---- Statements

    def _begin(self, statement: Statement) -> None:
        self.begin(self.site(statement.stack, statement.op, statement.is_formula))
        self._enter(statement.module, statement.autocast)
        self._dtype_source = (
            self._values.get(statement.dtype_of.name) if statement.dtype_of else None
        )
        self.hint(statement.names)

    def _enter(self, module: str, autocast: str) -> None:
        """One scope at most is open. Its name is the module's whole path."""
        if module != self._module:
            if self._module:
                self.builder.apply(self._site, "scope_end", [])
            if module:
                self.builder.apply(self._site, "scope_begin", [api.string(module)])
        if autocast != self._autocast:
            if self._autocast:
                self.builder.apply(self._site, "autocast_end", [])
            if autocast:
                dtype = api.string(language.enumerator(autocast))
                self.builder.apply(self._site, "autocast_begin", [dtype])
        self._module, self._autocast = module, autocast

    def _run_or_trust(self, statement: Statement) -> None:
        if statement.fault and not statement.refusal:
            self._require_waiver(statement, f"{type(statement.fault).__name__}: {statement.fault}")
        mark = self.builder.mark()
        try:
            self._run(statement)
        except _MistranslationError as error:
            self._require_waiver(statement, str(error))
            self.builder.rewind(mark)
            self._applied.clear()
            statement.take_on_trust()
            self._run(statement)
        if statement.refusal and statement.kind is Kind.TRUSTED:
            message = f"{statement.op} is refused: {statement.refusal}"
            odd_first = sorted(statement.operands, key=lambda x: x.dtype == self.model_dtype)
            values = {f"operand {n}": x for n, x in enumerate(odd_first[:_MAX_EXPLAINED], 1)}
            self._complain(Complaint("refused", values, message=message))

    def _require_waiver(self, statement: Statement, reason: str) -> None:
        """A bug in a translation ends the check, unless the user has chosen to trust the op."""
        is_waived = self.builder.is_silenced(self._site, "internal-error")
        if not is_waived or not statement.target:
            raise DtypecError(
                f"{statement.location}: dtypec failed to translate this {statement.op}: {reason}\n"
                "If the call itself is valid, this is a bug in dtypec. "
                "To take the op on trust, add `# dtypec: ignore[internal-error]` to its line."
            ) from statement.fault

    def _run(self, statement: Statement) -> None:
        """A requirement is typed for its errors alone. The first refusal is the statement's."""
        refusals, result = [], None
        own_site = self._site
        for expression in (*statement.requirements, statement.value):
            # A requirement is another op than the user's, so its findings must not give its name.
            is_own = expression is statement.value
            self._site = own_site if is_own else self.site(statement.stack, statement.op, True)
            try:
                result = None if expression is None else self.evaluate(expression)
            except RefusedError as refusal:
                _require_users_fault(statement, refusal)
                refusals.append(refusal)
            except LibraryError as error:
                if error.status != Status.DTYPEC_BAD_INPUT:
                    raise
                raise _MistranslationError(error) from error
        target = statement.target
        if refusals:
            self.refused.add(statement)
        if target and refusals:
            is_mixed = refusals[0].code == "operand-mismatch"
            self.recover(target, refusals[0].unknown, statement.common_dtype if is_mixed else "")
        elif target and result:
            self.bind(target, result)

    def _complain(self, complaint: Complaint) -> None:
        values = [api.value(self._values[term.name].value) for term in complaint.values.values()]
        for value, role in zip(values, complaint.values, strict=True):
            value.name = encode(role)
        notes = [
            api.dtypec_complaint_note(NOTE_KINDS.index(kind), self.site(stack), encode(message))
            for kind, stack, message in complaint.notes
        ]
        self.builder.complain(
            values,
            notes,
            site=self._site,
            code=complaint.code,
            is_warning=complaint.is_warning,
            accepted=sum(1 << DTYPE_CODES[dtype] for dtype in set(complaint.accepted)),
            wanted=DTYPE_CODES[complaint.wanted],
            message=complaint.message,
            help=complaint.help,
            framework_message=complaint.framework_message,
        )

    def _run_bracket(self, bracket: Bracket, condition: Expression | None) -> None:
        values = [self._operand(value) for value in bracket.values]
        for value, name in zip(values, bracket.names, strict=False):
            value.name = encode(name)
        match bracket.form:
            case Form.IF:
                self.builder.begin_if(self._site, self._operand(condition))
            case Form.ELSE:
                self.builder.begin_else(values)
            case Form.END_IF:
                self._bind_all(bracket.results, self.builder.end_if(values))
            case Form.LOOP:
                self._bind_all(bracket.results, self.builder.begin_loop(self._site, values))
                self.builder.begin_while(self._operand(condition))
            case Form.END_LOOP:
                self._bind_all(bracket.results, self.builder.end_loop(values))

    def _operand(self, expression: Expression | None) -> dtypec_argument:
        try:
            return self.argument(language.tensor(expression))
        except RefusedError as refusal:
            return api.value(refusal.unknown)

    def _bind_all(self, variables: Sequence[Term], results: Sequence[dtypec_result]) -> None:
        for variable, result in zip(variables, results, strict=True):
            if result.dtype:
                self.bind(variable, result)
            else:
                self.recover(variable, result.value)

    def recover(self, variable: Term, unknown: int, dtype: str = "") -> None:
        """Gives the result of a refused op the type that it has in the trace, or another dtype."""
        held = language.held_type(dtype or variable.dtype, variable.shape)
        self.bind(variable, self.builder.recover(unknown, *held))

    # ---- Expressions

    def _apply(self, node: Apply) -> Sequence[dtypec_result]:
        if isinstance(node, SignedResult):
            return self._apply_signature(node)
        return super()._apply(node)

    def _apply_signature(self, node: SignedResult) -> Sequence[dtypec_result]:
        """The statement of a call's first result applies it, and those of the others follow."""
        if not node.index or not self._signed or self._signed[0] is not node.call:
            answer = self._ask_signature(node.call)
            if not answer:
                raise _MistranslationError("no signature fits the call")
            self._signed = node.call, answer
        results, refusal = self._signed[1]
        own = results[node.index :]
        if refusal:
            raise RefusedError(refusal, self.builder.error_code(), own[0].value if own else 0)
        return own or [dtypec_result()]

    def _ask_signature(self, call: SignedCall, is_preview: bool = False) -> signature.Answer | None:
        arguments = []
        for name, given in call.arguments:
            arguments.append(api.dtype(given) if isinstance(given, str) else self.argument(given))
            arguments[-1].name = encode(name) or None
        return signature.apply(
            self.builder,
            self._site,
            arguments,
            call.types,
            call.gradients,
            op=encode(call.op),
            rows=encode(call.rows) or None,
            is_backward=call.is_backward,
            is_preview=is_preview,
        )

    def _enumerator(self, name: str) -> dtypec_argument:
        """A dtype that Python read off a tensor is passed as such, so that causes lead past it."""
        source = self._dtype_source
        if source and name == language.enumerator(DTYPES[source.dtype]):
            return api.dtype_of(source.value)
        return super()._enumerator(name)

    # ---- Places

    def site(self, stack: Stack, op: str = "", is_formula: bool = False) -> int:
        """The builder's handle for a place and its callers."""
        if len(stack) > _MAX_DEPTH:  # a deep recursion loses its middle
            stack = stack[: _MAX_DEPTH // 2] + stack[-_MAX_DEPTH // 2 :]
        key = stack, op, is_formula
        site = self._sites.get(key)
        if not site:
            caller = 0
            for depth in range(len(stack) - 1, 0, -1):
                outer = stack[depth:], "", False
                caller = self._sites.get(outer) or self._new_site(stack[depth], caller=caller)
                self._sites[outer] = caller
            site = self._new_site(stack[0], caller=caller, op=op, is_formula=is_formula)
            self._sites[key] = site
        return site

    def _new_site(self, location: Location, **fields: Any) -> int:
        if location.file not in self.files:
            self.files.add(location.file)
            if lines := linecache.getlines(location.file):
                self.builder.source(location.file, "".join(lines))
        return self.builder.site(**location._asdict(), **fields)


def _require_users_fault(statement: Statement, refusal: RefusedError) -> None:
    if refusal.code in _FAILURES:
        raise DtypecError(f"{statement.location}: the trace cannot be checked: {refusal}")
    if refusal.code in _MISTRANSLATIONS and statement.target and not statement.refusal:
        raise _MistranslationError(refusal)
