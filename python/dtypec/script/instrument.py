"""Rewrites the user's code as it is compiled, so that loops.py can cut its loops short.

    for i, x in enumerate(loader):      for i, x in H.each(0, enumerate(H.sized(loader))):
        if i % 50 == 0:                   if H.choose((2,), H.test(1, H.note(i) % H.note(50) == 0)):
            save(model)                         H.reach(2); save(model)
    while tokens < budget:              for _ in H.forever(3):
        ...                                 if not tokens < budget: break

H is a builtin, and each number is an index into `Instrumenter.sites`. The user's own expressions
are evaluated once, in their own frame, and keep their lines and columns.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from types import CodeType
from typing import TypeVar

from ..source import Location
from . import conditions

BUILTIN = "__dtypec__"

_SIZE = re.compile(r"shape|size|len\b|numel|dim\b")
_TENSOR_CODE = re.compile(
    r"^(torch\.(?!cuda|backends|device|set_|manual_seed)|F\.|jnp\.|jax\.|dist\.(all|red|broad))"
    r"|\.(backward|step|half|bfloat16|generate)$|model$|^(train|eval|valid|test|save)\w*$"
)
_TRAINING = re.compile(r"^run$|(^|[._])(main|train\w*|fit|backward)$")
_ANY_ERROR = re.compile(r"\b(BaseException|Exception|RuntimeError)\b")
_COMPILER = re.compile(r"jit|vectorize|stencil|kernel")  # Numba, for one, reads the bytecode
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_Node = TypeVar("_Node", bound=ast.AST)


class Form(Enum):
    LOOP = auto()
    PERIODIC = auto()  # step % 1000 == 0
    THRESHOLD = auto()  # step >= 1000
    MOMENT = auto()  # step == 1000
    LANDMARK = auto()  # the 30 of epoch == 30
    FILLING = auto()  # len(buffer) < 1000
    CHANCE = auto()  # accuracy > best, or time.time() > deadline
    BRANCH = auto()  # that holds tensor code


@dataclass(frozen=True)
class Site:
    form: Form
    location: Location
    lists: tuple[ast.expr, ...] = ()  # what a loop appends to
    breaks: bool = False  # so its items may not be what ends it
    when_due: bool = True  # a test's value once its counter has got there
    is_named_a_counter: bool = False
    index: str = ""  # the variable of a loop, or of a landmark's loop
    start: int | None = None  # of that variable, under `enumerate`
    offset: int = 0  # from a landmark to that variable
    decides: bool = True  # an `if`, so that a tensor's truth will be asked for


class Instrumenter:
    def __init__(self) -> None:
        self.sites: list[Site] = []
        self.sources: list[bytes] = []

    def compile(self, source: bytes, file: str) -> CodeType:
        self.sources.append(source)
        parsed = compile(source, file, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        tree = _Rewriter(self.sites, file, parsed).visit(parsed)
        return compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, sites: list[Site], file: str, tree: ast.AST) -> None:
        self._sites = sites
        self._file = file
        self._survey = conditions.Survey(tree)
        functions = [x for x in ast.walk(tree) if isinstance(x, ast.FunctionDef)]
        self._tensor_functions = {x.name for x in functions if _has_tensor_code(x.body, set())}
        self._training_functions = {x.name for x in functions if _trains(x.body, set())}

    def _site(self, form: Form, node: ast.stmt | ast.expr, **details: object) -> ast.expr:
        place = Location(self._file, node.lineno, node.col_offset + 1)
        self._sites.append(Site(form, place, **details))  # type: ignore[arg-type]
        return _at(node, ast.Constant(len(self._sites) - 1))

    def visit_Try(self, node: ast.Try) -> ast.AST:
        """`except Exception: continue` may skip every step, and not only those of a bad batch."""
        trains = _trains(node.body, self._training_functions)
        if trains or _has_tensor_code(node.body, self._tensor_functions):
            _tell_in_handlers(node, "go_on", trains)
        return self.generic_visit(node)

    def visit_Module(self, node: ast.Module) -> ast.AST:
        match node.body:
            case [*_, ast.If(test=ast.Compare(left=ast.Name("__name__")), body=body)]:
                _report_catches(body)
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if node.name == "main":
            _report_catches(node.body)
        is_compiled = any(_COMPILER.search(ast.unparse(each)) for each in node.decorator_list)
        return node if is_compiled else self.generic_visit(node)

    # ---- Loops. One that yields is left alone: the loop that reads from it is cut instead.

    def visit_For(self, node: ast.For) -> ast.AST:
        if _yields(node):
            return self.generic_visit(node)
        breaks = any(isinstance(each, ast.Break) for each in _own_nodes(node))
        index, start = conditions.index_of(node)
        site = self._site(
            Form.LOOP, node, lists=_appended(node), index=index, start=start, breaks=breaks
        )
        self.generic_visit(node)
        items = node.iter
        match items:
            case ast.Call(ast.Name("enumerate"), [first, *_]) if type(first) is not ast.Starred:
                items.args[0] = _call("sized", first)
        node.iter = _call("each", site, items)
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        if node.orelse or _yields(node):
            return self.generic_visit(node)
        site = self._site(Form.LOOP, node, lists=_appended(node), breaks=True)
        test, node.test = node.test, ast.Constant(True)
        self.generic_visit(node)
        leave = _at(test, ast.If(test, [ast.Pass()], [ast.Break()]))
        turn = ast.Name("__turn__", ast.Store())
        return _at(node, ast.For(turn, _at(test, _call("forever", site)), [leave, *node.body], []))

    # ---- Tests

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return node

    def visit_If(self, node: ast.If) -> ast.AST:
        arms = [
            arm
            for arm in (node.body, node.orelse)
            if not _is_one_if(arm) and _has_tensor_code(arm, self._tensor_functions)
        ]
        marks = [self._site(Form.BRANCH, arm[0]) for arm in arms]
        if any(isinstance(each, ast.Raise) for each in node.body):
            test, node.test = node.test, ast.Constant(True)
            self.generic_visit(node)
            node.test = test
        else:
            node.test = self._condition(node.test, node)
            self.generic_visit(node)
        for arm, mark in zip(arms, marks, strict=True):
            arm.insert(0, _at(mark, ast.Expr(_call("reach", mark))))
        if marks:
            node.test = _call("choose", ast.Tuple(marks, ast.Load()), node.test)
        return node

    def _condition(self, test: ast.expr, branch: ast.If) -> ast.expr:
        """Thresholds, and a bare `step % 10`, count only where they decide an `if`."""
        match test:
            case ast.BoolOp():
                test.values = [self._condition(each, branch) for each in test.values]
            case ast.UnaryOp(op=ast.Not()):
                test.operand = self._condition(test.operand, branch)
            case ast.BinOp(op=ast.Mod()):
                return self._periodic(test, test, when_due=False)
            case _ if conditions.may_vary(test, branch):
                return _call("vary", self._site(Form.CHANCE, test), test)
            case ast.Compare(
                ops=[ast.Gt() | ast.GtE() | ast.Lt() | ast.LtE() | ast.Eq() | ast.In()]
            ):
                return self._threshold(test, any(type(x) is ast.Break for x in branch.body))
        return test

    def _threshold(self, test: ast.Compare, breaks: bool) -> ast.expr:
        form = Form.MOMENT if isinstance(test.ops[0], ast.Eq | ast.In) else Form.THRESHOLD
        match test.left:
            case ast.Call(ast.Name("len")) if form is Form.THRESHOLD and not breaks:
                form = Form.FILLING
            case left if not _is_counter(left, breaks, self._survey.incremented):
                return test
        is_rising = not isinstance(test.ops[0], ast.Lt | ast.LtE)
        site = self._site(form, test, when_due=is_rising, breaks=breaks)
        self._mark_landmarks(test)
        test.left, test.comparators = _call("note", test.left), [_call("note", *test.comparators)]
        return _call("test", site, test)

    def _mark_landmarks(self, test: ast.Compare) -> None:
        operands = [test.left, *test.comparators]
        for position, index, offset in self._survey.landmarks(test):
            if not isinstance(test.ops[0], ast.Is | ast.IsNot):
                site = self._site(Form.LANDMARK, test, index=index, offset=offset)
                operands[position] = _call("mark", site, operands[position])
        test.left, *test.comparators = operands

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        is_best = conditions.is_a_record(node.value)
        self.generic_visit(node)
        if is_best:
            node.value = _call("vary", self._site(Form.CHANCE, node, decides=False), node.value)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        self._mark_landmarks(node)
        match node:
            case ast.Compare(left=ast.BinOp(op=ast.Mod()) as rest, ops=[ast.Eq() | ast.NotEq()]):
                return self._periodic(node, rest, when_due=isinstance(node.ops[0], ast.Eq))
        return node

    def _periodic(self, test: ast.expr, rest: ast.BinOp, *, when_due: bool) -> ast.expr:
        counter = ast.unparse(rest.left)
        if _SIZE.search(counter) or isinstance(rest.left, ast.Constant):
            return test
        is_named = bool(conditions.COUNTER.search(counter))
        site = self._site(Form.PERIODIC, test, when_due=when_due, is_named_a_counter=is_named)
        rest.left, rest.right = _call("note", rest.left), _call("note", rest.right)
        return _call("test", site, test)


def _call(method: str, *arguments: ast.expr) -> ast.expr:
    """It stands where its last argument does, or else where its parent does."""
    function = ast.Attribute(ast.Name(BUILTIN, ast.Load()), method, ast.Load())
    call = ast.Call(function, list(arguments), [])
    return _at(arguments[-1], call) if arguments else call


def _report_catches(body: list[ast.stmt]) -> None:
    """`try: train()` with `except Exception: log(...)` would make a crash look like an end."""
    tries = [each for each in body if isinstance(each, ast.Try) and _trains(each.body, set())]
    if tries:
        _tell_in_handlers(tries[-1], "catch")


def _tell_in_handlers(node: ast.Try, method: str, *flags: bool) -> None:
    """Only in those that take any error. The others expect theirs."""
    for handler in node.handlers:
        if not handler.type or _ANY_ERROR.search(ast.unparse(handler.type)):
            call = _call(method, *(_at(handler, ast.Constant(flag)) for flag in flags))
            handler.body.insert(0, _at(handler, ast.Expr(call)))


def _trains(body: list[ast.stmt], functions: set[str]) -> bool:
    """`functions` are the file's own that do."""
    return any(name in functions or _TRAINING.search(name) for name in _callees(body))


