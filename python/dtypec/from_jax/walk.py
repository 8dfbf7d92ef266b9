"""Records a jaxpr's equations as statements.

Most equations are translated one to one, by primitives.py. Calls are inlined, and control.py does
branches and loops. The hard part is that a jaxpr has no promotion. `x * y`, on f16 and f32, is

    a:f32 = convert_element_type x        b:f32 = mul a y

Read literally, the user chose to cast, and there is nothing to warn of. So a cast that jax.numpy
made for itself remembers its operand, and an equation from the same place in the source takes that
instead. The builder sees mul(x, y), and reports the widening.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from .. import frameworks, language, source
from ..binding.training import StoredKind
from ..language import Expression, Shape, Term, UntranslatableError, dtype_name
from ..source import Location, Stack
from ..trace import Complaint, Kind, Trace
from ..training import Stored, sample_positions
from . import control
from .primitives import PROMOTING, TRANSLATIONS, Equation
from .promotion import result_dtype
from .recovery import Mismatch, Recovery

# The functions through which a user asks for a cast. Any other cast is jax.numpy's own doing.
_CASTS = {"astype", "asarray", "array", "convert_element_type", "_astype", "meth", "__call__"}
# These only call their jaxpr. shard_map does so on shards of its operands.
_CALLS = set(
    "jit closed_call call eval_jaxpr checkpoint remat2 composite compute_on xla_metadata_call "
    "custom_jvp_call custom_vjp_call custom_vmap_call linear_call shard_map "
    "call_hi_primitive".split()
)
_ADDED_BY_VMAP = {"broadcast_in_dim", "transpose"}
_MAX_SAMPLED = 1 << 24  # elements; a larger array is not copied from its device


@dataclass(eq=False)
class Value(Term):
    """A variable of the jaxpr. If it is a cast of jax.numpy's own, it remembers its operand."""

    before_promotion: Value | None = None
    promoted_at: Stack = ()
    literal: Any = None  # the Python number, if it is one
    mismatch: Mismatch | None = None


