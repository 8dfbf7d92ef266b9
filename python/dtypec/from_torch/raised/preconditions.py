"""Reads the test behind an `assert` or a `raise`, and finds out whether dtypes made it fail.

    if q.dtype not in (torch.float16, torch.bfloat16) or not is_ready(q):
        raise ValueError(...)

The test is evaluated from its syntax tree, on the variables of its frame. None of the user's code
is run, so a part such as `is_ready(q)` is unknown, and the logic has three values: with q in f32
this test surely fails, and with q in f16 it may pass. Dtypes are blamed only if other dtypes would
give a better value. Those are the dtypes that the test accepts.
"""

from __future__ import annotations

import ast
import inspect
import itertools
import operator
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from types import FrameType, NoneType
from typing import Any, NamedTuple

import torch

from ... import expressions, language
from ...source import Location

_UNKNOWN: Any = object()
_DTYPES = [getattr(torch, name) for name in language.DTYPES]
_PREDICATES = ("is_floating_point", "is_complex")
_PLAIN = (torch.dtype, bool, int, float, str, NoneType)
_COLLECTIONS = (tuple, list, set, frozenset, dict)
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


class _Truth(IntEnum):
    FALSE = 0
    UNKNOWN = 1
    TRUE = 2


@dataclass(frozen=True)
class Precondition:
    test: ast.expr  # true if the code goes on
    # The local variables that are assigned once, from a tensor's dtype: `dtype = x.dtype`.
    definitions: dict[str, ast.expr]

    @property
    def lines(self) -> set[int]:
        """Those that read the dtypes which it tests."""
        used = [x for name, x in self.definitions.items() if name in _names(self.test)]
        nodes = (node for part in (self.test, *used) for node in ast.walk(part))
        return {node.lineno for node in nodes if hasattr(node, "lineno")}


class Subject(NamedTuple):
    """A tensor whose dtype is tested."""

    text: str
    tensor: Any
    dtype: Any


class Verdict(NamedTuple):
    culprits: list[Subject]
    accepted: list[Any]  # for all the culprits at once
    like: Subject | None  # which they must agree with, if that is all that is asked


# ---- Finding the test


def at(location: Location, *, is_call: bool = False) -> Precondition | None:
    """The one that raised here. With `is_call`, one that was passed to a function, which raised."""
    path = expressions.enclosing(location)
    scopes = [index for index, node in enumerate(path) if isinstance(node, ast.FunctionDef)]
    path = path[scopes[-1] :] if scopes else path
    test = _passed(path) if is_call else _raised(path)
    return Precondition(test, _definitions(path[0])) if test else None


def _raised(path: list[ast.AST]) -> ast.expr | None:
    if asserts := [node for node in path if isinstance(node, ast.Assert)]:
        return asserts[-1].test
    if path and isinstance(path[-1], ast.Subscript):  # as in KERNELS[x.dtype]
        return ast.Compare(path[-1].slice, [ast.In()], [path[-1].value])
    if not any(isinstance(node, ast.Raise) for node in path):
        return None
    # An outer `if` only says when the test is made. The arms before an `else` are ways round it.
    ways_round: list[ast.expr] = []
    for branch, inner in reversed(list(itertools.pairwise(path))):
        if not isinstance(branch, ast.If):
            continue
        if not ways_round and inner in branch.body:
            return ast.UnaryOp(ast.Not(), branch.test)
        if ways_round and branch.orelse != [inner]:
            break
        ways_round.append(branch.test)
    return ast.BoolOp(ast.Or(), ways_round) if ways_round else None


def _passed(path: list[ast.AST]) -> ast.expr | None:
    """As in `torch._check(x.dtype == y.dtype, ...)`."""
    last = path[-1] if path else None
    call = last.value if isinstance(last, ast.Expr) else last
    if not isinstance(call, ast.Call) or not call.args:
        return None
    is_test = isinstance(call.args[0], ast.Compare | ast.BoolOp | ast.UnaryOp | ast.Call)
    callee = ast.unparse(call.func).lower()
    is_check = any(word in callee for word in ("check", "assert", "require", "ensure"))
    return call.args[0] if is_test and is_check else None


def _definitions(scope: ast.AST) -> dict[str, ast.expr]:
    nodes = list(ast.walk(scope))
    stored = [x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]
    return {
        target.id: node.value
        for node in nodes
        if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name)
        if stored.count(target.id) == 1 and target.id not in _names(node.value)
        if any(getattr(x, "attr", "") in ("dtype", *_PREDICATES) for x in ast.walk(node.value))
    }


def _names(node: ast.expr) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


# ---- Judging it


def judge(
    precondition: Precondition, variables: Mapping[str, Any], dtype_of: Callable[[Any], Any]
) -> Verdict | None:
    """None unless the test would do better with other dtypes."""
    evaluator = _Evaluator(precondition, variables, dtype_of)
    actual = evaluator.supposing([], None)
    subjects = list(evaluator.subjects.values())
    verdicts = []
    for group in _groups(subjects):
        accepted = [dtype for dtype in _DTYPES if evaluator.supposing(group, dtype) > actual]
        like = next((x for x in subjects if [x.dtype] == accepted), None)
        if accepted:
            culprits = [x for x in group if x.dtype not in accepted] or group
            verdicts.append(Verdict(culprits, accepted, like))
    if not verdicts:
        return None
    best = verdicts[0]
    is_mutual = any(best.like in other.culprits and other.like for other in verdicts[1:])
    return best if is_mutual else best._replace(like=None)


