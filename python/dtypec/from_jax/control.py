"""Records cond, switch, while_loop and scan as run-time branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .. import language
from ..control import Branch, Loop
from ..language import Expression, op
from ..source import Stack
from ..trace import Kind

if TYPE_CHECKING:
    from .walk import Value, Walker


def _paths(values: Sequence[Value]) -> list[str]:
    """A jaxpr's values are flat. Only one that JAX refused has kept its path in the user's tree."""
    return [value.mismatch.path if value.mismatch else "" for value in values]


def _variables(walker: Walker, name: str, variables: Sequence[Any]) -> list[Value]:
    return [walker.variable(name, variable.aval) for variable in variables]


def _cond(walker: Walker, equation: Any, operands: list[Value], stack: Stack) -> list[Value]:
    """A switch is a binary search among its functions. A cond has two, and `true_fun` is last."""
    index, *arguments = operands
    functions = equation.params["branches"]

    def choose(low: int, high: int, kind: Kind = Kind.OTHER) -> tuple[list[Value], list[str]]:
        if high - low == 1:
            values = walker.walk(functions[low], arguments, stack)
            return values, _paths(values)
        middle = (low + high) // 2
        results = _variables(walker, "cond", equation.outvars)
        branch = Branch(walker.trace, stack, "cond", walker.scope)
        with branch.open(op("ge", index, middle), kind):
            values, upper_paths = choose(middle, high)
            branch.otherwise(results, values, upper_paths)
            values, lower_paths = choose(low, middle)
            branch.close(values, lower_paths)
        return results, list(map(max, upper_paths, lower_paths))  # whichever is not empty

    return choose(0, len(functions), Kind.CHECKED)[0]


def _while(walker: Walker, equation: Any, operands: list[Value], stack: Stack) -> list[Value]:
    """The condition is one more carry. Under `vmap` it has an element for each lane."""
    params = equation.params
    tested, used = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]

    def condition(values: Sequence[Value]) -> Value:
        (holds,) = walker.walk(params["cond_jaxpr"], [*operands[:tested], *values], stack)
        return holds

    def unless_stopped(variable: Any, new: Value, old: Value) -> Value:
        """A lane that has stopped keeps its values."""
        if not going.rank or new.mismatch:
            return new
        lanes = language.reshape(going, going.shape + (1,) * (old.rank - going.rank))
        kept = op("select", lanes, new, old)
        return walker.define("kept", variable.aval, kept, stack, operands=(new, old))

    carries = _variables(walker, "while_loop", equation.outvars)
    first = condition(operands[used:])
    going = walker.trace.variable("going", "bool", first.shape)
    test = language.call("any", going, "DT_ALL_AXES", False) if going.rank else going
    loop = Loop(walker.trace, stack, "while_loop", walker.scope)
    with loop.open([*carries, going], [*operands[used:], first], test):
        results = walker.walk(params["body_jaxpr"], [*operands[tested:used], *carries], stack)
        results = list(map(unless_stopped, equation.outvars, results, carries))
        # The condition was traced for the carries' types, which a mismatched result lacks.
        suitable = [old if new.mismatch else new for new, old in zip(results, carries, strict=True)]
        loop.close([*results, condition(suitable)], [*_paths(results), ""])
    return carries


def _scan_counts(params: dict[str, Any]) -> tuple[int, int]:
    """How many of a scan's operands are constants, and how many are carried."""
    if "ft_in" not in params:  # before JAX 0.11
        return params["num_consts"], params["num_carry"]
    constants, carried, _ = params["ft_in"].unpack()
    return len(constants), len(carried)


def _scan(walker: Walker, equation: Any, operands: list[Value], stack: Stack) -> list[Value]:
    """The loop also carries a count of its trips, and the outputs, which it fills row by row."""
    params = equation.params
    first, count = _scan_counts(params)
    length, body = walker.sized(params["length"]), params["jaxpr"]
    constants, initial = operands[:first], operands[first : first + count]
    carries = _variables(walker, "scan", equation.outvars[:count])
    stacked = _variables(walker, "stacked", equation.outvars[count:])
    step = walker.trace.variable("step", "i32", ())
    zeros = [language.constant(x.dtype or "u8", x.shape, [0]) for x in (*stacked, step)]
    at = op("sub", length - 1, step) if params["reverse"] else step

    def read_row(xs: Value, variable: Any) -> Value:
        row = language.reshape(language.call("index_select", xs, 0, at), xs.shape[1:])
        return walker.define("row", variable.aval, row, stack, op="scan", operands=(xs,))

    def write_row(ys: Value, y: Value) -> Expression:
        row = language.reshape(y, (1, *y.shape))
        return language.call("update_slice", ys, 0, at, row) if length else ys

    loop = Loop(walker.trace, stack, "scan", walker.scope)
    with loop.open([*carries, *stacked, step], [*initial, *zeros], op("lt", step, length)):
        rows = map(read_row, operands[first + count :], body.jaxpr.invars[first + count :])
        results = walker.walk(body, [*constants, *carries, *rows], stack)
        own = [*map(write_row, stacked, results[count:]), op("add", step, 1)]
        loop.close([*results[:count], *own], _paths(results[:count]) + [""] * len(own))
    return carries + stacked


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