class Walker:
    def __init__(
        self, trace: Trace, recovery: Recovery, entry: Location, *, is_script: bool
    ) -> None:
        self.trace = trace
        self.recovery = recovery
        self.entry = entry
        self.scope: tuple[str, ...] = ()
        self.sized: Callable[[Any], Any] = lambda value: value  # see Symbols.converted
        self._is_script = is_script
        self._depth = 0  # of calls
        self._calls: dict[tuple[Any, Stack], list[list[Value]]] = {}  # a script's, with results

    def variable(self, name: str, aval: Any) -> Value:
        term = self.trace.variable(
            name, dtype_name(getattr(aval, "dtype", "")), self.sized(getattr(aval, "shape", ()))
        )
        return Value(term.expression, term.dtype, term.shape)

    def define(
        self, name: str, aval: Any, expression: Expression, stack: Stack, **details: Any
    ) -> Value:
        value = self.variable(name, aval)
        self.trace.define(value, expression, stack, scope=self.scope, **details)
        return value

    def declare(self, kind: str, name: str, aval: Any, dtype: Any) -> Value:
        shape = self.sized(aval.shape)
        if dtype_name(dtype) and len(shape) <= language.MAX_RANK:
            enumerator = language.enumerator(dtype_name(dtype))
            expression = language.call(kind, language.string(name), enumerator, shape)
        else:
            expression = language.opaque(name, [], dtype_name(dtype), shape)
        return self.define(name.rpartition(".")[2], aval, expression, (self.entry,))

    def describe(self, value: Value, name: str, array: Any = None) -> None:
        """Tells the builder of a 16-bit array that lasts from step to step: see training.h."""
        if value.dtype not in ("f16", "bf16") or not value.name or not value.rank:
            return
        sample: tuple[float, ...] = ()
        if isinstance(array, jax.Array | np.ndarray) and array.size <= _MAX_SAMPLED:
            elements = np.asarray(array).ravel()[sample_positions(array.size)]
            sample = tuple(elements.astype(float).tolist())
        # A script has no outputs, which would show that a result replaces its parameter.
        is_parameter = self._is_script and "params" in name.split(".")
        kind = (
            StoredKind.DTYPEC_STORED_PARAMETER if is_parameter else StoredKind.DTYPEC_STORED_UNKNOWN
        )
        self.trace.tell(Stored(value, name, kind, sample), (self.entry,), scope=self.scope)

    def walk(
        self, jaxpr: Any, inputs: Sequence[Value], outer: Stack, is_library: bool = False
    ) -> list[Value]:
        """The jaxpr's results. One that is jax.numpy's own stands at the place of its call."""
        constants = getattr(jaxpr, "consts", ())
        jaxpr = _open(jaxpr)
        values: dict[Any, Value] = dict(zip(jaxpr.invars, inputs, strict=True))
        for variable, constant in zip(jaxpr.constvars, constants, strict=True):
            values[variable] = self._constant(constant, variable.aval, outer)

        def read(atom: Any, stack: Stack) -> Value:
            if isinstance(atom, Literal):
                return self._constant(atom.val, atom.aval, stack)
            return values[atom]

        for equation in jaxpr.eqns:
            stack, entered = (outer, "") if is_library else _place(equation, outer)
            mismatch = self.recovery.find(equation, self._is_backward(equation))
            if (
                mismatch
                and mismatch.function
                and not frameworks.is_internal(mismatch.function.file)
            ):
                stack = (mismatch.function, *stack)
            operands = [read(atom, stack) for atom in equation.invars]
            if mismatch and mismatch.is_tangent:
                results = [self._refuse_tangent(operands[0], equation.outvars[0].aval, stack)]
            elif mismatch:
                results = [
                    Value(
                        operands[0].expression,
                        operands[0].dtype,
                        operands[0].shape,
                        mismatch=mismatch,
                    )
                ]
            else:
                results = self._equation(equation, operands, stack, entered)
            values.update(zip(equation.outvars, results, strict=True))
        return [read(atom, outer) for atom in jaxpr.outvars]

    def _is_backward(self, equation: Any) -> bool:
        """An equation's name stack starts afresh in each inner jaxpr."""
        return "transpose(" in "".join((*self.scope[-1:], str(equation.source_info.name_stack)))

    def _refuse_tangent(self, tangent: Value, primal: Any, stack: Stack) -> Value:
        complaint = Complaint(
            "unsupported-dtype",
            {"tangent": tangent},
            accepted=(dtype_name(primal.dtype),),
            framework_message="Custom JVP rule must produce primal and tangent outputs with "
            "corresponding shapes and dtypes.",
        )
        self.trace.complain(complaint, stack, op="custom_jvp", scope=self.scope)
        return self._unknown("tangent", primal, stack)

    def _constant(self, constant: Any, aval: Any, stack: Stack) -> Value:
        dtype = dtype_name(aval.dtype)
        is_small = math.prod(aval.shape) <= language.MAX_CONSTANT_ELEMENTS
        if not dtype or dtype.startswith("c") or not is_small:
            name = f"captured.{len(self.trace.parameters)}"
            self.trace.parameters[name] = np.asarray(constant) if dtype else constant
            return self.declare("param", name, aval, aval.dtype)
        numbers = np.asarray(constant).flatten().tolist()
        expression = language.constant(dtype, aval.shape, numbers)
        if aval.weak_type and not aval.shape:
            return Value(expression, dtype, (), literal=numbers[0])
        return self.define("constant", aval, expression, stack, op="constant")

    def _equation(
        self, equation: Any, operands: list[Value], stack: Stack, entered: str
    ) -> list[Value]:
        name = equation.primitive.name
        outer = self.scope
        scopes = [part for part in str(equation.source_info.name_stack).split("/") if part]
        for part in scopes:
            self.scope += (f"{self.scope[-1]}.{part}" if self.scope else part,)
        try:
            if name in control.WRITERS:
                return control.WRITERS[name](self, equation, operands, stack)
            if name in _ADDED_BY_VMAP and operands[0].mismatch:
                return [self._rearranged(name, operands[0], equation.outvars[0].aval.shape, stack)]
            bodies = [] if name in TRANSLATIONS else _bodies(equation)
            if name in _CALLS and bodies and _fits(bodies[0], equation):
                return self._call(equation, bodies[0], operands, stack)
            for body in bodies:
                self._inspect(name, body, stack)
            return self._primitive(equation, operands, stack, entered)
        finally:
            self.scope = outer

    def _call(self, equation: Any, body: Any, operands: list[Value], stack: Stack) -> list[Value]:
        name = equation.primitive.name

        def resized(value: Value, variable: Any) -> Value:
            shape = self.sized(getattr(variable.aval, "shape", ()))
            if value.shape == shape:
                return value
            expression = language.typed_as(name, language.sample(value), shape)
            return self.define(name, variable.aval, expression, stack, op=name, operands=(value,))

        inputs = list(map(resized, operands, _open(body).invars))
        is_library = name == "jit" and frameworks.is_internal(_file_of(body))
        is_step = self._is_script and name == "jit" and not is_library and not self._depth
        if is_step and not self.trace.is_in_brackets:
            return self._step(body, inputs, stack)
        return list(map(resized, self.walk(body, inputs, stack, is_library), equation.outvars))

    def _step(self, body: Any, inputs: list[Value], stack: Stack) -> list[Value]:
        """A script's call of a jitted function. The second shows what a step does to the results of
        the first, and later ones add nothing."""
        earlier = self._calls.setdefault((body, stack), [])
        if not earlier:
            names = _open(body).debug_info.arg_names or ()
            for value, path in zip(inputs, names, strict=False):
                self.describe(value, ".".join(re.findall(r"\w+", path or "")))
        if len(earlier) < 2:
            self._depth += 1
            earlier.append(self.walk(body, inputs, stack))
            self._depth -= 1
        return earlier[-1]

    def _rearranged(self, name: str, value: Value, shape: Shape, stack: Stack) -> Value:
        """A mismatched value keeps its dtype and its mark, on its way to where paths meet."""
        term = self.trace.variable(name, value.dtype, shape)
        expression = language.typed_as(name, language.sample(value), shape)
        self.trace.define(term, expression, stack, op=name, operands=(value,), scope=self.scope)
        return Value(term.expression, term.dtype, term.shape, mismatch=value.mismatch)

    def _inspect(self, name: str, body: Any, stack: Stack) -> None:
        """Checks a function that a primitive runs in a way of its own, such as a Pallas kernel."""
        inputs = [self._unknown(name, variable.aval, stack) for variable in _open(body).invars]
        self.walk(body, inputs, stack)

    def _unknown(self, name: str, aval: Any, stack: Stack) -> Value:
        value = self.variable(name, aval)
        expression = language.opaque(name, [], value.dtype, value.shape)
        self.trace.define(value, expression, stack, op=name, scope=self.scope)
        return value

    def _primitive(
        self, equation: Any, operands: list[Value], stack: Stack, entered: str
    ) -> list[Value]:
        name = equation.primitive.name
        is_cast = name == "convert_element_type"
        is_own_cast = is_cast and entered not in _CASTS
        # The gradient of a widening is a narrowing, which nobody wrote.
        is_transposed_cast = is_cast and self._is_backward(equation)
        if is_own_cast and operands[0].literal is not None and not equation.params["weak_type"]:
            operands = [Value(language.Literal(operands[0].literal), operands[0].dtype, ())]
        given = _unpromoted(operands, stack) if name in PROMOTING else operands
        results = [self.variable(name, variable.aval) for variable in equation.outvars]
        params = {key: self.sized(value) for key, value in equation.params.items()}
        context = Equation(name, results, params)
        expressions, kind, fault = _translate(context, given, operands)
        if is_own_cast and _defaults_to_f64(equation, operands[0]):
            expressions = [language.op("mul", operands[0], language.constant("f64", (), [1]))]
        if any(x.mismatch for x in operands):
            context.require(_demand_one_dtype(name, operands))
            expressions = [language.opaque(name, [], x.dtype, x.shape) for x in results]
        for index, (result, expression) in enumerate(zip(results, expressions, strict=True)):
            self.trace.define(
                result,
                expression,
                stack,
                op="astype" if is_cast else name,
                kind=Kind.OTHER if index else kind,
                operands=tuple(given),
                scope=self.scope,
                requirements=() if index else tuple(context.requirements),
                is_formula=is_own_cast or is_transposed_cast,
                fault=fault,
            )
        if is_own_cast and not equation.invars[0].aval.weak_type:
            results[0].before_promotion, results[0].promoted_at = operands[0], stack
        return results


