"""Tells from a script's text which of its conditions will change as training goes on."""

from __future__ import annotations

import ast
import re

COUNTER = re.compile(r"step|iter|epoch|update", re.IGNORECASE)

_RECORD = re.compile(r"best|lowest|highest|(min|max)_(val|loss|score)|acc(uracy)?\b", re.IGNORECASE)
_CHANCE = re.compile(
    r"\b(time|monotonic|perf_counter|now|random|rand|uniform)\(|elapsed", re.IGNORECASE
)
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


class Survey:
    """Of one file, before it is rewritten."""

    def __init__(self, tree: ast.AST) -> None:
        self.incremented: set[str] = set()  # as in `self.seen += n`
        self._indices: set[str] = set()
        self._windows: set[ast.AST] = set()
        for node in ast.walk(tree):
            match node:
                case ast.AugAssign(op=ast.Add()):
                    self.incremented.add(ast.unparse(node.target))
                case ast.For():
                    self._indices.add(index_of(node)[0])
                case ast.If(orelse=[ast.If() as following]):
                    self._windows |= {node.test, following.test}
                case ast.BoolOp(op=ast.And()) if sum(map(_is_ordering, node.values)) > 1:
                    self._windows.update(node.values)
                case ast.Compare(ops=[_, _]):
                    self._windows.add(node)

    def landmarks(self, test: ast.Compare) -> list[tuple[int, str, int]]:
        """The operands whose values single out iterations in the middle of a loop.

        Each is a position among the operands, the loop's index, and what to add to the operand to
        get that index. So `epoch + 1 == 30` gives (1, "epoch", -1).
        """
        if _is_ordering(test) and test not in self._windows:
            return []  # the last iteration is beyond a lone threshold
        operands, found = [test.left, *test.comparators], []
        for left, op in enumerate(test.ops):
            for own, other in ((left, left + 1), (left + 1, left)):
                name, offset = _index(operands[own])
                is_upper_bound = isinstance(op, _ORDERINGS[:2] if own == left else _ORDERINGS[2:])
                if is_upper_bound and len(test.ops) > 1:
                    continue
                if name and (name in self._indices or COUNTER.search(name)):
                    turns_after = (ast.Gt, ast.LtE) if own == left else (ast.Lt, ast.GtE)
                    found.append((other, name, isinstance(op, turns_after) - offset))
        return found


def index_of(loop: ast.For) -> tuple[str, int | None]:
    """The variable that counts its iterations, and its first value under `enumerate`."""
    match loop.target, loop.iter:
        case ast.Tuple([ast.Name(name), _]), ast.Call(ast.Name("enumerate"), [_, *rest], named):
            match [*rest, *(each.value for each in named)]:
                case []:
                    return name, 0
                case [ast.Constant(int(start))]:
                    return name, start
    return ast.unparse(loop.target), None


def is_a_record(test: ast.expr) -> bool:
    """As `accuracy > best_accuracy` is, whose values are only guessed."""
    return _is_ordering(test) and bool(_RECORD.search(ast.unparse(test)))


def may_vary(test: ast.expr, branch: ast.If) -> bool:
    """Whether a test is of guesses or of chance, and neither outcome would hide other code."""
    is_record = is_a_record(test)
    for arm in filter(None, (branch.body, branch.orelse)):
        match arm[-1]:
            case ast.Expr(ast.Call(function)) if ast.unparse(function).endswith(("exit", "quit")):
                return False
            case ast.Continue() | ast.Raise():
                return False
            case ast.Break() | ast.Return() as last:
                if len(arm) == 1 or not (is_record or isinstance(last, ast.Break)):
                    return False
    return is_record or (_is_ordering(test) and bool(_CHANCE.search(ast.unparse(test))))


def _is_ordering(node: ast.expr) -> bool:
    return isinstance(node, ast.Compare) and isinstance(node.ops[0], _ORDERINGS)


def _index(node: ast.expr) -> tuple[str, int]:
    match node:
        case ast.Name(name):
            return name, 0
        case ast.BinOp(ast.Name(name), ast.Add(), ast.Constant(int(offset))):
            return name, offset
    return "", 0
