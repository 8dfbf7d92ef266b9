"""PyTorch's symbolic sizes for one trace, and the answers to all that is asked about them.

A question such as `length > 1` is answered as the example would answer it. What the export must
then hold to depends on who asked:

    the traced code    An assertion, which a branch may replace if the other answer can be traced
    an op              An assertion, unless the op only looked for a special case, such as a 1
    a kernel           Nothing: it chose strides, or made a check that the builder makes again

PyTorch's ShapeEnv is told of no answer, so it never narrows a range or replaces a symbol.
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
from ...dims import Axis, Dims, Root
from ...errors import DtypecError, UntranslatableError
from ...sizes import Dim, Size, SizePool
from ...trace import Fork
from .. import guesses

if TYPE_CHECKING:
    from .recorder import Recorder

# Each scales a size and then adds to it. Every number up to 16 divides the last.
_OTHER_SIZES = ((0.5, 0), (2, 0), (8, 0), (1, 720720))


class Asker(Enum):
    CODE = auto()
    OP = auto()
    EXACT_OP = auto()  # one whose results depend on every answer, as those of `split` do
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
        self._hints: dict[Any, Any] = {}  # by symbol
        self._symbolic: dict[Size, Any] = {}  # the SymInt of each size that has a symbol
        self._roots = {name: root for name, root in dims.roots.items() if root.same_as is None}
        self._values = {root: self._declare(root) for root in self._roots.values()}

    def _declare(self, root: Root) -> Any:
        self.types.hints[root.name] = root.hint
        dim = self.types.pool.dim(root.name, root.low, root.high)
        return self._symbol_for(dim, root.low, root.high)

    def _symbol_for(self, size: int | Size, low: int, high: int = sizes.UNBOUNDED) -> Any:
        if isinstance(size, Size) and size not in self._symbolic:
            hint, source = size.value(self.types.hints), ConstantSource(f"size_{len(self._hints)}")
            options: dict[str, Any] = {
                "positive": low > 0 or None,
                "do_not_specialize_zero_one": True,
            }
            symbol = self.create_symbol(hint, source, DimDynamic.DYNAMIC, **options)
            self.var_to_range[symbol] = ValueRanges(
                low, int_oo if high == sizes.UNBOUNDED else high
            )
            self.types.name(symbol, size, hint)
            self._hints[symbol] = sympy.Integer(hint)
            self._symbolic[size] = self.create_symintnode(symbol, hint=hint)
        return self._symbolic[size] if isinstance(size, Size) else size

    def shortened(self, size: Any) -> Any:
        """One symbol for a formula that is no polynomial. Sympy is very slow on nested ones."""
        if isinstance(size, int) or not size.node.expr.atoms(sympy.core.function.Application):
            return size
        formula = self.size_of(size)
        return self._symbol_for(formula, int(sizes.less(0, formula) == 1))

    def size_along(self, axis: Axis) -> Any:
        value: Any = axis.root
        while isinstance(value, Root):
            value = self._values[value] if value.same_as is None else value.same_as
        return value * axis.scale + axis.offset

    def size_of(self, size: Any) -> Any:
        """An int or a Size, from an int or a SymInt."""
        return size if isinstance(size, int) else self._converted(size.node.expr)

    def hinted(self, number: Any) -> Any:
        """The value in the example, of a SymInt, a SymFloat or a SymBool."""
        value = self._in_example(number.node.expr)
        return number.node.pytype(value)

    def _in_example(self, formula: Any) -> Any:
        return formula.xreplace(self._hints)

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
            if self._asker is not Asker.EXACT_OP:  # a plain number, as `range(length)` takes
                self._fix(orig_expr)
            self.evaluate_expr(sympy.Eq(orig_expr, answer))
            return answer
        is_equality = isinstance(orig_expr, sympy.Eq if answer else sympy.Ne)
        if is_equality and orig_expr.lhs.is_integer and orig_expr.rhs.is_integer:
            self._learn(self._converted(orig_expr.lhs), self._converted(orig_expr.rhs), orig_expr)
        if self._asker is Asker.KERNEL:
            return answer
        if self._asker is Asker.OP and not is_equality and _seeks_special_case(orig_expr):
            return answer
        truth = self._converted(orig_expr)
        if isinstance(truth, Size):
            truth = self._decide(truth, orig_expr)
        return sympy.true if truth else sympy.false

    def _converted(self, formula: Any) -> Any:
        try:
            return self.types.convert(formula)
        except UntranslatableError:
            self._fix(formula)

    def _learn(self, a: int | Size, b: int | Size, condition: Any) -> None:
        """Takes two sizes that are equal in the example, and that something needs to be."""
        is_needed = self._asker is not Asker.CODE and not self._recorder.route.answers
        if is_needed and isinstance(a, Dim) and isinstance(b, Dim) and a != b:
            pair = [root for name, root in self._roots.items() if name in (a.name, b.name)]
            kept, dropped = sorted(pair, key=lambda root: root.may_be_fixed)
            kept.low, kept.high = max(kept.low, dropped.low), min(kept.high, dropped.high)
            self._retrace(dropped, kept)
        if isinstance(a, Size) != isinstance(b, Size) and not self._can_vary(a - b):
            self._fix(condition)

    def _can_vary(self, zero: Any) -> bool:
        """Whether a formula stays 0 at sizes far from the example's, as `length % 8` does."""
        hints, dims = self.types.hints, set(zero.dims)
        others = (
            {x.name: min(max(int(hints[x.name] * scale) + shift, x.low), x.high) for x in dims}
            for scale, shift in _OTHER_SIZES
        )
        return any(not zero.value(each) for each in others if not each.items() <= hints.items())

    def _fix(self, formula: Any) -> NoReturn:
        names = {dim.name for x in formula.free_symbols for dim in self.types.convert(x).dims}
        roots = [root for name, root in self._roots.items() if name in names]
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