def _groups(subjects: list[Subject]) -> Iterator[list[Subject]]:
    """The sets of tensors to try casting: those of each dtype, each alone, and all."""
    for dtype in dict.fromkeys(subject.dtype for subject in subjects):
        yield [subject for subject in subjects if subject.dtype == dtype]
    yield from ([subject] for subject in subjects)
    if subjects:
        yield subjects


def variables_of(frame: FrameType) -> Mapping[str, Any]:
    return ChainMap(dict(frame.f_locals), frame.f_globals)


class _Evaluator:
    def __init__(
        self,
        precondition: Precondition,
        variables: Mapping[str, Any],
        dtype_of: Callable[[Any], Any],
    ) -> None:
        self.precondition = precondition
        self.variables = ChainMap({}, dict(variables))
        self.dtype_of = dtype_of
        self.subjects: dict[int, Subject] = {}
        self._supposed: dict[int, Any] = {}
        self._expanding: set[str] = set()

    def supposing(self, group: list[Subject], dtype: Any) -> _Truth:
        self._supposed = {id(subject.tensor): dtype for subject in group}
        return self._truth(self.precondition.test)

    def _truth(self, node: ast.expr) -> _Truth:
        match node:
            case ast.BoolOp(op=op, values=parts):
                return (min if isinstance(op, ast.And) else max)(map(self._truth, parts))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return _Truth(_Truth.TRUE - self._truth(operand))
            case ast.Compare(left=left, ops=ops, comparators=others):
                pairs = itertools.pairwise(map(self._value, [left, *others]))
                return min(_compare(op, *pair) for op, pair in zip(ops, pairs, strict=True))
            case ast.Call(ast.Name("all" | "any" as name), [ast.GeneratorExp() as generator]):
                truths = list(self._each(generator))
                if name == "all":
                    return min(truths, default=_Truth.TRUE)
                return max(truths, default=_Truth.FALSE)
        value = self._value(node)
        return _truth_of(value) if type(value) in _PLAIN else _Truth.UNKNOWN

    def _each(self, generator: ast.GeneratorExp) -> Iterator[_Truth]:
        loop, *inner = generator.generators
        items = self._value(loop.iter)
        if inner or loop.ifs or not isinstance(loop.target, ast.Name):
            items = _UNKNOWN
        if type(items) not in (tuple, list):
            yield _Truth.UNKNOWN
            return
        for item in items:
            self.variables = self.variables.new_child({ast.unparse(loop.target): item})
            truth = self._truth(generator.elt)
            self.variables = self.variables.parents
            yield truth

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return self._variable(name)
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
                return tuple(map(self._value, items))
            case ast.Attribute(value=owner, attr=name):
                return self._attribute(owner, name)
            case ast.Subscript(value=owner, slice=index):
                key = self._value(index)
                stored = expressions.items(self._value(owner))
                return stored.get(key, _UNKNOWN) if type(key) in _PLAIN else _UNKNOWN
            case ast.Call(ast.Attribute(owner, name), arguments) if name in _PREDICATES:
                return getattr(self._dtype([*arguments, owner][0]), name, _UNKNOWN)
            case ast.BoolOp() | ast.UnaryOp(op=ast.Not()) | ast.Compare():
                return (False, _UNKNOWN, True)[self._truth(node)]
        return _UNKNOWN

    def _variable(self, name: str) -> Any:
        definition = self.precondition.definitions.get(name)
        value = _UNKNOWN
        if definition and name not in self._expanding:
            self._expanding.add(name)
            value = self._value(definition)
            self._expanding.remove(name)
        return self.variables.get(name, _UNKNOWN) if value is _UNKNOWN else value

    def _attribute(self, node: ast.expr, name: str) -> Any:
        if name == "dtype" and (dtype := self._dtype(node)) is not _UNKNOWN:
            return dtype
        owner = self._value(node)
        if type(owner) is torch.dtype:
            return getattr(owner, name, _UNKNOWN)
        stored = expressions.attributes(owner)
        if name in stored:
            return stored[name]
        shared = inspect.getattr_static(owner, name, _UNKNOWN)
        return shared if type(shared) in (*_PLAIN, *_COLLECTIONS) else _UNKNOWN

    def _dtype(self, node: ast.expr) -> Any:
        tensor = self._value(node)
        if not issubclass(type(tensor), torch.Tensor):
            return _UNKNOWN
        if id(tensor) not in self.subjects:
            self.subjects[id(tensor)] = Subject(ast.unparse(node), tensor, self.dtype_of(tensor))
        return self._supposed.get(id(tensor), self.subjects[id(tensor)].dtype)


def _truth_of(value: Any) -> _Truth:
    return _Truth.TRUE if value else _Truth.FALSE


def _compare(op: ast.cmpop, left: Any, right: Any) -> _Truth:
    if left is _UNKNOWN or right is _UNKNOWN:
        return _Truth.UNKNOWN
    if isinstance(op, ast.Is | ast.IsNot):
        return _truth_of((left is right) == isinstance(op, ast.Is))
    is_membership = isinstance(op, ast.In | ast.NotIn)
    if type(op) not in _COMPARISONS or (is_membership and type(right) not in _COLLECTIONS):
        return _Truth.UNKNOWN
    if any(type(x) not in _PLAIN for x in (left, *(right if is_membership else [right]))):
        return _Truth.UNKNOWN
    return _truth_of(_COMPARISONS[type(op)](left, right))
