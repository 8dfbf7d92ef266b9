"""Turns an ATen op into statements, once a builder of its own has confirmed them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ... import language
from ...applier import Applier
from ...aten.lowering import in_shape
from ...aten.table import AtenCall
from ...aten.types import Types
from ...binding.builder import Builder
from ...binding.runtime import DTYPES
from ...errors import UntranslatableError
from ...language import Expression, Term, declaration, op
from ..table import call_overload

Steps = list[tuple[Term, Expression]]

# By the name of the sympy class.
_FLOAT_OPS = {
    "Add": "add",
    "Mul": "mul",
    "IntTrueDiv": "div",
    "FloatTrueDiv": "div",
    "Pow": "pow",
    "FloatPow": "pow",
    "Max": "maximum",
    "Min": "minimum",
}


class Speller:
    def __init__(self, rules: str, types: Types) -> None:
        self._applier = Applier(Builder(rules))
        self._types = types

    def spell(
        self, translate: Callable[..., Any], call: AtenCall, args: Any, kwargs: dict[str, Any]
    ) -> Steps | None:
        """Each variable with its value, or None if the translation does not suit the op."""
        mark = self._applier.builder.mark()
        try:
            given = call_overload(translate, call, *args, **kwargs)
            values = list(given) if isinstance(given, tuple | list) else [given]
            return self._confirmed(call, values, _terms_in((args, tuple(kwargs.values()))))
        except Exception:  # noqa: BLE001 - one that was written for numbers may fail in any way
            return None
        finally:
            self._applier.builder.rewind(mark)

    def _confirmed(
        self, call: AtenCall, values: Sequence[Expression], operands: list[Term]
    ) -> Steps:
        applier = self._applier
        applier.begin()
        for x in operands:
            applier.bind(x, applier.evaluate(declaration(x.name, x.dtype, x.shape)))
        for term, value in call.intermediates:
            applier.bind(term, applier.evaluate(value))
        steps = list(call.intermediates)
        for term, value in zip(call.results, values, strict=True):
            own = applier.evaluate(value)
            is_typed = DTYPES[own.dtype] == term.dtype and not own.is_weak
            typed = value if is_typed else language.cast(value, term.dtype)
            steps.append((term, in_shape(typed, own, term.shape, applier, self._types)))
        if any(language.calls(value, "opaque") for _, value in steps):
            raise UntranslatableError
        return steps

    def real_number(self, formula: Any) -> Expression:
        """An f64 tensor with no axes, for a float that Python computed from sizes."""
        name = type(formula).__name__
        if formula.is_number:
            return language.constant("f64", (), [float(formula)])
        if formula.is_integer:
            return language.cast(self._types.convert(formula), "f64")
        operands = list(map(self.real_number, formula.args))
        if name == "ToFloat":
            return operands[0]
        if name.startswith("OpaqueUnaryFn_"):
            return op(name.removeprefix("OpaqueUnaryFn_"), *operands)
        if name not in _FLOAT_OPS:
            raise UntranslatableError
        return functools.reduce(functools.partial(op, _FLOAT_OPS[name]), operands)


def _terms_in(value: Any) -> list[Term]:
    if isinstance(value, tuple):
        return [term for each in value for term in _terms_in(each)]
    return [value] if isinstance(value, Term) else []
