"""Applies the trees of language.py to a builder. Each node is one call, operands first."""

from __future__ import annotations

from collections.abc import Sequence

from . import language
from .binding import builder as api
from .binding.builder import Builder, dtypec_argument, dtypec_result
from .binding.library import encode
from .language import Apply, Argument, Expression, Field, Literal, Term, Variable
from .sizes import Dim, Formula, Size


class Applier:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self._values: dict[str, dtypec_result] = {}
        self._sizes: dict[Size, int] = {}
        # Of the statement that is being evaluated:
        self._site = 0
        self._applied: dict[Apply, Sequence[dtypec_result]] = {}

    def begin(self, site: int = 0) -> None:
        """Starts a statement, whose ops all stand at this site."""
        self._site = site
        self._applied.clear()

    def bind(self, variable: Term, result: dtypec_result) -> None:
        self._values[variable.name] = result

    def evaluate(self, expression: Expression) -> dtypec_result:
        node = language.node(expression)
        if isinstance(node, Variable):
            return self._values[node.name]
        if isinstance(node, Field):
            return self._apply(node.of)[node.index]
        if isinstance(node, Literal):
            kind = "int" if isinstance(node.value, Size) else type(node.value).__name__
            node = language.call(kind, node.value)
        return self._apply(node)[0]

    def _apply(self, node: Apply) -> Sequence[dtypec_result]:
        """A tree may hold one node twice, as `op("mul", y, y)` does."""
        if node not in self._applied:
            arguments = [self.argument(each) for each in node.arguments]
            for name, each in node.named:
                arguments.append(self.argument(each))
                arguments[-1].name = encode(name)
            self._applied[node] = self.builder.apply(self._site, node.name, arguments)
        return self._applied[node]

    def argument(self, given: Argument) -> dtypec_argument:
        match given:
            case Variable():
                return api.value(self._values[given.name].value)
            case Apply(name="dtype_of", arguments=[operand]):
                argument = self.argument(operand)
                argument.kind = api.ArgumentKind.DTYPEC_ARGUMENT_DTYPE_OF
                return argument
            case Apply() | Field():
                return api.value(self.evaluate(given).value)
            case tuple():
                return api.sizes([self.size(each) for each in given])
            case str():
                return self._enumerator(given)
            case None:
                return api.absent()
            case Literal():
                return self.argument(given.value)
            case Size():
                return api.size(self.size(given))
            case language.String():
                return api.string(given.text)
            case language.Tensors():
                return api.tensors([self.argument(each) for each in given.items])
            case language.Reals():
                return api.reals(given.values)
        return api.number(given)

    def size(self, size: int | Size) -> int:
        """This builder's handle for it. Its dims are declared when they are first met."""
        if not isinstance(size, Size):
            return size
        if size not in self._sizes:
            if isinstance(size, Dim):
                self._sizes[size] = self.builder.dim(size.name, size.low, size.high)
            elif isinstance(size, Formula):
                self._sizes[size] = self.builder.calculate(size.op, *map(self.size, size.operands))
        return self._sizes[size]

    @property
    def dims(self) -> list[Dim]:
        """Those that the builder has been told of."""
        return [size for size in self._sizes if isinstance(size, Dim)]

    def _enumerator(self, name: str) -> dtypec_argument:
        return api.sizes(()) if name == "DT_ALL_AXES" else api.string(name)