def _translate(
    equation: Equation, given: list[Value], operands: list[Value]
) -> tuple[Sequence[Expression], Kind, Exception | None]:
    """The results' expressions, whether they are checked, and any bug that the translation hit."""
    name, terms = equation.name, [*given, *equation.results]
    fault = None
    if name in TRANSLATIONS and all(x.dtype and x.rank <= language.MAX_RANK for x in terms):
        try:
            spelled = TRANSLATIONS[name](equation, *given)
            return [spelled] if isinstance(spelled, Expression) else spelled, Kind.CHECKED, None
        except Exception as error:  # noqa: BLE001 - the evaluator raises it, with its place
            fault = None if isinstance(error, UntranslatableError) else error
    trusted = [language.opaque(name, operands, x.dtype, x.shape) for x in equation.results]
    return trusted, Kind.TRUSTED, fault


def _demand_one_dtype(name: str, operands: list[Value]) -> Expression:
    """Unlike jax.numpy, lax promotes nothing. The builder's `select` is an op that does not."""
    first, odd = operands[0], next(x for x in operands if x.mismatch)
    if name == "select_n":  # vmap makes one of a cond, with its branches in any order
        first = next((x for x in operands[1:] if not x.mismatch), odd)
    sides = [language.sample(first), language.sample(odd)]
    if name == "select_n" and first is operands[1]:  # its cases go from false to true
        sides.reverse()
    return language.op("select", True, *sides)