def _callees(body: list[ast.stmt]) -> set[str]:
    calls = [x for x in _own_nodes(ast.Module(body, [])) if isinstance(x, ast.Call)]
    return {ast.unparse(call.func).removeprefix("self.") for call in calls}


def _at(model: ast.AST, node: _Node) -> _Node:
    return ast.copy_location(node, model)


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Without those of the functions that it defines."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, _FUNCTIONS):
            yield child
            yield from _own_nodes(child)


def _yields(loop: ast.AST) -> bool:
    return any(isinstance(x, ast.Yield | ast.YieldFrom | ast.Await) for x in _own_nodes(loop))


def _is_plain(node: ast.AST) -> bool:
    """Whether it is like `self.history["loss"]`, and so can be evaluated again."""
    plain = (ast.Name, ast.Attribute, ast.Subscript, ast.Constant, ast.expr_context)
    return all(isinstance(each, plain) for each in ast.walk(node))


def _is_counter(node: ast.expr, breaks: bool, incremented: set[str]) -> bool:
    """Any name may be one if its test leaves the loop."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        node = node.left
    name = ast.unparse(node)
    return _is_plain(node) and (
        breaks or name in incremented or bool(conditions.COUNTER.search(name))
    )


def _appended(loop: ast.AST) -> tuple[ast.expr, ...]:
    """What may be lists. `+=` counts before a list, or a call such as `x.tolist()`."""
    found = []
    for node in _own_nodes(loop):
        match node:
            case ast.Attribute(value=owner, attr="append" | "extend"):
                found.append(owner)
            case ast.AugAssign(target=owner, value=ast.List() | ast.Call(func=ast.Attribute())):
                found.append(owner)
    return tuple(filter(_is_plain, found))


def _is_one_if(arm: list[ast.stmt]) -> bool:
    """As an `elif` is, which is no arm of its own."""
    return len(arm) == 1 and isinstance(arm[0], ast.If)


def _has_tensor_code(arm: list[ast.stmt], functions: set[str]) -> bool:
    """`functions` are the file's own that have some."""
    return any(name in functions or _TENSOR_CODE.search(name) for name in _callees(arm))
