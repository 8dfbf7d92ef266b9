"""PyTorch's symbolic sizes for one trace, and the answers to all that is asked about them.

A question such as `length > 1` is answered as the example would answer it. What the export must
then hold to depends on who asked:

    the traced code    An assertion, which a branch may replace if the other answer can be traced
    an op              An assertion, unless the op only looked for a special case, such as a 1
    a kernel           Nothing: it chose strides, or made a check that the builder makes again

PyTorch's ShapeEnv is told only of equalities, so it never narrows a range behind our back.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NoReturn

import sympy
from torch._dynamo.source import ConstantSource
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges

from ... import language, sizes
from ...aten.types import Types
from ...errors import DtypecError, UntranslatableError
from ...sizes import Size, SizePool
from ...trace import Fork
from .. import guesses
from .dims import Axis, Dims, Root

if TYPE_CHECKING:
    from .recorder import Recorder


class Asker(Enum):
    CODE = auto()
    OP = auto()
    EXACT_OP = auto()  # one whose results depend on every answer, as those of `squeeze` do
    KERNEL = auto()


class FixedSizeError(DtypecError):
    """The model holds for only one value of a size that was to be dynamic."""


class RetraceError(Exception):
    """The trace has found that a root is a number or another root, and must start again."""


class Symbols(ShapeEnv):
    def __init__(self, recorder: Recorder, dims: Dims) -> None:
        super().__init__(allow_scalar_outputs=False, allow_dynamic_output_shape_ops=False)
        self.types = Types(SizePool())
        self.types.pool.oracle = lambda truth: None
        self.interruption: Exception | None = None  # kept, as the traced code might catch it
        self._recorder = recorder
        self._asker = Asker.CODE
        self._answers: dict[Size, bool] = {}
        self._roots: dict[Any, Root] = {}
        self._values = {x: self._declare(x) for x in dims.roots.values() if x.same_as is None}

    def _declare(self, root: Root) -> Any:
        source = ConstantSource(f"size_{len(self._roots)}")
        symbol = self.create_symbol(
            root.hint, source, DimDynamic.DYNAMIC, do_not_specialize_zero_one=True
        )
        self.var_to_range[symbol] = ValueRanges(
            root.low, int_oo if root.high == sizes.UNBOUNDED else root.high
        )
        self.types.name(symbol, self.types.pool.dim(root.name, root.low, root.high), root.hint)
        self._roots[symbol] = root
        return self.create_symintnode(symbol, hint=root.hint)

    def size_along(self, axis: Axis) -> Any:
        value: Any = axis.root
        while isinstance(value, Root):
            value = self._values[value] if value.same_as is None else value.same_as
        return value * axis.scale + axis.offset

    def size_of(self, size: Any) -> Any:
        """An int or a Size, from an int or a SymInt."""
        if isinstance(size, int):
            return size
        try:
            return self.types.convert(size.node.expr)
        except UntranslatableError:
            self._fix(size.node.expr)

    def hinted(self, number: Any) -> Any:
        """The value in the example, of a SymInt, a SymFloat or a SymBool."""
        value = self._in_example(number.node.expr)
        return number.node.pytype(value)

    def _in_example(self, formula: Any) -> Any:
        return formula.xreplace({x: sympy.Integer(root.hint) for x, root in self._roots.items()})

    @contextmanager
    def asked_by(self, asker: Asker) -> Iterator[None]:
        outer, self._asker = self._asker, asker
        try:
            yield
        finally:
            self._asker = outer

    @contextmanager
    def assuming(self) -> Iterator[None]:
        """A translation may compare sizes, at the price of an assertion."""
        pool = self.types.pool
        outer, pool.oracle = pool.oracle, self._decide
        try:
            yield
        finally:
            pool.oracle = outer

    # ---- Questions

    def evaluate_expr(self, orig_expr: Any, *args: Any, **kwargs: Any) -> Any:
        """PyTorch calls this for each truth or number that Python takes of a symbolic one."""
        if not orig_expr.free_symbols:
            return orig_expr
        answer = self._in_example(orig_expr)
        if not isinstance(orig_expr, sympy.logic.boolalg.Boolean) or orig_expr.is_Symbol:
            self._require_equal(orig_expr, answer)
            return answer
        is_equality = isinstance(orig_expr, sympy.Eq if answer else sympy.Ne)
        if self._asker is Asker.KERNEL and not is_equality:
            return answer
        if self._asker is Asker.OP and not is_equality and _seeks_special_case(orig_expr):
            return answer
        if is_equality and _is_linear(orig_expr.lhs - orig_expr.rhs, self._asker):
            self._learn(orig_expr.lhs - orig_expr.rhs)
        if self._asker is Asker.KERNEL:
            return answer
        try:
            truth = self.types.convert(orig_expr)
        except UntranslatableError:
            self._fix(orig_expr)
        if isinstance(truth, Size):
            truth = self._decide(truth, orig_expr)
        return sympy.true if truth else sympy.false

    def _require_equal(self, formula: Any, value: Any) -> None:
        """Python has taken a plain number, as `range(length)` does."""
        if not value.is_Integer or _is_linear(formula, Asker.OP):
            self._fix(formula)
        with self.asked_by(Asker.EXACT_OP):
            self.evaluate_expr(sympy.Eq(formula, value))

    def _learn(self, zero: Any) -> None:
        """Takes a linear formula that must be 0."""
        if len(zero.free_symbols) == 1:
            self._fix(zero)
        first, second = sorted(zero.free_symbols, key=list(self._roots).index)
        if zero.subs(second, first) == 0:
            kept, dropped = sorted(
                (self._roots[first], self._roots[second]), key=lambda x: x.may_be_fixed
            )
            kept.low, kept.high = max(kept.low, dropped.low), min(kept.high, dropped.high)
            self._retrace(dropped, kept)

    def _fix(self, formula: Any) -> NoReturn:
        roots = [root for symbol, root in self._roots.items() if symbol in formula.free_symbols]
        root = max(roots, key=lambda each: each.may_be_fixed)
        if root.may_be_fixed:
            self._retrace(root, root.hint)
        place = self._recorder.stack()[0]
        self._interrupt(
            FixedSizeError(
                f"{place}: the model fixes the size {root.name} at {root.example}, in "
                f"`{place.excerpt.strip()}`. Leave it out of dynamic_shapes, or give Dim.AUTO"
            )
        )

    def _retrace(self, root: Root, same_as: int | Root) -> NoReturn:
        if not self._recorder.route.answers:  # what holds on another path need not on the first
            root.same_as = same_as
        self._interrupt(RetraceError())

    def _interrupt(self, error: Exception) -> NoReturn:
        self.interruption = self.interruption or error
        raise error

    def _decide(self, truth: Size, condition: Any = None) -> bool:
        opposite = 1 - truth
        if isinstance(opposite, Size) and len(str(opposite)) < len(str(truth)):
            return not self._decide(opposite, None if condition is None else ~condition)
        if truth not in self._answers:
            self._answers[truth] = self._assume(truth, condition)
        return self._answers[truth]

    def _assume(self, truth: Size, condition: Any) -> bool:
        recorder, trace = self._recorder, self._recorder.trace
        answer = recorder.route.answers.get(str(truth), bool(truth.value(self.types.hints)))
        holds = truth if answer else 1 - truth
        claim = f"{truth} is {answer}"
        if isinstance(condition, sympy.Rel):
            met = condition if answer else ~condition
            claim = f"{self.types.convert(met.lhs)} {met.rel_op} {self.types.convert(met.rhs)}"
        is_new = recorder.guards.assume_always(language.call("bool", holds), claim)
        is_free = not trace.is_in_brackets and not guesses.decides_a_loop(recorder.stack())
        if is_new and is_free and self._asker is Asker.CODE:
            trace.forks.append(
                Fork(len(trace.statements) - 1, language.Literal(holds), str(truth), answer)
            )
        return answer


def _seeks_special_case(condition: Any) -> bool:
    if isinstance(condition, sympy.Eq | sympy.Ne):
        return True
    if isinstance(condition, sympy.Rel):
        return bool(condition.lhs == 1 or condition.rhs == 1)
    return all(map(_seeks_special_case, condition.args))


def _is_linear(formula: Any, asker: Asker) -> bool:
    """In one symbol, or in two if it is an op that needs them equal."""
    symbols = formula.free_symbols
    if not 0 < len(symbols) <= (1 if asker is Asker.CODE else 2):
        return False
    terms = sympy.Add.make_args(sympy.expand(formula))
    return all(term.is_Integer or term.as_coeff_Mul()[1].is_Symbol for term in terms)