def _defaults_to_f64(cast: Any, operand: Value) -> bool:
    """Whether jax.numpy makes f64 of an integer or a literal, as `arange(n) / n` does.

    That is written as a promotion, since a cast would say that the user chose f64.
    """
    is_narrower_float = language.is_float(operand.dtype) and operand.dtype != "f64"
    is_f64 = dtype_name(cast.params["new_dtype"]) == "f64" and not cast.params["weak_type"]
    return is_f64 and not is_narrower_float and not operand.dtype.startswith("c")


def _unpromoted(operands: list[Value], stack: Stack) -> list[Value]:
    """The operands as the user gave them, if one of them called for the dtype of all."""
    given = [
        x.before_promotion if x.before_promotion and x.promoted_at == stack else x for x in operands
    ]
    is_decided = any(
        x is original
        and x.dtype != "bool"
        and x.literal is None
        # jax.numpy works in f32 with constants of its own, but f64 ones are the user's.
        and (x.dtype == "f64" or not x.name.startswith("constant"))
        for x, original in zip(given, operands, strict=True)
    )
    widens = all(
        x is cast
        or (language.is_float(x.dtype) and result_dtype("add", x.dtype, cast.dtype) == cast.dtype)
        for x, cast in zip(given, operands, strict=True)
    )
    return given if is_decided and widens else operands


def _bodies(equation: Any) -> list[Any]:
    """The jaxprs that an equation runs. A high-level primitive's is traced from its definition."""
    if equation.primitive.name != "call_hi_primitive":
        return list(_jaxprs_in(list(equation.params.values())))

    def call(*operands: Any) -> Any:
        """Stacks end at a frame of this name."""
        return equation.primitive.to_lojax(*operands, **equation.params)

    with equation.ctx.manager:
        return [jax.make_jaxpr(call)(*(atom.aval for atom in equation.invars))]


def _jaxprs_in(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _jaxprs_in(item)
    elif hasattr(value, "eqns"):
        yield value


def _open(jaxpr: Any) -> Any:
    """A jaxpr without its constants' values."""
    return getattr(jaxpr, "jaxpr", jaxpr)


def _fits(body: Any, equation: Any) -> bool:
    jaxpr = _open(body)
    return (len(jaxpr.invars), len(jaxpr.outvars)) == (len(equation.invars), len(equation.outvars))


def _file_of(body: Any) -> str:
    return str(_open(body).debug_info.func_filename or "")


def _place(equation: Any, outer: Stack) -> tuple[Stack, str]:
    """The user's frames, and the function of JAX's that the innermost one called."""
    stack: list[Location] = []
    entered = ""
    traceback = equation.source_info.traceback
    for code, offset in zip(*traceback.raw_frames(), strict=True) if traceback else ():
        if code.co_filename.startswith(source.PACKAGE) and code.co_name == "call":
            return tuple(stack) or outer, entered
        if not frameworks.is_internal(code.co_filename):
            stack.append(source.locate(code, offset, traceback.code_addr2line(code, offset)))
        elif not stack and not code.co_filename.startswith(source.PACKAGE):
            entered = (
                code.co_qualname if "ufunc" in getattr(code, "co_qualname", "") else code.co_name
            )
    # The traceback of an inner jaxpr ends where that began.
    return (*stack, *(place for place in outer if place not in stack)), entered
