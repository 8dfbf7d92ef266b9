"""Writes cond, while and scan as the run-time branches and loops of the model language."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .. import language
from ..language import Expression, op
from ..source import Stack
from ..trace import Form, Kind

if TYPE_CHECKING:
    from .walk import Value, Walker


class _Join:
    """The variables that the paths of a branch, or the trips of a loop, meet in."""

    def __init__(self, walker: Walker, name: str, variables: Sequence[Any], stack: Stack) -> None:
        self.walker = walker
        self.name = name
        self.stack = stack
        self.avals = [variable.aval for variable in variables]
        self.leaves = [walker.variable(name, aval) for aval in self.avals]
        self.paths: dict[str, str] = {}

    def say(self, form: Form, value: Expression | None = None, **details: Any) -> None:
        self.walker.trace.say(value, self.stack, form=form, scope=self.walker.scope, **details)

    def declare(self, values: Sequence[Value | None]) -> None:
        for leaf, value in zip(self.leaves, values, strict=True):
            self.say(Form.DECLARE, value, variable=leaf, op=self.name)

    def open(self, form: Form, condition: Expression) -> None:
        self.say(form, condition, op=self.name, kind=Kind.CHECKED, names=self.paths)

    def assign(self, values: Sequence[Value]) -> None:
        """All at once, as one leaf's new value may be another's old one."""
        held = [
            self.walker.define("next", aval, value, self.stack, operands=(value,))
            if value in self.leaves
            else value
            for aval, value in zip(self.avals, values, strict=True)
        ]
        for leaf, value in zip(self.leaves, held, strict=True):
            self.say(Form.ASSIGN, value, variable=leaf, op=self.name)
            if value.mend:
                self.paths[leaf.name] = value.mend.path

    def close(self) -> list[Value]:
        """A leaf that disagrees is read, for the error, and resumed with the type JAX gave it."""
        self.say(Form.END)
        results = []
        for aval, leaf in zip(self.avals, self.leaves, strict=True):
            if leaf.name in self.paths:
                value = language.opaque(self.name, [], leaf.dtype, leaf.shape)
                use = (op("dtype_of", leaf),)
                leaf = self.walker.define(
                    self.name, aval, value, self.stack, op=self.name, requirements=use
                )
            results.append(leaf)
        return results


def _cond(walker: Walker, equation: Any, operands: list[Value], stack: Stack) -> list[Value]:
    """The last branch is `true_fun`."""
    index, *arguments = operands
    join = _Join(walker, "cond", equation.outvars, stack)
    join.declare([None] * len(join.leaves))
    for number, branch in reversed(list(enumerate(equation.params["branches"]))):
        test = op("ge", index, number)
        if number == len(equation.params["branches"]) - 1:
            join.open(Form.IF, test)
        else:
            join.say(Form.ELSE, test if number else None, op="cond", names=join.paths)
        join.assign(walker.walk(branch, arguments, stack))
    return join.close()


def _while(walker: Walker, equation: Any, operands: list[Value], stack: Stack) -> list[Value]:
    params = equation.params
    tested, used = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    join = _Join(walker, "while_loop", equation.outvars, stack)
    join.declare(operands[used:])

    def condition() -> Value:
        (holds,) = walker.walk(params["cond_jaxpr"], [*operands[:tested], *join.leaves], stack)
        return holds

    def unless_stopped(aval: Any, new: Value, old: Value) -> Value:
        """Under `vmap` there is a condition for each lane, and a lane that has stopped stays."""
        if not going.rank or new.mend:
            return new
        lanes = language.reshape(going, going.shape + (1,) * (old.rank - going.rank))
        return walker.define(
            "kept", aval, op("select", lanes, new, old), stack, operands=(new, old)
        )

    first = condition()
    going = walker.trace.variable("going", "bool", first.shape)
    walker.trace.define(going, first, stack, scope=walker.scope)
    test = language.call("any", going, "DT_ALL_AXES", False) if going.rank else going
    join.open(Form.WHILE, test)
    results = walker.walk(params["body_jaxpr"], [*operands[tested:used], *join.leaves], stack)
    join.assign(list(map(unless_stopped, join.avals, results, join.leaves)))
    join.say(Form.ASSIGN, condition(), variable=going)
    return join.close()


def _scan_counts(params: dict[str, Any]) -> tuple[int, int]:
    """How many of a scan's operands are constants, and how many are carried."""
    if "ft_in" not in params:  # before JAX 0.11
        return params["num_consts"], params["num_carry"]
    constants, carried, _ = params["ft_in"].unpack()
    return len(constants), len(carried)


def _scan(walker: Walker, equation: Any, operands: list[Value], stack: Stack) -> list[Value]:
    params = equation.params
    first, count = _scan_counts(params)
    length, body = params["length"], params["jaxpr"]
    join = _Join(walker, "scan", equation.outvars[:count], stack)
    join.declare(operands[first : first + count])
    stacked = []
    for variable in equation.outvars[count:]:
        dtype, shape = language.dtype_name(variable.aval.dtype), variable.aval.shape
        zeros = language.call("full", language.enumerator(dtype or "u8"), shape, 0)
        stacked.append(walker.define("stacked", variable.aval, zeros, stack, op="scan"))
    step = walker.trace.variable("step", "i32", ())
    walker.trace.define(step, language.call("full", "DT_I32", (), 0), stack, scope=walker.scope)

    join.open(Form.WHILE, op("lt", step, length))
    at = op("sub", length - 1, step) if params["reverse"] else step
    rows = [
        walker.define(
            "row",
            variable.aval,
            language.reshape(language.call("index_select", xs, 0, at), xs.shape[1:]),
            stack,
            op="scan",
            operands=(xs,),
        )
        for xs, variable in zip(
            operands[first + count :], body.jaxpr.invars[first + count :], strict=True
        )
    ]
    results = walker.walk(body, [*operands[:first], *join.leaves, *rows], stack)
    for ys, y in zip(stacked, results[count:], strict=True) if length else ():
        row = language.reshape(y, (1, *y.shape))
        join.say(Form.ASSIGN, language.call("update_slice", ys, 0, at, row), variable=ys, op="scan")
    join.assign(results[:count])
    join.say(Form.ASSIGN, op("add", step, 1), variable=step)
    return join.close() + stacked


def _check(walker: Walker, equation: Any, operands: list[Value], stack: Stack) -> list[Value]:
    """`checkify.check`. Its operands make an Error, which has a flag for each kind of failure."""
    error = equation.params["err_tree"].unflatten(operands)
    formats = [tree.unflatten([None] * tree.num_leaves) for tree in error._metadata.values()]
    message = "; ".join(getattr(each, "fmt_string", type(each).__name__) for each in formats)
    for has_failed in () if equation.params["debug"] else error._pred.values():
        walker.trace.assertion(op("not", has_failed), message, stack, scope=walker.scope)
    return []


WRITERS: dict[str, Callable[..., list[Value]]] = {
    "check": _check,
    "cond": _cond,
    "while": _while,
    "scan": _scan,
}
